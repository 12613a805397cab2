//! CTC loss. The input's dimensions are time, the batch and the classes, of which 0 is the blank.

use crate::call::workspace_size;
use crate::kernel::for_type;
use crate::prelude::*;
use crate::tensor::address;
use crate::upload::upload;

kernel_args! {
    "ctc";
    ---
    struct Ctc {
        x: u64,
        /// Null if only the costs are wanted.
        dx: u64,
        costs: u64,
        /// Every target's labels, end to end.
        labels: u64,
        /// The lengths of the targets, and of the inputs.
        counts: u64,
        lengths: u64,
        /// For each target, the address of its labels and a verdict on them.
        targets: u64,
        /// The logarithm of each frame's softmax denominator. Null if x holds probabilities.
        norms: u64,
        lattice: u64,
        links: u64,
        x_strides: [u64; 3],
        dx_strides: [u64; 3],
        by_batch: Divisor,
        steps: u32,
        batch: u32,
        classes: u32,
        /// The most labels that the lattice has room for.
        longest: u32,
        /// Whether to leave the gradient alone where there is none, instead of zeroing it.
        skips: u32,
    }
}

kernels! {
    CTC_NORMALISE: Ctc, 64 = c"ctc_normalise_f32" c"ctc_normalise_f64";
    CTC_LATTICE: Ctc, 256 = c"ctc_lattice_f32" c"ctc_lattice_f64";
    CTC_GRADIENT: Ctc, 64 = c"ctc_gradient_f32" c"ctc_gradient_f64";
}

/// Like NVIDIA's, the setters store any mode and any length.
#[derive(Clone, Copy, Default)]
pub(crate) struct Loss {
    data_type: i32,
    normalisation: i32,
    gradient_mode: i32,
    longest: i32,
}

descriptor!(
    LossDesc = Loss as cudnnCTCLossDescriptor_t,
    cudnnCreateCTCLossDescriptor,
    cudnnDestroyCTCLossDescriptor
);

fn set(
    loss: LossDesc,
    data_type: cudnnDataType_t,
    [normalisation, gradient_mode, longest]: [i32; 3],
) -> Result<()> {
    loss.set(|| {
        let served = matches!(data_type, CUDNN_DATA_FLOAT | CUDNN_DATA_DOUBLE);
        ensure_supported(served, "CTC loss computes in f32 or f64")?;
        Ok(Loss { data_type: data_type.0, normalisation, gradient_mode, longest })
    })
}

fn get(
    loss: LossDesc,
    data_type: Out<cudnnDataType_t>,
    normalisation: Option<Out<cudnnLossNormalizationMode_t>>,
) -> Result<Loss> {
    let loss = loss.get()?;
    write_optional(data_type, cudnnDataType_t(loss.data_type))?;
    let mode = cudnnLossNormalizationMode_t(loss.normalisation);
    normalisation.map_or(Ok(()), |out| write_optional(out, mode)).map(|()| loss)
}

struct Problem {
    /// Without any addresses.
    args: Ctc,
    element: Type,
    softmax: bool,
    has_gradient: bool,
}

impl Problem {
    fn new(handle: Handle, loss: LossDesc, x: TensorDesc, dx: TensorDesc) -> Result<Self> {
        handle.state()?;
        let (loss, x, has_gradient) = (loss.get()?, x.get()?, !dx.is_null());
        let dx = if has_gradient { dx.get()? } else { x };
        let shaped = x.rank() >= 3 && x.sizes()[3..].iter().all(|&size| size == 1);
        ensure_valid(shaped, "the input's dimensions are not time, batch and classes")?;
        ensure_valid(dx.sizes() == x.sizes(), "the gradient's shape is not the input's")?;
        let same = [x, dx].iter().all(|it| it.data_type.0 == loss.data_type);
        ensure_supported(same, "the tensors' type is not the CTC descriptor's")?;
        let mode = cudnnLossNormalizationMode_t(loss.normalisation);
        let softmax = mode == CUDNN_LOSS_NORMALIZATION_SOFTMAX;
        ensure_valid(softmax || mode == CUDNN_LOSS_NORMALIZATION_NONE, "there is no such mode")?;
        let [steps, batch, classes] = [0, 1, 2].map(|axis| x.sizes()[axis] as u32);
        ensure_supported(u64::from(steps) * u64::from(batch) < 1 << 31, "the input is too large")?;
        let [x_strides, dx_strides] = [x, dx].map(|it| [0, 1, 2].map(|i| it.strides()[i] as u64));
        let args = Ctc {
            x_strides,
            dx_strides,
            by_batch: Divisor::new(batch.into()),
            steps,
            batch,
            classes,
            longest: steps.min(loss.longest.max(0) as u32),
            skips: (loss.gradient_mode != 0).into(),
            ..Ctc::default()
        };
        Ok(Self { args, element: x.element()?, softmax, has_gradient })
    }

