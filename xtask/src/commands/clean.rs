//! `clean`: trims the cache.

use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::ui;
use shimforge_build::clean;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also remove what the config still pins, the ZLUDA builds and the compiled shims
    #[arg(long)]
    all: bool,
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let cleaned = clean::run(settings, args.all, args.dry_run)?;
    let verb = if args.dry_run { "would free" } else { "freed" };
    ui::status("Finished", format_args!("{verb} {}", ui::size(cleaned.bytes)));
    if settings.flags.json {
        ui::print_json(&cleaned)?;
    }
    Ok(ExitCode::SUCCESS)
}
