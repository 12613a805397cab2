//! Random sequences of handles, streams, threads, captures, resets and failed allocations, beside a
//! model of what each result must be.
//!
//! A failure names its seed. `SHIMFORGE_TEST_SEED` runs that one alone.

use std::ffi::CStr;

use fastrand::Rng;
use shimforge_probe::library::{by_mut, by_ref};

use crate::rig::*;

const STEPS: usize = 60;
/// More than the steps can use.
const MOST_JOBS: usize = 4 * STEPS;
/// Long enough for our reductions to want scratch.
const LONG: usize = 8192;
const PER_THREAD: i64 = 2;

const FAULTS: [&CStr; 9] = [
    c"memory-for:0",
    c"memory-for:1",
    c"fail:rocblas_create_handle",
    c"fail:hipEventCreate",
    c"fail:hipEventRecord",
    c"fail:hipStreamWaitEvent",
    c"fail:hipStreamCreate",
    c"fail:hipUserObjectCreate",
    c"fail:hipGraphRetainUserObject",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Gemm,
    GemmWithDeviceScalars,
    LtMatmul,
    DotToDevice,
    /// This one waits, and so cannot be captured.
    DotToHost,
}

const KINDS: [Kind; 5] =
    [Kind::Gemm, Kind::GemmWithDeviceScalars, Kind::LtMatmul, Kind::DotToDevice, Kind::DotToHost];

/// One call. Its inputs differ from every other job's, so that it cannot pass on their scratch.
#[derive(Clone, Copy, Debug)]
struct Job {
    index: usize,
    kind: Kind,
}

/// The application's memory.
#[derive(Clone, Copy)]
struct Data {
    /// Four numbers for each job, as are the results.
    inputs: i64,
    results: i64,
    b: i64,
    ones: i64,
}

impl Data {
    fn new(rig: &Rig) -> Self {
        let inputs = (1..=MOST_JOBS).flat_map(|job| [1, 2, 3, 4].map(|x| (x * job) as f32));
        Self {
            inputs: rig.upload(&Vec::from_iter(inputs)),
            results: rig.upload(&[0_f32; 4 * MOST_JOBS]),
            b: rig.upload(&[5_f32, 6.0, 7.0, 8.0]),
            ones: rig.upload(&vec![1_f32; LONG + MOST_JOBS]),
        }
    }
}

impl Job {
    fn call(self, rig: &Rig, data: Data, handle: i64, stream: i64) -> i32 {
        let (offset, n) = (16 * self.index as i64, (LONG + self.index) as i64);
        let product = Product { a: data.inputs + offset, b: data.b, c: data.results + offset };
        if self.kind == Kind::LtMatmul {
            return product.run_lt(rig, handle, stream);
        }
        let on_device = matches!(self.kind, Kind::GemmWithDeviceScalars | Kind::DotToDevice);
        rig.ok("cublasSetStream_v2", &[handle, stream]);
        rig.ok("cublasSetPointerMode_v2", &[handle, on_device.into()]);
        let dot = |to| rig.call("cublasSdot_v2", &[handle, n, data.ones, 1, data.ones, 1, to]);
        match self.kind {
            Kind::DotToDevice => dot(product.c),
            Kind::DotToHost => {
                let mut sum = 0_f32;
                let status = dot(by_mut(&mut sum));
                assert!(status != 0 || sum == n as f32, "{self:?} gave {sum}");
                status
            }
            _ => product.run_with(rig, handle, if on_device { data.ones } else { by_ref(&1_f32) }),
        }
    }

    fn result_after(self, runs: usize) -> [f32; 4] {
        match self.kind {
            Kind::DotToHost => [0.0; 4],
            Kind::DotToDevice => [(runs.min(1) * (LONG + self.index)) as f32, 0.0, 0.0, 0.0],
            _ => [23, 34, 31, 46].map(|x| (x * (self.index + 1) * runs) as f32),
        }
    }
}

struct Executable {
    raw: i64,
    jobs: Vec<Job>,
    /// Where it may still be running. Its launches must not overlap, since they write the same results.
    running_on: Option<i64>,
}

struct World<'rig> {
    rig: &'rig Rig,
    rng: Rng,
    data: Data,
    /// The memory in use with no handle and no graph.
    start: usize,
    /// Each with how often it has been queued.
    jobs: Vec<(Job, usize)>,
    handles: Vec<i64>,
    lt_handles: Vec<i64>,
    streams: Vec<i64>,
    captures: Vec<(i64, Vec<Job>)>,
    executables: Vec<Executable>,
    /// What a reset has left over: the function that destroys each, and the object.
    stale: Vec<(&'static str, i64)>,
}

