//! Tests of the built libraries, on the reference device.

/// Makes two tests of a function that takes a stack: one on the imitations, one on AMD's libraries.
macro_rules! on_both {
    ($name:ident) => {
        mod $name {
            use crate::stack::Stack;

            #[test]
            fn imitated() {
                super::$name(Stack::native);
            }

            #[test]
            #[ignore = "needs AMD's libraries: cargo xtask test --real"]
            fn real() {
                super::$name(Stack::real);
            }
        }
    };
}

mod batches;
mod columns;
mod conformance;
mod exports;
mod fast_path;
mod handles;
mod hazards;
mod loader;
mod matmul;
mod memory;
mod own_route;
mod page;
mod ranking;
mod real;
mod reports;
mod rig;
mod rounding;
mod routes;
mod sequences;
mod solvers;
mod stack;
mod streams;
mod tables;
mod waits;
mod winners;
