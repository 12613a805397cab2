//! Code objects, loaded from files, from memory and from bundles.

use std::ffi::{c_char, c_void};
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Weak};

use sha2::{Digest, Sha256};
use shimforge_interpreter::{Checks, CodeObject, Program};
use shimforge_rocm::hip::{self, *};

use super::{bundle, disassembler, objects};
use crate::error::{HipResult, require};
use crate::host::Ptr;
use crate::os;
use crate::runtime::Runtime;

pub(super) type Module = Arc<Loaded>;

pub(super) struct Loaded {
    pub device: usize,
    pub program: Arc<Program>,
    pub checks: Checks,
}

/// A kernel of a module. It becomes invalid when the module is unloaded.
#[derive(Clone)]
pub(super) struct Function {
    pub module: Weak<Loaded>,
    pub name: String,
}

export! { hip -> hipError_t;
    fn hipModuleLoad(rt, out: *mut hipModule_t, path: *const c_char) {
        let (out, file) = (out.required()?, fs::read(path.read_text()?));
        let file = file.map_err(|_| hipErrorFileNotFound)?;
        let bundled = file.get(..4).is_some_and(bundle::starts_with);
        let object = if bundled { unbundle(rt, &*file)? } else { file };
        let module = load(rt, &object, os::caller().as_deref())?;
        Ok(out.write_address(objects(rt).modules.add(module))?)
    }

    fn hipModuleLoadData(rt, out: *mut hipModule_t, image: *const c_void) {
        let (out, module) = (out.required()?, load_image(rt, image, os::caller().as_deref())?);
        Ok(out.write_address(objects(rt).modules.add(module))?)
    }

    fn hipModuleUnload(rt, module: hipModule_t) {
        objects(rt).modules.remove(module).map(drop).ok_or(hipErrorInvalidHandle)
    }

    fn hipModuleGetFunction(rt, out: *mut hipFunction_t, module: hipModule_t,
        name: *const c_char) {
        let (out, name) = (out.required()?, name.read_text()?);
        let function = Function::of(objects(rt).modules.get(module).ok_or(hipErrorInvalidHandle)?, name)?;
        Ok(out.write_address(objects(rt).functions.add(function))?)
    }
}

impl Function {
    pub(super) fn of(module: &Module, name: String) -> HipResult<Self> {
        require(module.program.object().kernel(&name).is_some(), hipErrorNotFound)?;
        Ok(Self { module: Arc::downgrade(module), name })
    }
}

/// Loads a code object or a bundle whose length is not given. `owner` is the library that it
/// belongs to.
pub(super) fn load_image(rt: &mut Runtime, image: Ptr, owner: Option<&Path>) -> HipResult<Module> {
    let object = match &*image.read_bytes(4)? {
        b"\x7fELF" => {
            let len = CodeObject::length_from_header(&image.cast().read()?);
            image.read_bytes(len.ok_or(hipErrorInvalidImage)?)?
        }
        magic if bundle::starts_with(magic) => unbundle(rt, image.cast::<u8>())?,
        _ => return Err(hipErrorInvalidImage),
    };
    load(rt, &object, owner)
}

fn unbundle(rt: &Runtime, bundle: impl Read) -> HipResult<Vec<u8>> {
    let (call, gfx) = (rt.controls.call, rt.gpus[rt.device()?].gfx());
    let found = bundle::extract(bundle, gfx).map_err(|error| {
        report!("{call}: the offload bundle cannot be read: {error}");
        hipErrorInvalidImage
    })?;
    found.ok_or_else(|| {
        report!("{call}: the offload bundle has no code for {gfx}");
        hipErrorNoBinaryForGpu
    })
}

/// AMD's kernels get relaxed checks: they work on AMD's GPUs, and we cannot fix them. All other
/// kernels get strict checks.
fn checks_for(owner: Option<&Path>) -> Checks {
    let name = owner.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let is_amds = ["libroc", "libhip", "libMIOpen"].iter().any(|start| name.starts_with(start));
    if is_amds { Checks::Relaxed } else { Checks::Strict }
}

fn load(rt: &mut Runtime, bytes: &[u8], owner: Option<&Path>) -> HipResult<Module> {
    let (device, checks) = (rt.device()?, checks_for(owner));
    let object = CodeObject::parse(bytes).map_err(|fault| {
        report!("{}: {fault}", rt.controls.call);
        hipErrorInvalidImage
    })?;
    let (built_for, gfx) = (object.target().name(), rt.gpus[device].gfx());
    if built_for != gfx {
        report!("a code object for {built_for} cannot load on {gfx}");
        return Err(hipErrorNoBinaryForGpu);
    }
    let hash: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    let program = match objects(rt).programs.get(&hash) {
        Some(program) => Arc::clone(program),
        None => {
            let text =
                disassembler::prepared(&hash).map_or_else(|| disassembler::on_demand(bytes), Ok)?;
            let program = Arc::new(Program::with_disassembler(object, text));
            Arc::clone(objects(rt).programs.entry(hash).or_insert(program))
        }
    };
    Ok(Arc::new(Loaded { device, program, checks }))
}
