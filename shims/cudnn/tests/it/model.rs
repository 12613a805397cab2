//! Convolutions on the built library, beside a model that follows the definition.

use half::{bf16, f16};
use shimforge_probe::library::{by_mut, by_ref};

use crate::stack::Rig;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    F32 = 0,
    F64 = 1,
    F16 = 2,
    BF16 = 9,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::F32, Self::F16, Self::BF16, Self::F64];

    fn encode(self, value: f64) -> Vec<u8> {
        match self {
            Self::F32 => (value as f32).to_le_bytes().into(),
            Self::F64 => value.to_le_bytes().into(),
            Self::F16 => f16::from_f64(value).to_le_bytes().into(),
            Self::BF16 => bf16::from_f64(value).to_le_bytes().into(),
        }
    }

    fn size(self) -> usize {
        self.encode(0.0).len()
    }

    fn factor(self, value: f64) -> Vec<u8> {
        if self == Self::F64 { self } else { Self::F32 }.encode(value)
    }
}

/// The places of x, w and y are also those of the tensors that the directions compute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Data,
    Filter,
    Forward,
}

impl Direction {
    pub(crate) const ALL: [Self; 3] = [Self::Forward, Self::Data, Self::Filter];
}

/// One spatial dimension.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub extent: usize,
    pub taps: usize,
    pub padding: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl Axis {
    /// With the padding that keeps the size.
    pub(crate) fn same(extent: usize, taps: usize) -> Self {
        Self { extent, taps, padding: taps / 2, stride: 1, dilation: 1 }
    }

    fn pixels(&self) -> usize {
        (self.extent + 2 * self.padding - (self.taps - 1) * self.dilation - 1) / self.stride + 1
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub kind: Kind,
    pub images: usize,
    pub groups: usize,
    /// The channels of one group of x, and of y.
    pub channels: [usize; 2],
    pub axes: Vec<Axis>,
    /// For each of x, w and y.
    pub channels_last: [bool; 3],
    /// Unused elements after each dimension of x and y, and before each tensor.
    pub gap: usize,
    /// What the strides of x and y are multiplied by on the device, which stores only the elements.
    pub spread: usize,
    pub is_mirrored: bool,
    pub alpha: f64,
    pub beta: f64,
    /// In the forward direction: a bias and a ReLU.
    pub is_fused: bool,
}

struct Tensor {
    sizes: Vec<usize>,
    strides: Vec<usize>,
    values: Vec<f64>,
}

impl Tensor {
    /// Its values are small multiples of 1/4, so that every sum is exact.
    fn new(sizes: Vec<usize>, channels_last: bool, gap: usize, random: &mut fastrand::Rng) -> Self {
        let mut inner_first = Vec::from_iter((0..sizes.len()).rev());
        if channels_last {
            inner_first[..sizes.len() - 1].rotate_right(1);
        }
        let (mut strides, mut length) = (sizes.clone(), 1);
        for axis in inner_first {
            strides[axis] = length;
            length = length * sizes[axis] + gap;
        }
        let values = (0..length).map(|_| f64::from(random.i8(-4..=4)) / 4.0).collect();
        Self { sizes, strides, values }
    }

    fn offsets(&self) -> Vec<usize> {
        let extend = |offsets: Vec<usize>, (&size, &stride): (&usize, &usize)| {
            offsets.iter().flat_map(|at| (0..size).map(move |index| at + index * stride)).collect()
        };
        self.sizes.iter().zip(&self.strides).fold(vec![0], extend)
    }
}

fn integers(values: impl IntoIterator<Item = usize>) -> Vec<i32> {
    values.into_iter().map(|value| value as i32).collect()
}

impl Layer {
    pub(crate) fn new(kind: Kind, images: usize, channels: [usize; 2], axes: &[Axis]) -> Self {
        let (axes, channels_last, is_mirrored, is_fused) =
            (axes.to_vec(), [false; 3], false, false);
        let (groups, gap, alpha, beta) = (1, 0, 1.0, 0.0);
        Self {
            kind,
            images,
            groups,
            channels,
            axes,
            channels_last,
            gap,
            spread: 1,
            is_mirrored,
            alpha,
            beta,
            is_fused,
        }
    }

    fn tensors(&self, random: &mut fastrand::Rng) -> [Tensor; 3] {
        let [inputs, outputs] = self.channels.map(|count| count * self.groups);
        let heads = [[self.images, inputs], [outputs, self.channels[0]], [self.images, outputs]];
        std::array::from_fn(|which| {
            let space = self.axes.iter().map(|it| [it.extent, it.taps, it.pixels()][which]);
            let gap = if which == 1 { 0 } else { self.gap };
            Tensor::new(
                heads[which].into_iter().chain(space).collect(),
                self.channels_last[which],
                gap,
                random,
            )
        })
    }

    /// The sums, at the result's offsets.
    fn sums(&self, direction: Direction, tensors: &[Tensor; 3]) -> Vec<f64> {
        // The offsets in x, w and y of each pair of a pixel and a tap that meets the image.
        let mut terms = vec![[0; 3]];
        for (index, axis) in self.axes.iter().enumerate() {
            let [x, w, y] = tensors.each_ref().map(|it| it.strides[index + 2]);
            let pairs =
                (0..axis.pixels()).flat_map(|pixel| (0..axis.taps).map(move |tap| (pixel, tap)));
            let pairs = Vec::from_iter(pairs.filter_map(|(pixel, tap)| {
                let at = (pixel * axis.stride + tap * axis.dilation).checked_sub(axis.padding)?;
                let tap = if self.is_mirrored { axis.taps - 1 - tap } else { tap };
                (at < axis.extent).then_some([at * x, tap * w, pixel * y])
            }));
            let joined =
                |a: [usize; 3]| pairs.iter().map(move |b| [a[0] + b[0], a[1] + b[1], a[2] + b[2]]);
            terms = terms.into_iter().flat_map(joined).collect();
        }
        let ([x, w, y], [inputs, outputs]) = (tensors, self.channels);
        let (to, from) = (direction as usize, [1, 2].map(|step| (direction as usize + step) % 3));
        let (mut sums, [a, b]) =
            (vec![0.0; tensors[to].values.len()], from.map(|it| &*tensors[it].values));
        for image in 0..self.images {
            for (k, c) in (0..outputs * self.groups).flat_map(|k| (0..inputs).map(move |c| (k, c)))
            {
                let starts = [
                    image * x.strides[0] + (k / outputs * inputs + c) * x.strides[1],
                    k * w.strides[0] + c * w.strides[1],
                    image * y.strides[0] + k * y.strides[1],
                ];
                let (sums, a, b) =
                    (&mut sums[starts[to]..], &a[starts[from[0]]..], &b[starts[from[1]]..]);
                for term in &terms {
                    sums[term[to]] += a[term[from[0]]] * b[term[from[1]]];
                }
            }
        }
        sums
    }

    fn describe(&self, rig: &Rig, tensor: &Tensor, spread: usize) -> i64 {
        let described = rig.make("cudnnCreateTensorDescriptor", &[]);
        let lists =
            [integers(tensor.sizes.clone()), integers(tensor.strides.iter().map(|it| it * spread))];
        let shape = [tensor.sizes.len() as i64, by_ref(&*lists[0]), by_ref(&*lists[1])];
        rig.ok(
            "cudnnSetTensorNdDescriptor",
            &[&[described, self.kind as i64], &shape[..]].concat(),
        );
        described
    }

    /// Those of x, w and y, and the convolution's.
    fn descriptors(&self, rig: &Rig, [x, w, y]: &[Tensor; 3]) -> [i64; 4] {
        let (filter, sizes) =
            (rig.make("cudnnCreateFilterDescriptor", &[]), integers(w.sizes.clone()));
        let (format, rank) = (self.channels_last[1].into(), sizes.len() as i64);
        rig.ok(
            "cudnnSetFilterNdDescriptor",
            &[filter, self.kind as i64, format, rank, by_ref(&*sizes)],
        );
        let convolution = rig.make("cudnnCreateConvolutionDescriptor", &[]);
        let parts: [fn(&Axis) -> usize; 3] = [|it| it.padding, |it| it.stride, |it| it.dilation];
        let lists = parts.map(|part| integers(self.axes.iter().map(part)));
        let [padding, stride, dilation] = lists.each_ref().map(|list| by_ref(&**list));
        let (mode, compute) = ((!self.is_mirrored).into(), (self.kind == Kind::F64).into());
        let arguments = [convolution, rank - 2, padding, stride, dilation, mode, compute];
        rig.ok("cudnnSetConvolutionNdDescriptor", &arguments);
        rig.ok("cudnnSetConvolutionGroupCount", &[convolution, self.groups as i64]);
        [
            self.describe(rig, x, self.spread),
            filter,
            self.describe(rig, y, self.spread),
            convolution,
        ]
    }

    fn bytes(&self, values: &[f64]) -> Vec<u8> {
        values.iter().flat_map(|&value| self.kind.encode(value)).collect()
    }

    fn upload(&self, rig: &Rig, tensor: &Tensor, spread: usize) -> i64 {
        let [size, count, gap, spread] =
            [self.kind.size(), tensor.values.len(), self.gap, spread].map(|it| it as i64);
        let address = rig.make("hipMalloc", &[(gap + count * spread) * size]) + gap * size;
        let bytes = self.bytes(&tensor.values);
        rig.ok("hipMemcpy2D", &[address, spread * size, by_ref(&*bytes), size, size, count, 1]);
        address
    }

    /// Uploads random tensors, and works out what the result must become.
    pub(crate) fn prepare<'rig>(
        &self,
        rig: &'rig Rig,
        handle: i64,
        direction: Direction,
    ) -> Job<'rig> {
        let mut random = fastrand::Rng::with_seed(self.channels[0] as u64);
        let tensors = self.tensors(&mut random);
        let is_fused = self.is_fused && direction == Direction::Forward;
        let mut per_channel = vec![1; self.axes.len() + 2];
        per_channel[1] = tensors[2].sizes[1];
        let bias = Tensor::new(per_channel, false, 0, &mut random);
        let (result, sums) = (&tensors[direction as usize], self.sums(direction, &tensors));
        let (mut wanted, offsets) = (result.values.clone(), result.offsets());
        let plane = result.sizes[2..].iter().product::<usize>();
        for (index, at) in offsets.into_iter().enumerate() {
            wanted[at] = self.alpha * sums[at] + self.beta * wanted[at];
            if is_fused {
                wanted[at] = (wanted[at] + bias.values[index / plane % result.sizes[1]]).max(0.0);
            }
        }

        let spreads = [self.spread, 1, self.spread];
        let [x, w, y] = [0, 1, 2].map(|which| self.upload(rig, &tensors[which], spreads[which]));
        let [xd, wd, yd, convolution] = self.descriptors(rig, &tensors);
        let (name, [a, b], to) = match direction {
            Direction::Forward => ("Forward", [[xd, x], [wd, w]], [yd, y]),
            Direction::Data => ("BackwardData", [[wd, w], [yd, y]], [xd, x]),
            Direction::Filter => ("BackwardFilter", [[xd, x], [yd, y]], [wd, w]),
        };
        let mut size = 0_i64;
        let query = [handle, a[0], b[0], convolution, to[0], 1, by_mut(&mut size)];
        rig.ok(&format!("cudnnGetConvolution{name}WorkspaceSize"), &query);
        let mut last = to.to_vec();
        if is_fused {
            let relu = rig.make("cudnnCreateActivationDescriptor", &[]);
            rig.ok("cudnnSetActivationDescriptor", &[relu, 1, 1]);
            last.extend([self.describe(rig, &bias, 1), self.upload(rig, &bias, 1), relu, yd, y]);
        }
        Job {
            rig,
            function: format!(
                "cudnnConvolution{}",
                if is_fused { "BiasActivationForward" } else { name }
            ),
            factors: [self.alpha, self.beta].map(|it| self.kind.factor(it)),
            first: [handle, a[0], a[1], b[0], b[1], convolution],
            workspace: [rig.upload(&vec![0xff_u8; size as usize]), size],
            last,
            wanted: self.bytes(&wanted),
            description: format!("{direction:?} of {self:?}"),
            size: self.kind.size(),
            spread: spreads[direction as usize],
            tensors: [x, w, y].map(|address| address - (self.gap * self.kind.size()) as i64),
        }
    }
}

