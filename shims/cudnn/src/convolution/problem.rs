//! A convolution as an application describes it, and its checks.

use crate::prelude::*;

/// Each phase of a data gradient has launches of its own.
const MOST_PHASES: i64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    DataGradient,
    FilterGradient,
}

impl Direction {
    /// Of x, w and y, the one that is computed.
    pub(crate) fn result<T>(self, [x, w, y]: [T; 3]) -> T {
        match self {
            Self::Forward => y,
            Self::DataGradient => x,
            Self::FilterGradient => w,
        }
    }
}

/// How the filter moves along one spatial dimension.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    /// Before the image, and after it.
    pub padding: [i64; 2],
    pub stride: i64,
    pub dilation: i64,
}

impl Window {
    /// The padded image must be shorter than this, so that positions fit the kernels' 32 bits with
    /// room for one more step.
    const LIMIT: i64 = (1 << 31) - 1;

    /// The size of the result. It is not positive if the filter is larger than the padded image.
    pub(crate) fn outputs(&self, extent: i64, taps: i64) -> i64 {
        let reach = (taps - 1).saturating_mul(self.dilation).saturating_add(1);
        self.padded(extent).saturating_sub(reach).div_euclid(self.stride) + 1
    }

    fn padded(&self, extent: i64) -> i64 {
        self.padding.iter().fold(extent, |sum, &padding| sum.saturating_add(padding))
    }
}

/// `y` is the correlation of `x` with `w`. In a gradient, each stands for its own gradient too.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub direction: Direction,
    pub element: Type,
    pub x: Tensor,
    pub w: Tensor,
    pub y: Tensor,
    pub windows: Vec<Window>,
    pub groups: i64,
    /// A true convolution, which mirrors the filter.
    pub is_mirrored: bool,
}

/// `result = clamp(alpha · sum + beta · addend + bias)`
#[derive(Clone, Copy, Debug)]
pub(crate) struct Epilogue {
    pub alpha: f64,
    pub beta: f64,
    /// The address of a tensor with the result's type and strides. It may be the result.
    pub addend: u64,
    /// The address of one value for each channel, its type, and its stride in elements.
    pub bias: Option<(u64, Type, i64)>,
    /// The lower and the upper bound. A NaN stays NaN.
    pub clamp: Option<[f64; 2]>,
}

impl Epilogue {
    pub(crate) fn scaled(alpha: f64, beta: f64, addend: u64) -> Self {
        Self { alpha, beta, addend, bias: None, clamp: None }
    }
}

impl Problem {
    /// Checks that the tensors fit together. `y` may be smaller than the filter's positions allow.
    pub(crate) fn new(
        direction: Direction,
        [x, w, y]: [Tensor; 3],
        windows: Vec<Window>,
        groups: i64,
        is_mirrored: bool,
    ) -> Result<Self> {
        let ranks_agree = [x, w, y].iter().all(|tensor| tensor.rank() == windows.len() + 2);
        ensure_valid(ranks_agree, "the tensors and the convolution differ in their dimensions")?;
        ensure_supported(matches!(windows.len(), 1..=3), "a convolution has 1 to 3 dimensions")?;
        let [xs, ws, ys] = [x.sizes(), w.sizes(), y.sizes()];
        ensure_valid(xs[0] == ys[0], "x and y differ in their batch size")?;
        let inputs = ws[1].checked_mul(groups);
        ensure_valid(inputs == Some(xs[1]), "x's channels are not the filter's times the groups")?;
        ensure_valid(ys[1] == ws[0], "y's channels are not the filter's outputs")?;
        ensure_valid(ws[0] % groups == 0, "the groups do not divide the filter's outputs")?;
        for (axis, window) in (2..).zip(&windows) {
            let outputs = window.outputs(xs[axis], ws[axis]);
            ensure_valid(ys[axis] <= outputs, "y is larger than the filter's positions in x")?;
            let reach = window.stride.max(window.dilation).saturating_mul(64);
            let is_short = window.padded(xs[axis]).saturating_add(reach) < Window::LIMIT;
            ensure_supported(is_short, "an image is 2^31 or more along one dimension")?;
        }
        let phases = (2..).zip(&windows).map(|(axis, window)| window.stride.min(xs[axis]));
        let has_few_phases = phases.fold(1, i64::saturating_mul) <= MOST_PHASES;
        let reason = "in a data gradient, the product of the strides is at most 65,536";
        ensure_supported(has_few_phases || direction != Direction::DataGradient, reason)?;
        ensure_supported([x, w, y].iter().all(|it| it.count() != 0), "a tensor is empty")?;
        for tensor in [w, y] {
            tensor.element()?;
        }
        let is_small = |tensor: &Tensor| {
            tensor.sizes()[1] < Window::LIMIT
                && tensor.count().max(tensor.span_in_bytes()) < 1 << 48
        };
        ensure_supported([x, w, y].iter().all(is_small), "a tensor is larger than any GPU")?;
        let types_agree = x.data_type == w.data_type && x.data_type == y.data_type;
        ensure_supported(types_agree, "x, w and y differ in type")?;
        Ok(Self { direction, element: x.element()?, x, w, y, windows, groups, is_mirrored })
    }

    pub(crate) fn has_every_pixel(&self) -> bool {
        let [x, w, y] = [self.x.sizes(), self.w.sizes(), self.y.sizes()];
        (2..).zip(&self.windows).all(|(axis, it)| it.outputs(x[axis], w[axis]) == y[axis])
    }

    /// Sums are f32 or f64, which is at least as exact as any type that is accepted here.
    pub(crate) fn check_compute_type(&self, compute_type: cudnnDataType_t) -> Result<()> {
        let is_served = match self.element {
            Type::F64 => compute_type == CUDNN_DATA_DOUBLE,
            Type::F32 => compute_type == CUDNN_DATA_FLOAT,
            _ => compute_type == CUDNN_DATA_FLOAT || compute_type == self.x.data_type,
        };
        ensure_supported(is_served, "the convolution's compute type does not go with its tensors")
    }
}
