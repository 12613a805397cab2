//! The probes that apply to this stack and device, and the reason for each that does not.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::{error, files, paths, ui};
use shimforge_model::layout::{CUBLAS_LIBRARIES, CUBLAS_VERSIONS, Stack};
use shimforge_model::python::Environment;

use super::{Layer, Options, cuda_check};
use crate::launch::{Runner, Session, zluda};
use crate::probe::{Deadlines, Finished, Outcome};
use crate::{launch, probe};

const TORCH_PROBE: &str = include_str!("torch_probe.py");
/// The CUDA driver's name on Windows and on Linux.
const DRIVER: [&str; 2] = ["nvcuda", "cuda"];
const OPERATORS: [&str; 4] = ["matmul", "linear", "convolution", "attention"];

/// A thing, or the reason that a probe which needs it is not run.
type Needs<T> = Result<T, String>;

pub struct Check {
    pub layer: Layer,
    pub name: String,
    pub claim: Claim,
    reading: Reading,
    command: Mutex<Option<Needs<Command>>>,
}

/// How far the stack promises what a check asks for.
#[derive(Clone, Copy)]
pub enum Claim {
    /// Without some numbers from this check, the smoke test has shown nothing.
    Essential,
    /// The stack is there to provide it, so declining it is a failure.
    Provided,
    /// It depends on the SDK, the GPU or the client, or ZLUDA has only a part of the library.
    Partial,
}

/// How a program's output becomes a result.
enum Reading {
    Protocol,
    /// Recorded cases with one route tried first, and the file for the overlay's statistics.
    Route {
        name: &'static str,
        statistics: PathBuf,
    },
    /// The libraries that `cuda_check` was asked about.
    CudaCheck(Vec<&'static str>),
}

impl Check {
    fn new(layer: Layer, name: &str, command: Needs<Command>) -> Self {
        let (name, command) = (name.to_owned(), Mutex::new(Some(command)));
        Self { layer, name, claim: Claim::Partial, reading: Reading::Protocol, command }
    }

    fn provided(layer: Layer, name: &str, command: Needs<Command>) -> Self {
        Self { claim: Claim::Provided, ..Self::new(layer, name, command) }
    }

    pub fn run(&self, deadlines: Deadlines) -> Finished {
        let command = self.command.lock().ok().and_then(|mut command| command.take());
        let command = match command.expect("a check runs once") {
            Ok(command) => command,
            Err(reason) => return Finished::new(Outcome::NotRun, reason),
        };
        let _progress = ui::Progress::spinner(&format!("{} {}", self.layer, self.name));
        match &self.reading {
            Reading::Protocol => probe::run(command, deadlines),
            Reading::CudaCheck(asked) => cuda_check::run(command, asked, deadlines),
            Reading::Route { name, statistics } => {
                credit(probe::run(command, deadlines), name, statistics)
            }
        }
    }
}

/// The overlay hands what a route cannot serve to the next one. So right numbers count for the
/// route only as far as the overlay's statistics say that it ran.
fn credit(mut finished: Finished, route: &str, statistics: &Path) -> Finished {
    let text = std::fs::read_to_string(statistics).unwrap_or_default();
    let lines =
        text.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    // `rocblas+own` is rocBLAS with our epilogue.
    let served = |line: &serde_json::Value| {
        line["route"].as_str().and_then(|name| name.split('+').next()) == Some(route)
    };
    let calls: u64 = lines.filter(served).filter_map(|line| line["calls"].as_u64()).sum();
    if finished.outcome == Outcome::Pass && calls == 0 {
        (finished.outcome, finished.detail) =
            (Outcome::Unsupported, "it left every call to other routes".into());
    } else if finished.outcome == Outcome::Pass {
        finished.detail += &format!(", {calls} calls on this route");
    }
    finished
}

pub struct Planner<'a> {
    runner: &'a Runner,
    stack: &'a Stack,
    session: Needs<Session<'a>>,
    /// ZLUDA's driver library, if it can be used here.
    driver: Needs<PathBuf>,
    options: &'a Options,
    scratch: &'a Path,
}

