//! Recurrent networks.
//!
//! A layer multiplies all of its inputs in one GEMM for each direction. A time step is then one
//! launch for both directions, or two with a projection. The backward pass mirrors that, and leaves
//! the gates' gradients in the reserve space, from which GEMMs make the weights' gradients.
//!
//! Every buffer has the rows of the application's x, in the same order and with the same padding.

pub(crate) mod args;
mod backward;
mod exports;
mod forward;
mod legacy;
mod network;
mod panels;
mod problem;
mod sequences;
mod weight_gradients;
