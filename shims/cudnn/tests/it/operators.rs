//! Operators against plain arithmetic, on tensors that are too large to record or that NVIDIA's
//! library refuses.

use std::collections::BTreeSet;

use shimforge_probe::library::{Library, by_ref};

use crate::stack::{GENERATIONS, Rig, Stack, scenario};

const ONE: f32 = 1.0;
const ZERO: f32 = 0.0;

/// A packed f32 tensor on the device.
struct Tensor {
    sizes: Vec<usize>,
    strides: Vec<usize>,
    values: Vec<f32>,
    descriptor: i64,
    data: i64,
}

impl Tensor {
    fn new(rig: &Rig, sizes: &[usize], channels_last: bool, value: impl FnMut() -> f32) -> Self {
        let mut inner_first = Vec::from_iter((0..sizes.len()).rev());
        if channels_last {
            inner_first[..sizes.len() - 1].rotate_right(1);
        }
        let (mut strides, mut count) = (sizes.to_vec(), 1);
        for axis in inner_first {
            (strides[axis], count) = (count, count * sizes[axis]);
        }
        let descriptor = rig.make("cudnnCreateTensorDescriptor", &[]);
        let lists = [sizes, &strides].map(|list| Vec::from_iter(list.iter().map(|&it| it as i32)));
        let shape = [descriptor, 0, sizes.len() as i64, by_ref(&*lists[0]), by_ref(&*lists[1])];
        rig.ok("cudnnSetTensorNdDescriptor", &shape);
        let values = Vec::from_iter(std::iter::repeat_with(value).take(count));
        Self { sizes: sizes.to_vec(), strides, descriptor, data: rig.upload(&values), values }
    }

    /// The element of `smaller` that is broadcast to this tensor's element at `offset`.
    fn broadcast_from(&self, smaller: &Self, offset: usize) -> usize {
        let axes = 0..self.sizes.len();
        axes.map(|it| offset / self.strides[it] % smaller.sizes[it] * smaller.strides[it]).sum()
    }

    /// For each element of `smaller`, the sum of `term` over the offsets that it is broadcast to.
    fn sums(&self, smaller: &Self, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; smaller.values.len()];
        for offset in 0..self.values.len() {
            let index = self.broadcast_from(smaller, offset);
            sums[index] += term(offset, index);
        }
        sums
    }

    fn at(&self, offset: usize) -> f64 {
        self.values[offset].into()
    }

    /// The tolerance is a share of the largest expected magnitude.
    #[track_caller]
    fn expect(&self, rig: &Rig, tolerance: f64, expected: impl Fn(usize) -> f64) {
        let expected = Vec::from_iter((0..self.values.len()).map(expected));
        let limit = tolerance * expected.iter().fold(0.0, |most: f64, it| most.max(it.abs()));
        let found = rig.download::<f32>(self.data, expected.len());
        for (offset, (found, expected)) in found.into_iter().zip(expected).enumerate() {
            let is_close = (f64::from(found) - expected).abs() <= limit;
            assert!(is_close, "{:?}[{offset}] is {found}, expected {expected}", self.sizes);
        }
    }
}

