//! An f32 RNN, and a dropout descriptor, as the tests of both set them up.

use shimforge_probe::library::{Library, by_mut, by_ref};

use crate::stack::{Rig, Stack};

pub(crate) const RELU: i64 = 0;
pub(crate) const LSTM: i64 = 2;
pub(crate) const GRU: i64 = 3;

pub(crate) fn random(seed: u64, count: usize, scale: f32) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..count).map(|_| (2.0 * random.f32() - 1.0) * scale))
}

/// Describes a packed f32 tensor.
pub(crate) fn tensor(rig: &Rig, sizes: &[usize]) -> i64 {
    let tensor = rig.make("cudnnCreateTensorDescriptor", &[]);
    let sizes = Vec::from_iter(sizes.iter().map(|&size| size as i32));
    rig.ok("cudnnSetTensorNdDescriptorEx", &[tensor, 0, 0, sizes.len() as i64, by_ref(&*sizes)]);
    tensor
}

/// Calls a function whose last argument receives a number.
pub(crate) fn query(rig: &Rig, name: &str, arguments: &[i64]) -> i64 {
    let mut answer = 0_i64;
    rig.ok(name, &[arguments, &[by_mut(&mut answer)]].concat());
    answer
}

/// Device memory that holds NaN, and its size.
pub(crate) fn space(rig: &Rig, bytes: i64) -> [i64; 2] {
    [rig.upload(&vec![0xff_u8; bytes as usize]), bytes]
}

pub(crate) fn states(rig: &Rig, handle: i64) -> [i64; 2] {
    space(rig, query(rig, "cudnnDropoutGetStatesSize", &[handle]))
}

/// A new descriptor of the newest version. Without a seed, it restores the states.
pub(crate) fn dropout(
    rig: &Rig,
    handle: i64,
    share: f32,
    [states, bytes]: [i64; 2],
    seed: Option<u64>,
) -> i64 {
    type Set = unsafe extern "C" fn(i64, i64, f32, i64, i64, u64) -> i32;
    let name = seed.map_or("cudnnRestoreDropoutDescriptor", |_| "cudnnSetDropoutDescriptor");
    let address = Library::open(&Stack::native().library("cudnn")).unwrap().address(name).unwrap();
    let dropout = rig.make("cudnnCreateDropoutDescriptor", &[]);
    // SAFETY: both have this prototype, whose float the rig cannot pass, and the values are live.
    let status = unsafe {
        let set = std::mem::transmute::<*const (), Set>(address);
        set(dropout, handle, share, states, bytes, seed.unwrap_or(0))
    };
    assert_eq!(status, 0, "{name}");
    dropout
}

/// A network with both biases, and a packed batch.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub cell: i64,
    pub inputs: usize,
    pub hidden: usize,
    pub outputs: usize,
    pub layers: usize,
    pub directions: usize,
    pub lengths: &'static [i32],
}

impl Shape {
    pub(crate) fn rows(&self) -> usize {
        self.lengths.iter().sum::<i32>() as usize
    }

    /// How many sequences have each step.
    pub(crate) fn batches(&self) -> Vec<usize> {
        let batch = |time| self.lengths.iter().filter(|&&length| length > time).count();
        Vec::from_iter((0..self.lengths[0]).map(batch))
    }
}

/// The weights, x, hx and cx, or their gradients.
pub(crate) type Inputs = [Vec<f32>; 4];
/// y, hy and cy, or their gradients.
pub(crate) type Outputs = [Vec<f32>; 3];

/// The descriptors of the current API.
pub(crate) struct Network {
    pub handle: i64,
    pub rnn: i64,
    /// Of x and y.
    pub data: [i64; 2],
    /// Of h and c.
    pub states: [i64; 2],
    pub input_counts: [usize; 4],
    pub output_counts: [usize; 3],
    pub spaces: [[i64; 2]; 2],
}

/// The addresses of one training step's tensors. The results start as zeros.
pub(crate) struct Buffers {
    pub inputs: [i64; 4],
    pub outputs: [i64; 3],
    pub output_gradients: [i64; 3],
    pub input_gradients: [i64; 4],
}