impl<'a> Planner<'a> {
    pub fn new(
        runner: &'a Runner,
        stack: &'a Stack,
        mut session: Needs<Session<'a>>,
        options: &'a Options,
        scratch: &'a Path,
    ) -> Self {
        let driver = driver(stack, &session);
        if let (Ok(session), Err(_)) = (&mut session, &driver) {
            session.launcher = None;
        }
        Self { runner, stack, session, driver, options, scratch }
    }

    pub fn checks(&self) -> Result<Vec<Check>> {
        let mut checks = self.loads();
        checks.extend(self.hip());
        checks.extend(self.zluda());
        checks.extend(self.cublas());
        checks.extend(self.torch()?);
        checks.retain(|check| self.options.wants(check.layer));
        Ok(checks)
    }

    fn session(&self) -> Needs<&Session<'a>> {
        self.session.as_ref().map_err(Clone::clone)
    }

    /// `shimforge-probe WORDS... --FLAG PATH...`, as `run` would start it.
    fn probe(&self, words: &[&str], paths: &[(&str, &Path)]) -> Needs<Command> {
        let named = paths.iter().flat_map(|(flag, path)| [flag.into(), self.runner.path(path)]);
        let arguments: Vec<OsString> = words.iter().map(Into::into).chain(named).collect();
        self.session()?
            .command(&self.stack.probe(), &arguments)
            .map_err(|why| error::one_line(&why))
    }

    /// Loading needs no GPU, and goes without the launcher, which would load them all at once.
    fn loads(&self) -> Vec<Check> {
        let load = |file: &str, question: &[&str]| {
            let library = self.runner.path(&self.stack.shipped().join(file));
            let words = ["load"].iter().chain(question).map(Into::into);
            let arguments: Vec<OsString> = words.chain([library]).collect();
            let bare = || {
                let mut command = self.runner.command(&self.stack.probe());
                command.args(&arguments);
                command
            };
            let command = self
                .session()
                .map_or_else(|_| bare(), |open| open.direct(&self.stack.probe(), &arguments));
            Check::provided(Layer::Load, file, Ok(command))
        };
        let mut checks = Vec::new();
        for library in CUBLAS_LIBRARIES {
            for version in CUBLAS_VERSIONS {
                let question = [
                    "--property",
                    &format!("{library}GetProperty"),
                    "--major",
                    &version.to_string(),
                ];
                checks.push(load(&self.stack.target.cublas(library, version), &question));
            }
        }
        let injected =
            launch::injected(&self.stack.shipped()).into_iter().filter(|_| self.driver.is_ok());
        let names = injected.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        checks
            .extend(names.filter(|name| !name.starts_with("cublas")).map(|name| load(&name, &[])));
        checks
    }

    fn hip(&self) -> [Check; 2] {
        let kernels = self.stack.shipped().join("kernels");
        let saxpy = |open: &Session| {
            self.probe(&["saxpy"], &[("--hip", &open.runtime.path), ("--kernels", &kernels)])
        };
        let compiled = |open: &Session| {
            let hiprtc =
                library(&open.sdk.libraries(), &["hiprtc"]).ok_or("this SDK has no hiprtc")?;
            self.probe(&["hiprtc"], &[("--hip", &open.runtime.path), ("--hiprtc", &hiprtc)])
        };
        [
            Check::new(Layer::Hip, "code object", self.session().and_then(saxpy)),
            Check::new(Layer::Hip, "hiprtc", self.session().and_then(compiled)),
        ]
    }

    /// One of ZLUDA's math libraries, unless using it would open a dialog.
    fn zluda_library(&self, stem: &str) -> Needs<PathBuf> {
        self.driver.clone()?;
        let path =
            library(&self.stack.shipped(), &[stem]).ok_or(format!("the stack has no {stem}"))?;
        let dialog = zluda::dialog_at_first_use(self.stack, self.session()?.sdk, &path);
        dialog.map_or(Ok(path), |dialog| Err(dialog.message))
    }

    fn zluda(&self) -> [Check; 4] {
        let math = |probe, stem: &str| {
            let library = self.zluda_library(stem)?;
            self.probe(
                &[probe],
                &[("--cuda", &self.driver.clone()?), (&format!("--{stem}"), &library)],
            )
        };
        // cuFFT and NVML print OK when unsupported, and cuDNN can hang it, so none is asked about.
        let mut asked = vec!["nvcuda", "cublas12", "cublaslt12"];
        asked.extend(self.zluda_library("cusparse").map(|_| "cusparse12"));
        let cuda_check = |_| {
            let program =
                shimforge_binary::loader::find_in(&self.stack.shipped(), "cuda_check.exe");
            let program = program.ok_or("the stack has no cuda_check.exe")?;
            let flags: Vec<OsString> =
                asked.iter().map(|name| format!("--{name}").into()).collect();
            self.session()?.command(&program, &flags).map_err(|why| error::one_line(&why))
        };
        let cuda_check =
            Check::new(Layer::CudaCheck, "handles", self.driver.clone().and_then(cuda_check));
        let ptx =
            self.driver.clone().and_then(|driver| self.probe(&["ptx"], &[("--cuda", &driver)]));
        [
            Check::provided(Layer::Cuda, "PTX kernel", ptx),
            Check { reading: Reading::CudaCheck(asked), ..cuda_check },
            Check::new(Layer::Cusparse, "SpMM", math("sparse", "cusparse")),
            Check::new(Layer::Cufft, "C2C", math("fft", "cufft")),
        ]
    }

    /// Replays `sample` cases of each family that `filter` selects.
    fn replay(
        &self,
        version: u16,
        route: &str,
        memory: (&str, &Path),
        filter: &[&str],
        sample: &str,
    ) -> Needs<Command> {
        let [cublas, lt] = CUBLAS_LIBRARIES
            .map(|name| self.stack.shipped().join(self.stack.target.cublas(name, version)));
        let sample = if self.options.full { &[][..] } else { &["--sample", sample] };
        let words = [&["replay", "--steps"], filter, sample].concat();
        let mut command =
            self.probe(&words, &[memory, ("--cublas", &cublas), ("--cublaslt", &lt)])?;
        command.env("SHIMFORGE_BLAS_ROUTE", route);
        Ok(command)
    }

    fn cublas(&self) -> Vec<Check> {
        const GEMM: [&str; 2] = ["--only", "gemm/"];
        const MATMUL: [&str; 4] = ["--only", "gemm/", "--only", "lt-matmul/"];
        let on_hip = |version, route, filter: &[&str], sample| {
            self.replay(version, route, ("--hip", &self.session()?.runtime.path), filter, sample)
        };
        let check = |name, command| Check::provided(Layer::Cublas, name, command);
        let on_zluda = self
            .driver
            .clone()
            .and_then(|driver| self.replay(12, "auto", ("--cuda", &driver), &GEMM, "8"));
        let mut checks = vec![
            Check { claim: Claim::Essential, ..check("GEMM", on_hip(13, "auto", &GEMM, "48")) },
            check("other families", on_hip(13, "auto", &["--skip", "gemm/"], "16")),
            check("GEMM, version 12", on_hip(12, "auto", &GEMM, "8")),
            check("GEMM, version 11", on_hip(11, "auto", &GEMM, "8")),
            check("GEMM on ZLUDA's memory", on_zluda),
        ];
        for route in ["hipblaslt", "rocblas", "own", "rocsolver"] {
            let statistics = self.scratch.join(format!("{route}.jsonl"));
            let command = self.session().and_then(|open| {
                let serves = open.gpu().routes(&open.routes).is_some_and(|row| match route {
                    "hipblaslt" => row.hipblaslt,
                    "own" => row.own,
                    _ => row.rocblas,
                });
                if !serves {
                    return Err(format!("it has no kernels for {}", open.gpu().gfx));
                }
                let mut command = match route {
                    "rocsolver" => on_hip(13, "auto", &["--only", "lapack/"], "24")?,
                    _ => on_hip(13, route, &MATMUL, "24")?,
                };
                command.env("SHIMFORGE_STATS", self.runner.path(&statistics));
                Ok(command)
            });
            checks.push(Check {
                reading: Reading::Route { name: route, statistics },
                ..Check::new(Layer::Cublas, &format!("route {route}"), command)
            });
        }
        checks
    }

    fn torch(&self) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        let usable = |operator| {
            // Where the stack has no ZLUDA, torch may have been given its own.
            if library(&self.stack.shipped(), &DRIVER).is_some() {
                self.driver.clone()?;
            }
            // Only convolution reaches cuDNN.
            let dialog =
                library(&self.stack.shipped(), &["cudnn"]).filter(|_| operator == "convolution");
            dialog.map_or(Ok(()), |_| self.zluda_library("cudnn").map(drop))
        };
        if let Some(given) = &self.options.python {
            let interpreter = Environment::at(given)
                .filter(|_| given.is_dir())
                .and_then(|found| found.interpreter());
            let python = launch::find_program(self.runner, interpreter.as_ref().unwrap_or(given))?;
            let script = self.scratch.join("torch_probe.py");
            files::write(&script, TORCH_PROBE)?;
            for operator in OPERATORS {
                let arguments = [self.runner.path(&script), operator.into()];
                let command = usable(operator).and_then(|()| {
                    let command = self.session()?.command(&python, &arguments);
                    let mut command = command.map_err(|why| error::one_line(&why))?;
                    command.envs(zluda::variable_for(&python));
                    Ok(command)
                });
                checks.push(Check::new(Layer::Torch, operator, command));
            }
        }
        if let Some(given) = &self.options.libtorch {
            let root = paths::from_user(given)?;
            let mut folders =
                [root.join("lib"), root.join("libtorch/lib"), root.clone()].into_iter();
            let folder = folders
                .find(|folder| library(folder, &["torch_cpu"]).is_some())
                .ok_or_else(|| {
                    usage(
                        format!("{} has no torch_cpu library", root.display()),
                        "name the unpacked LibTorch",
                    )
                })?;
            for operator in OPERATORS {
                let probe = |()| self.probe(&["libtorch", "--op", operator], &[("--lib", &folder)]);
                checks.push(Check::new(
                    Layer::Torch,
                    &format!("LibTorch {operator}"),
                    usable(operator).and_then(probe),
                ));
            }
        }
        if checks.is_empty() {
            checks.push(Check::new(
                Layer::Torch,
                "operators",
                Err("add --python PATH or --libtorch DIR".into()),
            ));
        }
        Ok(checks)
    }
}

fn driver(stack: &Stack, session: &Needs<Session>) -> Needs<PathBuf> {
    let driver = library(&stack.shipped(), &DRIVER);
    let driver = driver.ok_or("the stack has no ZLUDA; build it with --zluda")?;
    let session = session.as_ref().map_err(Clone::clone)?;
    if session.gpu().is_reference() && !zluda::fits_reference(&driver, &session.runtime.path) {
        return Err("this ZLUDA needs a real GPU".into());
    }
    Ok(driver)
}

/// The newest library in `folder` whose name is one of `stems` and a version, on either system.
fn library(folder: &Path, stems: &[&str]) -> Option<PathBuf> {
    let is_version = |rest: &str| {
        let digits = rest.strip_suffix(".dll").or(rest.strip_prefix(".so"));
        digits.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_digit() || "._".contains(c)))
    };
    let matches = |(name, _): &(String, PathBuf)| {
        let name = name.to_lowercase();
        let name = name.strip_prefix("lib").unwrap_or(&name);
        stems.iter().any(|stem| name.strip_prefix(stem).is_some_and(is_version))
    };
    files::children(folder).into_iter().rfind(matches).map(|(_, path)| path)
}