/// A call that is ready to be made.
pub(crate) struct Job<'rig> {
    rig: &'rig Rig,
    function: String,
    factors: [Vec<u8>; 2],
    /// The handle, and the other arguments before the algorithm.
    pub first: [i64; 6],
    /// The one that the library asked for, and its size.
    pub workspace: [i64; 2],
    last: Vec<i64>,
    wanted: Vec<u8>,
    description: String,
    size: usize,
    spread: usize,
    /// The allocations of x, w and y.
    pub tensors: [i64; 3],
}

impl Job<'_> {
    pub(crate) fn call(&self) -> i32 {
        let [alpha, beta] = self.factors.each_ref().map(|it| by_ref(&**it));
        let (handle, inputs) = (self.first[0], &self.first[1..]);
        let arguments = [&[handle, alpha], inputs, &[1], &self.workspace, &[beta], &self.last];
        self.rig.call(&self.function, &arguments.concat())
    }

    /// The first element that differs from the model's, in the gaps too. Zeros of either sign match.
    pub(crate) fn first_difference(&self) -> Option<usize> {
        let mut got = self.wanted.clone();
        let [size, pitch, count] =
            [self.size, self.size * self.spread, got.len() / self.size].map(|it| it as i64);
        self.rig.ok("hipDeviceSynchronize", &[]);
        self.rig.ok("hipMemcpy2D", &[by_mut(&mut *got), size, self.last[1], pitch, size, count, 2]);
        let is_zero = |it: &[u8]| {
            it.iter().rev().enumerate().all(|(at, byte)| byte << u8::from(at == 0) == 0)
        };
        let mut pairs = got.chunks(self.size).zip(self.wanted.chunks(self.size));
        pairs.position(|(got, wanted)| got != wanted && !(is_zero(got) && is_zero(wanted)))
    }

    #[track_caller]
    pub(crate) fn check(&self) {
        assert_eq!((self.call(), self.first_difference()), (0, None), "{}", self.description);
    }
}
