//! One module for each command.

pub mod abi;
pub mod bench;
pub mod bindings;
pub mod build;
pub mod clean;
pub mod cmake;
pub mod completions;
pub mod dist;
pub mod doctor;
pub mod env;
pub mod fetch;
pub mod install;
pub mod keygen;
pub mod pack_zluda;
pub mod pin;
pub mod port;
pub mod report;
pub mod run;
pub mod smoke;
pub mod survey;
pub mod test;
pub mod tune;
pub mod uninstall;
pub mod verify;
pub mod wine;

use std::process::{ExitCode, ExitStatus};

/// A child's exit code as ours. One that does not fit in a byte becomes a plain failure.
fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
