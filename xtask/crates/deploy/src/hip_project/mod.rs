//! Builds the user's own HIP projects: sets the environment that they expect, and runs CMake.

mod arguments;
mod batch;
pub mod cmake;
mod environment;
mod shell;
pub mod toolset;
pub mod worker;

use std::path::Path;

use anyhow::Result;
use shimforge_base::error::failure;

pub use self::environment::Environment;
pub use self::shell::{Shell, to_json};

/// A path with forward slashes, since CMake reads a backslash as an escape.
fn with_slashes(path: &Path) -> Result<String> {
    let text = as_text(path)?;
    Ok(if cfg!(windows) { text.replace('\\', "/") } else { text.to_owned() })
}

fn as_text(path: &Path) -> Result<&str> {
    let refuse = || failure(format!("{} is not Unicode", path.display()), "rename that folder");
    path.to_str().ok_or_else(refuse)
}
