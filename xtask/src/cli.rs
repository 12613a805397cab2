//! The command line.

use clap::{Parser, Subcommand};
use shimforge_model::flags::Flags;

use crate::commands;

const EXAMPLES: &str = "\
Examples:
  cargo xtask --install-tools                    build, then smoke-test
  cargo xtask build --gfx gfx1031,gfx1200        only these GPUs
  cargo xtask --sdk hip-6.4 --zluda release      RDNA2, without compiling ZLUDA
  cargo xtask fetch --mirror D:\\pins --offline   take the pinned files from a folder
  cargo xtask dist --key release.key             a signed zip

Installed, or in a release, `cargo xtask` is `shimforge`.
Exit status: 0 success, 1 a failed step or check, 2 bad usage or config.";

/// Builds the stack that runs CUDA programs on AMD Radeon GPUs under Windows.
///
/// With no command, it runs `build` and then `smoke`.
#[derive(Debug, Parser)]
#[command(name = "shimforge", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Download and unpack the pinned inputs and the crates, for a build with --offline
    Fetch(commands::fetch::Args),
    /// Build the stack and write its manifest
    Build,
    /// Check the numbers that a built stack gives, layer by layer
    Smoke(commands::smoke::Args),
    /// Build and check the kernels for one more GPU, or take a community rocBLAS pack
    Port(commands::port::Args),
    /// Check the machine and the SDK, or explain whether a program or DLL will load
    Doctor(commands::doctor::Args),
    /// Start an application on the stack
    Run(commands::run::Args),
    /// Put the stack beside a program, or into a Python environment's torch
    Install(commands::install::Args),
    /// Undo `install`
    Uninstall(commands::uninstall::Args),
    /// Download a file and add its pin to the config
    Pin(commands::pin::Args),
    /// Remove from the cache what no config pins and no stack uses
    Clean(commands::clean::Args),
    /// Show what programs import from hipBLAS and hipBLASLt, and write DLLs that bridge them to the
    /// SDK
    Abi(commands::abi::Args),
    /// Print the SDK's environment for a shell
    Env(commands::env::Args),
    /// Configure and build a CMake project with the SDK's clang, for the gfx list
    Cmake(commands::cmake::Args),
    #[command(hide = true)]
    CmakeWorker(commands::cmake::WorkerArgs),
    /// Benchmark the tool against its peers, or with `gemm` and `conv` each route on this GPU
    Bench(commands::bench::Args),
    /// Time the GEMM routes on this GPU, and keep the winners for every application
    Tune(commands::tune::Args),
    /// Test and benchmark this GPU, and write a file about it that is fit to publish
    Report(commands::report::Args),
    /// Show which of AMD's kernels each route launches, on a stack built with --sdk debian
    Survey(commands::survey::Args),
    /// Build, then pack and sign a release
    Dist(commands::dist::Args),
    /// Build ZLUDA from source with the patch series, and zip it to be pinned as a release
    PackZluda(commands::pack_zluda::Args),
    /// Check a stack, a release or a checksum file
    Verify(commands::verify::Args),
    /// Make a minisign key pair for `dist`
    Keygen(commands::keygen::Args),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
    /// Run a Windows program in the Wine prefix that the tests use
    Wine(commands::wine::Args),
    /// Regenerate vendor/bindings from AMD's and NVIDIA's headers
    Bindings(commands::bindings::Args),
    /// Run the project's tests
    Test(commands::test::Args),
}
