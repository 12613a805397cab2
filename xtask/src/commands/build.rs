//! `build`: builds the stack and writes its manifest, without the smoke test.

use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::ui;
use shimforge_build::pipeline;
use shimforge_model::settings::Settings;

pub fn run(settings: &Settings) -> Result<ExitCode> {
    let built = pipeline::build(settings, &[])?;
    shimforge_build::summary::print(&built)?;
    if settings.flags.json {
        ui::print_json(&shimforge_build::summary::to_json(&built))?;
    }
    Ok(ExitCode::SUCCESS)
}
