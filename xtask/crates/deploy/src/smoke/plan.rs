//! The probes that apply to this stack and device, and the reason for each that does not.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::{error, files, paths};
use shimforge_model::catalogue::{self, Catalogue, Memory, Shim};
use shimforge_model::layout::Stack;
use shimforge_model::libraries;
use shimforge_model::manifest::Manifest;
use shimforge_model::python::Environment;

use super::check::{Check, Claim, Needs, Reading};
use super::{Layer, Options};
use crate::launch;
use crate::launch::{Session, zluda};
use crate::runner::Runner;

const TORCH_PROBE: &str = include_str!("torch_probe.py");
/// The CUDA driver's name on Windows and on Linux.
const DRIVER: [&str; 2] = ["nvcuda", "cuda"];
const OPERATORS: [&str; 4] = ["matmul", "linear", "convolution", "attention"];

pub(super) struct Planner<'a> {
    runner: &'a Runner,
    stack: &'a Stack,
    session: Needs<Session<'a>>,
    /// ZLUDA's driver library, if it can be used here.
    driver: Needs<PathBuf>,
    options: &'a Options,
    scratch: &'a Path,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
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
        if let Ok(session) = &mut session {
            session.env.push((launch::NO_WINNERS.0, Some(launch::NO_WINNERS.1.into())));
        }
        Self { runner, stack, session, driver, options, scratch }
    }

    pub(super) fn checks(
        &self,
        catalogue: &'static Catalogue,
        manifest: &Manifest,
    ) -> Result<Vec<Check>> {
        let ours = Vec::from_iter(catalogue.shims.iter().filter(|shim| manifest.has_shim(shim)));
        let mut checks = self.loads(&ours);
        checks.extend(self.hip());
        checks.extend(self.zluda());
        for shim in catalogue.replacements() {
            if manifest.has_shim(shim) {
                checks.extend((0..shim.smoke.len()).map(|row| self.replay(shim, row)));
            } else {
                let reason =
                    format!("the stack was built without our {}; build it again", shim.title);
                checks.push(Check::new(Layer(&shim.name), "recorded cases", Err(reason)));
            }
        }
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

    /// A check that each library loads. These need no GPU, and bypass ZLUDA's launcher, which would
    /// load all the libraries at once.
    fn loads(&self, shims: &[&Shim]) -> Vec<Check> {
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
            Check::provided(Layer::LOAD, file, Ok(command))
        };
        let mut checks = Vec::new();
        for shim in shims {
            for library in &shim.libraries {
                for &version in &shim.versions {
                    let major = version.to_string();
                    let query = library.version_query.as_deref();
                    let question = query.map(|query| vec!["--property", query, "--major", &major]);
                    let file = shim.staged(&self.stack.target.library(library, version));
                    checks.push(load(&file, &question.unwrap_or_default()));
                }
            }
        }
        let injected =
            launch::injected(&self.stack.shipped()).into_iter().filter(|_| self.driver.is_ok());
        let names = injected.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let zludas =
            names.filter(|name| checks.iter().all(|it| !it.name.eq_ignore_ascii_case(name)));
        let zludas = Vec::from_iter(zludas.map(|name| load(&name, &[])));
        checks.extend(zludas);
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
            Check::new(Layer::HIP, "code object", self.session().and_then(saxpy)),
            Check::new(Layer::HIP, "hiprtc", self.session().and_then(compiled)),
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

    fn zluda(&self) -> [Check; 2] {
        let usable = libraries::of_zluda().iter().filter(|it| self.zluda_library(&it.stem).is_ok());
        let asked = Vec::from_iter(usable.filter_map(|it| it.cuda_check.as_deref()));
        let cuda_check = |_| {
            let program =
                shimforge_binary::loader::find_in(&self.stack.shipped(), "cuda_check.exe");
            let program = program.ok_or("the stack has no cuda_check.exe")?;
            let flags: Vec<OsString> =
                asked.iter().map(|name| format!("--{name}").into()).collect();
            self.session()?.command(&program, &flags).map_err(|why| error::one_line(&why))
        };
        let cuda_check =
            Check::new(Layer::CUDA_CHECK, "handles", self.driver.clone().and_then(cuda_check));
        let ptx =
            self.driver.clone().and_then(|driver| self.probe(&["ptx"], &[("--cuda", &driver)]));
        [
            Check::provided(Layer::CUDA, "PTX kernel", ptx),
            Check { reading: Reading::CudaCheck(asked), ..cuda_check },
        ]
    }

    /// One of the checks that a shim declares.
    fn replay(&self, shim: &'static Shim, row: usize) -> Check {
        let declared = &shim.smoke[row];
        let (layer, name) = (Layer(&shim.name), &declared.name);
        let command = self.replay_command(shim, declared);
        let Some(route) = &declared.route else {
            let claim = if declared.essential { Claim::Essential } else { Claim::Provided };
            return Check { claim, ..Check::new(layer, name, command) };
        };
        let statistics = self.scratch.join(format!("{layer}-{row}.jsonl"));
        let command = self.can_take(shim, route).and(command).map(|mut command| {
            command.env("SHIMFORGE_STATS", self.runner.path(&statistics));
            command
        });
        let reading = Reading::Route { name: route, statistics };
        Check { reading, ..Check::new(layer, name, command) }
    }

    fn replay_command(&self, shim: &Shim, declared: &catalogue::Check) -> Needs<Command> {
        let memory = match declared.memory {
            Memory::Hip => ("--hip".to_owned(), self.session()?.runtime.path.clone()),
            Memory::Zluda => ("--cuda".to_owned(), self.driver.clone()?),
        };
        let mut files = vec![memory];
        files.extend(self.stack.libraries(shim, declared.version.unwrap_or(shim.newest())));
        let files =
            Vec::from_iter(files.iter().map(|(flag, path)| (flag.as_str(), path.as_path())));
        let selection = declared.selection(self.options.full);
        let words = ["replay", "--steps"].into_iter().chain(selection.iter().map(String::as_str));
        let mut command = self.probe(&Vec::from_iter(words), &files)?;
        let first = declared.prefer.as_deref().unwrap_or("auto");
        command.envs(shim.variable("ROUTE").map(|variable| (variable, first)));
        Ok(command)
    }

    /// Whether this SDK and GPU have what a route needs.
    fn can_take(&self, shim: &Shim, route: &str) -> Needs<()> {
        let open = self.session()?;
        let row = open.gpu().routes(&open.routes);
        let is_backend = shim.backends.iter().any(|backend| backend == route);
        match row.map_or(Some(false), |row| row.has_kernels(route)) {
            Some(false) => Err(format!("it has no kernels for {}", open.gpu().gfx)),
            None if is_backend && library(&open.sdk.libraries(), &[route]).is_none() => {
                Err(format!("this SDK has no {route}"))
            }
            _ => Ok(()),
        }
    }

    fn torch(&self) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        let usable = |operator| {
            // If the stack has no ZLUDA, torch may have its own copy, so the check still runs.
            if library(&self.stack.shipped(), &DRIVER).is_none() {
                return Ok(());
            }
            self.driver.clone()?;
            let reached =
                libraries::of_zluda().iter().filter(|it| it.operator.as_deref() == Some(operator));
            let mut staged =
                reached.filter(|it| library(&self.stack.shipped(), &[&it.stem]).is_some());
            staged.try_for_each(|it| self.zluda_library(&it.stem).map(drop))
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
                checks.push(Check::new(Layer::TORCH, operator, command));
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
                    Layer::TORCH,
                    &format!("LibTorch {operator}"),
                    usable(operator).and_then(probe),
                ));
            }
        }
        if checks.is_empty() {
            checks.push(Check::new(
                Layer::TORCH,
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
