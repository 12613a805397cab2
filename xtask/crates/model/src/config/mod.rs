//! The configuration: `toolchain.toml`, with the overrides from the `--config` file.

pub mod add_pin;
mod parse;
mod pin;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::error::{Advise, usage};
use shimforge_base::{redact, text};
use url::Url;

pub use self::pin::Pin;
use crate::gfx::Gfx;

pub const SCHEMA_VERSION: u32 = 1;

/// Every field has a default, so that the same types check a file that sets only a few.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub schema_version: u32,
    pub gfx: Vec<Gfx>,
    /// Whether the user's file set `gfx`.
    #[serde(skip)]
    pub has_users_gfx: bool,
    pub sdk: BTreeMap<String, SdkPins>,
    pub zluda: Zluda,
    pub downloads: BTreeMap<String, Pin>,
    pub limits: Limits,
    pub tools: Tools,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SdkPins {
    #[serde(deserialize_with = "parse::keyword")]
    pub kind: SdkKind,
    pub files: Vec<Pin>,
    /// Where the licence is, if it must be accepted before the download.
    pub licence: Option<String>,
    /// A key of [`Zluda::versions`].
    pub zluda: Option<String>,
    /// The packages to take, with the libraries that they depend on. This field and the next four
    /// are for [`SdkKind::Debian`].
    pub packages: Vec<String>,
    /// Packages that are taken without their dependencies.
    pub headers: Vec<String>,
    pub suites: Vec<String>,
    /// The URL of a Debian mirror. The default is the one that this machine's apt uses.
    pub mirror: Option<String>,
    /// The keys that must have signed the suites.
    pub keyring: Option<PathBuf>,
    /// Whether `files` came from a manifest, and so are already filtered by its gfx list.
    #[serde(skip)]
    pub is_chosen: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SdkKind {
    #[default]
    Wheels,
    Installer,
    /// A plain archive of an SDK folder, as TheRock publishes.
    Archive,
    /// The newest of Debian's packages, which its signatures vouch for in place of pins.
    Debian,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Zluda {
    pub repository: String,
    #[serde(deserialize_with = "parse::keyword")]
    pub compiler: Compiler,
    /// Overrides the commit that goes with the SDK.
    pub commit: Option<Commit>,
    /// Overrides the release that goes with the SDK.
    pub release: Option<Pin>,
    /// A folder with a `series` file, in place of the project's own.
    pub patches: Option<PathBuf>,
    /// Where the pinned commit is checked out, in place of `vendor/`.
    pub checkouts: Option<PathBuf>,
    /// Maps a prefix of a git URL to its replacement. It applies to submodules too.
    pub mirrors: BTreeMap<String, String>,
    pub sccache: Option<Sccache>,
    pub versions: BTreeMap<String, ZludaVersion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compiler {
    #[default]
    Clang,
    Msvc,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sccache {
    /// `SCCACHE_*` variables that name the remote store. Secrets belong in the environment.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ZludaVersion {
    /// The HIP major version that it goes with.
    pub hip: u32,
    /// The oldest and the newest Rust that build `commit`.
    pub rust: Option<String>,
    pub rust_newest: Option<String>,
    /// The free space that checking it out and building it take.
    pub disk_bytes: u64,
    pub commit: Option<Commit>,
    pub release: Option<Pin>,
}

/// A full git object name, in lower case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(pub String);

impl TryFrom<String> for Commit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        if matches!(name.len(), 40 | 64) && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(name));
        }
        Err(format!(
            "`{text}` is not a full commit hash; a branch or tag can move, so it is no pin"
        ))
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub stall_seconds: u64,
    pub attempts: u32,
    pub download_bytes: u64,
    pub unpacked_bytes: u64,
    pub ratio: u64,
    pub entries: u64,
}

impl Limits {
    pub fn unpacking(&self) -> shimforge_archive::Limits {
        shimforge_archive::Limits {
            bytes: self.unpacked_bytes,
            ratio: self.ratio,
            entries: self.entries,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    pub rust: String,
    pub llvm: u32,
    pub llvm_oldest: u32,
    /// The key of `[sdk]` whose core wheel gives Windows its LLVM, when a build has no SDK.
    pub llvm_sdk: String,
    pub programs: BTreeMap<String, Program>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    pub names: Vec<String>,
    pub apt: Vec<String>,
    pub winget: Option<String>,
    /// Where its installer puts it. The first part names an environment variable:
    /// `ProgramFiles/CMake/bin`.
    pub windows_folder: Option<String>,
    /// A conda-forge package, for a program that Debian lacks.
    pub conda: Option<String>,
    /// Arguments of `cargo install`, for a program that Debian lacks when there is no micromamba.
    pub cargo: Option<String>,
}

impl SdkPins {
    /// The files without the device wheels of other GPUs.
    pub fn files_for(&self, targets: &[Gfx]) -> Vec<Pin> {
        let is_wanted = |pin: &&Pin| {
            let name = pin.file_name().to_lowercase();
            let device = name.strip_prefix("rocm_sdk_device_gfx");
            // A wheel for a whole family, such as `gfx110x`, is taken.
            let number = device.and_then(|rest| rest.split(['-', '_']).next());
            let number = number.filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
            number.is_none_or(|it| targets.iter().any(|gfx| gfx.name() == format!("gfx{it}")))
        };
        self.files.iter().filter(|pin| self.is_chosen || is_wanted(pin)).cloned().collect()
    }

    /// Validates the names of packages and suites, which go on apt's command line and in its
    /// sources list.
    fn check_debian(&self, name: &str) -> Result<()> {
        let is_name = |word: &&String| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let mut words = self.packages.iter().chain(&self.headers).chain(&self.suites);
        let problem = if self.packages.is_empty() || self.suites.is_empty() {
            "needs `packages` and `suites`".to_owned()
        } else if let Some(word) = words.find(|word| !is_name(word)) {
            format!("lists `{word}`, which is no name of a package or suite")
        } else if let Some(mirror) =
            self.mirror.as_ref().filter(|mirror| Url::parse(mirror).is_err())
        {
            format!("has the mirror `{}`, which is no URL", redact::url(mirror))
        } else {
            return Ok(());
        };
        Err(usage(format!("[sdk.{name}] {problem}"), "docs/configuration.md describes each key"))
    }
}

impl Config {
    /// Reads the text of `toolchain.toml`, and the user's file if there is one.
    pub fn load(base: &str, overlay: Option<&Path>) -> Result<Self> {
        let mut table = parse::layer(base, "toolchain.toml")?;
        let mut has_users_gfx = false;
        if let Some(path) = overlay {
            let text = text::read(path).bad_usage()?;
            let layer = parse::layer(&text, &path.display().to_string())?;
            has_users_gfx = layer.contains_key("gfx");
            parse::merge(&mut table, layer);
        }
        let mut config = Self { has_users_gfx, ..table.try_into().bad_usage()? };
        if let Some(folder) = overlay.and_then(Path::parent) {
            let keyrings = config.sdk.values_mut().map(|sdk| &mut sdk.keyring);
            for path in
                keyrings.chain([&mut config.zluda.patches, &mut config.zluda.checkouts]).flatten()
            {
                *path = folder.join(&path);
            }
        }
        config.gfx.sort();
        config.gfx.dedup();
        config.check()?;
        Ok(config)
    }

    /// Checks one file's keys and values by themselves, without merging it with `toolchain.toml`.
    pub(crate) fn check_layer(text: &str, file: &str) -> Result<()> {
        parse::layer(text, file).map(drop)
    }

    fn check(&self) -> Result<()> {
        if self.gfx.is_empty() {
            return Err(usage("the gfx list is empty", "name a target, as in gfx = [\"gfx1200\"]"));
        }
        if self.limits.stall_seconds == 0 || self.limits.attempts == 0 {
            return Err(usage(
                "a limit on downloads is 0",
                "give stall_seconds and attempts 1 or more",
            ));
        }
        for (name, sdk) in &self.sdk {
            if sdk.kind == SdkKind::Debian {
                sdk.check_debian(name)?;
            } else if sdk.files.is_empty() || sdk.kind == SdkKind::Installer && sdk.files.len() > 1
            {
                return Err(usage(
                    format!("[sdk.{name}] has {} files", sdk.files.len()),
                    "list the wheels, or the one installer; `pin URL` writes an entry",
                ));
            }
            let versions = &self.zluda.versions;
            if let Some(wanted) = sdk.zluda.as_ref().filter(|name| !versions.contains_key(*name)) {
                let nearest = text::nearest(wanted, versions.keys().map(String::as_str));
                return Err(usage(
                    format!("[sdk.{name}] names the ZLUDA version `{wanted}`, which has no entry"),
                    format_args!("the nearest in [zluda.versions] is `{}`", nearest.unwrap_or("")),
                ));
            }
        }
        Ok(())
    }
}
