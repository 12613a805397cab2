//! The convolution descriptor of the older API.

use super::{Direction, Problem, Window};
use crate::prelude::*;
use crate::tensor::MAX_RANK;

#[derive(Clone, Debug)]
pub(crate) struct Convolution {
    windows: Vec<Window>,
    mode: cudnnConvolutionMode_t,
    compute_type: cudnnDataType_t,
    /// A permission to round inputs, of which nothing makes use.
    pub math: cudnnMathType_t,
    groups: i32,
}

impl Default for Convolution {
    fn default() -> Self {
        let (mode, compute_type, math) = (CUDNN_CONVOLUTION, CUDNN_DATA_FLOAT, CUDNN_DEFAULT_MATH);
        Self { windows: Vec::new(), mode, compute_type, math, groups: 1 }
    }
}

impl Convolution {
    fn set(
        &mut self,
        [paddings, strides, dilations]: [&[i32]; 3],
        mode: cudnnConvolutionMode_t,
        compute_type: cudnnDataType_t,
    ) -> Result<()> {
        ensure_valid(paddings.iter().all(|&it| it >= 0), "a padding is negative")?;
        let are_positive = strides.iter().chain(dilations).all(|&it| it > 0);
        ensure_valid(are_positive, "a stride or a dilation is not positive")?;
        let is_mode = matches!(mode, CUDNN_CONVOLUTION | CUDNN_CROSS_CORRELATION);
        ensure_valid(is_mode, "there is no such convolution mode")?;
        let is_type = matches!(
            compute_type,
            CUDNN_DATA_FLOAT | CUDNN_DATA_DOUBLE | CUDNN_DATA_HALF | CUDNN_DATA_INT32
        );
        ensure_valid(is_type, "a convolution cannot compute in that type")?;
        let window = |axis: usize| Window {
            padding: [paddings[axis].into(); 2],
            stride: strides[axis].into(),
            dilation: dilations[axis].into(),
        };
        self.windows = (0..paddings.len()).map(window).collect();
        (self.mode, self.compute_type) = (mode, compute_type);
        Ok(())
    }

    pub(super) fn problem(self, direction: Direction, tensors: [Tensor; 3]) -> Result<Problem> {
        let is_mirrored = self.mode == CUDNN_CONVOLUTION;
        let problem =
            Problem::new(direction, tensors, self.windows, self.groups.into(), is_mirrored)?;
        problem.check_compute_type(self.compute_type).map(|()| problem)
    }

    fn output_sizes(&self, x: &Tensor, w: &Tensor) -> Result<Vec<i32>> {
        let ranks_agree = x.rank() == self.windows.len() + 2 && w.rank() == x.rank();
        ensure_valid(ranks_agree, "the tensors and the convolution differ in their dimensions")?;
        let (x, w) = (x.sizes(), w.sizes());
        let inputs = w[1] * i64::from(self.groups);
        ensure_valid(x[1] == inputs, "x's channels are not the filter's times the groups")?;
        let space = (2..).zip(&self.windows).map(|(axis, it)| it.outputs(x[axis], w[axis]));
        let sizes = [x[0], w[0]].into_iter().chain(space);
        let fitting = sizes.map(|size| i32::try_from(size).ok().filter(|&size| size > 0));
        let reason = "the filter is larger than the padded image";
        fitting.collect::<Option<_>>().ok_or(Error::invalid(reason))
    }

    /// Its paddings, strides and dilations.
    fn lists(&self) -> [Vec<i32>; 3] {
        let parts: [fn(&Window) -> i64; 3] = [|it| it.padding[0], |it| it.stride, |it| it.dilation];
        parts.map(|part| self.windows.iter().map(|window| part(window) as i32).collect())
    }
}

descriptor!(
    ConvolutionDesc = Convolution as cudnnConvolutionDescriptor_t,
    cudnnCreateConvolutionDescriptor,
    cudnnDestroyConvolutionDescriptor
);

