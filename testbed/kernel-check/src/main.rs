//! Runs the kernels, compiled by nvcc, on an NVIDIA GPU. `check.sh` drives it.

#[path = "../../../shims/kernels/tests/it/checks/mod.rs"]
mod checks;
mod cuda;
mod pairs;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use shimforge_kernels::Type::{BF16, C32, C64, F16, F32, F64, I8, I32};
use shimforge_kernels::{Epilogue, Order, Plan, Pointwise};
use shimforge_probe::device::Device;

use checks::Rig;
use checks::tensor::{Layout, epsilon};
use cuda::{Cublas, Cuda, SCRATCH_BYTES};
use pairs::Pair;

const USAGE: &str = "usage: kernel-check model|cublas|sgemm|bench CUBIN
  model   small problems against an f64 model, suited to compute-sanitizer
  cublas  large and ragged problems against cuBLAS
  sgemm   f32 GEMM at 4096³, timed beside cuBLAS
  bench   that and the other kernels, timed beside cuBLAS";

const TRANSPOSES: [[bool; 2]; 4] = [[false, false], [true, false], [false, true], [true, true]];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (mode, cubin): (fn(&mut Harness), _) = match arguments.as_slice() {
        [mode, cubin] if mode == "model" => (model, cubin),
        [mode, cubin] if mode == "cublas" => (against_cublas, cubin),
        [mode, cubin] if mode == "sgemm" => (sgemm, cubin),
        [mode, cubin] if mode == "bench" => (bench, cubin),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    let device = Device::cuda(Path::new("libcuda.so.1")).expect("an NVIDIA driver and GPU");
    let mut harness = Harness { device: &device, cubin, passed: 0, failed: 0 };
    mode(&mut harness);
    println!("{} passed, {} failed", harness.passed, harness.failed);
    ExitCode::from(u8::from(harness.failed > 0))
}

struct Harness<'a> {
    device: &'a Device,
    cubin: &'a str,
    passed: u32,
    failed: u32,
}

impl Harness<'_> {
    /// Runs `check` with memory of its own, and goes on if it fails.
    fn attempt(&mut self, check: impl FnOnce(&mut Rig)) {
        let mut gpu = Cuda::load(self.device, self.cubin);
        let target = gpu.target();
        match catch_unwind(AssertUnwindSafe(|| check(&mut Rig::new(&mut gpu, target)))) {
            Ok(()) => self.passed += 1,
            Err(_) => self.failed += 1,
        }
    }

    /// Checks the pair's results against each other, and then times them if asked.
    fn compare(&mut self, cublas: &Cublas, timed: bool, make: impl FnOnce(&mut Rig) -> Pair) {
        let device = self.device;
        self.attempt(|rig| {
            let pair = make(rig);
            compare(device, cublas, rig, &pair, timed);
        });
    }
}

fn compare(device: &Device, cublas: &Cublas, rig: &mut Rig, pair: &Pair, timed: bool) {
    let Pair { name, plans, peer, results: [ours, theirs], error } = pair;
    plans.iter().for_each(|plan| rig.run(Ok(*plan)));
    peer(cublas);
    let theirs = theirs.fetch(rig.gpu, name);
    ours.expect(rig.gpu, name, |index| {
        let want = theirs.get(index);
        (want, error + 2.0 * epsilon(ours.element) * want.l1_norm())
    });
    if timed {
        race(device, rig, name, plans, &|| peer(cublas));
    } else {
        println!("ok  {name}");
    }
}

