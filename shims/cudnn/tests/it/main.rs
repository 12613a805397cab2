//! Tests of the built libraries, whose kernels run on the reference device's interpreter.

mod conformance;
mod convolution;
mod ctc;
mod dropout;
mod exports;
mod graphs;
mod handles;
mod model;
mod objects;
mod operators;
mod page;
mod recurrent;
mod rnn;
mod stack;
