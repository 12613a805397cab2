//! What an application is judged against: the machine, the stack, the SDK and the GPU.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::host::Host;
use shimforge_binary::loader::{Machine, find_in};
use shimforge_build::{provision, stage};
use shimforge_model::catalogue::{Catalogue, Shim};
use shimforge_model::driver::{self, Driver};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::libraries;
use shimforge_model::routes::Routes;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

use crate::app;
use crate::launch::{self, Options, Setup};

pub struct Context {
    pub(super) machine: Machine,
    pub(super) catalogue: &'static Catalogue,
    /// A built Windows stack, if there is one, and its `bin`.
    built: Option<Stack>,
    pub(super) stack: Option<PathBuf>,
    /// The files that `run` would inject.
    pub(super) injected: Vec<PathBuf>,
    pub(super) sdk: Option<Sdk>,
    pub(super) sdk_bin: Option<PathBuf>,
    routes: Routes,
    /// The targets that `--gfx` names, else that of the GPU which `run` would choose, if any.
    pub(super) gfx: Vec<Gfx>,
    pub(super) driver: Driver,
    /// More folders for Python's DLL search, from `--dll-dir`.
    pub(super) added: Vec<PathBuf>,
    pub(super) host: Host,
}

impl Context {
    /// `setup` saves asking for the GPU again.
    pub fn new(
        settings: &Settings,
        machine: Machine,
        added: Vec<PathBuf>,
        setup: Option<&Setup>,
    ) -> Result<Self> {
        let built =
            stage::built(&settings.stack()).ok().filter(|(it, _)| it.target == Platform::Windows);
        let sdk = provision::for_stack(settings.sdk_request(), &settings.stack())?;
        let host = Host::here();
        let chosen = |setup: &Setup| setup.choice.as_ref()?.visible[0].target();
        let found = || match (setup, &built) {
            _ if sdk.is_none() => None,
            (Some(setup), _) => chosen(setup),
            // Only there can the runtime find a GPU.
            (None, Some((stack, manifest))) if cfg!(windows) => {
                Setup::find(settings, stack, manifest, &Options::default())
                    .ok()
                    .as_ref()
                    .and_then(chosen)
            }
            (None, _) => None,
        };
        let card = || host.adapters.iter().filter_map(|adapter| Gfx::of_card(&adapter.name)).max();
        let gfx = match settings.flags.gfx {
            Some(_) => settings.gfx.clone(),
            None => Vec::from_iter(found().or_else(card)),
        };
        let manifest = built.as_ref().map(|(_, manifest)| manifest);
        let driver = Driver::of(manifest, &settings.config, sdk.as_ref().and_then(Sdk::hip_major));
        let built = built.map(|(stack, _)| stack);
        Ok(Self {
            machine,
            catalogue: settings.catalogue,
            stack: built.as_ref().map(Stack::shipped),
            injected: built.as_ref().map(|it| launch::injected(&it.shipped())).unwrap_or_default(),
            sdk_bin: sdk.as_ref().map(Sdk::libraries),
            routes: Routes::of(sdk.as_ref(), built.as_ref()),
            built,
            sdk,
            gfx,
            driver,
            added,
            host,
        })
    }

    pub(super) fn windows(&self) -> &Path {
        // Without a Windows folder, use a prefix that no absolute path has.
        self.machine.windows.as_deref().unwrap_or(Path::new("none"))
    }

    pub(super) fn is_cuda_library(&self, name: &str) -> bool {
        app::is_cuda_library(self.catalogue, name)
    }

    pub(super) fn is_gpu_library(&self, name: &str) -> bool {
        self.is_cuda_library(name)
            || name.to_lowercase().ends_with(".dll") && libraries::is_amds(name)
    }

    /// Whether a stack with ZLUDA has this DLL, to load in the place of NVIDIA's.
    pub(super) fn is_in_a_stack(&self, name: &str) -> bool {
        libraries::injected_as(name).is_some()
            || self.catalogue.provider_of(name).is_some_and(|shim| shim.wraps.is_none())
    }

    pub(super) fn in_stack(&self, name: &str) -> Option<PathBuf> {
        find_in(self.stack.as_ref()?, name)
    }

    /// The next step for an application that does not get the stack's `dll`.
    pub(super) fn to_get(&self, dll: &str, install: &str) -> String {
        match self.in_stack(dll) {
            Some(_) => format!("run {install}"),
            None => format!(
                "build a stack with ZLUDA (`cargo xtask build --zluda release`), then run {install}"
            ),
        }
    }

    pub(super) fn has_zluda(&self) -> bool {
        self.in_stack(driver::DLL).is_some()
    }

    /// Whether one of a shim's routes works on this GPU, or with no GPU known, on some GPU.
    pub(super) fn has_route(&self, shim: &Shim, route: &str, gfx: Option<Gfx>) -> bool {
        // What follows a `+` is a variant of the route.
        let route = route.split('+').next().unwrap_or(route);
        let is_amds = libraries::is_amds(route) && route != "hip";
        let in_sdk = self.sdk_bin.as_ref().map(|bin| {
            ["", "lib"].iter().any(|start| find_in(bin, &format!("{start}{route}.dll")).is_some())
        });
        let Some(gfx) = gfx else { return !is_amds || in_sdk != Some(false) };
        match route {
            "own" => self.built.as_ref().is_none_or(|stack| stack.kernel_of(shim, gfx).is_file()),
            "hipblaslt" | "rocblas" => self.routes.row(gfx).has_kernels(route) == Some(true),
            // It compiles its kernels for the GPU that it finds.
            "rocfft" => in_sdk == Some(true),
            // AMD builds its other libraries for the same GPUs as its rocBLAS. A pack adds none.
            _ if is_amds => {
                in_sdk == Some(true)
                    && self.sdk.as_ref().is_some_and(|sdk| sdk.rocblas_kernels.serves(gfx))
            }
            _ => true,
        }
    }

    /// The GPU and the SDK, for a message.
    pub(super) fn describe(&self) -> String {
        let sdk = self.sdk.as_ref().map_or("no SDK".into(), Sdk::title);
        match self.gfx.is_empty() {
            true if self.sdk.is_none() => "a GPU that the SDK supports".into(),
            true => format!("a GPU that {sdk} supports"),
            false => format!("{} with {sdk}", Gfx::join(&self.gfx)),
        }
    }
}
