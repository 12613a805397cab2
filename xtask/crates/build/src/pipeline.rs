//! The build, from settings to a staged stack with its manifest.

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::usage;
use shimforge_base::step::{Artifact, Ran, Steps};
use shimforge_base::{disk, parallel, ui};
use shimforge_model::catalogue::{Catalogue, Shim};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::{Inputs, Manifest, Origin};
use shimforge_model::request::ZludaChoice;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;
use shimforge_model::{manifest, sdk};

use crate::additions::Rebuild;
use crate::kernels::Kernels;
use crate::preflight::{Need, Toolchain};
use crate::shims::BuildContext;
use crate::stage::Item;
use crate::{abi, additions, kernels, preflight, provision, shims, trials, zluda};

pub struct Built {
    pub stack: Stack,
    pub manifest: Manifest,
    pub sdk: Option<Sdk>,
    pub toolchain: Toolchain,
    pub kernels: Vec<Kernels>,
    pub zluda: Option<zluda::Staged>,
    /// The steps that were not up to date.
    pub ran: Vec<Ran>,
    /// How many files in the stack changed.
    pub changed: usize,
}

/// Builds the stack. `also` names the tools that the caller will need afterwards, so that one pass
/// lists everything missing.
pub fn build(settings: &Settings, also: &[Need]) -> Result<Built> {
    build_from(settings, &Source::locate()?, also)
}

/// Like [`build`], but from the given sources.
pub fn build_from(settings: &Settings, source: &Source, also: &[Need]) -> Result<Built> {
    let with_ported = additions::with_ported(settings)?;
    let (sdk, toolchain) = prepare(&with_ported, also)?;
    trials::run(&toolchain, settings.gfx[0], &source.work)?;
    let stack = settings.stack();
    let steps = Steps::under(&source.work);
    let context = BuildContext { source, toolchain: &toolchain, steps: &steps };
    let profile = if settings.flags.debug { "shim-debug" } else { "shim" };
    let digest = source.shim_digest()?;

    // The bridges come first, so that an unusable SDK stops the build before the long compiles.
    let bridge = |sdk| abi::build(sdk, &stack, &toolchain.llvm, &steps);
    let bridges = sdk.as_ref().map(bridge).transpose()?.unwrap_or_default();
    let llvm = || Ok(toolchain.llvm.clone());
    let rebuild = Rebuild { settings, sdk: sdk.as_ref(), steps: &steps, llvm: &llvm };
    rebuild.check()?;
    let cached = Steps::under(&settings.cache.dir);
    let zluda = zluda::prepare(&settings.zluda_request(), sdk.as_ref(), &toolchain, &cached)?;
    let compile = |targets: &[Gfx]| {
        kernels::build(source, settings.catalogue, &toolchain.llvm, &steps, targets)
    };
    let (kernels, items) = parallel::join(
        || compile(&with_ported.gfx),
        || libraries(context, settings.catalogue, digest, profile),
    );
    let (mut items, mut kernels) = (items?, kernels?);
    // ZLUDA is compiled last, since its LLVM takes an hour, and other failures should show sooner.
    let zluda = zluda
        .map(|it| it.finish(&settings.zluda_request(), sdk.as_ref(), &toolchain, &cached))
        .transpose()?;
    if let Some(zluda) = &zluda {
        items.extend(zluda::unversioned_links(settings.catalogue, &items));
        items.extend(zluda.items.iter().cloned());
    }
    items.extend(bridges);

    let mut manifest = Manifest {
        schema_version: manifest::SCHEMA_VERSION,
        shimforge: env!("CARGO_PKG_VERSION").to_owned(),
        target: stack.target,
        gfx: Vec::new(),
        inputs: Inputs {
            source: digest,
            rust_target: stack.target.triple().to_owned(),
            profile: profile.to_owned(),
            sdk: sdk.as_ref().map(Sdk::as_input),
            zluda: zluda.as_ref().map(|zluda| zluda.input.clone()),
        },
        tools: toolchain.versions(),
        files: Vec::new(),
        release: None,
    };
    let changed = rebuild.stage(&mut manifest, items, |targets| {
        if targets != with_ported.gfx {
            kernels = compile(targets)?;
        }
        Ok(kernels.iter().flat_map(|kernels| kernels.items(stack.target)).collect())
    })?;
    Ok(Built {
        stack,
        manifest,
        sdk,
        kernels,
        zluda,
        ran: [cached.ran(), steps.ran()].concat(),
        changed,
        toolchain,
    })
}