impl<'rig> World<'rig> {
    fn new(rig: &'rig Rig, rng: Rng, stale: Vec<(&'static str, i64)>) -> Self {
        Self {
            rig,
            rng,
            data: Data::new(rig),
            start: rig.used_memory(),
            jobs: Vec::new(),
            handles: Vec::new(),
            lt_handles: Vec::new(),
            streams: Vec::from_iter((0..6).map(|_| rig.stream())),
            captures: Vec::new(),
            executables: Vec::new(),
            stale,
        }
    }

    /// Makes a call on this thread or a new one, and sometimes under a fault. False if that failed it.
    fn attempt(&mut self, call: impl FnOnce() -> i32 + Send) -> bool {
        let fault = self.rng.choice(FAULTS).filter(|_| self.rng.u8(..6) == 0);
        self.rig.inject(fault.unwrap_or_default());
        let status = match self.rng.u8(..3) {
            0 => std::thread::scope(|scope| scope.spawn(call).join().unwrap()),
            _ => call(),
        };
        self.rig.inject(c"");
        assert!(status == 0 || (fault.is_some() && status == ALLOC_FAILED), "{status}, {fault:?}");
        status == 0
    }

    fn create(&mut self) {
        let (rig, is_lt, mut handle) = (self.rig, self.rng.u8(..4) == 0, 0_i64);
        let name = if is_lt { "cublasLtCreate" } else { "cublasCreate_v2" };
        if self.attempt(|| rig.call(name, &[by_mut(&mut handle)])) {
            if is_lt { &mut self.lt_handles } else { &mut self.handles }.push(handle);
        }
    }

    fn new_job(&mut self, kind: Kind) -> Job {
        let job = Job { index: self.jobs.len(), kind };
        self.jobs.push((job, 0));
        job
    }

    /// A stream that is not being captured.
    fn free_stream(&mut self) -> i64 {
        let is_free = |stream: &i64| self.captures.iter().all(|(captured, _)| captured != stream);
        let streams = Vec::from_iter(self.streams.iter().copied().filter(is_free));
        self.rng.choice(streams).unwrap()
    }

    fn queue(&mut self) {
        let capture = self.rng.choice(0..self.captures.len()).filter(|_| self.rng.bool());
        let stream = match (capture, self.rng.u8(..8)) {
            (Some(capture), _) => self.captures[capture].0,
            (None, 0) => 0,
            (None, 1) => PER_THREAD,
            (None, _) => self.free_stream(),
        };
        let kind = KINDS[self.rng.usize(..KINDS.len() - usize::from(capture.is_some()))];
        let is_lt = kind == Kind::LtMatmul && self.rng.bool();
        let handles = if is_lt { &self.lt_handles } else { &self.handles };
        let Some(&handle) = self.rng.choice(handles) else { return self.create() };
        let (job, rig, data) = (self.new_job(kind), self.rig, self.data);
        if self.attempt(|| job.call(rig, data, handle, stream)) {
            match capture {
                Some(capture) => self.captures[capture].1.push(job),
                None => self.jobs[job.index].1 += 1,
            }
        }
    }

    /// Up to three threads at once, each with a handle of its own.
    fn queue_together(&mut self) {
        let (rig, data) = (self.rig, self.data);
        std::thread::scope(|scope| {
            for handle in self.handles.clone().into_iter().take(3) {
                let (kind, stream) = (KINDS[self.rng.usize(..KINDS.len())], self.free_stream());
                let job = self.new_job(kind);
                self.jobs[job.index].1 += 1;
                scope.spawn(move || assert_eq!(job.call(rig, data, handle, stream), 0));
            }
        });
    }

    fn begin_capture(&mut self) {
        if self.captures.len() < 2 {
            let stream = self.free_stream();
            self.rig.ok("hipStreamBeginCapture", &[stream, self.rng.i64(0..3)]);
            self.captures.push((stream, Vec::new()));
        }
    }

    /// This fails if anything has disturbed the capture.
    fn end_capture(&mut self) {
        let Some((stream, jobs)) = self.captures.pop() else { return };
        let mut graph = 0_i64;
        self.rig.ok("hipStreamEndCapture", &[stream, by_mut(&mut graph)]);
        let raw = self.rig.instantiate(graph);
        self.executables.push(Executable { raw, jobs, running_on: None });
    }

    fn launch_all(&mut self) {
        for index in 0..self.executables.len() {
            let anywhere = self.free_stream();
            let executable = &mut self.executables[index];
            let stream = *executable.running_on.get_or_insert(anywhere);
            if self.captures.iter().all(|(captured, _)| *captured != stream) {
                self.rig.ok("hipGraphLaunch", &[executable.raw, stream]);
                executable.jobs.iter().for_each(|job| self.jobs[job.index].1 += 1);
            }
        }
    }

    fn replace_stream(&mut self) {
        let old = self.free_stream();
        // The next launch of these could overlap the last.
        if self.executables.iter().all(|executable| executable.running_on != Some(old)) {
            self.rig.ok("hipStreamDestroy", &[old]);
            self.streams.retain(|&stream| stream != old);
            self.streams.push(self.rig.stream());
        }
    }

    /// Takes every handle and executable out of use.
    fn retire_all(&mut self) {
        self.stale.extend(self.handles.drain(..).map(|raw| ("cublasDestroy_v2", raw)));
        self.stale.extend(self.lt_handles.drain(..).map(|raw| ("cublasLtDestroy", raw)));
        self.stale.extend(self.executables.drain(..).map(|it| ("hipGraphExecDestroy", it.raw)));
        self.rng.shuffle(&mut self.stale);
    }

    fn destroy_one(&mut self) {
        let doomed = match self.rng.u8(..4) {
            0 => self.handles.pop().map(|raw| ("cublasDestroy_v2", raw)),
            1 => self.lt_handles.pop().map(|raw| ("cublasLtDestroy", raw)),
            2 => self.executables.pop().map(|it| ("hipGraphExecDestroy", it.raw)),
            _ => self.stale.pop(),
        };
        if let (Some((destroy, raw)), rig) = (doomed, self.rig) {
            assert!(self.attempt(|| rig.call(destroy, &[raw])));
        }
    }

    fn check_results(&mut self) {
        (0..self.captures.len()).for_each(|_| self.end_capture());
        let results = self.rig.download::<[f32; 4]>(self.data.results, self.jobs.len());
        for (&(job, runs), result) in self.jobs.iter().zip(results) {
            assert_eq!(result, job.result_after(runs), "{job:?} after {runs} runs");
        }
        self.executables.iter_mut().for_each(|executable| executable.running_on = None);
    }

    fn reset(&mut self) {
        self.check_results();
        self.retire_all();
        self.rig.ok("hipDeviceReset", &[]);
        *self = Self::new(self.rig, self.rng.fork(), std::mem::take(&mut self.stale));
    }

    fn step(&mut self) {
        match self.rng.u8(..100) {
            0..45 => self.queue(),
            45..50 => self.queue_together(),
            50..58 => self.create(),
            58..68 => self.destroy_one(),
            68..77 => self.begin_capture(),
            77..84 => self.end_capture(),
            84..93 => self.launch_all(),
            93..96 => self.replace_stream(),
            96..99 => self.check_results(),
            _ => self.reset(),
        }
        assert!(self.rig.used_memory() - self.start < 1 << 20, "small calls hold much memory");
    }

    fn finish(mut self) {
        (0..self.captures.len()).for_each(|_| self.end_capture());
        self.launch_all();
        self.retire_all();
        self.stale.drain(..).for_each(|(destroy, raw)| self.rig.ok(destroy, &[raw]));
        self.check_results();
        assert_eq!(self.rig.used_memory(), self.start, "memory is still held");
        self.rig.ok("hipDeviceReset", &[]);
    }
}

