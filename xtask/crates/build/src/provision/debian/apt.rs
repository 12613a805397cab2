//! Runs apt with a private state folder, to download Debian's packages without installing them.
//!
//! The machine's settings for reaching a mirror still apply, such as its proxy. Its sources, its
//! keys, its preferences, its hooks and what it has installed do not.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use duct::Expression;
use reqwest::Url;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::files::Lock;
use shimforge_base::{files, process, ui};
use shimforge_model::config::SdkPins;
use shimforge_model::manifest::Package;

pub(crate) const NEEDS_APT: &str = "Debian's packages need apt and dpkg, as on Debian or Ubuntu; \
    elsewhere, use a Debian container, or name an SDK's folder with --sdk";

/// Read after the machine's own configuration. The hooks would act on the system's state.
const OVERRIDES: &str = r#"#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::Contents-deb;
APT::Architecture "amd64";
APT::Install-Recommends "false";
APT::Get::AllowUnauthenticated "false";
APT::Sandbox::User "root";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowDowngradeToInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
Acquire::Languages "none";
Acquire::Retries "3";
"#;

/// ROCm's own packages come from whichever suite has the newest. All others, such as glibc, come
/// from the experimental one only if no other has them.
const PREFERENCES: &str =
    "Package: /^lib(roc|hip|hsa|amd|miopen)/\nPin: version *\nPin-Priority: 500\n";

/// Dependencies that hold no shared library.
const NO_LIBRARY: [&str; 4] = ["-dev", "-base", "-common", "-extra"];

pub(super) struct Apt {
    state: PathBuf,
    _lock: Lock,
}

impl Apt {
    /// Fetches the lists of the suites, and checks their signatures.
    pub(super) fn open(state: &Path, pins: &SdkPins) -> Result<Self> {
        which::which("apt-get").context("there is no apt-get").hint(NEEDS_APT)?;
        let _lock = Lock::acquire(&state.join("lock"), "Debian's packages")?;
        let apt = Self { state: state.to_owned(), _lock };
        for folder in ["lists/partial", "archives/partial", "empty"] {
            files::create_dir(&state.join(folder))?;
        }
        files::write(&state.join("apt.conf"), OVERRIDES)?;
        files::write(&state.join("preferences"), PREFERENCES)?;
        files::write(&state.join("status"), "")?;
        trust(pins, &state.join("keys"))?;
        let mirror = match &pins.mirror {
            Some(mirror) => Url::parse(mirror)?.into(),
            None => apt.mirror_of_this_machine()?,
        };
        let source = |suite| format!("deb {mirror} {suite} main\n");
        apt.write_sources(&pins.suites.iter().map(source).collect::<String>())?;
        let suites = pins.suites.join(" and ");
        ui::status("Fetching", format_args!("the lists of Debian {suites}"));
        let _progress = ui::Progress::spinner("apt-get update");
        apt.run("apt-get", &["update", "--error-on=any"]).hint(format_args!(
            "check that the mirror can be reached and has {suites}, and that \
             debian-archive-keyring is up to date; `mirror` and `keyring` under [sdk.debian] in a \
             --config file name others"
        ))?;
        Ok(apt)
    }

