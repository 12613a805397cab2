//! Tests of the built libraries, on the reference device.

mod conformance;
mod exports;
mod express;
mod handles;
mod loader;
mod matmul;
mod page;
mod reports;
mod rig;
mod routes;
mod stack;
mod streams;
mod tables;
mod waits;
