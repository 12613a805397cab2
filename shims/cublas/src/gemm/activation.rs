//! Splits an epilogue between hipBLASLt and our kernel, because its activations are wrong.
//!
//! Its ReLU turns NaN into zero, and its GELU overflows above half of the largest f32. So our pass
//! does the activation wherever that needs no second rounding.

use super::epilogue::{Done, Passes};
use super::problem::{Epilogue, Extras, Fusion, Gemm};
use crate::session::Session;
use crate::status::Result;
use crate::types::Type;

/// The part of an epilogue that hipBLASLt does.
#[derive(Clone, Copy)]
pub(super) struct Share(Epilogue);

impl Share {
    /// `None` if hipBLASLt must not run the GEMM at all.
    pub(super) fn choose(session: &Session, gemm: &Gemm, extras: &Extras) -> Option<Self> {
        let Fusion { epilogue, aux, scaled: [.., scales_d, finds_amax], .. } = extras.fusion;
        // To round a bf16 auxiliary output, its kernels add half a unit in the last place, and then
        // go on with that value.
        if epilogue.uses_aux() {
            return (aux.ty != Type::BF16).then_some(Self(epilogue));
        }
        let can_follow = |passes: Passes| {
            passes.pointwise.is_some()
                && !(scales_d || finds_amax || passes.need_unrounded_input())
                && passes.check(&session.device.target).is_ok()
                && session.device.kernels().is_ok()
        };
        let is_split = Passes::new(gemm, extras, Done::Bias).is_ok_and(can_follow);
        Some(Self(if is_split { epilogue.bias_alone() } else { epilogue }))
    }

    pub(super) fn of(self, extras: &Extras) -> Extras {
        Extras { fusion: Fusion { epilogue: self.0, ..extras.fusion }, ..*extras }
    }

    /// Runs the part of the epilogue that hipBLASLt did not.
    pub(super) fn finish(self, session: &mut Session, gemm: &Gemm, extras: &Extras) -> Result<()> {
        if self.0 == extras.fusion.epilogue {
            return Ok(());
        }
        Passes::new(gemm, extras, Done::Bias)?.run(session)
    }
}
