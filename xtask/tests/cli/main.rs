//! The tool's commands, run as users run them.

mod abi;
mod apps;
mod archive;
#[cfg(target_os = "linux")]
mod attention;
#[cfg(target_os = "linux")]
mod bombs;
#[cfg(unix)]
mod build;
#[cfg(target_os = "linux")]
mod card;
mod card_on_windows;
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
mod driver;
#[cfg(unix)]
mod faults;
mod fetch;
mod first_minute;
#[cfg(target_os = "linux")]
mod fresh_pc;
mod hip_project;
mod install;
#[cfg(unix)]
mod installer;
mod keys;
mod layers;
mod manifests;
mod many_dlls;
mod multi_arch;
#[cfg(target_os = "linux")]
mod nvrtc;
#[cfg(unix)]
mod offline;
#[cfg(target_os = "linux")]
mod ownership;
mod parsers;
mod path_forms;
mod pin;
mod port;
mod port_pack;
#[cfg(unix)]
mod preflight;
#[cfg(target_os = "linux")]
mod real;
#[cfg(target_os = "linux")]
mod released;
mod run;
mod sdk;
mod smoke;
mod sources;
mod stage;
mod support;
#[cfg(unix)]
mod tls;
#[cfg(target_os = "linux")]
mod toy;
mod verify;
#[cfg(target_os = "linux")]
mod wine;
mod workflows;
mod wrapped_install;
#[cfg(unix)]
mod zluda;
