//! `completions`: prints a shell's completion script.

use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;
use shimforge_base::ui;
use shimforge_model::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  shimforge completions powershell | Out-String | Invoke-Expression
  source <(shimforge completions bash)";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(settings: &Settings, args: &Args, mut line: clap::Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut line, "shimforge", &mut script);
    let script = String::from_utf8(script)?;
    match settings.flags.json {
        true => ui::print_json(&serde_json::json!({ "script": script }))?,
        false => ui::print(script.trim_end()),
    }
    Ok(ExitCode::SUCCESS)
}
