//! A small library that is built from the macros, and called as an application would.

mod code_object;
mod exports;

use self::exports::{Demo, demo};

shimforge_common::library!(bindings: demo, api: Demo<VERSION>, versions: [1, 2]);
