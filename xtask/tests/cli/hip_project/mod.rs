//! `env` and `cmake`.

mod cmake;
mod env;
mod toolset;
