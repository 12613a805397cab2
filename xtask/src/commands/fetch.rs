//! `fetch`: downloads and unpacks the pinned inputs, and whatever else a build would download.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use shimforge_base::error::usage;
use shimforge_base::{text, ui};
use shimforge_build::preflight::Need;
use shimforge_build::{additions, fetch, omitted, preflight, provision, zluda};
use shimforge_model::config::Pin;
use shimforge_model::request::ZludaChoice;
use shimforge_model::sdk;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Optional downloads to fetch as well, such as libtorch
    #[arg(value_name = "NAME")]
    downloads: Vec<String>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let release = shimforge_build::stage::built(&settings.stack())
        .ok()
        .filter(|(_, manifest)| manifest.release.is_some());
    let for_release = release.as_ref().map(|(_, manifest)| omitted::defaults(settings, manifest));
    let settings = &for_release.map_or_else(|| additions::with_ported(settings), Ok)?;
    let pins = args.downloads.iter().map(|name| Ok((name, download(settings, name)?)));
    let pins: Vec<(&String, &Pin)> = pins.collect::<Result<_>>()?;
    if let Some(pins) = settings.sdk.debian().filter(|_| !settings.flags.offline) {
        provision::debian::refresh(&settings.cache, pins)?;
    }
    let sdk = provision::resolve(settings.sdk_request())?;
    if let Some(sdk) = &sdk {
        match sdk.require_usable() {
            Ok(()) => sdk::warnings(sdk, &settings.gfx).iter().for_each(ui::warn),
            Err(error) if sdk.is_recognised() => return Err(error),
            Err(error) => ui::warn(shimforge_base::error::one_line(&error)),
        }
    }
    if let Some((stack, manifest)) = &release {
        if sdk.is_some() {
            provision::remember(stack, sdk.as_ref())?;
        }
        omitted::fetch_files(&settings.cache, stack, manifest, sdk.as_ref())?;
    }
    if settings.zluda == ZludaChoice::Source {
        preflight::ensure(settings.tools(), None, &["git", "git-lfs"].map(Need::Program))?;
    }
    let zluda = zluda::fetch(&settings.zluda_request(), sdk.as_ref())?;
    let mut downloads: BTreeMap<&str, PathBuf> = BTreeMap::new();
    for (name, pin) in pins {
        downloads.insert(name, fetch::archive(&settings.cache, pin)?);
    }
    // An unpacked release is already built, so it needs no crates or tools.
    let ready = (release.is_none() && !settings.flags.offline)
        .then(|| shimforge_build::prefetch::prepare(settings, sdk.as_ref(), zluda.as_deref()))
        .transpose()?;

    if settings.flags.json {
        let sdk_root = sdk.as_ref().map(|sdk| &sdk.root);
        ui::print_json(&json!({
            "sdk_root": sdk_root,
            "sdk": sdk,
            "zluda": zluda,
            "downloads": downloads,
            "ready_offline": ready,
        }))?;
    } else {
        let sdk = sdk.as_ref().map(|sdk| ("sdk", &sdk.root));
        let places: Vec<_> = sdk
            .into_iter()
            .chain(zluda.as_ref().map(|dir| ("zluda", dir)))
            .chain(downloads.iter().map(|(name, dir)| (*name, dir)))
            .collect();
        if places.is_empty() && release.is_none() {
            ui::note("no pinned file was asked for; name an SDK with --sdk, or ZLUDA with --zluda");
        }
        places.iter().for_each(|(name, dir)| ui::print(format_args!("{name}: {}", dir.display())));
    }
    if ready == Some(true) {
        ui::status("Finished", "`build --offline` with the same flags has all that it needs");
    }
    Ok(ExitCode::SUCCESS)
}

fn download<'a>(settings: &'a Settings, name: &str) -> Result<&'a Pin> {
    let downloads = &settings.config.downloads;
    downloads.get(name).ok_or_else(|| {
        let nearest = text::nearest(name, downloads.keys().map(String::as_str)).unwrap_or_default();
        usage(
            format!("[downloads] has no `{name}`; the nearest is `{nearest}`"),
            "an SDK is named with --sdk",
        )
    })
}