    /// Reads the targets' lengths, and makes room for the longest.
    ///
    /// # Safety
    /// The array has an element for each sequence.
    unsafe fn read_counts(&mut self, counts: In<i32>) -> Result<Vec<i32>> {
        // SAFETY: the caller promised it.
        let counts = unsafe { read_array(counts, self.args.batch as usize) }?;
        ensure_valid(counts.iter().all(|&it| it >= 0), "a target's length is negative")?;
        self.args.longest = self.args.steps.min(counts.iter().copied().fold(0, i32::max) as u32);
        Ok(counts)
    }

    /// The bytes of `targets`, `norms`, `lattice` and `links`.
    fn pieces(&self) -> Result<[u64; 4]> {
        let Ctc { steps, batch, longest, .. } = self.args;
        let [steps, batch, longest] = [steps, batch, longest].map(u64::from);
        let frames = steps * batch * self.element.size();
        let lattice = frames.saturating_mul((2 * longest + 1) << u8::from(self.has_gradient));
        ensure_supported(lattice < 1 << 48, "the targets are too long")?;
        Ok([16 * batch, frames * u64::from(self.softmax), lattice, 4 * batch * longest])
    }

    fn enqueue(
        mut self,
        call: &mut Call,
        algorithm: cudnnCTCLossAlgo_t,
        [x, costs, dx]: [DevicePtr; 3],
        [labels, counts, lengths]: [u64; 3],
    ) -> Result<()> {
        ensure_supported(matches!(algorithm.0, 0 | 1), "there is no such CTC algorithm")?;
        ensure_valid(self.has_gradient || dx.is_null(), "the gradient has no descriptor")?;
        self.has_gradient = !dx.is_null();
        let (x, costs, dx) = (address(x)?, address(costs)?, dx.untyped().address());
        let mut args = Ctc { x, dx, costs, labels, counts, lengths, ..self.args };
        let pieces = [&mut args.targets, &mut args.norms, &mut args.lattice, &mut args.links];
        for (piece, bytes) in pieces.into_iter().zip(self.pieces()?) {
            *piece = call.take(bytes)?;
        }
        let (batch, gradients) = (u64::from(args.batch), u64::from(self.has_gradient));
        let frames = batch * u64::from(args.steps);
        let launch = |kernels, blocks| call.launch(for_type(kernels, self.element), blocks, args);
        launch(CTC_NORMALISE, frames * u64::from(self.softmax))?;
        launch(CTC_LATTICE, batch * (1 + gradients))?;
        launch(CTC_GRADIENT, frames * gradients)
    }
}

fn total(counts: &[i32]) -> usize {
    counts.iter().map(|&count| count as usize).sum()
}