/// Prints the median times of nine alternating rounds of twenty calls, after one to warm up.
fn race(device: &Device, rig: &mut Rig, name: &str, plans: &[Plan], peer: &dyn Fn()) {
    let scratch = Some(rig.gpu.upload(vec![0; SCRATCH_BYTES as usize]));
    let launches: Vec<_> = plans.iter().flat_map(|plan| plan.launches(scratch)).collect();
    let microseconds = |work: &mut dyn FnMut()| {
        let start = Instant::now();
        (0..20).for_each(|_| work());
        device.synchronize().expect("no kernel faulted");
        start.elapsed().as_secs_f64() * 1e6 / 20.0
    };
    let mut ours = || launches.iter().for_each(|launch| rig.gpu.launch(launch));
    let rounds: Vec<_> =
        (0..10).map(|_| [microseconds(&mut ours), microseconds(&mut || peer())]).collect();
    let [ours, theirs] = [0, 1].map(|side| {
        let mut times: Vec<_> = rounds[1..].iter().map(|round| round[side]).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    println!("{name:52} {ours:9.1} µs, peer {theirs:9.1} µs, speed ratio {:.3}", theirs / ours);
}

fn model(harness: &mut Harness) {
    for (name, check) in checks::ALL {
        harness.attempt(|rig| {
            check(rig);
            println!("ok  {name}");
        });
    }
}

fn against_cublas(harness: &mut Harness) {
    let cublas = &Cublas::open();
    let mut gemm = |types, shape, transposes, layout| {
        harness
            .compare(cublas, false, |rig| pairs::gemm(rig, types, shape, transposes, layout, 2.0));
    };
    for (turn, t) in TRANSPOSES.into_iter().enumerate() {
        for types in [(F32, F32), (F16, F32), (BF16, F32)] {
            gemm(types, [2049, 1531, 1027, 1], t, Layout::ALIGNED);
            gemm(types, [301, 517, 263, 3], t, Layout::SKEWED);
            gemm(types, [4099, 1 + 2 * turn as u64, 2053, 1], t, Layout::ALIGNED);
            gemm(types, [130, 70, 20011, 1], t, Layout::ALIGNED);
        }
        for element in [F16, BF16, F64, C32, C64] {
            gemm((element, element), [1029, 771, 131, 1], t, Layout::ALIGNED);
        }
        gemm((I8, F32), [1028, 772, 516, 1], t, Layout::ALIGNED);
    }
    gemm((I8, I32), [2052, 1028, 1044, 1], [true, false], Layout::ALIGNED);
    gemm((I8, I32), [4100, 4, 4112, 1], [true, false], Layout::ALIGNED);
    // More tiles than one round of the GPU, in both directions.
    gemm((F32, F32), [11001, 509, 2053, 1], [true, false], Layout::DENSE);
    gemm((F16, F32), [509, 11001, 4100, 1], [false, true], Layout::ALIGNED);
    // Past the launch limits along the grid's y and z.
    gemm((F32, F32), [3, (1 << 22) + 77, 5, 1], [false; 2], Layout::DENSE);
    gemm((F32, F32), [3, 2, 5, 70_001], [false; 2], Layout::DENSE);

    for transpose in [false, true] {
        harness.compare(cublas, false, |rig| pairs::gemv(rig, [3001, 2003], transpose, -2));
        harness.compare(cublas, false, |rig| {
            pairs::epilogue(rig, cublas, [1029, 2051, 67], transpose)
        });
    }
    for turn in 0..8 {
        let flags = [1, 2, 4].map(|bit| turn & bit != 0);
        harness.compare(cublas, false, |rig| pairs::trsm(rig, [1031, 709], flags));
    }
    for order in [Order::Strided, Order::Col32, Order::Col4_4R2_8C, Order::Col32_2R4R4] {
        harness.compare(cublas, false, |rig| pairs::reorder(rig, cublas, [1027, 333], order));
    }
    level1(harness, cublas, 5_000_011, false);
}

fn level1(harness: &mut Harness, cublas: &Cublas, n: u64, timed: bool) {
    let device = harness.device;
    harness.attempt(|rig| {
        for pair in pairs::level1(rig, n) {
            compare(device, cublas, rig, &pair, timed);
        }
    });
}

fn sgemm(harness: &mut Harness) {
    let cublas = &Cublas::open();
    for t in TRANSPOSES {
        let shape = [4096, 4096, 4096, 1];
        harness.compare(cublas, true, |rig| {
            pairs::gemm(rig, (F32, F32), shape, t, Layout::DENSE, 0.0)
        });
    }
}

fn bench(harness: &mut Harness) {
    sgemm(harness);
    let cublas = &Cublas::open();
    let [nn, tn, nt, _] = TRANSPOSES;
    let gemms = [
        ((F32, F32), [4095, 4097, 4093, 1], nn),
        ((F32, F32), [1024, 1024, 1024, 1], nn),
        ((F32, F32), [256, 256, 65536, 1], nn),
        // Layers of Llama, SDXL and Whisper, a weight gradient, and attention's two products.
        ((F32, F32), [11008, 512, 4096, 1], tn),
        ((F32, F32), [640, 4096, 640, 1], tn),
        ((F32, F32), [5120, 1500, 1280, 1], tn),
        ((F32, F32), [768, 3072, 4096, 1], nt),
        ((F32, F32), [1024, 1024, 64, 20], tn),
        ((F32, F32), [64, 1024, 1024, 20], nn),
        ((F32, F32), [4096, 32, 4096, 1], tn),
        ((F32, F32), [4096, 16, 4096, 1], tn),
        ((F32, F32), [64, 64, 64, 4096], tn),
        ((F64, F64), [2048, 2048, 2048, 1], nn),
        ((F16, F32), [14336, 1, 4096, 1], tn),
        ((F16, F32), [14336, 4, 4096, 1], tn),
        ((F16, F32), [14336, 1, 4096, 1], nn),
    ];
    for (types, shape, t) in gemms {
        harness
            .compare(cublas, true, |rig| pairs::gemm(rig, types, shape, t, Layout::ALIGNED, 0.0));
    }
    for transpose in [false, true] {
        harness.compare(cublas, true, |rig| pairs::gemv(rig, [8192, 4096], transpose, 1));
    }
    let trsms = [([2048, 2048], [false; 3]), ([1000, 3000], [true; 3]), ([96, 65536], [false; 3])];
    for (shape, flags) in trsms {
        harness.compare(cublas, true, |rig| pairs::trsm(rig, shape, flags));
    }
    for shape in [[4096, 4096], [3001, 5003]] {
        harness.compare(cublas, true, |rig| pairs::reorder(rig, cublas, shape, Order::Strided));
    }
    level1(harness, cublas, 1 << 25, true);

    // A pass reads and writes each element once, so its peer is a copy of the same bytes.
    let device = harness.device;
    for (element, m, n) in [(F32, 1024, 32768), (F32, 64, 524_288), (F16, 4096, 16384)] {
        harness.attempt(|rig| {
            let bias = rig.random(element, [m, 1, 1], Layout::DENSE);
            let d = rig.random(element, [m, n, 1], Layout::DENSE);
            let other = d.clone().upload(rig.gpu);
            let copy = [other.address(), d.address(), m * n * element.size(), 0].map(|x| x as i64);
            // SAFETY: both allocations have that many bytes.
            let peer = || unsafe { device.check("cuMemcpyDtoDAsync_v2", &copy) }.expect("a copy");
            let functions =
                [("ReLU", Pointwise::Relu { mask: None }), ("GELU", Pointwise::Gelu { aux: None })];
            for (name, function) in functions {
                let pass = Epilogue {
                    bias: Some(bias.vector()),
                    function,
                    ..Epilogue::in_place(m, n, d.matrix())
                };
                let plan = pass.plan(&rig.target).expect("the pass is supported");
                race(
                    device,
                    rig,
                    &format!("bias, {name} {element:?} {m}×{n}, against a copy"),
                    &[plan],
                    &peer,
                );
            }
        });
    }
}
