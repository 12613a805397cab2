//! Every convolution kernel against the model, on shapes that are too large or too many to record.

use std::collections::BTreeSet;

use shimforge_testkit::full;

use crate::model::{Axis, Direction, Kind, Layer};
use crate::objects;
use crate::stack::{GENERATIONS, Rig, scenario};

fn check_all(rig: &Rig, layers: impl IntoIterator<Item = Layer>) {
    let handle = rig.make("cudnnCreate", &[]);
    for layer in layers {
        Direction::ALL.into_iter().for_each(|it| layer.prepare(rig, handle, it).check());
    }
}

/// The planner takes wide tiles only for problems that fill the GPU, so these are the smallest GPUs.
#[test]
fn every_kernel_matches_the_model_in_each_generation() {
    let scenario = scenario(|rig: &Rig| {
        let (image, strip) =
            ([Axis::same(9, 3), Axis::same(7, 3)], [Axis::same(20, 1), Axis::same(38, 1)]);
        for kind in Kind::ALL {
            let layer = |images, channels, axes: &[Axis]| Layer::new(kind, images, channels, axes);
            let mut layers =
                vec![layer(2, [5, 70], &image), Layer { groups: 24, ..layer(2, [1, 1], &image) }, Layer { groups: 24, ..layer(2, [2, 3], &image) }];
            for channels_last in [[false; 3], [true; 3]].into_iter().filter(|_| kind != Kind::F64) {
                let wide = [
                    layer(1, [16, 112], &strip),
                    Layer {
                        groups: 6,
                        ..layer(1, [80, 80], &[Axis::same(1, 1), Axis::same(33, 1)])
                    },
                ];
                let narrow = layer(2, [32, 48], &image);
                layers.extend(
                    wide.into_iter().chain([narrow]).map(|it| Layer { channels_last, ..it }),
                );
            }
            check_all(rig, layers);
        }
    });
    for gfx in ["gfx1036", "gfx1103", "gfx1200"] {
        let log = scenario.run(gfx, &[("SHIMFORGE_REFERENCE_TRACE", "1")]);
        let launched =
            BTreeSet::from_iter(log.split("launch ").filter_map(|it| it.split(' ').next()));
        let kernels = objects::convolution_kernels();
        let missed =
            Vec::from_iter(kernels.iter().filter(|name| !launched.contains(name.as_str())));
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
        channels: [(); 2].map(|()| random.choice([1, 3, 4, 8, 16, 16, 21, 32]).unwrap()),
        axes: (0..rank).map(|_| axis(random)).collect(),
        channels_last: [(); 3].map(|()| is_last ^ (random.u8(..8) == 0)),
        gap: random.choice([0, 0, 0, 1, 8]).unwrap(),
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
        check_all(rig, (0..if full() { 600 } else { 40 }).map(|_| random_layer(&mut random)));
    });
    GENERATIONS.into_iter().for_each(|gfx| drop(scenario.run(gfx, &[])));
}