impl Network {
    pub(crate) fn new(rig: &Rig, handle: i64, shape: Shape, dropout: i64) -> Self {
        let Shape { cell, inputs, hidden, outputs, layers, directions, lengths } = shape;
        let rnn = rig.make("cudnnCreateRNNDescriptor", &[]);
        let modes = [rnn, 0, cell, 2, directions as i64 - 1, 0, 0, 0, 0];
        let sizes = [inputs, hidden, outputs, layers].map(|size| size as i64);
        rig.ok("cudnnSetRNNDescriptor_v8", &[&modes[..], &sizes, &[dropout, 0]].concat());
        let data = [inputs, directions * outputs].map(|width| {
            let data = rig.make("cudnnCreateRNNDataDescriptor", &[]);
            let (steps, batch) = (lengths[0].into(), lengths.len() as i64);
            let arguments = [data, 0, 1, steps, batch, width as i64, by_ref(lengths), 0];
            rig.ok("cudnnSetRNNDataDescriptor", &arguments);
            data
        });
        let states = [outputs, hidden].map(|width| [layers * directions, lengths.len(), width]);
        let [h, c] = states.map(|sizes| sizes.iter().product());
        let weights = query(rig, "cudnnGetRNNWeightSpaceSize", &[handle, rnn]) as usize / 4;
        let mut work = 0_i64;
        let asking = [handle, rnn, 1, data[0], by_mut(&mut work)];
        let reserve = query(rig, "cudnnGetRNNTempSpaceSizes", &asking);
        Self {
            handle,
            rnn,
            data,
            states: states.map(|sizes| tensor(rig, &sizes)),
            input_counts: [weights, shape.rows() * inputs, h, c],
            output_counts: [shape.rows() * directions * outputs, h, c],
            spaces: [work, reserve].map(|bytes| space(rig, bytes)),
        }
    }

    pub(crate) fn random(&self, seed: u64) -> (Inputs, Outputs) {
        let values = |count: usize, scale| random(seed + count as u64, count, scale);
        (self.input_counts.map(|it| values(it, 0.25)), self.output_counts.map(|it| values(it, 1.0)))
    }

    pub(crate) fn upload(&self, rig: &Rig, (inputs, slopes): &(Inputs, Outputs)) -> Buffers {
        let zeros = |count| rig.upload(&vec![0_f32; count]);
        Buffers {
            inputs: inputs.each_ref().map(|values| rig.upload(values)),
            outputs: self.output_counts.map(zeros),
            output_gradients: slopes.each_ref().map(|values| rig.upload(values)),
            input_gradients: self.input_counts.map(zeros),
        }
    }

    /// Enqueues the three passes.
    pub(crate) fn train(&self, rig: &Rig, buffers: &Buffers) {
        let Self { handle, rnn, data: [xs, ys], states: [h, c], .. } = *self;
        let ([w, x, hx, cx], [y, hy, cy]) = (buffers.inputs, buffers.outputs);
        let ([dw, dx, dhx, dcx], [dy, dhy, dcy]) =
            (buffers.input_gradients, buffers.output_gradients);
        let [[work, work_bytes], [reserve, reserve_bytes]] = self.spaces;
        let call = |name, arguments: &[i64], weights| {
            let bytes = 4 * self.input_counts[0] as i64;
            let spaces = [bytes, weights, work_bytes, work, reserve_bytes, reserve];
            rig.ok(name, &[&[handle, rnn], arguments, &spaces].concat());
        };
        call("cudnnRNNForward", &[1, 0, xs, x, ys, y, h, hx, hy, c, cx, cy], w);
        let arguments = [0, ys, y, dy, xs, dx, h, hx, dhy, dhx, c, cx, dcy, dcx];
        call("cudnnRNNBackwardData_v8", &arguments, w);
        call("cudnnRNNBackwardWeights_v8", &[0, 0, xs, x, h, hx, ys, y], dw);
    }

    pub(crate) fn download(&self, rig: &Rig, buffers: &Buffers) -> (Inputs, Outputs) {
        (
            std::array::from_fn(|i| rig.download(buffers.input_gradients[i], self.input_counts[i])),
            std::array::from_fn(|i| rig.download(buffers.outputs[i], self.output_counts[i])),
        )
    }

    /// From the inputs and the outputs' gradients, to the inputs' gradients and the outputs.
    pub(crate) fn run(&self, rig: &Rig, given: &(Inputs, Outputs)) -> (Inputs, Outputs) {
        let buffers = self.upload(rig, given);
        self.train(rig, &buffers);
        self.download(rig, &buffers)
    }
}
