//! CTC loss where NVIDIA's library refuses or faults, so that no case can be recorded.

use shimforge_probe::library::by_ref;

use crate::recurrent::tensor;
use crate::stack::{Rig, scenario};

const CLASSES: usize = 3;

/// The costs and the gradient for inputs in which every class is as likely as any other.
fn uniform_loss(
    rig: &Rig,
    (steps, longest): (usize, i64),
    lists: [&[i32]; 3],
    on_host: bool,
) -> (Vec<f32>, Vec<f32>) {
    let (handle, batch) = (rig.make("cudnnCreate", &[]), lists[1].len());
    let loss = rig.make("cudnnCreateCTCLossDescriptor", &[]);
    rig.ok("cudnnSetCTCLossDescriptor_v9", &[loss, 0, 1, 0, longest]);
    let (xs, count) = (tensor(rig, &[steps, batch, CLASSES]), steps * batch * CLASSES);
    let [x, dx, costs] = [count, count, batch].map(|count| rig.upload(&vec![2_f32; count]));
    if on_host {
        let [labels, counts, lengths] = lists.map(by_ref);
        let arguments = [handle, xs, x, labels, counts, lengths, costs, xs, dx, 0, loss, 0, 0];
        rig.ok("cudnnCTCLoss", &arguments);
    } else {
        let [labels, counts, lengths] = lists.map(|list| rig.upload(list));
        let arguments = [handle, 0, loss, xs, x, labels, counts, lengths, costs, xs, dx, 0, 0];
        rig.ok("cudnnCTCLoss_v8", &arguments);
    }
    (rig.download(costs, batch), rig.download(dx, count))
}

/// With one frame to spare, a target of n labels and no repeats has 2n + 1 paths.
#[test]
fn targets_can_be_long_and_many() {
    scenario(|rig| {
        // The first three do not fit their inputs. Their labels fill more than one upload.
        let labels = Vec::from_iter((0..1200).map(|index| 1 + index % 2));
        let (costs, dx) = uniform_loss(rig, (301, 0), [&labels, &[300; 4], &[9, 9, 9, 301]], true);
        let want = 301.0 * 3_f32.ln() - 601_f32.ln();
        assert_eq!(costs[..3], [0.0; 3]);
        assert!((costs[3] - want).abs() <= 1e-5 * want, "{}, not {want}", costs[3]);
        // Only one path starts with a blank, and none with the second label.
        for (got, paths) in dx[3 * CLASSES..].iter().zip([1.0, 600.0, 0.0]) {
            assert!((got - (1.0 / 3.0 - paths / 601.0)).abs() <= 1e-5, "{got} for {paths} paths");
        }
    })
    .run("gfx1100", &[]);
}

#[test]
fn a_bad_label_or_length_on_the_device_gives_nan_for_its_sequence_alone() {
    scenario(|rig| {
        // Two labels that are no class, too many labels, a negative count, and too long an input.
        let labels = [3, -1, 1, 2, 1, 1, 2];
        let lists = [&labels[..], &[1, 1, 3, -5, 1, 1], &[4, 4, 4, 4, 5, 4]];
        let (costs, dx) = uniform_loss(rig, (4, 2), lists, false);
        assert!(costs[..5].iter().all(|cost| cost.is_nan()), "{costs:?}");
        assert!((costs[5] - (81_f32 / 10.0).ln()).abs() <= 1e-5, "{costs:?}");
        for (index, slope) in dx.iter().enumerate() {
            assert_eq!(slope.is_nan(), index / CLASSES % 6 < 5, "dx[{index}]");
        }
    })
    .run("gfx1100", &[]);
}
