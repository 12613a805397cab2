//! `doctor APP` and `install APP`, on applications as people have them.

mod clients;
mod fat_binaries;
mod layouts;
mod next_steps;
mod started;
mod verdicts;
#[cfg(target_os = "linux")]
mod wheels;
