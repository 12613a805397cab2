//! Calls into the built libraries, from a process that the test starts for the purpose.

use std::ffi::CString;
use std::process::Command;

use shimforge_probe::library::{Library, by_mut, by_ref};

use crate::stack::Stack;

const CHILD: &str = "SHIMFORGE_TEST_CHILD";

pub(crate) const NOT_INITIALIZED: i32 = 1;
pub(crate) const ALLOC_FAILED: i32 = 3;
pub(crate) const INVALID_VALUE: i32 = 7;
pub(crate) const NOT_SUPPORTED: i32 = 15;

/// For the tests of hipBLASLt that multiply in f32, where it does not come first by default.
pub(crate) const HIPBLASLT_FIRST: (&str, &str) = ("SHIMFORGE_BLAS_ROUTE", "hipblaslt");

/// A test's body, to be run in fresh processes, since the libraries read their environment once.
#[must_use]
pub(crate) struct Scenario(());

/// In the test's own process this does nothing. In a child it runs `body`, and exits.
pub(crate) fn scenario(body: impl FnOnce(&Rig)) -> Scenario {
    if std::env::var_os(CHILD).is_some() {
        body(&Rig::open(&Stack::native()));
        println!("{CHILD} finished");
        std::process::exit(0);
    }
    Scenario(())
}

impl Scenario {
    /// Returns what the child wrote to stderr.
    #[track_caller]
    pub(crate) fn run(&self, gfx: &str, variables: &[(&str, &str)]) -> String {
        self.run_on(&Stack::native(), gfx, variables)
    }

    #[track_caller]
    pub(crate) fn run_on(&self, stack: &Stack, gfx: &str, variables: &[(&str, &str)]) -> String {
        let (passed, stderr) = self.try_on(stack, gfx, variables);
        assert!(passed, "{gfx}:\n{stderr}");
        stderr
    }

    /// Whether the child finished, and what it wrote to stderr.
    pub(crate) fn try_on(
        &self,
        stack: &Stack,
        gfx: &str,
        variables: &[(&str, &str)],
    ) -> (bool, String) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", "--include-ignored"]);
        command.arg(std::thread::current().name().unwrap());
        stack.prepare(&mut command, gfx);
        let built = if cfg!(windows) {
            "SHIMFORGE_TEST_STACK_WINDOWS"
        } else {
            "SHIMFORGE_TEST_STACK_LINUX"
        };
        command.env(built, stack.shims.parent().unwrap()).env(CHILD, "1");
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let finished =
            String::from_utf8_lossy(&output.stdout).contains(&format!("{CHILD} finished"));
        let passed = finished && output.status.success();
        (passed, if passed { stderr } else { format!("{stderr}{}", output.status) })
    }
}

pub(crate) struct Rig {
    runtime: std::sync::OnceLock<Library>,
    cublas: Library,
    lt: Library,
}

impl Rig {
    pub(crate) fn open(stack: &Stack) -> Self {
        let [cublas, lt] =
            ["cublas", "cublasLt"].map(|name| Library::open(&stack.library(name)).unwrap());
        Self { runtime: Default::default(), cublas, lt }
    }

