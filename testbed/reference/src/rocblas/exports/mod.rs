//! The entry points of rocBLAS's routines. `table` explains the notation.

mod level1;
mod level2;
mod level3;
