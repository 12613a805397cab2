//! A network with its batch, the layout of its reserve space, and what the three passes share.

use shimforge_kernels::{Gemm, MAX_SCRATCH_BYTES, Matrix, Target};

use super::args::RNN_ROWS;
use super::args::{CELL_GRU, CELL_LSTM, CELL_RELU, CELL_TANH, Carried, Rows, Step};
use super::network::{Network, Weights};
use super::sequences::{Sequences, Time};
use crate::call::workspace_size;
use crate::dropout::{KEY_BYTES, aligned};
use crate::kernel::for_type;
use crate::prelude::*;
use crate::upload::upload;

pub(super) struct Problem {
    pub net: Network,
    pub x: Sequences,
    pub rows: u64,
    pub target: &'static Target,
}

/// The addresses of what training keeps of a layer, or null. Each has a row for each row of x.
#[derive(Clone, Copy, Default)]
pub(super) struct Saved {
    /// The gates' values, in the wide type.
    pub gates: u64,
    /// In the wide type: an LSTM's previous c, or the recurrent term of a GRU's third gate.
    pub memory: u64,
    /// The gradients of the gates' inputs. They overwrite `gates` if that has the same type.
    pub slopes: u64,
    /// The previous step's output.
    pub previous: u64,
    /// The projection's input.
    pub unprojected: u64,
    /// The gradient of the projection's output, or of the recurrent term of a GRU's third gate.
    pub inner_slopes: u64,
    /// The next layer's input.
    pub output: u64,
}

/// Rows of one width.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub address: u64,
    pub element: Type,
    pub width: u64,
}

impl Table {
    /// The matrix that starts at this column.
    pub(super) fn from(self, column: u64) -> Matrix {
        let address = self.address + column * self.element.size();
        Matrix::row_major(address, self.element, self.width as i64)
    }
}

/// The application's h or c, for all layers, at the start of a pass and at its end. Either may be
/// null.
#[derive(Clone, Copy)]
pub(super) struct States {
    pub initial: u64,
    pub last: u64,
}

/// The device memory that every pass takes first.
pub(super) struct Common {
    /// Null unless the sequences differ in length.
    pub lengths: u64,
    /// For GEMMs that split their k dimension.
    partial_sums: u64,
}

impl Problem {
    pub(super) fn new(handle: Handle<impl Sized>, net: Network, x: Sequences) -> Result<Self> {
        ensure_valid(x.width == net.inputs, "x's vector size is not the RNN's input size")?;
        ensure_valid(x.data_type == net.data_type, "x's type is not the RNN's")?;
        let rows = x.rows();
        let widest = net.inputs.max(net.directions * net.gate_width());
        let size = rows.max(x.batch()).saturating_mul(widest * net.layers);
        ensure_supported(size < 1 << 48, "the RNN's batch is too large")?;
        Ok(Self { net, x, rows, target: crate::call::target(handle)? })
    }

    /// What a pass checks, but a query does not.
    pub(super) fn ensure_runnable(&self, (weights, bytes): (DevicePtr, usize)) -> Result<u64> {
        let net = &self.net;
        let fits = !net.skips_input || net.inputs == net.hidden;
        ensure_valid(fits, "skipping the input's weights needs as many inputs as units")?;
        let allowed = net.allows_padding || !self.x.has_padding();
        ensure_valid(allowed, "unpacked sequences differ in length, but padded I/O is disabled")?;
        let fits = !weights.is_null() && bytes as u64 >= net.weight_bytes();
        ensure_valid(fits, "the weight space is null or too small")?;
        Ok(weights.untyped().address())
    }

    /// Checks the descriptor of h or c, unless all of its pointers are null.
    pub(super) fn ensure_state(
        &self,
        desc: TensorDesc<impl Sized>,
        width: u64,
        pointers: &[DevicePtr],
    ) -> Result<()> {
        if pointers.iter().all(|it| it.is_null()) {
            return Ok(());
        }
        let wanted = [self.net.layers * self.net.directions, self.x.batch(), width];
        let tensor = desc.get()?;
        let shaped = tensor.sizes().starts_with(&wanted.map(|size| size as i64))
            && tensor.count() == wanted.iter().product::<u64>();
        ensure_valid(shaped, "a state's dimensions are not layers × directions, batch and size")?;
        let packed = Tensor::packed(self.net.data_type, CUDNN_TENSOR_NCHW, tensor.sizes());
        ensure_valid(
            tensor.has_layout_of(&packed),
            "a state is not packed, or not of the RNN's type",
        )
    }

