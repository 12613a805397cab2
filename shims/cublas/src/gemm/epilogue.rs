//! Separate kernels of ours for the part of an epilogue that the GEMM kernel did not do.

use shimforge_kernels::{self as kernels, Mask, Pointwise, RowSums, Target, Vector};

use super::problem::{Extras, Gemm};
use crate::cuda::*;
use crate::session::Session;
use crate::status::Result;

/// How much of the epilogue the GEMM's kernel did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Done {
    Nothing,
    Bias,
    BiasAndActivation,
}

#[derive(Clone, Copy)]
pub(super) struct Passes {
    /// Works on D in place.
    pub pointwise: Option<kernels::Epilogue>,
    /// A bias gradient. As in cuBLASLt, that of D adds up its elements as they are stored.
    pub sums: Option<RowSums>,
}

pub(super) fn bias(extras: &Extras) -> Result<Vector> {
    Ok(extras.fusion.bias_type.vector(extras.bias, 1)?.strided(extras.fusion.bias_stride))
}

impl Passes {
    pub(super) fn new(gemm: &Gemm, extras: &Extras, done: Done) -> Result<Self> {
        let (epilogue, layout) = (extras.fusion.epilogue, extras.fusion.aux);
        let (d, [m, n, k, batch]) = (gemm.result()?, gemm.sizes());
        let mask =
            Mask { address: extras.aux.address(), ld: layout.ld, batch_stride: layout.stride };
        let aux = layout.matrix(extras.aux, false)?;
        let function = match epilogue {
            _ if done == Done::BiasAndActivation => Pointwise::None,
            _ if epilogue.has(CUBLASLT_EPILOGUE_DRELU) => Pointwise::ReluGradient { mask },
            _ if epilogue.has(CUBLASLT_EPILOGUE_DGELU) => Pointwise::GeluGradient { aux },
            _ if epilogue.has(CUBLASLT_EPILOGUE_RELU) => {
                Pointwise::Relu { mask: epilogue.uses_aux().then_some(mask) }
            }
            _ if epilogue.has(CUBLASLT_EPILOGUE_GELU) => {
                Pointwise::Gelu { aux: epilogue.uses_aux().then_some(aux) }
            }
            _ => Pointwise::None,
        };
        let output = bias(extras)?;
        let bias = (epilogue.adds_bias() && done == Done::Nothing).then_some(output);
        let pass =
            kernels::Epilogue { batch, bias, function, ..kernels::Epilogue::in_place(m, n, d) };
        let summed = match epilogue.kind() {
            CUBLASLT_EPILOGUE_BGRADA => Some((m, k, gemm.matrices()?[0])),
            CUBLASLT_EPILOGUE_BGRADB => Some((n, k, gemm.matrices()?[1].transposed())),
            _ => epilogue.sums_rows_of_d().then_some((m, n, d)),
        };
        Ok(Self {
            pointwise: (function != Pointwise::None || bias.is_some()).then_some(pass),
            sums: summed.map(|(rows, columns, input)| RowSums {
                rows,
                columns,
                batch,
                input,
                output,
            }),
        })
    }

    /// Whether a 16-bit D would have to be rounded before the pointwise pass, and that would show.
    /// ReLU and its gradient only choose between a value and zero, which commutes with rounding.
    /// ReLU's mask does not: a tiny negative value rounds to zero.
    pub(super) fn need_unrounded_input(&self) -> bool {
        self.pointwise.is_some_and(|pass| {
            let only_selects = matches!(
                pass.function,
                Pointwise::Relu { mask: None } | Pointwise::ReluGradient { .. }
            );
            matches!(pass.d.element(), kernels::Type::F16 | kernels::Type::BF16)
                && (pass.bias.is_some() || !only_selects)
        })
    }

    pub(super) fn check(&self, target: &Target) -> Result<()> {
        self.pointwise.map(|pass| pass.plan(target)).transpose()?;
        self.sums.map(|sums| sums.plan(target)).transpose()?;
        Ok(())
    }

    pub(super) fn run(&self, session: &mut Session) -> Result<()> {
        if let Some(pass) = &self.pointwise {
            session.launch(&pass.plan(&session.device.target)?)?;
        }
        self.run_sums(session)
    }

    pub(super) fn run_sums(&self, session: &mut Session) -> Result<()> {
        let Some(sums) = &self.sums else { return Ok(()) };
        session.launch(&sums.plan(&session.device.target)?).map(drop)
    }
}