/// Each GPU has a quarter of the seeds.
fn run(gfx: &str, quarter: u64, variables: &[(&str, &str)]) {
    scenario(|rig| {
        let count = if shimforge_testkit::full() { 500 } else { 50 };
        let chosen = std::env::var("SHIMFORGE_TEST_SEED").map(|seed| seed.parse().unwrap());
        let seeds = (0..count).map(|index| 4 * index + quarter);
        for seed in chosen.clone().map_or_else(|_| Vec::from_iter(seeds), |seed| vec![seed]) {
            eprintln!("seed {seed}");
            let mut world = World::new(rig, Rng::with_seed(seed), Vec::new());
            (0..STEPS).for_each(|_| world.step());
            world.finish();
        }
        // Streams did take turns with scratch, and graphs did have their own.
        for call in ["calls:hipStreamWaitEvent", "calls:hipGraphRetainUserObject"] {
            assert!(chosen.is_ok() || rig.count(call) > 0, "{call}");
        }
    })
    .run(gfx, variables);
}

#[test]
fn on_rocblas() {
    run("gfx1030", 0, &[]);
}

#[test]
fn on_our_kernels() {
    run("gfx1031", 1, &[]);
}

#[test]
fn on_hipblaslt() {
    run("gfx1100", 2, &[HIPBLASLT_FIRST]);
}

#[test]
fn on_all_routes() {
    run("gfx1200", 3, &[]);
}
