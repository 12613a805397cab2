//! Turns dense and sparse problems into launches of the kernels in `hip/`.
//!
//! Describe a problem, such as a [`Gemm`], call its `plan`, and enqueue the plan's launches in
//! order on one stream:
//!
//! ```text
//! let plan = Gemm::new([m, n, k], a, b, d).plan(&Target::new("gfx1031"))?;
//! for launch in plan.launches(scratch) {
//!     // launch.kernel.name(), launch.grid, launch.block, and launch.args as the only parameter
//! }
//! ```
//!
//! Nothing here allocates, touches a device or dereferences an address. Callers check their own
//! API's rules, such as leading dimensions, first. An empty problem gives a plan with no launches.

#![no_std]
#![forbid(unsafe_code)]

pub mod args;
mod band;
mod block;
mod epilogue;
mod gemm;
mod kernel;
mod leftover;
mod lu;
mod operand;
mod pace;
mod plan;
mod qr;
mod refusal;
mod reorder;
mod rotation;
mod scaling;
mod solver;
mod sparse;
mod stage;
mod symmetric;
mod target;
mod tiles;
mod transform;
mod triangular;
mod vector;

pub use args::Args;
pub use band::{Band, BandProduct, BandSolve, BandUpdate, Dgmm, Packing, Structure};
pub use block::{Block, Tiling};
pub use epilogue::{Epilogue, Mask, Pointwise, RowSums};
pub use gemm::{Activation, Gemm, Path};
pub use kernel::Kernel;
pub use lu::Lu;
pub use operand::{Address, Matrix, Scalar, Side, Triangle, Type, Vector};
pub use plan::{Launch, Plan};
pub use qr::Qr;
pub use refusal::Unsupported;
pub use reorder::{Order, Reorder};
pub use rotation::{Rot, Rotation, Rotg};
pub use scaling::{Scaling, Solver};
pub use solver::{Cholesky, Ldl, SmallLu, SmallSvd, ZeroPivot, narrow_pivots};
pub use sparse::{
    Conversion, FindDiagonal, Indices, Permute, Reindex, Sparse, SparseProduct, Storage,
};
pub use stage::MAX_SCRATCH_BYTES;
pub use symmetric::{RankUpdate, Symm};
pub use target::{Target, Unit};
pub use tiles::{TiledProduct, Tiles};
pub use transform::Transform;
pub use triangular::Triangular;
pub use vector::{Asum, Axpy, Dot, Extreme, Gemv, Nrm2, Rotmg, Scal, VectorCopy, VectorSwap};
