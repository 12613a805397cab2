//! The flags that every command takes, as they were typed.

use std::ffi::OsString;

use clap::Args;

use crate::layout::Platform;

/// The flags that every command takes.
#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Common options")]
pub struct Flags {
    /// Settings laid over toolchain.toml
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<OsString>,
    /// rocm-7.2, rocm-10.0, hip-6.4, debian, another configured name, auto, none, or an SDK folder
    /// [default: rocm-7.2 on Windows, else none]
    #[arg(long, global = true, value_name = "NAME|DIR")]
    pub sdk: Option<OsString>,
    /// Build the pinned commit, take the pinned release, leave ZLUDA out, or build a checkout
    /// [default: source on Windows, else none]
    #[arg(long, global = true, value_name = "source|release|none|DIR")]
    pub zluda: Option<OsString>,
    /// GPU targets, separated by commas, semicolons or spaces [default: from toolchain.toml]
    #[arg(long, global = true, value_name = "LIST")]
    pub gfx: Option<String>,
    /// The system that the stack runs on [default: windows]
    #[arg(long, global = true, ignore_case = true)]
    pub target: Option<Platform>,
    /// The stack's folder [default: target/stack]
    #[arg(long, global = true, value_name = "DIR")]
    pub out: Option<OsString>,
    /// Where downloads and unpacked SDKs are kept [default: the user's cache folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub cache: Option<OsString>,
    /// Take every pinned file from this URL or folder, by its file name, and from nowhere else
    #[arg(long, global = true, value_name = "URL|DIR")]
    pub mirror: Option<OsString>,
    /// Use no network
    #[arg(long, global = true)]
    pub offline: bool,
    /// Install the tools that are missing, without asking
    #[arg(long, global = true)]
    pub install_tools: bool,
    /// Accept AMD's licence, which the HIP SDK's download requires
    #[arg(long, global = true, alias = "accept-license")]
    pub accept_licence: bool,
    /// Compile the shims with a quick debug profile, for an edit-and-test loop
    #[arg(long, global = true)]
    pub debug: bool,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
}