    /// Writes `sources.list` so that only its owner can read it, since a mirror's URL may hold a
    /// password.
    fn write_sources(&self, text: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.state)?;
        std::io::Write::write_all(&mut file, text.as_bytes())?;
        Ok(file.persist(self.state.join("sources.list")).map(drop)?)
    }

    /// The Debian mirror among this machine's apt sources. Only a source's package list says
    /// whether it is Debian's, so the lists are fetched first if the machine has none.
    fn mirror_of_this_machine(&self) -> Result<String> {
        let question =
            ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
        let ask = |apt: Expression| {
            let answer = process::output("apt-get", &apt).ok()?;
            String::from_utf8_lossy(&answer).lines().next().map(str::to_owned)
        };
        let with_fresh_lists = || {
            let apt = |args: &[&str]| duct::cmd("apt-get", self.options(&[], args));
            // One source that is out of order need not keep Debian's from being found.
            let _ = process::output("apt-get update", &apt(&["update"]));
            ask(apt(&question))
        };
        ask(duct::cmd("apt-get", question)).or_else(with_fresh_lists).ok_or_else(|| {
            usage(
                "none of this machine's apt sources is a mirror of Debian that can be reached",
                "name one in a --config file: [sdk.debian] mirror = \"https://…/debian\"",
            )
        })
    }

    /// apt's arguments: the options for the private state, then `args`. `places` are further
    /// settings, each with a path relative to the state folder.
    fn options(&self, places: &[(&str, &str)], args: &[&str]) -> Vec<OsString> {
        let own =
            [("Dir::State::Lists", "lists"), ("Dir::State::status", "status"), ("Dir::Cache", "")];
        let mut line = vec!["-c".into(), self.state.join("apt.conf").into_os_string()];
        for (setting, place) in own.iter().chain(places) {
            let mut option = OsString::from(format!("{setting}="));
            option.push(self.state.join(place));
            line.extend(["-o".into(), option]);
        }
        line.extend(args.iter().map(Into::into));
        line
    }

    fn command(&self, program: &str, args: &[&str]) -> Expression {
        let places = [
            ("Dir::State::extended_states", "extended_states"),
            ("Dir::Log", "empty"),
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "empty"),
            ("Dir::Etc::Preferences", "preferences"),
            ("Dir::Etc::PreferencesParts", "empty"),
            ("Dir::Etc::Trusted", "empty/trusted.gpg"),
            ("Dir::Etc::TrustedParts", "keys"),
        ];
        duct::cmd(program, self.options(&places, args)).env("LC_ALL", "C")
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        let output =
            process::output(&format!("{program} {}", args[0]), &self.command(program, args))?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// The newest version of each package that the config names, and the libraries that they need.
    pub(super) fn newest(&self, pins: &SdkPins) -> Result<Vec<Package>> {
        let names: Vec<&str> =
            pins.packages.iter().chain(&pins.headers).map(String::as_str).collect();
        let offered = self.run("apt-cache", &["pkgnames"])?;
        if let Some(gone) = names.iter().find(|name| !offered.lines().any(|line| line == **name)) {
            return Err(failure(
                format!("Debian {} no longer has the package {gone}", pins.suites.join(" or ")),
                "a new ROCm release renames its packages; update shimforge, or list the new names \
                 under [sdk.debian] in a --config file",
            ));
        }
        let libraries = &names[..pins.packages.len()];
        let plan = self.run("apt-get", &[&["install", "--simulate"], libraries].concat());
        let plan =
            plan.hint("Debian is between two releases of these packages; try again in a few days")?;
        let installed =
            plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        let needed = installed.filter(|name| !NO_LIBRARY.iter().any(|end| name.ends_with(end)));
        let show = ["show", "--no-all-versions"].into_iter().chain(names).chain(needed);
        let records = self.run("apt-cache", &Vec::from_iter(show))?;
        let records = records.split("\n\n").filter(|record| !record.trim().is_empty());
        let mut packages = records.map(read_record).collect::<Result<Vec<_>>>()?;
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        packages.dedup();
        Ok(packages)
    }

    /// Downloads a package to `to`. apt checks it against the hash in the signed list, and we check
    /// it again.
    pub(super) fn download(&self, package: &Package, to: &Path) -> Result<()> {
        let Package { name, version, size, .. } = package;
        ui::status("Downloading", format_args!("{name} {version} ({})", ui::size(*size)));
        // The folder is kept after a failure, so that apt can resume the download.
        let folder = self.state.join("archives").join(package.sha256.short());
        files::create_dir(&folder)?;
        let file = || files::children(&folder).pop().map(|(_, path)| path);
        let command =
            self.command("apt-get", &["download", &format!("{name}={version}")]).dir(&folder);
        let fetched = std::thread::scope(|scope| {
            let apt = scope.spawn(|| process::output("apt-get download", &command));
            let progress = ui::Progress::bytes(name);
            while !apt.is_finished() {
                let so_far = file().and_then(|file| file.metadata().ok()).map_or(0, |it| it.len());
                progress.set(so_far, Some(*size));
                std::thread::sleep(Duration::from_millis(50));
            }
            apt.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let checked = fetched.and_then(|_| {
            let is_right =
                |file: &PathBuf| Sha256::of_file(file).is_ok_and(|it| it == package.sha256);
            file().filter(is_right).context("the file does not have the hash that Debian lists")
        });
        let file = checked.with_context(|| format!("cannot fetch {name} {version}")).hint(
            "Debian removes a package when it publishes the next, so if the mirror no longer has \
             this one, run the command again later; or name another `mirror` under [sdk.debian]",
        )?;
        files::rename(&file, to).and_then(|()| files::remove(&folder))
    }
}

/// Makes the keyring the only file in `folder`. apt tells its format from its extension.
fn trust(pins: &SdkPins, folder: &Path) -> Result<()> {
    let advice = "install debian-archive-keyring, or name a `keyring` under [sdk.debian]";
    let keyring = pins.keyring.as_deref().ok_or_else(|| usage("the SDK has no keyring", advice))?;
    let keys = files::read(keyring).hint(advice)?;
    let name = if keys.starts_with(b"-----BEGIN") { "debian.asc" } else { "debian.gpg" };
    files::remove(folder).and_then(|()| files::write(&folder.join(name), keys))
}

fn read_record(record: &str) -> Result<Package> {
    let field = |key: &str| {
        let value = record.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
        value.with_context(|| format!("Debian's list has a package with no {key}"))
    };
    Ok(Package {
        name: field("Package")?.to_owned(),
        version: field("Version")?.to_owned(),
        sha256: field("SHA256")?.parse().map_err(anyhow::Error::msg)?,
        size: field("Size")?.parse()?,
    })
}
