//! Fetches what an offline build needs besides the pinned files: crates and tools.

use std::path::Path;

use anyhow::Result;
use shimforge_base::{error, process, ui};
use shimforge_model::layout::Platform;
use shimforge_model::request::ZludaChoice;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

use crate::preflight::{Rust, cargo};
use crate::{pipeline, preflight};

/// Returns whether `build --offline` now has everything. Missing tools or crates are not an error,
/// since a user who wants only the SDK may have no compilers and no access to cargo's registry.
pub fn prepare(settings: &Settings, sdk: Option<&Sdk>, zluda: Option<&Path>) -> Result<bool> {
    let needs = pipeline::needs(settings, sdk);
    if settings.flags.install_tools {
        preflight::ensure(settings.tools(), sdk, &needs)?;
    }
    let findings = preflight::survey(&settings.config, sdk, &needs).into_iter();
    let missing: Vec<_> = findings.filter(|it| it.path.is_none()).map(|it| it.tool).collect();
    if !missing.is_empty() {
        ui::note(format_args!(
            "a build also needs {}; `fetch --install-tools` gets them before you go offline",
            missing.join(", ")
        ));
    }
    let Ok(rust) = Rust::find(&settings.config) else { return Ok(false) };

    let source = Source::locate()?;
    let is_built = matches!(settings.zluda, ZludaChoice::Source | ZludaChoice::Checkout(_));
    // Without a lock file, cargo would write one into the checkout.
    let zluda = zluda.filter(|dir| is_built && dir.join("Cargo.lock").is_file());
    let mut workspaces = [&*source.root].into_iter().chain(zluda);
    let fetched = workspaces.try_for_each(|dir| crates(&rust, dir, settings.target));
    if let Err(error) = &fetched {
        ui::warn(format_args!(
            "the crates were not fetched, so `build --offline` may fail; they come from the \
             registry in cargo's own config, whatever --mirror says\n{}",
            error::one_line(error)
        ));
    }
    // Only `dist` needs the list of ZLUDA's crates, so it is skipped if git is missing.
    if preflight::program(&settings.config, "git").is_ok()
        && let Err(why) = crate::zluda::crates_of_release(&settings.zluda_request(), sdk, &rust)
    {
        let why = error::one_line(&why);
        ui::note(format_args!("`dist --offline` will not list ZLUDA's crates: {why}"));
    }
    Ok(missing.is_empty() && fetched.is_ok())
}

fn crates(rust: &Rust, workspace: &Path, target: Platform) -> Result<()> {
    // Build scripts and macros run on the host.
    let [target, host] = [target, Platform::HOST].map(Platform::triple);
    let fetch = duct::cmd!(&rust.cargo, "fetch", "--locked", "--target", target, "--target", host);
    let _progress = ui::Progress::spinner("cargo fetch");
    process::output("cargo fetch", &cargo::nested(fetch).dir(workspace)).map(drop)
}
