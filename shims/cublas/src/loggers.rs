//! The loggers that NVIDIA's API and environment variables control. The messages are our own.

use std::ffi::{CString, c_char, c_void};
use std::fs::File;
use std::io::Write;
use std::sync::{LazyLock, Mutex};

use shimforge_common::environment::variable;
use shimforge_common::report;
use shimforge_common::status::HOST_ROUTE;
use shimforge_common::sync::lock;
use shimforge_rocm::module::Module;

use crate::cuda::{cublasLogCallback, cublasLtLoggerCallback_t};
use crate::pointer::{Ptr, Text};
use crate::status::{Error, Result, ensure_valid};

const ERRORS: i32 = 1;
const LAUNCHES: i32 = 2;
const API_TRACE: i32 = 5;

#[derive(Default)]
struct Loggers {
    /// Unset until the application says, in which case a callback is enough.
    on: Option<bool>,
    stdout: bool,
    stderr: bool,
    file: Option<File>,
    callback: cublasLogCallback,
    /// One bit for each level.
    lt_mask: i32,
    lt_disabled: bool,
    lt_file: Option<File>,
    /// A `FILE` of the application's C runtime.
    lt_stream: Ptr,
    lt_callback: cublasLtLoggerCallback_t,
}

static LOGGERS: LazyLock<Mutex<Loggers>> =
    LazyLock::new(|| Mutex::new(Loggers::from_environment()));

impl Loggers {
    fn from_environment() -> Self {
        let number = |name| variable(name)?.parse::<i32>().ok();
        let mut loggers = Self::default();
        if number("CUBLAS_LOGINFO_DBG") == Some(1) {
            loggers.on = Some(true);
            match variable("CUBLAS_LOGDEST_DBG").as_deref() {
                Some("stdout") => loggers.stdout = true,
                Some("stderr") => loggers.stderr = true,
                path => loggers.file = path.and_then(open),
            }
        }
        let level = number("CUBLASLT_LOG_LEVEL").map(|level| mask_up_to(level.clamp(0, API_TRACE)));
        loggers.lt_mask = level.or_else(|| number("CUBLASLT_LOG_MASK")).unwrap_or(0);
        if loggers.lt_mask != 0 {
            loggers.lt_file = variable("CUBLASLT_LOG_FILE").as_deref().and_then(open);
        }
        loggers.publish();
        loggers
    }

    /// Tells the exports whether to report their calls here.
    fn publish(&self) {
        report::set_logger_on(self.is_on() || (self.lt_mask != 0 && !self.lt_disabled));
    }

    fn is_on(&self) -> bool {
        self.on.unwrap_or(self.callback.is_some())
    }

    fn lt_wants(&self, level: i32) -> bool {
        !self.lt_disabled && self.lt_mask & 1 << (level - 1) != 0
    }
}

/// As in NVIDIA's libraries, `%i` stands for the process's id.
fn open(path: &str) -> Option<File> {
    report::append_to(path.replace("%i", &std::process::id().to_string()).as_ref()).ok()
}

fn mask_up_to(level: i32) -> i32 {
    (1 << level) - 1
}

/// Reads the environment, the first time.
pub(crate) fn init() {
    LazyLock::force(&LOGGERS);
}

fn change(edit: impl FnOnce(&mut Loggers)) -> Result<()> {
    let mut loggers = lock(&LOGGERS);
    edit(&mut loggers);
    loggers.publish();
    Ok(())
}

