//! The built library, and a process for each test.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use shimforge_probe::library::{Library, by_mut, by_ref};

const CHILD: &str = "SHIMFORGE_TEST_REFERENCE_LIBRARY";

/// Calls an entry point with integers and pointers, and gives its status.
macro_rules! call {
    ($device:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $device.call(stringify!($name), &[$(i64::from($argument)),*])
    };
}

/// The same for a call that must succeed.
macro_rules! ok {
    ($device:expr, $name:ident $arguments:tt) => {
        assert_eq!(call!($device, $name $arguments), 0, "{} fails", stringify!($name))
    };
}

/// Calls a function whose first argument receives a handle or an address, and gives that.
macro_rules! new {
    ($device:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let mut made = 0i64;
        ok!($device, $name(shimforge_probe::library::by_mut(&mut made) $(, $argument)*));
        made
    }};
}

pub(crate) fn stack() -> &'static Path {
    if cfg!(windows) {
        shimforge_testkit::windows_stack()
    } else {
        shimforge_testkit::linux_stack()
    }
}

fn library() -> PathBuf {
    let file = if cfg!(windows) { "bin/amdhip64_7.dll" } else { "lib/libamdhip64.so.7" };
    stack().join("reference").join(file)
}

/// The device reads its settings once, and a fault is permanent. So each test runs `body` in a
/// child process: the test program again, with this one test selected.
///
/// In that child this function exits the process, so a test can call it only once.
pub(crate) fn command(settings: &[(&str, &str)], body: impl FnOnce(&Device)) -> Command {
    if let Some(path) = std::env::var_os(CHILD) {
        // AMD's libraries must find this copy of the runtime.
        Library::open(path.as_ref()).unwrap();
        body(&Device(path.into()));
        println!("{FINISHED}");
        std::process::exit(0);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        std::thread::current().name().unwrap(),
        "--exact",
        "--nocapture",
        "--include-ignored",
    ]);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if ["SHIMFORGE_REFERENCE_", "HIP_", "CUDA_", "ROCBLAS_"].iter().any(|p| text.starts_with(p))
        {
            command.env_remove(name);
        }
    }
    // Naming the stack keeps the child from building it again.
    let target = if cfg!(windows) { "WINDOWS" } else { "LINUX" };
    command.env(format!("SHIMFORGE_TEST_STACK_{target}"), stack());
    command.env(CHILD, library()).envs(settings.iter().copied());
    command
}

pub(crate) const FINISHED: &str = "the body finished";

fn text(output: &Output) -> (String, String) {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    (stdout.into(), stderr.into())
}

/// Requires `body` to finish, and gives what the device wrote to stderr.
pub(crate) fn run(settings: &[(&str, &str)], body: impl FnOnce(&Device)) -> String {
    let output = command(settings, body).output().unwrap();
    let (stdout, stderr) = text(&output);
    assert!(output.status.success() && stdout.contains(FINISHED), "{stdout}{stderr}");
    stderr
}

/// Requires `body` to kill the process, and not by a panic. Gives stderr.
pub(crate) fn dies(settings: &[(&str, &str)], body: impl FnOnce(&Device)) -> String {
    let output = command(settings, body).output().unwrap();
    let (stdout, stderr) = text(&output);
    assert!(!output.status.success() && !stdout.contains(FINISHED), "it lived: {stdout}{stderr}");
    assert!(!stderr.contains("panicked"), "{stderr}");
    stderr
}

pub(crate) const fn emulating(gfx: &str) -> [(&str, &str); 1] {
    [("SHIMFORGE_REFERENCE_GFX", gfx)]
}

pub(crate) const INVALID_VALUE: i32 = 1;
pub(crate) const NOT_READY: i32 = 600;
pub(crate) const ILLEGAL_ADDRESS: i32 = 700;
pub(crate) const NON_BLOCKING: i32 = 1;
pub(crate) const DEVICE_TO_HOST: i32 = 2;
pub(crate) const DEVICE_TO_DEVICE: i32 = 3;
/// The operations of rocBLAS and hipBLASLt.
pub(crate) const N: i32 = 111;
pub(crate) const T: i32 = 112;

#[track_caller]
pub(crate) fn assert_says(stderr: &str, words: &str) {
    assert!(stderr.contains(words), "stderr lacks `{words}`:\n{stderr}");
}

/// The runtime's file.
pub(crate) struct Device(PathBuf);

impl Device {
    fn library_of(&self, function: &str) -> PathBuf {
        let beside = |dll, shared_object| {
            self.0.with_file_name(if cfg!(windows) { dll } else { shared_object })
        };
        match function.split('_').next().unwrap() {
            "rocblas" => beside("rocblas.dll", "librocblas.so.5"),
            "rocsolver" => beside("rocsolver.dll", "librocsolver.so.0"),
            "rocfft" => "librocfft.so.0".into(),
            "rocsparse" => "librocsparse.so.1".into(),
            name if name.starts_with("hipblasLt") => {
                beside("libhipblaslt.dll", "libhipblaslt.so.1")
            }
            _ => self.0.clone(),
        }
    }

    pub(crate) fn call(&self, name: &str, arguments: &[i64]) -> i32 {
        let library = Library::open(&self.library_of(name)).unwrap();
        // SAFETY: the tests pass what the function takes, or mean to crash their own process.
        unsafe { library.call(name, arguments) }.unwrap()
    }

    pub(crate) fn count(&self, counter: &str) -> i32 {
        let counter = CString::new(counter).unwrap();
        call!(self, shimforge_reference_count(by_ref(counter.as_bytes_with_nul())))
    }

    pub(crate) fn inject(&self, faults: &std::ffi::CStr) -> i32 {
        call!(self, shimforge_reference_inject(by_ref(faults)))
    }

    /// A rocBLAS handle that works on `stream`.
    pub(crate) fn blas(&self, stream: i64) -> i64 {
        let handle = new!(self, rocblas_create_handle());
        ok!(self, rocblas_set_stream(handle, stream));
        handle
    }

    /// Queues `x[0] *= factor`, and gives the status.
    pub(crate) fn scale(&self, handle: i64, x: i64, factor: f32) -> i32 {
        call!(self, rocblas_sscal(handle, 1, by_ref(&factor), x, 1))
    }

    /// The `f32` at `address`, read on the null stream.
    pub(crate) fn value(&self, address: i64) -> f32 {
        self.download(address, 1)[0]
    }

    pub(crate) fn upload<E>(&self, values: &[E]) -> i64 {
        let len = size_of_val(values) as i64;
        let address = new!(self, hipMalloc(len));
        ok!(self, hipMemcpyHtoD(address, by_ref(values), len));
        address
    }

    pub(crate) fn download<E: Copy + Default>(&self, address: i64, count: usize) -> Vec<E> {
        let mut values = vec![E::default(); count];
        let len = size_of_val(&*values) as i64;
        ok!(self, hipMemcpyDtoH(by_mut(&mut *values), address, len));
        values
    }
}
