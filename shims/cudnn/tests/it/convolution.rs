//! Every convolution kernel against the model, on shapes that are too large or too many to record.

use shimforge_probe::library::by_mut;
use shimforge_testkit::full;

use crate::model::{Axis, Direction, Kind, Layer};
use crate::objects;
use crate::stack::{GENERATIONS, NOT_SUPPORTED, Rig, scenario};

fn check_all(rig: &Rig, layers: impl IntoIterator<Item = Layer>) {
    let handle = rig.make("cudnnCreate", &[]);
    for layer in layers {
        Direction::ALL.into_iter().for_each(|it| layer.prepare(rig, handle, it).check());
    }
}

/// Wide tiles are only for problems that fill the GPU twice, so these are small GPUs.
#[test]
fn every_kernel_matches_the_model_in_each_generation() {
    let scenario = scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        let image = [Axis::same(9, 3), Axis::same(7, 3)];
        for kind in Kind::ALL {
            let layer = |channels, axes: &[Axis]| Layer::new(kind, 1, channels, axes);
            let grouped = |channels| Layer { groups: 24, ..layer(channels, &image) };
            check_all(
                rig,
                [layer([13, 70], &[Axis::same(301, 3)]), grouped([1, 1]), grouped([2, 3])],
            );
            for channels_last in [[false; 3], [true; 3]].into_iter().filter(|_| kind != Kind::F64) {
                check_all(rig, [Layer { channels_last, ..layer([32, 48], &image) }]);
                let pixels =
                    Layer { channels_last, ..layer([16, 80], &[Axis::same(32 * 128 - 3, 1)]) };
                pixels.prepare(rig, handle, Direction::Forward).check();
                let taps =
                    Layer { channels_last, groups: 32, ..layer([48, 80], &[Axis::same(29, 1)]) };
                taps.prepare(rig, handle, Direction::Filter).check();
            }
        }
    });
    for gfx in ["gfx1032", "gfx1103", "gfx1200"] {
        let log = scenario.run(gfx, &[("SHIMFORGE_REFERENCE_TRACE", "1")]);
        let missed = objects::not_launched(objects::convolution_kernels(), &log);
        assert!(missed.is_empty(), "{gfx} did not run {missed:?}");
    }
}

fn random_layer(random: &mut fastrand::Rng) -> Layer {
    let rank = random.usize(1..=3);
    let axis = |random: &mut fastrand::Rng| {
        let (taps, dilation) =
            (random.usize(1..=[0, 19, 4, 3][rank]), random.usize(1..=4).div_ceil(3));
        let (reach, padding) = ((taps - 1) * dilation + 1, random.usize(0..=taps));
        let extent =
            reach.saturating_sub(2 * padding).max(1) + random.usize(0..[0, 60, 9, 3][rank]);
        Axis {
            extent,
            taps,
            padding,
            stride: random.choice([1, 1, 1, 2, 2, 3, 4]).unwrap(),
            dilation,
        }
    };
    let is_last = random.bool();
    let mut layer = Layer {
        kind: random.choice(Kind::ALL).unwrap(),
        images: random.usize(1..=3),
        groups: random.choice([1, 1, 1, 2, 3]).unwrap(),
        channels: [(); 2].map(|()| random.choice([1, 3, 8, 16, 16, 16, 21, 32, 32]).unwrap()),
        axes: (0..rank).map(|_| axis(random)).collect(),
        channels_last: [(); 3].map(|()| is_last ^ (random.u8(..8) == 0)),
        gap: random.choice([0, 0, 0, 1, 8]).unwrap(),
        spread: 1,
        is_mirrored: random.u8(..4) == 0,
        alpha: random.choice([1.0, -0.5]).unwrap(),
        beta: random.choice([0.0, 0.0, 1.5]).unwrap(),
        is_fused: random.bool(),
    };
    if layer.channels[0] == 1 && layer.channels[1] <= 4 {
        layer.groups *= 7;
    }
    layer
}

#[test]
fn random_shapes_and_layouts_match_the_model() {
    let scenario = scenario(|rig: &Rig| {
        let seed = std::env::var("SHIMFORGE_REFERENCE_GFX").unwrap()[3..].parse().unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        check_all(rig, (0..if full() { 600 } else { 60 }).map(|_| random_layer(&mut random)));
    });
    for gfx in GENERATIONS {
        let log = scenario.run(gfx, &[("SHIMFORGE_REFERENCE_TRACE", "1")]);
        for stem in ["convolve", "filter_gradient"] {
            for access in ["_chunks", "_planes", "_ragged", "_direct"] {
                let matches =
                    |line: &str| line.contains(&format!("launch {stem}")) && line.contains(access);
                assert!(log.lines().any(matches), "no shape took {stem}{access} on {gfx}");
            }
        }
    }
}

#[test]
fn tensors_that_span_more_than_two_billion_elements_are_addressed_whole() {
    let scenario = scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        let axes = [Axis::same(5, 3), Axis::same(4, 3)];
        for (groups, channels) in [(1, 16), (2, 8), (16, 1)] {
            let layer = Layer::new(Kind::F16, 2, [channels; 2], &axes);
            let layer = Layer { groups, spread: (5 << 29) / (2 * 16 * 5 * 4), ..layer };
            for direction in Direction::ALL {
                let job = layer.prepare(rig, handle, direction);
                job.check();
                job.tensors.into_iter().for_each(|tensor| rig.ok("hipFree", &[tensor]));
            }
        }
    });
    scenario.run("gfx1100", &[]);
}

/// Strides and dilations with every kind of common divisor.
#[test]
fn each_phase_of_a_data_gradient_gets_its_taps() {
    let scenario = scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        for (stride, dilation) in (1..=7).flat_map(|it| [1, 2, 3, 4, 6].map(|other| (it, other))) {
            let axis = Axis { extent: 41, taps: 5, padding: stride % 3, stride, dilation };
            Layer::new(Kind::F32, 1, [2, 3], &[axis]).prepare(rig, handle, Direction::Data).check();
        }
    });
    scenario.run("gfx1100", &[]);
}

#[test]
fn a_data_gradient_with_too_many_phases_is_refused() {
    let scenario = scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        let [x, y] = [(); 2].map(|()| rig.make("cudnnCreateTensorDescriptor", &[]));
        let w = rig.make("cudnnCreateFilterDescriptor", &[]);
        let convolution = rig.make("cudnnCreateConvolutionDescriptor", &[]);
        for (stride, status) in [(256, 0), (257, NOT_SUPPORTED)] {
            rig.ok("cudnnSetTensor4dDescriptor", &[x, 0, 0, 1, 1, stride, stride]);
            rig.ok("cudnnSetTensor4dDescriptor", &[y, 0, 0, 1, 1, 1, 1]);
            rig.ok("cudnnSetFilter4dDescriptor", &[w, 0, 0, 1, 1, 1, 1]);
            rig.ok(
                "cudnnSetConvolution2dDescriptor",
                &[convolution, 0, 0, stride, stride, 1, 1, 1, 0],
            );
            let mut size = 0_i64;
            let query = [handle, w, y, convolution, x, 1, by_mut(&mut size)];
            assert_eq!(rig.call("cudnnGetConvolutionBackwardDataWorkspaceSize", &query), status);
        }
    });
    scenario.run("gfx1100", &[]);
}
