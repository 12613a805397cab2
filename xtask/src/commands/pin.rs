//! `pin`: downloads a file and records its hash. Nothing else ever changes a pin.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use reqwest::Url;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::config::{Config, Pin};
use crate::error::{Advise, failure, usage};
use crate::fetch::{self, download};
use crate::settings::Settings;
use crate::source::Source;
use crate::{edit, files, paths, redact, ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to pin
    url: String,
    /// Where the pin goes: downloads.NAME, sdk.NAME or zluda [default: downloads.<file name>]
    #[arg(long, value_name = "PLACE")]
    to: Option<String>,
    /// Replace a pin that is already there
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
        edit::text_file(file, &settings.cache, has_credentials, |old| {
            let name = file.display().to_string();
            Config::check_layer(old, &name)?;
            let mut document: DocumentMut = old.parse()?;
            insert(&mut document, place, &pin, args.replace)?;
            let new = document.to_string();
            Config::check_layer(&new, &name).map(|()| new)
        })?;
        ui::status(
            "Pinned",
            format_args!("{name} as {}.{} in {}", place.0, place.1, paths::show(file)),
        );
        ui::note(
            "a pin only says that these were the bytes today; compare the hash with the publisher's",
        );
    }
    if has_credentials {
        ui::note("the URL is shown without its user name, password and query");
    }
    let pin = pin.public();
    if settings.flags.json {
        ui::print_json(&pin)?;
    } else {
        ui::print(inline(&pin));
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

/// Leaves the file in the cache, where the pin will find it.
fn download(settings: &Settings, url: &str, name: &str) -> Result<Pin> {
    let parsed = Url::parse(url)?;
    files::create_dir(&settings.cache)?;
    let partial = tempfile::Builder::new().prefix("pin-").tempdir_in(&settings.cache)?;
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
    files::rename(&path, &fetch::cached_path(&settings.cache, &pin))?;
    Ok(pin)
}

fn inline(pin: &Pin) -> InlineTable {
    let mut table =
        InlineTable::from_iter([("url", pin.url.clone()), ("sha256", pin.sha256.to_string())]);
    table.extend(pin.size.map(|size| ("size", size as i64)));
    table
}

/// Sets the fields one by one, so that the comments around and between them stay.
fn update(old: &mut dyn TableLike, pin: &Pin) {
    for (key, mut value) in inline(pin) {
        let field = old.entry(&key).or_insert(Item::None);
        if let Some(old) = field.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *field = Item::Value(value);
    }
}

fn insert(
    document: &mut DocumentMut,
    (table, name): (&str, &str),
    pin: &Pin,
    replace: bool,
) -> Result<()> {
    let allowed = |old: Option<&str>| match old {
        Some(old) if !replace && !old.eq_ignore_ascii_case(&pin.sha256.to_string()) => {
            Err(failure(
                format!(
                    "{table}.{name} is already pinned\nit has   sha256 {old}\nreceived sha256 {}",
                    pin.sha256
                ),
                "find out why they differ; if the new file is right, add --replace",
            ))
        }
        _ => Ok(()),
    };
    let implicit = || {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let unusual = || {
        usage(
            format!("{table}.{name} is not written as `pin` expects"),
            "use --print, and add the pin by hand",
        )
    };
    let parent =
        document.entry(table).or_insert_with(implicit).as_table_like_mut().ok_or_else(unusual)?;
    if table != "sdk" {
        allowed(parent.get(name).and_then(|old| old.get("sha256")?.as_str()))?;
        match parent.get_mut(name).and_then(Item::as_table_like_mut) {
            Some(old) => update(old, pin),
            None => drop(parent.insert(name, Item::Value(inline(pin).into()))),
        }
        return Ok(());
    }
    let sdk =
        parent.entry(name).or_insert_with(implicit).as_table_like_mut().ok_or_else(unusual)?;
    let file_name = pin.file_name();
    sdk.entry("kind").or_insert(toml_edit::value(match file_name.rsplit('.').next() {
        Some("whl") => "wheels",
        Some("exe") => "installer",
        _ => "archive",
    }));
    let list = sdk
        .entry("files")
        .or_insert(toml_edit::value(Array::new()))
        .as_array_mut()
        .ok_or_else(unusual)?;
    let field =
        |entry: &Value, key: &str| Some(entry.as_inline_table()?.get(key)?.as_str()?.to_owned());
    let same_file = |entry: &Value| {
        field(entry, "url").is_some_and(|url| Pin::name_in(&url).as_ref() == Ok(&file_name))
    };
    let position = list.iter().position(same_file);
    match position {
        Some(index) => {
            allowed(list.get(index).and_then(|old| field(old, "sha256")).as_deref())?;
            let old = list.get_mut(index).and_then(Value::as_inline_table_mut);
            update(old.ok_or_else(unusual)?, pin);
        }
        None => {
            // The comments that ended the list go before the new entry.
            let comments = list.trailing().as_str().unwrap_or_default().trim_end();
            let before = format!("{comments}\n  ");
            list.push_formatted(Value::from(inline(pin)).decorated(before, ""));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
    }
    Ok(())
}