/// ZLUDA alone, with no stack around it.
pub fn build_zluda(settings: &Settings) -> Result<Option<zluda::Staged>> {
    let (sdk, toolchain) = prepare(settings, &[])?;
    let (sdk, steps) = (sdk.as_ref(), Steps::under(&settings.cache.dir));
    let prepared = zluda::prepare(&settings.zluda_request(), sdk, &toolchain, &steps)?;
    prepared.map(|it| it.finish(&settings.zluda_request(), sdk, &toolchain, &steps)).transpose()
}

/// The tools that a build with these settings runs.
pub fn needs(settings: &Settings, sdk: Option<&Sdk>) -> Vec<Need> {
    [Need::to_build(settings.target), zluda::needs(&settings.zluda_request(), sdk)].concat()
}

/// Checks the tools and the disk space, and gets the SDK.
fn prepare(settings: &Settings, also: &[Need]) -> Result<(Option<Sdk>, Toolchain)> {
    if cfg!(windows) && settings.target == Platform::Linux {
        return Err(usage("a Linux stack cannot be built on Windows", "build it in WSL"));
    }
    if settings.sdk.debian().is_some() && settings.target != Platform::Linux {
        return Err(usage("Debian's build of ROCm is for Linux", "add --target linux"));
    }
    zluda::check_choice(&settings.zluda_request())?;
    let needs = [&needs(settings, None), also].concat();
    // On Windows, clang comes with the SDK, so it is looked for once that is here.
    let clang_in_sdk = cfg!(windows) && !settings.sdk.is_none();
    let early: Vec<Need> =
        needs.iter().copied().filter(|need| !clang_in_sdk || !Need::LLVM.contains(need)).collect();
    preflight::ensure(settings.tools(), None, &early)?;
    disk::require(
        provision::space(settings.sdk_request())
            .into_iter()
            .chain(zluda::first_space(&settings.zluda_request())?),
    )?;
    if settings.zluda != ZludaChoice::None {
        settings.gfx.iter().filter_map(|gfx| gfx.beyond_zluda()).for_each(ui::warn);
    }
    let sdk = provision::resolve(settings.sdk_request())?;
    if let Some(sdk) = &sdk {
        sdk.require_usable()?;
        sdk::warnings(sdk, &settings.gfx).iter().for_each(ui::warn);
    }
    if clang_in_sdk {
        preflight::ensure(settings.tools(), sdk.as_ref(), &Need::LLVM)?;
    }
    let toolchain = Toolchain::find(&settings.config, settings.target, sdk.as_ref())?;
    Ok((sdk, toolchain))
}

/// The shims, the probe, the start library and the reference device.
fn libraries(
    context: BuildContext<'_>,
    catalogue: &Catalogue,
    digest: Sha256,
    profile: &str,
) -> Result<Vec<Item>> {
    let folder = context.toolchain.target.folder();
    let compiled = shims::compile(context, catalogue, digest, profile)?;
    let link = |shim: &Shim| {
        let ship = |file: Artifact| Item {
            path: format!("{folder}/{}", shim.staged(&file.name)),
            ..Item::shipped(folder, file, Origin::built(shim.component()))
        };
        Ok(Vec::from_iter(shims::libraries::link(context, shim, &compiled)?.into_iter().map(ship)))
    };
    let (linked, reference) = parallel::join(
        || parallel::try_map(&catalogue.shims, link),
        || shims::reference::build(context, digest, profile),
    );
    let probe = compiled.file(&context.output_of(shims::PROBE))?.clone();
    let mut items = vec![Item::shipped(folder, probe, Origin::built("probe"))];
    let start = shims::start::link(context, &compiled)?;
    items.extend(start.map(|file| Item::shipped(folder, file, Origin::built("start"))));
    items.extend(linked?.concat());
    items.extend(reference?.into_iter().map(|file| Item::unlisted("reference", file)));
    Ok(items)
}
