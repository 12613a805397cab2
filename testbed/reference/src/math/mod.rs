//! The arithmetic. Every element type is widened to a pair of `f64`, so each routine exists once,
//! and results are rounded once, when they are stored.

mod dense;
mod kind;
mod value;
mod view;

pub(crate) use self::dense::{Dense, Op, Symmetry, Triangle};
pub(crate) use self::kind::Kind;
pub(crate) use self::value::Value;
pub(crate) use self::view::{Outcome, Scalar, View};
