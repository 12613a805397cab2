//! The convolutions of real models through cuDNN, and the GEMMs that have their sizes.

use std::path::Path;

use anyhow::Result;
use shimforge_probe::library::{Library, by_mut, by_ref};

use self::Direction::{DataGradient, FilterGradient, Forward};
use super::blas::Blas;
use super::gemm::{Form, Gemm, NN, NT, TN};
use super::operand::{Type, value};
use super::{Call, Suite, Work};

const NOT_SUPPORTED: [i32; 1] = [3000];
const CROSS_CORRELATION: i64 = 1;
const FLOAT: i64 = 0;
/// The algorithm that PyTorch takes by default, in each direction.
const ALGORITHM: i64 = 1;

/// The batch, the image's side, the channels in and out, the filter's side and the stride. The flag
/// adds the gradients.
const LAYERS: [(&str, [usize; 6], bool); 7] = [
    ("ResNet-50", [8, 224, 3, 64, 7, 2], false),
    ("ResNet-50", [8, 56, 64, 64, 3, 1], true),
    ("ResNet-50", [8, 28, 512, 128, 1, 1], false),
    ("ResNet-50", [8, 14, 512, 512, 3, 2], true),
    ("SD UNet", [2, 64, 320, 320, 3, 1], false),
    ("SD UNet", [2, 16, 1280, 1280, 3, 1], false),
    ("SD decoder", [1, 128, 512, 512, 3, 1], false),
];

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    DataGradient,
    FilterGradient,
}

/// Images and filters are square, and the padding is half the filter.
#[derive(Clone, Copy)]
struct Convolution {
    /// The sizes of x, w and y, in the order NCHW.
    tensors: [[usize; 4]; 3],
    stride: usize,
    is_nhwc: bool,
    direction: Direction,
}

fn convolutions(shrink: usize) -> Vec<(String, Convolution)> {
    let mut all = Vec::new();
    for (model, [batch, side, c, k, r, stride], has_gradients) in LAYERS {
        let [c, k] = [c, k].map(|channels| channels.div_ceil(shrink));
        let [batch, side] = if shrink > 1 { [batch.min(2), 4] } else { [batch, side] };
        let out = side.div_ceil(stride);
        let tensors = [[batch, c, side, side], [k, c, r, r], [batch, k, out, out]];
        let kinds = [
            ("NCHW", false, Forward),
            ("NHWC", true, Forward),
            ("NCHW data gradient", false, DataGradient),
            ("NCHW filter gradient", false, FilterGradient),
        ];
        for &(kind, is_nhwc, direction) in &kinds[..if has_gradients { 4 } else { 2 }] {
            let name = format!("{model} {batch}x{c}x{side}x{side} k{k} r{r} s{stride} {kind}");
            all.push((name, Convolution { tensors, stride, is_nhwc, direction }));
        }
    }
    all
}

pub(super) fn suite(dnn: &Dnn, shrink: usize) -> Suite<'_> {
    let work = |(name, it)| (name, Box::new(OnDnn(dnn, it)) as Box<dyn Work>);
    convolutions(shrink).into_iter().map(work).collect()
}

/// The GEMM that a convolution becomes after im2col, which is not counted.
pub(super) fn as_gemms(blas: &Blas, shrink: usize) -> Suite<'_> {
    let work = |(name, it): (String, Convolution)| {
        let [pixels, outputs, taps] = it.gemm();
        let (transposed, sizes) = match it.direction {
            Forward if it.is_nhwc => (TN, [outputs, pixels, taps]),
            Forward => (NN, [pixels, outputs, taps]),
            DataGradient => (NT, [pixels, taps, outputs]),
            FilterGradient => (TN, [taps, outputs, pixels]),
        };
        (name, Box::new(Gemm { blas, transposed, sizes, form: Form::Plain }) as Box<dyn Work>)
    };
    convolutions(shrink).into_iter().map(work).collect()
}

impl Convolution {
    /// The pixels of y, its channels, and the inputs of each.
    fn gemm(&self) -> [usize; 3] {
        let [_, [k, c, r, s], [n, _, p, q]] = self.tensors;
        [n * p * q, k, c * r * s]
    }

    /// Which of x, w and y are the two inputs and the result, in the order of cuDNN's arguments.
    fn roles(&self) -> [usize; 3] {
        match self.direction {
            Forward => [0, 1, 2],
            DataGradient => [1, 2, 0],
            FilterGradient => [0, 2, 1],
        }
    }

    /// A tensor's axes, from the slowest in memory to the fastest.
    fn axes(&self) -> [usize; 4] {
        if self.is_nhwc { [0, 2, 3, 1] } else { [0, 1, 2, 3] }
    }

    fn position(&self, tensor: usize, mut index: usize) -> [usize; 4] {
        let mut position = [0; 4];
        for axis in self.axes().into_iter().rev() {
            let size = self.tensors[tensor][axis];
            (position[axis], index) = (index % size, index / size);
        }
        position
    }

