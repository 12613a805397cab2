//! The tool's commands, run as users run them.

mod abi;
mod archive;
#[cfg(unix)]
mod build;
mod checksums;
mod config;
#[cfg(target_os = "linux")]
mod damaged_dlls;
#[cfg(target_os = "linux")]
mod debian;
#[cfg(unix)]
mod dist;
mod doctor;
mod doctor_file;
mod downstream;
mod driver;
#[cfg(unix)]
mod faults;
mod fetch;
mod first_minute;
#[cfg(target_os = "linux")]
mod fresh_pc;
mod install;
#[cfg(unix)]
mod installer;
mod keys;
mod manifests;
mod multi_arch;
#[cfg(unix)]
mod offline;
#[cfg(target_os = "linux")]
mod ownership;
mod parsers;
mod path_forms;
mod port;
mod port_pack;
#[cfg(unix)]
mod preflight;
#[cfg(target_os = "linux")]
mod real;
mod run;
mod sdk;
mod smoke;
mod stage;
mod support;
#[cfg(unix)]
mod tls;
mod verify;
#[cfg(target_os = "linux")]
mod wine;
mod workflows;
#[cfg(unix)]
mod zluda;
