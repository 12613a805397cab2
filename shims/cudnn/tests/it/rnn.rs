//! What the recorded cases cannot judge of RNNs: version 8's functions, large tiles, and graphs.

use shimforge_probe::library::{by_mut, by_ref};

use crate::recurrent::{GRU, LSTM, Network, RELU, Shape, query, space, tensor};
use crate::stack::{BAD_PARAM, Rig, Stack, scenario};

const SMALL: Shape = Shape {
    cell: LSTM,
    inputs: 3,
    hidden: 5,
    outputs: 5,
    layers: 2,
    directions: 2,
    lengths: &[4, 2, 2, 1],
};

/// A network as PyTorch 2.3 describes it.
struct Legacy {
    rnn: i64,
    /// The descriptors of the steps of x, and of y.
    steps: [Vec<i64>; 2],
    weights: i64,
}

impl Legacy {
    fn new(rig: &Rig, handle: i64, shape: Shape) -> Self {
        let rnn = rig.make("cudnnCreateRNNDescriptor", &[]);
        let [hidden, layers, directions] =
            [shape.hidden, shape.layers, shape.directions].map(|size| size as i64);
        let arguments = [handle, rnn, hidden, layers, 0, 0, directions - 1, shape.cell, 0, 0];
        rig.ok("cudnnSetRNNDescriptor_v6", &arguments);
        if shape.outputs != shape.hidden {
            rig.ok("cudnnSetRNNProjectionLayers", &[handle, rnn, shape.outputs as i64, 0]);
        }
        rig.ok("cudnnSetRNNMatrixMathType", &[rnn, 3]);
        let steps = [shape.inputs, shape.directions * shape.outputs].map(|width| {
            Vec::from_iter(shape.batches().iter().map(|&it| tensor(rig, &[it, width, 1, 1, 1])))
        });
        let (weights, mut bytes) = (rig.make("cudnnCreateFilterDescriptor", &[]), 0_i64);
        rig.ok("cudnnGetRNNParamsSize", &[handle, rnn, steps[0][0], by_mut(&mut bytes), 0]);
        let sizes = [bytes as i32 / 4, 1, 1];
        rig.ok("cudnnSetFilterNdDescriptor", &[weights, 0, 0, 3, by_ref(&sizes)]);
        Self { rnn, steps, weights }
    }
}

fn for_each_in_version_8(check: fn(&Rig, Shape, &Network, &Legacy)) {
    scenario(|_: &Rig| {
        let rig = &Rig::open(&Stack::native().version(8));
        let handle = rig.make("cudnnCreate", &[]);
        let (gru, relu) = (Shape { cell: GRU, ..SMALL }, Shape { cell: RELU, ..SMALL });
        for shape in [SMALL, Shape { outputs: 2, ..SMALL }, gru, Shape { directions: 1, ..relu }] {
            let network = Network::new(rig, handle, shape, 0);
            check(rig, shape, &network, &Legacy::new(rig, handle, shape));
        }
    })
    .run("gfx1100", &[]);
}

#[test]
fn the_older_functions_compute_the_same_bits() {
    for_each_in_version_8(|rig, _, network, Legacy { rnn, steps, weights: ws }| {
        let given = network.random(1);
        let wanted = network.run(rig, &given);
        let (xs, ys, [h, c]) = (by_ref(&*steps[0]), by_ref(&*steps[1]), network.states);
        let start = [network.handle, *rnn, steps[0].len() as i64];
        let [work, reserve] = ["cudnnGetRNNWorkspaceSize", "cudnnGetRNNTrainingReserveSize"]
            .map(|name| space(rig, query(rig, name, &[&start[..], &[xs]].concat())));
        let call = |name, rest: &[&[i64]]| rig.ok(name, &[&start[..], &rest.concat()].concat());

        let [inferred, trained] = [(); 2].map(|()| network.upload(rig, &given));
        let [w, x, hx, cx] = trained.inputs;
        let forward = |[y, hy, cy]: [i64; 3]| [xs, x, h, hx, c, cx, *ws, w, ys, y, h, hy, c, cy];
        call("cudnnRNNForwardInference", &[&forward(inferred.outputs), &work]);
        assert_eq!(network.download(rig, &inferred).1, wanted.1);

        call("cudnnRNNForwardTraining", &[&forward(trained.outputs), &work, &reserve]);
        let ([dw, dx, dhx, dcx], [dy, dhy, dcy]) =
            (trained.input_gradients, trained.output_gradients);
        let y = trained.outputs[0];
        let given = [ys, y, ys, dy, h, dhy, c, dcy, *ws, w, h, hx, c, cx];
        call("cudnnRNNBackwardData", &[&given, &[xs, dx, h, dhx, c, dcx], &work, &reserve]);
        call("cudnnRNNBackwardWeights", &[&[xs, x, h, hx, ys, y], &work, &[*ws, dw], &reserve]);
        assert_eq!(network.download(rig, &trained), wanted);

        let growing = Vec::from_iter(steps[0].iter().rev().copied());
        let asking = [&start[..], &[by_ref(&*growing), by_mut(&mut 0_i64)]].concat();
        assert_eq!(rig.call("cudnnGetRNNWorkspaceSize", &asking), 3);
    });
}