    /// Every direction sums x·w, w·y or x·y over the terms of `y[n,k,p,q] += x[n,c,..]·w[k,c,r,s]`
    /// that have its element.
    fn expected(&self, index: usize) -> f64 {
        let [[batch, _, side, _], [outputs, inputs, filter, _], [_, _, out, _]] = self.tensors;
        let [first, second, result] = self.roles();
        let at = self.position(result, index);
        let term = |[n, k, c, p, q, r, s]: [usize; 7]| {
            let inside = |pixel: usize, tap: usize| {
                (pixel * self.stride + tap).checked_sub(filter / 2).filter(|&it| it < side)
            };
            let places = [[n, c, inside(p, r)?, inside(q, s)?], [k, c, r, s], [n, k, p, q]];
            let element = |input, tensor: usize| {
                let step = |index, axis| index * self.tensors[tensor][axis] + places[tensor][axis];
                value(input, self.axes().into_iter().fold(0, step))
            };
            (places[result] == at).then(|| element(0, first) * element(1, second))
        };
        let cube =
            |[a, b, c]: [usize; 3]| (0..a * b * c).map(move |i| [i / c / b, i / c % b, i % c]);
        // The pixel of y that reads this one of x through this tap, if there is one.
        let reader = |pixel: usize, tap| {
            Some((pixel + filter / 2).checked_sub(tap)? / self.stride).filter(|&it| it < out)
        };
        match (self.direction, at) {
            (Forward, [n, k, p, q]) => cube([inputs, filter, filter])
                .filter_map(|[c, r, s]| term([n, k, c, p, q, r, s]))
                .sum(),
            (DataGradient, [n, c, h, w]) => cube([outputs, filter, filter])
                .filter_map(|[k, r, s]| term([n, k, c, reader(h, r)?, reader(w, s)?, r, s]))
                .sum(),
            (FilterGradient, [k, c, r, s]) => {
                cube([batch, out, out]).filter_map(|[n, p, q]| term([n, k, c, p, q, r, s])).sum()
            }
        }
    }
}

pub(super) struct Dnn {
    library: Library,
    handle: i64,
}

impl Dnn {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let (library, mut handle) = (Library::open(path)?, 0_i64);
        // SAFETY: `handle` has a handle's size.
        unsafe { library.check("cudnnCreate", &[by_mut(&mut handle)], &[]) }?;
        Ok(Self { library, handle })
    }

    /// A descriptor of this kind, given to `setter` with these integers.
    fn describe(&self, kind: &str, setter: &str, values: &[i64]) -> Result<i64> {
        let (create, mut made) = (format!("cudnnCreate{kind}Descriptor"), 0_i64);
        // SAFETY: `made` has a descriptor's size, and a setter's other arguments are integers.
        unsafe {
            self.library.check(&create, &[by_mut(&mut made)], &[])?;
            self.library.check(setter, &[&[made], values].concat(), &NOT_SUPPORTED)?;
        }
        Ok(made)
    }
}

struct OnDnn<'a>(&'a Dnn, Convolution);

impl Work for OnDnn<'_> {
    fn flops(&self) -> f64 {
        2.0 * self.1.gemm().iter().product::<usize>() as f64
    }

    fn elements(&self) -> [usize; 3] {
        self.1.roles().map(|tensor| self.1.tensors[tensor].iter().product())
    }

    fn depth(&self) -> usize {
        self.1.gemm().iter().product::<usize>().div_ceil(self.elements()[2])
    }

    fn expected(&self, index: usize) -> f64 {
        self.1.expected(index)
    }

    fn prepare(&self, ty: Type, addresses: [i64; 3]) -> Result<Call<'_>> {
        static SCALARS: [f32; 2] = [1.0, 0.0];
        let (Self(dnn, it), [alpha, beta]) = (self, SCALARS.each_ref().map(by_ref));
        let [x, w, y] = it.tensors.map(|sizes| sizes.map(|size| size as i64));
        let (format, padding, stride) = (i64::from(it.is_nhwc), w[2] / 2, it.stride as i64);
        let tensor = |sizes: [i64; 4]| {
            let values = [&[format, ty.cudnn][..], &sizes].concat();
            dnn.describe("Tensor", "cudnnSetTensor4dDescriptor", &values)
        };
        let filter = [&[ty.cudnn, format][..], &w].concat();
        let filter = dnn.describe("Filter", "cudnnSetFilter4dDescriptor", &filter)?;
        let window = [padding, padding, stride, stride, 1, 1, CROSS_CORRELATION, FLOAT];
        let window = dnn.describe("Convolution", "cudnnSetConvolution2dDescriptor", &window)?;
        let descriptors = [tensor(x)?, filter, tensor(y)?];
        let [first, second, result] =
            [0, 1, 2].map(|at| [descriptors[it.roles()[at]], addresses[at]]);
        // With no workspace the shim takes its own scratch memory, and runs the same kernels.
        let middle = [window, ALGORITHM, 0, 0, beta];
        let arguments = [&[dnn.handle, alpha][..], &first, &second, &middle, &result].concat();
        let function = match it.direction {
            Forward => "cudnnConvolutionForward",
            DataGradient => "cudnnConvolutionBackwardData",
            FilterGradient => "cudnnConvolutionBackwardFilter",
        };
        // SAFETY: the three functions have this prototype, and each buffer has `elements`.
        Ok(Box::new(move || unsafe { dnn.library.check(function, &arguments, &NOT_SUPPORTED) }))
    }

    /// Our cuDNN has no other route to fall back to.
    fn route_of(&self, call: &Call) -> Result<String> {
        call().map(|()| "own".into())
    }
}
