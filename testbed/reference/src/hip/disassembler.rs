//! Finds a disassembler, or a ready-made listing, for a code object.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use shimforge_interpreter::{Disassembler, Listing, Llvm};
use shimforge_rocm::hip::hipErrorSharedObjectInitFailed;

use crate::error::HipResult;
use crate::gpu::variable;
use crate::os;

const OBJDUMP: &str = "SHIMFORGE_REFERENCE_OBJDUMP";

/// The listing that a build or the user has written for the code object with this hash.
pub(super) fn prepared(hash: &str) -> Option<Box<dyn Disassembler>> {
    let extra = variable("SHIMFORGE_REFERENCE_LISTINGS").map(PathBuf::from);
    let own = os::own_folder().and_then(|folder| Some(folder.parent()?.join("listings")));
    // `HIP_PATH` serves a copy of this library that was put beside a program.
    let sdk = variable("HIP_PATH").map(|root| PathBuf::from(root).join("listings"));
    let mut folders = [extra, own, sdk].into_iter().flatten();
    let text = folders.find_map(|folder| fs::read_to_string(folder.join(format!("{hash}.s"))).ok());
    Some(Box::new(Listing::new(text?)))
}

/// For a code object with no listing: LLVM's library, or else `llvm-objdump`, which is the only
/// choice on Windows.
pub(super) fn on_demand(object: &[u8]) -> HipResult<Box<dyn Disassembler>> {
    if let Some(llvm) = Llvm::get() {
        return Ok(Box::new(llvm));
    }
    let program = variable(OBJDUMP).unwrap_or_else(|| "llvm-objdump".into());
    let text = run_objdump(&program, object).map_err(|error| {
        report!(
            "this code object has no listing, and {program} gave none ({error}); \
             name LLVM's llvm-objdump in {OBJDUMP}"
        );
        hipErrorSharedObjectInitFailed
    })?;
    Ok(Box::new(Listing::new(text)))
}

/// Wine can start a Linux program, but cannot wait for it or give it a pipe. So the output goes to
/// a file, and the object is named twice: the second heading shows that the first listing is whole.
fn run_objdump(program: &str, object: &[u8]) -> io::Result<String> {
    const HEADING: &str = "\tfile format ";
    const PATIENCE: Duration = Duration::from_secs(120);
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("listing");
    fs::write(folder.path().join("object"), object)?;
    let mut command = Command::new(program);
    command.args(["-d", "object", "object"]).current_dir(&folder).stdin(Stdio::null());
    let (mut child, started) = (command.stdout(File::create(&output)?).spawn()?, Instant::now());
    loop {
        let ended = matches!(child.try_wait(), Ok(Some(_))) || started.elapsed() > PATIENCE;
        let mut text = fs::read_to_string(&output)?;
        let second = text.match_indices(HEADING).nth(1).map(|(at, _)| at);
        if ended || second.is_some() {
            let _ = child.kill().and_then(|()| child.wait());
            text.truncate(second.ok_or(io::ErrorKind::UnexpectedEof)?);
            return Ok(text);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
