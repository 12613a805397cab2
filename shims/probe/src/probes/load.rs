//! Loads one library, with everything that it imports.

use anyhow::{Result, bail, ensure};
use shimforge_probe::library::Library;
use shimforge_probe::protocol::{self, Report};

use super::Probe;
use crate::options::Options;

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let question = match (options.text("--property")?, options.number("--major")?) {
        (Some(function), Some(major)) => Some((function, major)),
        (None, None) => None,
        _ => bail!("--property and --major go together"),
    };
    let Ok([path]) = <[_; 1]>::try_from(options.operands()?) else { bail!("name one library") };
    Ok(Box::new(move || {
        protocol::step("loading");
        let library = Library::open(&path)?;
        let Some((function, expected)) = question else { return Ok(Report::pass("loads")) };
        protocol::step(&function);
        // SAFETY: each library's `GetProperty` takes a property and a pointer to an int.
        let major = unsafe { library.major_version(&function) }?;
        ensure!(major as usize == expected, "{function} gives version {major}, not {expected}");
        Ok(Report::pass(format!("loads, and is version {major}")))
    }))
}
