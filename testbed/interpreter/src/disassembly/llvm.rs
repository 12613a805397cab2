//! LLVM's disassembler, through the C interface of its shared library.
//!
//! AMD's libraries hold tens of thousands of kernels, and a run uses a few instructions of a few of
//! them. Starting `llvm-objdump` for each would take far longer than running them.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use libloading::Library;

use super::Disassembler;
use crate::CodeObject;
use crate::fault::{Result, fault};

/// The LLVM versions to try, in order. The interpreter is tested with the first one's syntax.
const VERSIONS: [u32; 5] = [22, 23, 24, 21, 20];

type Create = unsafe extern "C" fn(
    triple: *const c_char,
    processor: *const c_char,
    features: *const c_char,
    user_data: *mut c_void,
    tag_type: i32,
    operand_callback: *const c_void,
    symbol_callback: *const c_void,
) -> *mut c_void;
type Decode = unsafe extern "C" fn(*mut c_void, *const u8, u64, u64, *mut c_char, usize) -> usize;

pub struct Llvm {
    create: Create,
    decode: Decode,
    /// By processor and wave size. A context serves one thread at a time.
    contexts: Mutex<HashMap<(String, bool), Context>>,
    _library: Library,
}

struct Context(*mut c_void);

// SAFETY: a context is tied to no thread.
unsafe impl Send for Context {}

impl Llvm {
    /// The system's LLVM, if it has one with the AMDGPU target. It stays loaded.
    pub fn get() -> Option<&'static Self> {
        static LLVM: OnceLock<Option<Llvm>> = OnceLock::new();
        let open = |version| Self::open(&format!("libLLVM.so.{version}.1")).ok();
        LLVM.get_or_init(|| VERSIONS.into_iter().find_map(open)).as_ref()
    }

    fn open(name: &str) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: these are the prototypes in `llvm-c/Processor.h` and `llvm-c/Disassembler.h`, and
        // the functions are kept together with their library.
        unsafe {
            let library = Library::new(name)?;
            for part in ["TargetInfo", "TargetMC", "Disassembler"] {
                let name = format!("LLVMInitializeAMDGPU{part}");
                library.get::<unsafe extern "C" fn()>(name.as_bytes())?();
            }
            let create = *library.get(b"LLVMCreateDisasmCPUFeatures")?;
            let decode = *library.get(b"LLVMDisasmInstruction")?;
            Ok(Self { create, decode, contexts: Mutex::default(), _library: library })
        }
    }

    fn context(&self, processor: &str, wave64: bool) -> Context {
        let features = if wave64 { c"+wavefrontsize64" } else { c"" };
        let (triple, processor) =
            (c"amdgcn-amd-amdhsa", CString::new(processor).unwrap_or_default());
        let [triple, processor, features] = [triple, &processor, features].map(CStr::as_ptr);
        let none = ptr::null_mut();
        // SAFETY: the three strings outlive the call, and the callbacks are optional.
        Context(unsafe { (self.create)(triple, processor, features, none, 0, none, none) })
    }
}

impl Disassembler for &Llvm {
    fn instruction(&self, object: &CodeObject, at: u64, wave64: bool) -> Result<(String, u64)> {
        let (target, bytes) = (object.target(), object.bytes_from(at));
        // LLVM ends the process when it is asked for a processor that it cannot disassemble.
        target.require_generation()?;
        let mut contexts = self.contexts.lock().unwrap_or_else(PoisonError::into_inner);
        let context = contexts.entry((target.name().to_owned(), wave64));
        let &mut Context(context) = context.or_insert_with(|| self.context(target.name(), wave64));
        if context.is_null() {
            return Err(fault!(Unsupported, "this LLVM cannot disassemble code for {target}"));
        }
        let mut text = [0_u8; 512];
        let (room, capacity) = (text.as_mut_ptr().cast(), text.len());
        // SAFETY: the lock gives this thread the context, and each buffer goes with its length.
        let length = unsafe {
            (self.decode)(context, bytes.as_ptr(), bytes.len() as u64, at, room, capacity)
        };
        match CStr::from_bytes_until_nul(&text) {
            Ok(text) if length > 0 => Ok((text.to_string_lossy().trim().to_owned(), length as u64)),
            _ => Err(fault!(UnknownInstruction, "LLVM finds no instruction at {at:#x}")),
        }
    }
}
