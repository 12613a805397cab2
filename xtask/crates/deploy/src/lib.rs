//! Uses a built stack: starts programs on it, installs it, and checks it.

pub mod app;
pub mod doctor;
pub mod hip_project;
pub mod hooks;
pub mod install;
pub mod launch;
pub mod port;
pub mod probe;
pub mod runner;
pub mod smoke;
pub mod survey;
pub mod wine;
