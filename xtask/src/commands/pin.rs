//! `pin`: downloads a file and records its hash. Nothing else ever changes a pin.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::{files, paths, redact, ui};
use shimforge_build::fetch;
use shimforge_build::fetch::download;
use shimforge_model::config::{Pin, add_pin};
use shimforge_model::edit;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;
use url::Url;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to pin
    url: String,
    /// Where the pin goes: downloads.NAME, sdk.NAME or zluda [default: downloads.<file name>]
    #[arg(long, value_name = "PLACE")]
    to: Option<String>,
    /// Replace a pin that is already there, or that of another version of the file
    #[arg(long)]
    replace: bool,
    /// Print the pin, and change no file
    #[arg(long, conflicts_with_all = ["to", "replace"])]
    print: bool,
}

/// `config` is the file to add to: `--config`, which need not exist yet, else `toolchain.toml`.
pub fn run(settings: &Settings, args: &Args, config: Option<OsString>) -> Result<ExitCode> {
    let name =
        Pin::name_in(&args.url).map_err(|error| usage(error, "give the URL of the file itself"))?;
    let place = args.to.clone().unwrap_or_else(|| format!("downloads.{name}"));
    let place = match place.split_once('.') {
        Some((table @ ("downloads" | "sdk"), name)) if !name.is_empty() => (table, name),
        None if place == "zluda" => ("zluda", "release"),
        _ => {
            return Err(usage(
                format!("--to: `{place}` is no place for a pin"),
                "use downloads.NAME, sdk.NAME or zluda",
            ));
        }
    };
    let file = match config {
        _ if args.print => None,
        Some(path) => Some(paths::from_user(path)?),
        None => Some(own_config()?),
    };
    let has_credentials = redact::has_credentials(&args.url);
    if has_credentials && file.as_deref().is_some_and(is_own_config) {
        return Err(usage(
            "the URL has a password or a query, and toolchain.toml goes into every release",
            "pin it in a file of your own, with --config",
        ));
    }
    let pin = download(settings, args.url.trim(), &name)?;
    if let Some(file) = &file {
        let sdk = settings.config.sdk.get(place.1).filter(|_| place.0 == "sdk");
        let inherited = sdk.map_or(&[][..], |sdk| &sdk.files);
        edit::text_file(file, &settings.cache.dir, has_credentials, |old| {
            add_pin::to_text(old, &file.display().to_string(), place, &pin, inherited, args.replace)
        })?;
        ui::status(
            "Pinned",
            format_args!("{name} as {}.{} in {}", place.0, place.1, paths::show(file)),
        );
        ui::note(
            "a pin records only what was downloaded just now; compare the hash with the \
             publisher's",
        );
    }
    if has_credentials {
        ui::note("the URL is shown without its user name, password and query");
    }
    let pin = pin.public();
    if settings.flags.json {
        ui::print_json(&pin)?;
    } else {
        ui::print(add_pin::inline(&pin));
    }
    Ok(ExitCode::SUCCESS)
}

fn own_config() -> Result<PathBuf> {
    let checkout = Source::checkout()
        .ok_or_else(|| usage("there is no toolchain.toml to add to", "name a file with --config"));
    Ok(checkout?.join("toolchain.toml"))
}

fn is_own_config(file: &Path) -> bool {
    own_config().is_ok_and(|own| same_file::is_same_file(own, file).unwrap_or(false))
}

/// Downloads the file and returns its pin. The file stays in the cache, where a later fetch finds
/// it.
fn download(settings: &Settings, url: &str, name: &str) -> Result<Pin> {
    let parsed = Url::parse(url)?;
    files::create_dir(&settings.cache.dir)?;
    let partial = tempfile::Builder::new().prefix("pin-").tempdir_in(&settings.cache.dir)?;
    let path = partial.path().join(name);
    let received = match parsed.to_file_path() {
        Ok(local) if parsed.scheme() == "file" => {
            files::copy(&local, &path).and_then(|()| download::Received::of_file(&path))
        }
        _ if settings.flags.offline => {
            return Err(usage("pinning a URL needs the network", "leave out --offline"));
        }
        _ => download::fetch(
            &parsed,
            &path,
            &download::Wanted { name, size: None, sha256: None },
            &settings.config.limits,
        ),
    };
    let received =
        received.with_context(|| format!("cannot fetch {name}")).default_hint("check the URL")?;
    if fetch::looks_like_html(&path) && !name.to_lowercase().contains(".htm") {
        return Err(failure(
            format!("{name} is an HTML page"),
            "a proxy or a licence page may be answering in its place",
        ));
    }
    let pin = Pin { url: url.to_owned(), sha256: received.sha256, size: Some(received.size) };
    files::rename(&path, &fetch::cached_path(&settings.cache.dir, &pin))?;
    Ok(pin)
}
