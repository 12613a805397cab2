//! Whether an application that is started as usual gets ZLUDA's driver and an SDK.

use std::path::{Path, PathBuf};

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::paths;
use shimforge_model::driver;
use shimforge_model::layout::START_LIBRARY;
use shimforge_rocm::installed::Record;

use super::{Context, Judgement, same_contents};
use crate::app::{
    Application, Binary, Client, Layout, Part, loads_start_library, lower_name, only_under_run,
};
use crate::hooks;
use crate::wine::Wine;

/// A start record, with its paths resolved.
pub(super) struct Start {
    pub folders: Vec<PathBuf>,
    /// Those that are still there.
    pub libraries: Vec<PathBuf>,
    sdk: Option<PathBuf>,
}

impl Start {
    /// The record that is applied before this client's first CUDA call.
    pub(super) fn of(part: &Part, client: Option<&Client>) -> Option<Self> {
        if let Layout::Python(environment) = &part.layout
            && part.runs_hooks()
        {
            let record = hooks::installed_record(&environment.packages);
            let record = record.filter(|_| environment.path_file_without_site().is_none());
            // Without a hook, a folder in it may have been installed into by name.
            if let Some(start) = record.and_then(|record| Self::read(record.parent()?)) {
                return Some(start);
            }
        }
        let client = client?;
        if client.loads_home {
            return Self::beside_library(&client.home);
        }
        let has_driver = client.needs_driver();
        let mut binaries = client.binaries.iter().filter(|it| !has_driver || it.needs_driver());
        let first = Self::loaded_by(part, binaries.next()?)?;
        binaries.all(|it| !has_driver || Self::loaded_by(part, it).is_some()).then_some(first)
    }

    fn loaded_by(part: &Part, binary: &Binary) -> Option<Self> {
        let mut files = part.starters(binary).into_iter().chain([&binary.path]);
        let edited = files.find(|file| loads_start_library(file))?;
        Self::beside_library(edited.parent()?)
    }

    fn beside_library(folder: &Path) -> Option<Self> {
        Self::read(folder).filter(|_| folder.join(START_LIBRARY).is_file())
    }

    fn read(folder: &Path) -> Option<Self> {
        let record = Record::read(folder)?;
        let resolve = |relative: &String| paths::resolve(folder, relative);
        let on_host = |root: &str| match cfg!(windows) {
            true => root.into(),
            false => Wine::host_path(&paths::from_env("WINEPREFIX").unwrap_or_default(), root),
        };
        Some(Self {
            folders: record.folders.iter().map(resolve).collect(),
            libraries: record.libraries.iter().map(resolve).filter(|it| it.is_file()).collect(),
            sdk: record.sdk.map(|sdk| on_host(&sdk.root)),
        })
    }

    fn driver(&self) -> Option<&PathBuf> {
        self.libraries.iter().find(|library| lower_name(library) == driver::DLL)
    }
}

/// Whether every client has a record that names an SDK, so that `HIP_PATH` does not matter.
pub(super) fn has_own_sdk(application: &Application) -> bool {
    let has = |part: &Part| {
        part.clients
            .iter()
            .all(|it| Start::of(part, Some(it)).is_some_and(|start| start.sdk.is_some()))
    };
    application.parts.iter().all(has)
}

pub(super) fn judge(application: &Application, context: &Context, judgement: &mut Judgement) {
    let (mut findings, mut without) = (Vec::new(), Vec::new());
    let install = application.install_command();
    for (part, client) in application.clients_by_part() {
        let start = Start::of(part, Some(client));
        if let Some(gone) =
            start.as_ref().and_then(|it| it.sdk.as_ref()).filter(|it| !it.join("bin").is_dir())
        {
            let message =
                format!("the SDK that it was installed with, {}, is gone", gone.display());
            findings.push(Severity::Fault.finding("sdk-gone", message, format!("run {install}")));
        }
        match (start.as_ref().and_then(Start::driver), context.in_stack(driver::DLL)) {
            _ if !client.needs_driver() => {}
            (Some(own), Some(stacks)) if !same_contents(own, &stacks) => {
                let message = format!("{} is not the stack's driver", own.display());
                findings.push(Severity::Warning.finding(
                    "outdated",
                    message,
                    format!("run {install}"),
                ));
            }
            (Some(_), _) => {}
            (None, _) => match obstacle(part, client, context) {
                Some(finding) => judgement
                    .lose(finding, "the GPU, unless it is started with `shimforge run`".into()),
                None => without.push(client.title()),
            },
        }
    }
    if !without.is_empty() {
        without.dedup();
        let (kind, cause) = match context.has_zluda() {
            true => ("not-installed", "it is not installed"),
            false => ("no-zluda", "there is no stack with ZLUDA"),
        };
        let message = format!("the application finds no CUDA driver, because {cause}");
        let evidence = [
            format!("needed by {}", without.join(", ")),
            "CUDA's runtime looks for the driver in System32 alone, so copying it is not enough"
                .into(),
        ];
        findings.push(
            Severity::Fault
                .finding(kind, message, context.to_get(driver::DLL, &install))
                .with(evidence),
        );
    }
    findings.dedup();
    judgement.findings.extend(findings);
}

/// A warning, if only `run` can give this client the driver.
fn obstacle(part: &Part, client: &Client, context: &Context) -> Option<Finding> {
    if part.runs_hooks() || client.loads_home || !context.has_zluda() {
        return None;
    }
    let mut files =
        client.binaries.iter().filter(|it| it.needs_driver()).flat_map(|it| part.starters(it));
    files.find_map(|file| only_under_run(file, context.host.blocks_unsigned))
}
