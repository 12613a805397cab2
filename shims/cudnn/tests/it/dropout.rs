//! Dropout's masks, which no recording can give, are judged by their statistics.

use crate::recurrent::{Network, RELU, Shape, dropout, query, space, states, tensor};
use crate::stack::{Rig, scenario};

const COUNT: usize = 1 << 14;

/// Checks that the share of events is within five standard deviations of their probability.
#[track_caller]
fn assert_share(events: impl Iterator<Item = bool>, probability: f32) {
    let (hits, count) =
        events.fold((0.0, 0.0), |(hits, all), hit| (hits + f32::from(hit), all + 1.0));
    let (share, deviation) = (hits / count, (probability * (1.0 - probability) / count).sqrt());
    assert!((share - probability).abs() <= 5.0 * deviation, "{share}, not {probability}");
}

#[track_caller]
fn assert_independent(a: &[f32], b: &[f32], keep: f32) {
    assert_share(a.iter().zip(b).map(|(a, b)| a * b != 0.0), keep * keep);
}

/// `mask` is what became of ones.
#[track_caller]
fn assert_fair(mask: &[f32], keep: f32) {
    assert!(mask.iter().all(|&it| it == 0.0 || (it * keep - 1.0).abs() <= 1e-6));
    assert_share(mask.iter().map(|&it| it != 0.0), keep);
    for distance in [1, 2, 3, 32, 64, 256] {
        // Pairs that share an element would not be independent of each other.
        let pairs = mask.chunks_exact(2 * distance).flat_map(|it| it.iter().zip(&it[distance..]));
        assert_share(pairs.map(|(a, b)| a * b != 0.0), keep * keep);
    }
}

struct Ones<'rig> {
    rig: &'rig Rig,
    handle: i64,
    stream: i64,
    /// The descriptor, the input and the output, as both passes take them.
    tensors: [i64; 4],
    reserve: [i64; 2],
}

impl<'rig> Ones<'rig> {
    fn new(rig: &'rig Rig) -> Self {
        let (handle, stream) = (rig.make("cudnnCreate", &[]), rig.stream());
        rig.ok("cudnnSetStream", &[handle, stream]);
        let described = tensor(rig, &[4, 8, 16, COUNT / 512]);
        let [x, y] = [1_f32, f32::NAN].map(|value| rig.upload(&vec![value; COUNT]));
        let reserve = space(rig, query(rig, "cudnnDropoutGetReserveSpaceSize", &[described]));
        Self { rig, handle, stream, tensors: [described, x, described, y], reserve }
    }

    fn enqueue(&self, pass: &str, dropout: i64) {
        let arguments = [&[self.handle, dropout][..], &self.tensors, &self.reserve].concat();
        self.rig.ok(&format!("cudnnDropout{pass}"), &arguments);
    }

    fn result(&self) -> Vec<f32> {
        self.rig.download(self.tensors[3], COUNT)
    }

    fn mask(&self, pass: &str, dropout: i64) -> Vec<f32> {
        self.enqueue(pass, dropout);
        self.result()
    }
}

#[test]
fn masks_are_fair_and_new_and_the_backward_pass_repeats_them() {
    scenario(|rig| {
        let ones = Ones::new(rig);
        for share in [0.1, 0.5, 0.8] {
            let dropout = dropout(rig, ones.handle, share, states(rig, ones.handle), Some(0));
            let [first, second] = [(); 2].map(|()| ones.mask("Forward", dropout));
            assert_fair(&first, 1.0 - share);
            assert_independent(&first, &second, 1.0 - share);
            assert_independent(&first[1..], &second, 1.0 - share);
            rig.ok("hipMemsetAsync", &[ones.tensors[3], 0xff, 4 * COUNT as i64, ones.stream]);
            assert_eq!(ones.mask("Backward", dropout), second);
        }
    })
    .run("gfx1100", &[]);
}

#[test]
fn a_seed_repeats_its_masks_and_restored_states_and_graphs_continue_them() {
    scenario(|rig| {
        let ones = Ones::new(rig);
        let states = states(rig, ones.handle);
        let start = |seed| dropout(rig, ones.handle, 0.5, states, seed);
        let seeded = start(Some(7));
        let masks = [(); 4].map(|()| ones.mask("Forward", seeded));
        assert_independent(&ones.mask("Forward", start(Some(8))), &masks[0], 0.5);
        assert_eq!(ones.mask("Forward", start(Some(7))), masks[0]);
        assert_eq!(ones.mask("Forward", start(None)), masks[1]);
        let graph = rig.capture(ones.stream, || ones.enqueue("Forward", seeded));
        for mask in &masks[2..] {
            rig.ok("hipGraphLaunch", &[graph, ones.stream]);
            assert_eq!(&ones.result(), mask);
        }
    })
    .run("gfx1100", &[]);
}

/// Each layer copies its input, so y is the product of the masks, and so is dx.
#[test]
fn an_rnn_has_a_mask_between_each_two_layers_and_the_same_in_its_backward_pass() {
    const WIDTH: usize = 32;
    scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        let dropout = dropout(rig, handle, 0.25, states(rig, handle), Some(1));
        let (inputs, hidden, outputs, lengths) = (WIDTH, WIDTH, WIDTH, &[4; 32]);
        for layers in [2, 3] {
            let shape =
                Shape { cell: RELU, inputs, hidden, outputs, layers, directions: 1, lengths };
            let network = Network::new(rig, handle, shape, dropout);
            let zeros = |count| vec![0.0; count];
            let mut given = (network.input_counts.map(zeros), network.output_counts.map(zeros));
            for matrices in given.0[0].chunks_exact_mut(2 * WIDTH * WIDTH) {
                (0..WIDTH).for_each(|unit| matrices[unit * (WIDTH + 1)] = 1.0);
            }
            given.0[1].fill(1.0);
            given.1[0].fill(1.0);
            let [first, second] = [(); 2].map(|()| {
                let ([_, dx, ..], [y, ..]) = network.run(rig, &given);
                assert_eq!(dx, y);
                y
            });
            let keep = 0.75_f32.powi(layers as i32 - 1);
            assert_fair(&first, keep);
            assert_independent(&first, &second, keep);
        }
    })
    .run("gfx1100", &[]);
}