exports! {
    via "host"
    cudnnSetCTCLossDescriptor(loss: LossDesc, data_type: cudnnDataType_t) =>
        set(loss, data_type, [0; 3]);
    cudnnSetCTCLossDescriptorEx(
        loss: LossDesc, data_type: cudnnDataType_t, normalisation: cudnnLossNormalizationMode_t,
        mode: cudnnNanPropagation_t,
    ) => set(loss, data_type, [normalisation.0, mode.0, 0]);
    cudnnSetCTCLossDescriptor_v8(
        loss: LossDesc, data_type: cudnnDataType_t, normalisation: cudnnLossNormalizationMode_t,
        mode: cudnnNanPropagation_t, longest: i32,
    ) => set(loss, data_type, [normalisation.0, mode.0, longest]);
    cudnnSetCTCLossDescriptor_v9(
        loss: LossDesc, data_type: cudnnDataType_t, normalisation: cudnnLossNormalizationMode_t,
        mode: cudnnCTCGradMode_t, longest: i32,
    ) => set(loss, data_type, [normalisation.0, (mode.0 != 0).into(), longest]);
    cudnnGetCTCLossDescriptor(loss: LossDesc, data_type: Out<cudnnDataType_t>) =>
        get(loss, data_type, None).map(drop);
    cudnnGetCTCLossDescriptorEx(
        loss: LossDesc, data_type: Out<cudnnDataType_t>,
        normalisation: Out<cudnnLossNormalizationMode_t>, mode: Out<cudnnNanPropagation_t>,
    ) => {
        let loss = get(loss, data_type, Some(normalisation))?;
        write_optional(mode, cudnnNanPropagation_t(loss.gradient_mode))
    };
    cudnnGetCTCLossDescriptor_v8(
        loss: LossDesc, data_type: Out<cudnnDataType_t>,
        normalisation: Out<cudnnLossNormalizationMode_t>, mode: Out<cudnnNanPropagation_t>,
        longest: Out<i32>,
    ) => {
        let loss = get(loss, data_type, Some(normalisation))?;
        write_optional(mode, cudnnNanPropagation_t(loss.gradient_mode))?;
        write_optional(longest, loss.longest)
    };
    cudnnGetCTCLossDescriptor_v9(
        loss: LossDesc, data_type: Out<cudnnDataType_t>,
        normalisation: Out<cudnnLossNormalizationMode_t>, mode: Out<cudnnCTCGradMode_t>,
        longest: Out<i32>,
    ) => {
        let loss = get(loss, data_type, Some(normalisation))?;
        write_optional(mode, cudnnCTCGradMode_t((loss.gradient_mode != 0).into()))?;
        write_optional(longest, loss.longest)
    };

    cudnnGetCTCLossWorkspaceSize(
        handle: Handle, x: TensorDesc, dx: TensorDesc, _labels: In<i32>, counts: In<i32>,
        _lengths: In<i32>, _algorithm: cudnnCTCLossAlgo_t, loss: LossDesc, size: Out<usize>,
    ) => {
        let mut problem = Problem::new(handle, loss, x, dx)?;
        // SAFETY: the array has an element for each sequence.
        let counts = unsafe { problem.read_counts(counts) }?;
        let uploaded = 4 * (2 * counts.len() + total(&counts)) as u64;
        size.write(workspace_size(problem.pieces()?.into_iter().chain([uploaded])))
    };
    cudnnGetCTCLossWorkspaceSize_v8(
        handle: Handle, _algorithm: cudnnCTCLossAlgo_t, loss: LossDesc, x: TensorDesc,
        dx: TensorDesc, size: Out<usize>,
    ) => size.write(workspace_size(Problem::new(handle, loss, x, dx)?.pieces()?));
}

exports! {
    via "own"
    cudnnCTCLoss(
        handle: Handle, x_desc: TensorDesc, x: DevicePtr, labels: In<i32>, counts: In<i32>,
        lengths: In<i32>, costs: DevicePtr, dx_desc: TensorDesc, dx: DevicePtr,
        algorithm: cudnnCTCLossAlgo_t, loss: LossDesc, workspace: DevicePtr, bytes: usize,
    ) => {
        let mut problem = Problem::new(handle, loss, x_desc, dx_desc)?;
        // SAFETY: two arrays have an element for each sequence, and one has every target's labels.
        let (lengths, labels, counts) = unsafe {
            let counts = problem.read_counts(counts)?;
            (read_array(lengths, counts.len())?, read_array(labels, total(&counts))?, counts)
        };
        let Ctc { steps, classes, .. } = problem.args;
        let fit = lengths.iter().all(|&length| length as u32 <= steps);
        ensure_valid(fit, "an input's length is negative, or more than the tensor has")?;
        ensure_valid(labels.iter().all(|&it| (it as u32) < classes), "a label is not a class")?;
        let list = size_of_val(&*counts) as u64;
        Call::run_with(handle, (workspace, bytes), |call| {
            let start = upload(call, &[counts, lengths, labels].concat())?;
            let lists = [start + 2 * list, start, start + list];
            problem.enqueue(call, algorithm, [x, costs, dx], lists)
        })
    };
    cudnnCTCLoss_v8(
        handle: Handle, algorithm: cudnnCTCLossAlgo_t, loss: LossDesc, x_desc: TensorDesc,
        x: DevicePtr, labels: DevicePtr, counts: DevicePtr, lengths: DevicePtr, costs: DevicePtr,
        dx_desc: TensorDesc, dx: DevicePtr, bytes: usize, workspace: DevicePtr,
    ) => {
        let mut problem = Problem::new(handle, loss, x_desc, dx_desc)?;
        // An array of no labels may be null. The kernels then read none, whatever the lengths say.
        problem.args.longest *= u32::from(!labels.is_null());
        let lists = [labels.untyped().address(), address(counts)?, address(lengths)?];
        Call::run_with(handle, (workspace, bytes), |call| {
            problem.enqueue(call, algorithm, [x, costs, dx], lists)
        })
    };
}