    /// Only an LSTM has a c. For other cells, its arguments are ignored.
    pub(super) fn ensure_cell_state(
        &self,
        desc: TensorDesc<impl Sized>,
        pointers: &[DevicePtr],
    ) -> Result<()> {
        let pointers = if self.net.cell == CUDNN_LSTM { pointers } else { &[] };
        self.ensure_state(desc, self.net.hidden, pointers)
    }

    /// The bytes of a buffer that has `width` elements for each row and direction.
    pub(super) fn bytes(&self, width: u64, element: Type) -> u64 {
        self.rows * self.net.directions * width * element.size()
    }

    /// Such a buffer.
    pub(super) fn table(&self, address: u64, width: u64, element: Type) -> Table {
        Table { address, element, width: self.net.directions * width }
    }

    /// The bytes of one layer's state, in the wide type.
    pub(super) fn state_bytes(&self, width: u64) -> u64 {
        self.net.directions * self.x.batch() * width * self.net.wide().size()
    }

    /// The bytes of each field of [`Saved`].
    fn saved_bytes(&self) -> [u64; 7] {
        let net = &self.net;
        let narrow = |wanted: bool, width| self.bytes(width * u64::from(wanted), net.element);
        let inner = if net.cell == CUDNN_GRU { net.hidden } else { net.outputs };
        [
            self.bytes(net.gate_width(), net.wide()),
            self.bytes(net.hidden * u64::from(net.gates > 1), net.wide()),
            narrow(net.element != net.wide(), net.gate_width()),
            narrow(true, net.outputs),
            narrow(net.projects(), net.hidden),
            narrow(net.projects() || net.cell == CUDNN_GRU, inner),
            narrow(true, net.outputs),
        ]
        .map(|bytes| bytes.next_multiple_of(256))
    }

    /// The last layer's output is y, so dropout's key has its place.
    fn key_offset(&self) -> u64 {
        let bytes = self.saved_bytes();
        self.net.layers * bytes.iter().sum::<u64>() - bytes[6]
    }

    pub(super) fn reserve_bytes(&self) -> usize {
        (self.key_offset() + KEY_BYTES) as usize
    }

    pub(super) fn ensure_reserve(&self, (reserve, bytes): (DevicePtr, usize)) -> Result<u64> {
        let fits = !reserve.is_null() && bytes >= self.reserve_bytes();
        ensure_valid(fits, "the reserve space is null or too small")?;
        aligned(reserve)
    }

    pub(super) fn saved(&self, reserve: u64, layer: u64) -> Saved {
        let bytes = self.saved_bytes();
        let mut next = reserve + layer * bytes.iter().sum::<u64>();
        let [gates, memory, slopes, previous, unprojected, inner_slopes, output] =
            bytes.map(|bytes| {
                next += bytes;
                if bytes == 0 { 0 } else { next - bytes }
            });
        let slopes = if slopes == 0 { gates } else { slopes };
        Saved { gates, memory, slopes, previous, unprojected, inner_slopes, output }
    }

    pub(super) fn key(&self, reserve: u64) -> u64 {
        reserve + self.key_offset()
    }

    /// Applies the mask of a layer's output in place, to that or to its gradient.
    pub(super) fn drop_out(&self, call: &Call, reserve: u64, layer: u64, it: Table) -> Result<()> {
        if !self.net.dropout.drops() {
            return Ok(());
        }
        let count = self.rows * it.width;
        let data_type = if it.element == Type::F32 { CUDNN_DATA_FLOAT } else { self.net.data_type };
        let tensor = Tensor::new(data_type, &[count as i64], &[1]);
        self.net.dropout.apply(call, (self.key(reserve), layer * count), [(&tensor, it.address); 2])
    }

    fn common_bytes(&self) -> [u64; 2] {
        let lengths = 4 * self.x.batch() * u64::from(self.x.is_ragged());
        // Only a long k dimension is split, and any of these sizes is one in some pass.
        let net = &self.net;
        let longest = self.rows.max(net.inputs).max(net.directions * net.gate_width());
        [lengths, if longest < 512 { 0 } else { MAX_SCRATCH_BYTES }]
    }