/// Trains and differentiates, and returns the launches that training took. The data's mean is a
/// thousand times its spread, which E[x²] − E[x]² would not survive.
fn check_batch_norm(rig: &Rig, sizes: [usize; 4], channels_last: bool) -> i32 {
    type P = i64;
    type Train = extern "C" fn(P, i32, P, P, P, P, P, P, P, P, P, f64, P, P, f64, P, P) -> i32;
    type Backward =
        extern "C" fn(P, i32, P, P, P, P, P, P, P, P, P, P, P, P, P, P, f64, P, P) -> i32;
    let library = Library::open(&Stack::native().library("cudnn")).unwrap();
    let find = |name| library.address(&format!("cudnnBatchNormalization{name}")).unwrap();
    // SAFETY: these are the functions' prototypes, with integers for their pointers.
    let (train, backward) = unsafe {
        use std::mem::transmute;
        (
            transmute::<*const (), Train>(find("ForwardTraining")),
            transmute::<*const (), Backward>(find("Backward")),
        )
    };

    let mut random = fastrand::Rng::with_seed(1);
    let mut tensor = |sizes: &[usize], offset: f32| {
        Tensor::new(rig, sizes, channels_last, || offset + 4.0 * random.f32() - 2.0)
    };
    let [x, y, dy, dx] = [1000.0, 0.0, 0.5, 0.0].map(|offset| tensor(&sizes, offset));
    let [scale, bias, mean, spread, d_scale, d_bias] =
        [0.0; 6].map(|offset| tensor(&[1, sizes[1], 1, 1], offset));
    let (handle, one, zero) = (rig.make("cudnnCreate", &[]), by_ref(&ONE), by_ref(&ZERO));
    let (images, channels, epsilon) = (x.descriptor, scale.descriptor, 1e-5);
    let before = rig.count("calls:hipModuleLaunchKernel");
    #[rustfmt::skip]
    let status = train(
        handle, 1, one, zero, images, x.data, images, y.data, channels, scale.data, bias.data, 1.0,
        0, 0, epsilon, mean.data, spread.data,
    );
    let launches = rig.count("calls:hipModuleLaunchKernel") - before;
    // Without the saved statistics, it finds them again.
    #[rustfmt::skip]
    let backward_status = backward(
        handle, 1, one, zero, one, zero, images, x.data, images, dy.data, images, dx.data, channels,
        scale.data, d_scale.data, d_bias.data, epsilon, 0, 0,
    );
    assert_eq!([status, backward_status], [0; 2]);

    let count = (x.values.len() / sizes[1]) as f64;
    let means = x.sums(&scale, |at, _| x.at(at) / count);
    let variances = x.sums(&scale, |at, c| (x.at(at) - means[c]).powi(2) / count);
    let inverse = |c: usize| (variances[c] + epsilon).sqrt().recip();
    let normal = |at, c: usize| (x.at(at) - means[c]) * inverse(c);
    let plain = x.sums(&scale, |at, _| dy.at(at));
    let weighted = x.sums(&scale, |at, c| dy.at(at) * normal(at, c));
    mean.expect(rig, 3e-7, |c| means[c]);
    spread.expect(rig, 3e-5, inverse);
    d_bias.expect(rig, 1e-5, |c| plain[c]);
    // Rounding a mean near 1000 to f32 shifts every normalised value, and this sums those shifts.
    let largest = weighted.iter().fold(0.0, |most: f64, it| most.max(it.abs()));
    d_scale.expect(rig, 1e-4 * count / largest, |c| weighted[c]);
    y.expect(rig, 2e-4, |at| {
        let c = x.broadcast_from(&scale, at);
        scale.at(c) * normal(at, c) + bias.at(c)
    });
    dx.expect(rig, 2e-4, |at| {
        let c = x.broadcast_from(&scale, at);
        scale.at(c) * inverse(c) * (dy.at(at) - (plain[c] + normal(at, c) * weighted[c]) / count)
    });
    launches
}

#[test]
fn batch_norm_is_accurate_however_it_is_split() {
    let scenario = scenario(|rig: &Rig| {
        let planar = [[3, 70, 14, 14], [9, 2, 61, 63], [7, 1, 80, 60], [500, 37, 2, 3]];
        let interleaved = [[2, 130, 5, 7], [3, 3, 50, 41], [4, 24, 20, 20], [3, 64, 41, 41]];
        let planar = planar.map(|sizes| check_batch_norm(rig, sizes, false));
        let interleaved = interleaved.map(|sizes| check_batch_norm(rig, sizes, true));
        assert_eq!(BTreeSet::from_iter(planar), [1, 2].into());
        assert_eq!(BTreeSet::from_iter(interleaved), [1, 2, 3].into());
    });
    for gfx in GENERATIONS {
        scenario.run(gfx, &[]);
    }
}

