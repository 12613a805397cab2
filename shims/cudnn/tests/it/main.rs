//! Tests of the built libraries, whose kernels run on the reference device's interpreter.

mod convolution;
mod ctc;
mod dropout;
mod model;
mod objects;
mod operators;
mod recurrent;
mod rnn;
mod stack;