    /// Takes what every pass needs, and then these pieces.
    pub(super) fn take<const N: usize>(
        &self,
        call: &mut Call,
        mut pieces: [u64; N],
    ) -> Result<(Common, [u64; N])> {
        let lengths = if self.x.is_ragged() { upload(call, &self.x.lengths)? } else { 0 };
        let partial_sums = call.take(self.common_bytes()[1])?;
        for piece in &mut pieces {
            *piece = call.take(*piece)?;
        }
        Ok((Common { lengths, partial_sums }, pieces))
    }

    /// It serves all the passes of inference, or of training.
    pub(super) fn workspace_bytes(&self, training: bool) -> usize {
        let size = |pieces: &[u64]| workspace_size([&self.common_bytes(), pieces].concat());
        let forward = size(&self.forward_pieces(training));
        let backward = size(&self.backward_pieces()).max(size(&self.weight_gradient_pieces()));
        if training { forward.max(backward) } else { forward }
    }

    pub(super) fn matrix(&self, space: u64, weights: Weights) -> Matrix {
        let element = self.net.element;
        Matrix::row_major(weights.address(space, element), element, weights.columns as i64)
    }

    pub(super) fn multiply(&self, call: &Call, common: &Common, gemm: Gemm) -> Result<()> {
        let plan = gemm.plan(self.target)?;
        call.enqueue(&plan, Some(common.partial_sums).filter(|&address| address != 0))
    }

    /// Copies rows, repeating a narrower one and adding up the parts of a wider one. The padding
    /// gets `fill`, as does everything if `from` is null.
    pub(super) fn copy_rows(
        &self,
        call: &Call,
        common: &Common,
        [from, to]: [Table; 2],
        fill: f64,
    ) -> Result<()> {
        let (x, term_width) = (&self.x, from.width.min(to.width));
        let rows = Rows {
            from: from.address,
            to: to.address,
            count: self.rows * to.width,
            lengths: if x.has_padding() { common.lengths } else { 0 },
            fill,
            width: Divisor::new(to.width),
            term_width: Divisor::new(term_width),
            inner_rows: Divisor::new(if x.is_batch_major() { x.steps } else { x.batch() }),
            batch_major: x.is_batch_major().into(),
            terms: (from.width / term_width) as u32,
            from_element: from.element as u32,
            to_element: to.element as u32,
        };
        call.launch_threads(for_type(RNN_ROWS, self.net.element), rows.count, rows)
    }

    /// One layer's part of the application's state, or null.
    pub(super) fn layer_state(&self, states: u64, layer: u64, width: u64) -> u64 {
        let elements = layer * self.net.directions * self.x.batch() * width;
        if states == 0 { 0 } else { states + elements * self.net.element.size() }
    }

    /// A state lives in `between`, in the wide type, from its first step to its last.
    pub(super) fn carry(
        &self,
        (states, layer, width): (States, u64, u64),
        between: u64,
        [first, last]: [bool; 2],
    ) -> Carried {
        let side = |outer: bool, states| match outer {
            true => (self.layer_state(states, layer, width), self.net.element as u32),
            false => (between, self.net.wide() as u32),
        };
        let ((from, from_element), (to, to_element)) =
            (side(first, states.initial), side(last, states.last));
        Carried { from, to, from_element, to_element }
    }

    /// What all of a layer's steps have in common.
    pub(super) fn step(&self, common: &Common, saved: &Saved, fill: f64) -> Step {
        let net = &self.net;
        Step {
            lengths: common.lengths,
            row_stride: self.x.row_stride(),
            gates: saved.gates,
            memory: saved.memory,
            slopes: saved.slopes,
            fill,
            clip: net.clip,
            steps: self.x.steps as u32,
            padded: self.x.has_padding().into(),
            cell: match net.cell {
                CUDNN_RNN_RELU => CELL_RELU,
                CUDNN_RNN_TANH => CELL_TANH,
                CUDNN_LSTM => CELL_LSTM,
                _ => CELL_GRU,
            },
            gate_count: net.gates as u32,
            clips_nan: net.clips_nan.into(),
            element: net.element as u32,
            ..Step::default()
        }
    }
}

impl Step {
    /// Moves to the forward pass's step of this number, in which the second direction runs from the
    /// end. Gives the number of sequences that each direction has to cover.
    pub(super) fn seek(&mut self, times: &[Time], number: usize) -> [u32; 2] {
        let both = [number, times.len() - 1 - number];
        (self.time, self.first_row) = (both.map(|t| t as u32), both.map(|t| times[t].first_row));
        both.map(|time| times[time].sequences)
    }
}
