//! Runs one probe, and reports it as [`shimforge_protocol`] describes.

mod options;
mod probes;

use std::process::ExitCode;

use anyhow::{Result, bail};
use shimforge_probe::protocol::{Outcome, Report};

use crate::options::Options;
use crate::probes::Probe;

const USAGE: &str = "\
usage: shimforge-probe PROBE [OPTIONS]     (`shimforge smoke` runs these for you)

  devices  --hip LIB                       Lists the runtime's version and GPUs
  load     LIB [--property FUNCTION --major N]
                                           Loads a library, and asks it for its major version
  saxpy    --hip LIB --kernels DIR         Runs the shipped code object for the GPU
  hiprtc   --hip LIB --hiprtc LIB          Compiles and runs a kernel
  ptx      --cuda LIB                      Runs a PTX kernel through the CUDA driver API
  libtorch --lib DIR --op matmul|linear|convolution|attention [--cpu]
                                           Runs one operator of LibTorch 2.2 or newer
  products --hip LIB --cublas LIB --cublaslt LIB [--only TYPE]...
                                           Launches large GEMMs of every type, and checks nothing
  bench    --hip LIB --suite gemm|conv (--cublas LIB --cublaslt LIB | --cudnn LIB)
           [--only TYPE]... [--runs N] [--shrink N]
                                           Times and checks the problems of real models. With
                                           cuBLAS, conv is the GEMMs of the convolutions' sizes.
                                           --shrink divides the sizes, for an emulated GPU
  replay   (--hip LIB | --cuda LIB) LIBRARIES [CASES.jsonl[.gz]...]
           [--only PREFIX]... [--skip PREFIX]... [--sample N] [--show N] [--steps]
                                           Replays recorded cases, by default the built-in ones.
                                           --sample takes N of each family. --steps announces
                                           each case, so that a crash names it

Exit status: 0 pass, 1 wrong or unsupported, 2 bad usage.

LIBRARIES is one of:";

fn main() -> ExitCode {
    let mut options = Options::from_env();
    if options.flag("--help") || options.flag("-h") {
        println!("{USAGE}\n  {}", probes::replay::choices().join("\n  "));
        return ExitCode::SUCCESS;
    }
    let probe = match parse(options) {
        Ok(probe) => probe,
        Err(error) => {
            eprintln!("error: {error:#}\nhint: `shimforge-probe --help` lists the probes");
            return ExitCode::from(2);
        }
    };
    fail_without_dialogs();
    let report = probe().unwrap_or_else(|error| Report::from_error(&error));
    let status = u8::from(report.outcome != Outcome::Pass);
    report.send();
    ExitCode::from(status)
}

fn parse(mut options: Options) -> Result<Probe> {
    let parse = match options.probe()?.as_deref() {
        Some("devices") => probes::devices::parse,
        Some("load") => probes::load::parse,
        Some("saxpy") => probes::saxpy::parse_code_object,
        Some("hiprtc") => probes::saxpy::parse_hiprtc,
        Some("ptx") => probes::saxpy::parse_ptx,
        Some("libtorch") => probes::libtorch::parse,
        Some("products") => probes::products::parse,
        Some("bench") => probes::bench::parse,
        Some("replay") => probes::replay::parse,
        Some(other) => bail!("there is no probe `{other}`"),
        None => bail!("name a probe"),
    };
    let probe = parse(&mut options)?;
    if let Some(extra) = options.operands()?.first() {
        bail!("unexpected argument {}", extra.display());
    }
    Ok(probe)
}

/// By default Windows answers a crash or a bad DLL with a dialog, which would look like a hang.
fn fail_without_dialogs() {
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::Diagnostics::Debug::{
            SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
        };
        // SAFETY: it takes only flags.
        unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
    }
}
