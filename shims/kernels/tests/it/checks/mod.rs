//! Checks of the kernels against a plain f64 model. They run on any [`Gpu`]: the tests use the
//! interpreter, and `testbed/kernel-check` a real device.

pub(crate) mod band;
pub(crate) mod factors;
pub(crate) mod gemm;
pub(crate) mod level3;
pub(crate) mod passes;
pub(crate) mod rotation;
pub(crate) mod solver;
pub(crate) mod sparse;
pub(crate) mod tensor;
pub(crate) mod vectors;

use std::collections::BTreeSet;

use num_complex::Complex64;
use shimforge_kernels::{Args, Kernel, Launch, Plan, Scalar, Target, Type, Unsupported};

use tensor::{Layout, Tensor};

/// Something that runs kernels. It panics on any fault.
pub(crate) trait Gpu {
    /// Allocates exactly these bytes, so that any overrun is out of bounds.
    fn upload(&mut self, bytes: Vec<u8>) -> u64;
    fn download(&mut self, address: u64) -> Vec<u8>;
    fn launch(&mut self, launch: &Launch);
}

pub(crate) fn bytes_of(args: &Args) -> &[u8] {
    // SAFETY: `Args` is plain integers with no padding, which the layout test checks.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(args).cast(), size_of::<Args>()) }
}

pub(crate) type Check = fn(&mut Rig);

/// Between them, these launch every kernel.
pub(crate) const ALL: [(&str, Check); 39] = [
    ("general GEMM", gemm::general),
    ("tiled GEMM", |rig| gemm::in_both_widths(rig, gemm::tiled)),
    ("bands of tiles", gemm::bands),
    ("leftover tiles", gemm::leftover_tiles),
    ("thin GEMM", gemm::thin),
    ("fused results", |rig| gemm::in_both_widths(rig, gemm::fused_results)),
    ("ignored operands", gemm::ignored_operands),
    ("sliced sums", gemm::sliced_sums),
    ("divided grids", gemm::divided_grids),
    ("epilogues", passes::epilogues),
    ("row sums", passes::row_sums),
    ("transforms", passes::transforms),
    ("packed triangles", passes::packed_triangles),
    ("tiled orders", passes::tiled_orders),
    ("sparse products", sparse::products),
    ("index conversions", sparse::conversions),
    ("permutations", sparse::permutations),
    ("updates", vectors::updates),
    ("reductions", vectors::reductions),
    ("rotations", vectors::rotations),
    ("plane rotations", rotation::rotations),
    ("Givens rotations", rotation::constructions),
    ("band products", band::products),
    ("band solves", band::solves),
    ("band updates", band::updates),
    ("diagonal products", band::diagonal_products),
    ("LU factors", factors::lu),
    ("QR factors", factors::qr),
    ("Cholesky factors", solver::cholesky),
    ("indefinite systems", solver::indefinite_systems),
    ("small LU", solver::small_lu),
    ("zero pivots", solver::zero_pivots),
    ("small SVDs", solver::small_svds),
    ("dithering", solver::dithering),
    ("scaling", solver::scaling),
    ("triangular solves", level3::solves),
    ("triangular products", level3::triangular_products),
    ("symmetric products", level3::symmetric_products),
    ("rank updates", level3::rank_updates),
];

/// A GPU, a seeded source of test data, and a record of what has run.
pub(crate) struct Rig<'a> {
    pub gpu: &'a mut dyn Gpu,
    pub target: Target,
    pub use_scratch: bool,
    /// Whether to include the cases that take the interpreter long.
    pub is_thorough: bool,
    pub launched: BTreeSet<Kernel>,
    /// The launches of the latest plan.
    pub last: Vec<Kernel>,
    state: u64,
}

impl<'a> Rig<'a> {
    pub(crate) fn new(gpu: &'a mut dyn Gpu, target: Target) -> Self {
        let (launched, last) = Default::default();
        let state = 0x9e37_79b9_7f4a_7c15;
        Self { gpu, target, use_scratch: true, is_thorough: true, launched, last, state }
    }

    pub(crate) fn run(&mut self, plan: Result<Plan, Unsupported>) {
        let plan = plan.expect("the problem is supported");
        let bytes = plan.scratch_bytes() as usize;
        let scratch = (self.use_scratch && bytes > 0).then(|| self.gpu.upload(vec![0xff; bytes]));
        self.last.clear();
        for launch in plan.launches(scratch) {
            self.gpu.launch(&launch);
            self.launched.insert(launch.kernel);
            self.last.push(launch.kernel);
        }
    }

    /// Uniform in [-1, 1).
    fn uniform(&mut self) -> f64 {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        (self.state >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    }

    pub(crate) fn random(&mut self, element: Type, shape: [u64; 3], layout: Layout) -> Tensor {
        let range = match element {
            Type::I8 | Type::C8 => 128.0,
            Type::I32 => 1e8,
            _ => 1.0,
        };
        let mut tensor = Tensor::new(element, shape, layout);
        tensor.fill(|_| Complex64::new(self.uniform(), self.uniform()) * range);
        tensor.upload(self.gpu)
    }

    pub(crate) fn filled(
        &mut self,
        element: Type,
        shape: [u64; 3],
        layout: Layout,
        mut value: impl FnMut([u64; 3]) -> f64,
    ) -> Tensor {
        let mut tensor = Tensor::new(element, shape, layout);
        tensor.fill(|index| value(index).into());
        tensor.upload(self.gpu)
    }

    /// All bits set, which is NaN in every floating-point type.
    pub(crate) fn poisoned(&mut self, element: Type, shape: [u64; 3], layout: Layout) -> Tensor {
        Tensor::new(element, shape, layout).upload(self.gpu)
    }

    pub(crate) fn scalar(&mut self, value: Complex64, element: Type, on_device: bool) -> Scalar {
        if !on_device {
            return Scalar::Host { re: value.re, im: value.im };
        }
        let mut tensor = Tensor::new(element, [1; 3], Layout::DENSE);
        tensor.fill(|_| value);
        Scalar::Device { address: tensor.upload(self.gpu).address(), element }
    }
}

pub(crate) fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}