    pub(crate) fn call(&self, name: &str, arguments: &[i64]) -> i32 {
        let library = match name {
            _ if name.starts_with("cublasLt") => &self.lt,
            _ if name.starts_with("cublas") => &self.cublas,
            _ if name.starts_with("rocblas") => &Library::open("librocblas.so.5".as_ref()).unwrap(),
            _ => self.runtime.get_or_init(|| Library::open(&Stack::native().runtime()).unwrap()),
        };
        // SAFETY: the tests pass what each function takes, or what the shim promises to refuse.
        unsafe { library.call(name, arguments) }.unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(&self, name: &str, arguments: &[i64]) {
        assert_eq!(self.call(name, arguments), 0, "{name}");
    }

    /// Calls a function whose first argument receives a new object.
    #[track_caller]
    pub(crate) fn make(&self, name: &str, rest: &[i64]) -> i64 {
        let mut object = 0_i64;
        self.ok(name, &[&[by_mut(&mut object)], rest].concat());
        object
    }

    pub(crate) fn handle(&self) -> i64 {
        self.make("cublasCreate_v2", &[])
    }

    /// A stream that does not wait for the null stream.
    pub(crate) fn stream(&self) -> i64 {
        self.make("hipStreamCreateWithFlags", &[1])
    }

    pub(crate) fn upload<T>(&self, values: &[T]) -> i64 {
        let bytes = size_of_val(values) as i64;
        let address = self.make("hipMalloc", &[bytes.max(1)]);
        self.ok("hipMemcpyHtoD", &[address, by_ref(values), bytes]);
        address
    }

    pub(crate) fn download<T: Clone + Default>(&self, address: i64, count: usize) -> Vec<T> {
        let mut values = vec![T::default(); count];
        self.ok("hipDeviceSynchronize", &[]);
        self.ok("hipMemcpyDtoH", &[by_mut(&mut *values), address, (count * size_of::<T>()) as i64]);
        values
    }

    /// Records what `work` queues on `stream`, in the global mode, and gives the graph.
    #[track_caller]
    pub(crate) fn record(&self, stream: i64, work: impl FnOnce()) -> i64 {
        let mut graph = 0_i64;
        self.ok("hipStreamBeginCapture", &[stream, 0]);
        work();
        self.ok("hipStreamEndCapture", &[stream, by_mut(&mut graph)]);
        graph
    }

    /// The same, and gives the executable, which is all that is left of the graph.
    #[track_caller]
    pub(crate) fn capture(&self, stream: i64, work: impl FnOnce()) -> i64 {
        self.instantiate(self.record(stream, work))
    }

    pub(crate) fn instantiate(&self, graph: i64) -> i64 {
        let executable = self.make("hipGraphInstantiate", &[graph, 0, 0, 0]);
        self.ok("hipGraphDestroy", &[graph]);
        executable
    }

    /// The bytes of the device's memory that are allocated.
    pub(crate) fn used_memory(&self) -> usize {
        let (mut free, mut total) = (0_usize, 0_usize);
        self.ok("hipMemGetInfo", &[by_mut(&mut free), by_mut(&mut total)]);
        total - free
    }

    /// One of the reference device's counters.
    pub(crate) fn count(&self, name: &str) -> i32 {
        let name = CString::new(name).unwrap();
        let count = self.call("shimforge_reference_count", &[by_ref(name.as_bytes_with_nul())]);
        assert!(count >= 0, "{name:?}");
        count
    }

    pub(crate) fn inject(&self, faults: &std::ffi::CStr) {
        self.ok("shimforge_reference_inject", &[by_ref(faults.to_bytes_with_nul())]);
    }
}

/// `C += A·B` for 2 × 2 matrices, whose result says how often it ran.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub a: i64,
    pub b: i64,
    pub c: i64,
}

impl Product {
    pub(crate) fn new(rig: &Rig) -> Self {
        let [a, b, c] =
            [[1_f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [0.0; 4]].map(|x| rig.upload(&x));
        Self { a, b, c }
    }

    pub(crate) fn run_with(&self, rig: &Rig, handle: i64, one: i64) -> i32 {
        let Self { a, b, c } = *self;
        rig.call("cublasSgemm_v2", &[handle, 0, 0, 2, 2, 2, one, a, 2, b, 2, one, c, 2])
    }

    #[track_caller]
    pub(crate) fn run(&self, rig: &Rig, handle: i64) {
        assert_eq!(self.run_with(rig, handle, by_ref(&1_f32)), 0);
    }

    /// The same through cuBLASLt.
    pub(crate) fn run_lt(&self, rig: &Rig, handle: i64, stream: i64) -> i32 {
        let (Self { a, b, c }, one) = (*self, by_ref(&1_f32));
        let descriptor = rig.make("cublasLtMatmulDescCreate", &[68, 0]);
        let l = rig.make("cublasLtMatrixLayoutCreate", &[0, 2, 2, 2]);
        let arguments = [handle, descriptor, one, a, l, b, l, one, c, l, c, l, 0, 0, 0, stream];
        let status = rig.call("cublasLtMatmul", &arguments);
        rig.ok("cublasLtMatmulDescDestroy", &[descriptor]);
        rig.ok("cublasLtMatrixLayoutDestroy", &[l]);
        status
    }

    #[track_caller]
    pub(crate) fn assert_ran(&self, rig: &Rig, times: usize) {
        assert_eq!(
            rig.download::<f32>(self.c, 4),
            [23.0, 34.0, 31.0, 46.0].map(|x| x * times as f32)
        );
    }
}
