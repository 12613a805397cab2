//! The SDK and the GPU that `run` would choose, for the commands that start no application.

use anyhow::Result;
use shimforge_base::finding::{Finding, Severity};
use shimforge_build::{preflight, provision};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Manifest;
use shimforge_model::routes::Routes;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

use super::gpu::{self, Choice};
use super::{Device, Options, Search, reference_gfx, sdk_for};
use crate::runner::Runner;

#[derive(Default)]
pub struct Setup {
    /// It may be the reference device.
    pub sdk: Option<Sdk>,
    /// None if no runtime was asked, or none found a GPU.
    pub choice: Option<Choice>,
    /// The GPU for the reference device to emulate, if that is what was chosen.
    pub emulated: Option<Gfx>,
    pub findings: Vec<Finding>,
}

impl Search {
    /// The search that `run` makes.
    pub fn for_application(
        settings: &Settings,
        runner: &Runner,
        (stack, manifest): (&Stack, &Manifest),
        options: &Options,
    ) -> Result<Self> {
        let sdk = sdk_for(settings, stack, manifest, options)?;
        if options.device == Device::Auto && settings.flags.sdk.is_none() {
            provision::refuse_if_lost(stack, manifest, sdk.as_ref())?;
        }
        let mut options = options.clone();
        // A user with an SDK wants the GPU, so there is no silent fallback to the slow reference
        // device. Debian's SDK is the exception: it is meant to run without a GPU.
        let wants_gpu = runner.wine.is_none() && sdk.as_ref().is_some_and(|sdk| !sdk.is_debian());
        if wants_gpu && options.device == Device::Auto {
            options.device = Device::Gpu;
        }
        Self::new(runner, stack, sdk, reference_gfx(manifest, &settings.gfx), &options)
    }
}

impl Setup {
    pub fn find(
        settings: &Settings,
        stack: &Stack,
        manifest: &Manifest,
        options: &Options,
    ) -> Result<Self> {
        let sdk = sdk_for(settings, stack, manifest, options)?;
        // Wine is slow to set up, and with no SDK there is nothing to choose.
        let has_choice = sdk.is_some() || options.gpu.is_some();
        let can_ask = stack.probe().is_file()
            && (stack.target == Platform::HOST
                || has_choice
                    && !cfg!(windows)
                    && preflight::program(&settings.config, "wine").is_ok());
        if !can_ask {
            let reference = Some(Sdk::inspect(&stack.reference(), "it is the reference device"));
            let reference =
                reference.filter(|it| it.runtime.is_some() && options.device != Device::Gpu);
            let emulated = reference_gfx(manifest, &settings.gfx)
                .filter(|_| sdk.is_none() && reference.is_some());
            return Ok(Self { sdk: sdk.or(reference), emulated, ..Self::default() });
        }
        let runner = Runner::new(settings, stack)?;
        let mut search = Search::for_application(settings, &runner, (stack, manifest), options)?;
        if let Some(obstacle) = search.obstacle() {
            let findings = vec![Finding { severity: Severity::Warning, ..obstacle }];
            return Ok(Self { sdk, findings, ..Self::default() });
        }
        let (sdk, runtime) = search.tried.pop().expect("there is no obstacle");
        let routes = Routes::of(Some(&sdk), Some(stack));
        let mut choice = gpu::choose(&runtime, &routes, options.gpu.as_deref())?;
        let emulated = search.emulated.filter(|_| choice.visible[0].is_reference());
        let findings = std::mem::take(&mut choice.findings);
        Ok(Self { sdk: Some(sdk), choice: Some(choice), emulated, findings })
    }
}
