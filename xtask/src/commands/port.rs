//! `port`: builds and checks the kernels for one more GPU, or takes a community rocBLAS pack.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::usage;
use shimforge_base::{paths, ui};
use shimforge_deploy::port;
use shimforge_deploy::port::pack;
use shimforge_deploy::probe::Deadlines;
use shimforge_model::gfx::Gfx;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A target such as gfx1034, or a card such as "RX 6500 XT"
    #[arg(value_name = "GFX", required_unless_present_any = ["pack", "remove_pack"])]
    gpu: Vec<String>,
    /// Check a community rocBLAS pack (zip, 7z, tar or folder) and copy it into the stack
    #[arg(long, value_name = "ARCHIVE")]
    pack: Option<OsString>,
    /// Refuse the pack unless the archive has this hash
    #[arg(long, value_name = "HASH", requires = "pack")]
    sha256: Option<Sha256>,
    /// Take the pack out of the stack again
    #[arg(long, conflicts_with_all = ["pack", "gpu"])]
    remove_pack: bool,
    /// Take this target out of the stack again
    #[arg(long, conflicts_with_all = ["pack", "remove_pack"])]
    remove: bool,
    #[command(flatten)]
    deadlines: Deadlines,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    if args.remove_pack {
        show(settings, &pack::remove(settings)?)?;
    } else if args.remove {
        show(settings, &port::remove(settings, target(&args.gpu)?)?)?;
    } else if let Some(archive) = &args.pack {
        let wanted = (!args.gpu.is_empty()).then(|| target(&args.gpu)).transpose()?;
        show(settings, &pack::add(settings, &paths::from_user(archive)?, args.sha256, wanted)?)?;
    } else {
        let report = port::run(settings, target(&args.gpu)?, args.deadlines)?;
        show(settings, &report)?;
        return Ok(ExitCode::from(u8::from(!report.passed)));
    }
    Ok(ExitCode::SUCCESS)
}

fn show(settings: &Settings, result: &(impl serde::Serialize + std::fmt::Display)) -> Result<()> {
    if settings.flags.json {
        return ui::print_json(result);
    }
    ui::print(result);
    Ok(())
}

/// A card's name may come as several words, without quotes.
fn target(words: &[String]) -> Result<Gfx> {
    let given = words.join(" ");
    if Gfx::parse_list(&given).is_ok_and(|targets| targets.len() > 1) {
        return Err(usage("port takes one target at a time", "run it once for each"));
    }
    let lower = given.trim().to_lowercase();
    if lower.ends_with("-generic") {
        let hint = "name the card's exact target; docs/porting.md lists them";
        return Err(usage("generic targets have failed to load on Windows", hint));
    }
    if lower.len() == 6 && (lower.starts_with("gfx60") || lower.starts_with("gfx70")) {
        let problem = format!("LLVM cannot disassemble {lower}, which every build needs");
        return Err(usage(problem, "the oldest targets that work are GCN 3's, from gfx801"));
    }
    given.parse().or_else(|problem: String| {
        let card = Gfx::of_card(&given).filter(|_| !lower.starts_with("gfx"));
        let hint = "docs/porting.md lists each card's target, and `doctor` shows this machine's; \
                    a target newer than this tool needs a line in xtask/crates/model/src/gfx.rs";
        let gfx = card.ok_or_else(|| usage(problem, hint))?;
        ui::status("Found", format_args!("{given} is {gfx}"));
        Ok(gfx)
    })
}