#[test]
fn the_older_functions_find_the_same_weights() {
    for_each_in_version_8(|rig, shape, network, Legacy { rnn, steps, weights }| {
        let (handle, base, bytes) = (network.handle, 1 << 20, 4 * network.input_counts[0] as i64);
        assert_eq!(query(rig, "cudnnGetFilterSizeInBytes", &[*weights]), bytes);
        let filter = rig.make("cudnnCreateFilterDescriptor", &[]);
        let tensors = [(); 2].map(|()| rig.make("cudnnCreateTensorDescriptor", &[]));
        let layers = 0..(shape.layers * shape.directions) as i64;
        for (layer, id) in layers.flat_map(|layer| (0..9).map(move |id| (layer, id))) {
            let mut addresses = [0_i64; 2];
            let [matrix, bias] = addresses.each_mut().map(by_mut);
            let start = [handle, network.rnn, layer, bytes, base, id];
            let results = [tensors[0], matrix, tensors[1], bias];
            rig.ok("cudnnGetRNNWeightParams", &[&start[..], &results].concat());
            for (index, part) in ["Matrix", "Bias"].into_iter().enumerate() {
                let asking = [handle, *rnn, layer, steps[0][0], *weights, base, id, filter];
                let address = query(rig, &format!("cudnnGetRNNLinLayer{part}Params"), &asking);
                assert_eq!(address, addresses[index], "{part} {id} of layer {layer}");
                let ([mut old, mut new], ignored) = ([[0_i32; 3]; 2], &mut [0_i32; 3]);
                let (ignored, sizes) = (by_mut(ignored), [by_mut(&mut old), by_mut(&mut new)]);
                let arguments = [filter, 3, ignored, ignored, ignored, sizes[0]];
                rig.ok("cudnnGetFilterNdDescriptor", &arguments);
                let arguments = [tensors[index], 3, ignored, ignored, sizes[1], ignored];
                rig.ok("cudnnGetTensorNdDescriptor", &arguments);
                assert_eq!(old, new, "{part} {id} of layer {layer}");
            }
        }
    });
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn widened(values: &[f32]) -> Vec<f64> {
    Vec::from_iter(values.iter().copied().map(f64::from))
}

/// The y of one layer of an LSTM, in f64.
fn reference(shape: Shape, [w, x, hx, cx]: &[Vec<f64>; 4]) -> Vec<f64> {
    let Shape { inputs, hidden, directions, lengths, .. } = shape;
    let (batches, matrices) = (shape.batches(), 4 * hidden * (inputs + hidden));
    let mut y = vec![0.0; shape.rows() * directions * hidden];
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    for (state, (h, c)) in hx.chunks(hidden).zip(cx.chunks(hidden)).enumerate() {
        let (direction, sequence) = (state / lengths.len(), state % lengths.len());
        let (mut h, mut c, length) = (h.to_vec(), c.to_vec(), lengths[sequence] as usize);
        let (input, recurrent) = w[direction * matrices..].split_at(4 * hidden * inputs);
        let biases = &w[directions * matrices + direction * 8 * hidden..];
        for step in 0..length {
            let time = if direction == 0 { step } else { length - 1 - step };
            let row = batches[..time].iter().sum::<usize>() + sequence;
            let gates = Vec::from_iter((0..4 * hidden).map(|gate| {
                let from_x = dot(&x[row * inputs..][..inputs], &input[gate * inputs..]);
                let from_h = dot(&h, &recurrent[gate * hidden..]);
                from_x + from_h + biases[gate] + biases[4 * hidden + gate]
            }));
            for unit in 0..hidden {
                let [i, f, g, o] = [0, 1, 2, 3].map(|gate| gates[gate * hidden + unit]);
                c[unit] = sigmoid(f) * c[unit] + sigmoid(i) * g.tanh();
                h[unit] = sigmoid(o) * c[unit].tanh();
            }
            y[(row * directions + direction) * hidden..][..hidden].copy_from_slice(&h);
        }
    }
    y
}

/// The recorded networks are too small for tall tiles, or for the unrolled loop over k.
#[test]
fn a_wide_lstm_and_its_gradients_match_a_reference() {
    const MANY: [i32; 35] = {
        let mut lengths = [1; 35];
        (lengths[0], lengths[1]) = (2, 2);
        lengths
    };
    scenario(|rig: &Rig| {
        let handle = rig.make("cudnnCreate", &[]);
        for (hidden, lengths) in [(151, &MANY[..]), (291, &[2, 1])] {
            let shape = Shape { hidden, outputs: hidden, layers: 1, lengths, ..SMALL };
            let network = Network::new(rig, handle, shape, 0);
            let mut given = network.random(2);
            given.1[1..].iter_mut().for_each(|state| state.fill(0.0));
            let (gradients, [y, ..]) = network.run(rig, &given);
            let inputs = given.0.each_ref().map(|values| widened(values));
            for (index, (got, want)) in y.iter().zip(reference(shape, &inputs)).enumerate() {
                assert!((f64::from(*got) - want).abs() <= 1e-5, "y[{index}] is {got}, not {want}");
            }
            for (which, direction) in network.random(3).0.iter().enumerate() {
                let direction = widened(direction);
                let loss = |distance: f64| {
                    let mut moved = inputs.clone();
                    moved[which].iter_mut().zip(&direction).for_each(|(x, d)| *x += distance * d);
                    dot(&reference(shape, &moved), &widened(&given.1[0]))
                };
                let want = (loss(1e-5) - loss(-1e-5)) / 2e-5;
                let got = dot(&widened(&gradients[which]), &direction);
                assert!((got - want).abs() <= 1e-4, "the slope along {which} is {got}, not {want}");
            }
        }
    })
    .run("gfx1100", &[]);
}

#[test]
fn training_neither_waits_nor_allocates_and_a_graph_captures_it() {
    scenario(|rig: &Rig| {
        let (handle, stream) = (rig.make("cudnnCreate", &[]), rig.stream());
        rig.ok("cudnnSetStream", &[handle, stream]);
        let mut network = Network::new(rig, handle, Shape { outputs: 2, ..SMALL }, 0);
        let given = network.random(4);
        let [direct, captured] = [(); 2].map(|()| network.upload(rig, &given));
        let counts = || ["synchronizations", "allocations"].map(|name| rig.count(name));
        let before = counts();
        network.train(rig, &direct);
        assert_eq!(counts(), before);

        // The graph must hold the lengths and, given no workspace, its own scratch.
        network.spaces[0] = [0, 0];
        let graph = rig.capture(stream, || network.train(rig, &captured));
        network.data.iter().for_each(|&data| rig.ok("cudnnDestroyRNNDataDescriptor", &[data]));
        rig.ok("hipGraphLaunch", &[graph, stream]);
        assert_eq!(network.download(rig, &captured), network.download(rig, &direct));
    })
    .run("gfx1100", &[]);
}

/// The kernels take a state to be packed and of the network's type, so they would overrun these.
#[test]
fn a_state_of_another_type_or_layout_is_refused() {
    scenario(|rig: &Rig| {
        let network = Network::new(rig, rig.make("cudnnCreate", &[]), SMALL, 0);
        let Network { handle, rnn, data: [xs, ys], states: [good, _], .. } = network;
        let buffers = network.upload(rig, &network.random(5));
        let ([w, x, hx, cx], [y, hy, cy]) = (buffers.inputs, buffers.outputs);
        let spaces = [4 * network.input_counts[0] as i64, w, 0, 0, 0, 0];
        let infer = |h, c| {
            let tensors = [handle, rnn, 0, 0, xs, x, ys, y, h, hx, hy, c, cx, cy];
            rig.call("cudnnRNNForward", &[&tensors[..], &spaces].concat())
        };
        let (float, half, state) = (0, 2, rig.make("cudnnCreateTensorDescriptor", &[]));
        for (data_type, strides, status) in [
            (float, [20, 5, 1, 99], 0),
            (half, [20, 5, 1, 1], BAD_PARAM),
            (float, [5, 20, 1, 1], BAD_PARAM),
            (float, [1, 1, 1, 1], BAD_PARAM),
        ] {
            let layout = [state, data_type, 4, by_ref(&[4, 4, 5, 1]), by_ref(&strides)];
            rig.ok("cudnnSetTensorNdDescriptor", &layout);
            assert_eq!([infer(state, good), infer(good, state)], [status; 2], "{strides:?}");
        }
    })
    .run("gfx1100", &[]);
}