pub(crate) fn write(name: &str, outcome: Result<&str>, text: &str) {
    let c_string = |text: &str| CString::new(text).unwrap_or_default();
    let loggers = lock(&LOGGERS);
    if !name.starts_with("cublasLt") {
        if !loggers.is_on() {
            return;
        }
        let line = format!("I! cuBLAS function {name}{text}\n");
        loggers.stdout.then(|| print_now(&line));
        loggers.stderr.then(|| std::io::stderr().write_all(line.as_bytes()));
        loggers.file.as_ref().map(|mut file| file.write_all(line.as_bytes()));
        let callback = loggers.callback;
        // A callback may call back into the library.
        drop(loggers);
        if let Some(callback) = callback {
            // SAFETY: the application gave this function, which takes a C string.
            unsafe { callback(c_string(&line).as_ptr()) };
        }
        return;
    }
    let (level, label) = match outcome {
        Err(_) if loggers.lt_wants(ERRORS) => (ERRORS, "Error"),
        Ok(route) if route != HOST_ROUTE && loggers.lt_wants(LAUNCHES) => (LAUNCHES, "Trace"),
        _ if loggers.lt_wants(API_TRACE) => (API_TRACE, "Api"),
        _ => return,
    };
    let line = format!("[cublasLt][{}][{label}][{name}] {text}\n", std::process::id());
    if let Some(callback) = loggers.lt_callback {
        drop(loggers);
        // SAFETY: the application gave this function, which takes two C strings.
        unsafe { callback(level, c_string(name).as_ptr(), c_string(text).as_ptr()) };
    } else if let Some(mut file) = loggers.lt_file.as_ref() {
        file.write_all(line.as_bytes()).ok();
    } else if !loggers.lt_stream.is_null() {
        put(&c_string(&line), loggers.lt_stream);
    } else {
        print_now(&line);
    }
}

fn print_now(line: &str) {
    let mut stdout = std::io::stdout();
    stdout.write_all(line.as_bytes()).and_then(|()| stdout.flush()).ok();
}

/// A `FILE` must go to the C runtime that made it. CUDA programs on Windows use the universal
/// one, which a MinGW build of this library does not.
fn put(line: &CString, stream: Ptr) {
    type Fputs = unsafe extern "C" fn(*const c_char, *mut c_void) -> i32;
    unsafe extern "C" {
        fn fputs(text: *const c_char, stream: *mut c_void) -> i32;
    }
    let universal = Module::loaded("ucrtbase.dll").and_then(|runtime| runtime.symbol(c"fputs"));
    // SAFETY: both are C's `fputs`, and the application promised an open stream.
    unsafe {
        let fputs =
            universal.map_or(fputs as Fputs, |found| std::mem::transmute::<_, Fputs>(found));
        fputs(line.as_ptr(), stream.raw());
    }
}

pub fn configure(on: i32, stdout: i32, stderr: i32, file: Text) -> Result<()> {
    change(|loggers| {
        (loggers.on, loggers.stdout, loggers.stderr) = (Some(on != 0), stdout != 0, stderr != 0);
        loggers.file = file.read().as_deref().filter(|_| on != 0).and_then(open);
    })
}

pub fn set_callback(callback: cublasLogCallback) -> Result<()> {
    change(|loggers| loggers.callback = callback)
}

pub fn callback() -> cublasLogCallback {
    lock(&LOGGERS).callback
}

pub fn set_lt_callback(callback: cublasLtLoggerCallback_t) -> Result<()> {
    change(|loggers| loggers.lt_callback = callback)
}

pub fn set_lt_stream(stream: Ptr) -> Result<()> {
    change(|loggers| (loggers.lt_stream, loggers.lt_file) = (stream, None))
}

pub fn open_lt_file(path: Text) -> Result<()> {
    let Some(path) = path.read() else { return set_lt_stream(Ptr::NULL) };
    let file = open(&path).ok_or(Error::invalid("the log file cannot be opened"))?;
    change(|loggers| loggers.lt_file = Some(file))
}

pub fn set_lt_level(level: i32) -> Result<()> {
    ensure_valid((0..=API_TRACE).contains(&level), "the level is not from 0 to 5")?;
    set_lt_mask(mask_up_to(level))
}

pub fn set_lt_mask(mask: i32) -> Result<()> {
    change(|loggers| loggers.lt_mask = mask)
}

pub fn disable_lt() -> Result<()> {
    change(|loggers| loggers.lt_disabled = true)
}