/// Sums, first maxima, and a broadcast back to the large tensor. Small integers keep them exact.
fn check_reduction(rig: &Rig, handle: i64, sizes: &[usize], kept: &[usize], channels_last: bool) {
    let mut random = fastrand::Rng::with_seed(2);
    let x = Tensor::new(rig, sizes, channels_last, || random.i8(-99..100).into());
    let y = Tensor::new(rig, kept, false, || f32::NAN);
    let (one, zero, count) = (by_ref(&ONE), by_ref(&ZERO), y.values.len());
    let indices = rig.upload(&vec![0_u32; count]);
    let reduce = |operator| {
        let descriptor = rig.make("cudnnCreateReduceTensorDescriptor", &[]);
        rig.ok("cudnnSetReduceTensorDescriptor", &[descriptor, operator, 0, 1, 1, 0]);
        let room = [handle, descriptor, indices, 4 * count as i64, 0, 0];
        let tensors = [one, x.descriptor, x.data, zero, y.descriptor, y.data];
        rig.ok("cudnnReduceTensor", &[room, tensors].concat());
    };

    let mut best = vec![(i32::MAX, 0); count];
    for offset in 0..x.values.len() {
        let reduced = (0..sizes.len()).filter(|&axis| kept[axis] == 1);
        let index =
            reduced.fold(0, |index, it| index * sizes[it] + offset / x.strides[it] % sizes[it]);
        let best = &mut best[x.broadcast_from(&y, offset)];
        *best = (-x.values[offset] as i32, index as u32).min(*best);
    }
    reduce(3);
    y.expect(rig, 0.0, |at| (-best[at].0).into());
    let expected = Vec::from_iter(best.iter().map(|it| it.1));
    assert_eq!(rig.download::<u32>(indices, count), expected, "{sizes:?} to {kept:?}");

    let sums = x.sums(&y, |at, _| x.at(at));
    reduce(0);
    y.expect(rig, 0.0, |at| sums[at]);
    rig.ok("cudnnAddTensor", &[handle, one, y.descriptor, y.data, one, x.descriptor, x.data]);
    x.expect(rig, 0.0, |at| x.at(at) + sums[x.broadcast_from(&y, at)]);
}

#[test]
fn any_dimensions_are_reduced_and_broadcast() {
    let scenario = scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        check_reduction(rig, handle, &[2, 30_001, 1], &[2, 1, 1], false);
        check_reduction(rig, handle, &[701, 67, 1], &[1, 67, 1], false);
        check_reduction(rig, handle, &[3, 7, 1999], &[1, 1, 1], true);
        let mut random = fastrand::Rng::with_seed(3);
        for rank in (3..=8).flat_map(|rank| [rank; 6]) {
            let sizes =
                Vec::from_iter((0..rank).map(|_| random.usize(1..=[30, 12, 7, 5, 4, 3][rank - 3])));
            let kept = Vec::from_iter(sizes.iter().map(|&it| if random.bool() { it } else { 1 }));
            check_reduction(rig, handle, &sizes, &kept, random.bool());
        }
    });
    scenario.run("gfx1100", &[]);
}

/// It needs memory of its own for the maxima and the partial sums.
#[test]
fn a_long_softmax_runs_from_a_graph() {
    let scenario = scenario(|rig: &Rig| {
        let (handle, stream) = (rig.make("cudnnCreate", &[]), rig.stream());
        rig.ok("cudnnSetStream", &[handle, stream]);
        let mut random = fastrand::Rng::with_seed(4);
        let [x, y] = [(); 2]
            .map(|()| Tensor::new(rig, &[2, 20_011, 1], false, || 500.0 + 9.0 * random.f32()));
        let tensors = [by_ref(&ONE), x.descriptor, x.data, by_ref(&ZERO), y.descriptor, y.data];
        let arguments = [&[handle, 1, 1][..], &tensors].concat();
        let graph = rig.capture(stream, || rig.ok("cudnnSoftmaxForward", &arguments));
        rig.ok("hipGraphLaunch", &[graph, stream]);
        let rows = Tensor::new(rig, &[2, 1, 1], false, || 0.0);
        let sums = x.sums(&rows, |at, _| x.at(at).exp());
        y.expect(rig, 1e-6, |at| x.at(at).exp() / sums[x.broadcast_from(&rows, at)]);
    });
    scenario.run("gfx1100", &[]);
}
