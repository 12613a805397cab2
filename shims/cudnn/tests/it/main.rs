//! Tests of the built libraries, whose kernels run on the reference device's interpreter.

mod convolution;
mod model;
mod objects;
mod stack;