exports! {
    via "host"
    cudnnSetConvolution2dDescriptor(
        convolution: ConvolutionDesc, pad_h: i32, pad_w: i32, u: i32, v: i32, dilation_h: i32,
        dilation_w: i32, mode: cudnnConvolutionMode_t, compute_type: cudnnDataType_t,
    ) => convolution.update(|it| {
        it.set([&[pad_h, pad_w], &[u, v], &[dilation_h, dilation_w]], mode, compute_type)
    });
    cudnnSetConvolutionNdDescriptor(
        convolution: ConvolutionDesc, length: i32, paddings: In<i32>, strides: In<i32>,
        dilations: In<i32>, mode: cudnnConvolutionMode_t, compute_type: cudnnDataType_t,
    ) => convolution.update(|it| {
        ensure_valid(length >= 0, "the number of dimensions is negative")?;
        ensure_supported(length as usize + 2 <= MAX_RANK, "a tensor has at most 8 dimensions")?;
        // SAFETY: each array has `length` elements.
        let read = |array| unsafe { read_array(array, length as usize) };
        it.set([&read(paddings)?, &read(strides)?, &read(dilations)?], mode, compute_type)
    });
    cudnnGetConvolution2dDescriptor(
        convolution: ConvolutionDesc, pad_h: Out<i32>, pad_w: Out<i32>, u: Out<i32>, v: Out<i32>,
        dilation_h: Out<i32>, dilation_w: Out<i32>, mode: Out<cudnnConvolutionMode_t>,
        compute_type: Out<cudnnDataType_t>,
    ) => {
        let convolution = convolution.get()?;
        ensure_valid(convolution.windows.len() == 2, "the convolution is not 2-D")?;
        let outputs = [pad_h, pad_w, u, v, dilation_h, dilation_w].into_iter();
        outputs.zip(convolution.lists().concat()).try_for_each(|(to, value)| to.write(value))?;
        mode.write(convolution.mode)?;
        compute_type.write(convolution.compute_type)
    };
    cudnnGetConvolutionNdDescriptor(
        convolution: ConvolutionDesc, requested: i32, length: Out<i32>, paddings: Out<i32>,
        strides: Out<i32>, dilations: Out<i32>, mode: Out<cudnnConvolutionMode_t>,
        compute_type: Out<cudnnDataType_t>,
    ) => {
        let convolution = convolution.get()?;
        ensure_valid(requested >= 0, "the number of dimensions is negative")?;
        ensure_supported(requested as usize + 2 <= MAX_RANK, "a tensor has at most 8 dimensions")?;
        length.write(convolution.windows.len() as i32)?;
        for (array, values) in [paddings, strides, dilations].into_iter().zip(convolution.lists()) {
            let padded = values.into_iter().chain(std::iter::repeat(0));
            // SAFETY: each array has `requested` elements.
            unsafe { write_array(array, padded.take(requested as usize)) }?;
        }
        mode.write(convolution.mode)?;
        compute_type.write(convolution.compute_type)
    };
    cudnnSetConvolutionGroupCount(convolution: ConvolutionDesc, groups: i32) =>
        convolution.update(|it| {
            ensure_valid(groups > 0, "the number of groups is not positive")?;
            it.groups = groups;
            Ok(())
        });
    cudnnGetConvolutionGroupCount(convolution: ConvolutionDesc, groups: Out<i32>) =>
        groups.write(convolution.get()?.groups);
    cudnnSetConvolutionMathType(convolution: ConvolutionDesc, math: cudnnMathType_t) =>
        convolution.update(|it| {
            ensure_valid((0..=CUDNN_FMA_MATH.0).contains(&math.0), "there is no such math type")?;
            it.math = math;
            Ok(())
        });
    cudnnGetConvolutionMathType(convolution: ConvolutionDesc, math: Out<cudnnMathType_t>) =>
        math.write(convolution.get()?.math);

    cudnnGetConvolution2dForwardOutputDim(
        convolution: ConvolutionDesc, x: TensorDesc, w: FilterDesc,
        n: Out<i32>, c: Out<i32>, height: Out<i32>, width: Out<i32>,
    ) => {
        let sizes = convolution.get()?.output_sizes(&x.get()?, &w.get()?.tensor)?;
        ensure_valid(sizes.len() == 4, "the convolution is not 2-D")?;
        [n, c, height, width].into_iter().zip(sizes).try_for_each(|(to, size)| to.write(size))
    };
    cudnnGetConvolutionNdForwardOutputDim(
        convolution: ConvolutionDesc, x: TensorDesc, w: FilterDesc, rank: i32, sizes: Out<i32>,
    ) => {
        let found = convolution.get()?.output_sizes(&x.get()?, &w.get()?.tensor)?;
        ensure_valid(found.len() == rank as usize, "the tensors have another rank")?;
        // SAFETY: the array has `rank` elements.
        unsafe { write_array(sizes, found) }
    };
}
