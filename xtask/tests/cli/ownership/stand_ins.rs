//! `build`, `dist`, `port` and `smoke` without their compilers and probes, which take seconds.
//! Each changes `<out>` through the same functions as the command, in a process that can be killed.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::owned::Content;
use shimforge_base::step::Steps;
use shimforge_build::preflight::Llvm;
use shimforge_build::stage::{Item, Stage};
use shimforge_build::{provision, stage};
use shimforge_model::manifest::{Manifest, Origin};
use shimforge_model::settings::Settings;
use shimforge_release::release;
use shimforge_release::release::Assembled;
use shimforge_release::signing::SecretKey;

use super::actions::Command;
use crate::support::fixtures::LLVM;
use crate::support::stand_in_build::{self, compiled};

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    command: Command,
    flags: String,
    /// Asking LLVM's programs for their versions would take longer than the rest.
    llvm: ([PathBuf; 3], [String; 2]),
}

impl Job {
    pub(super) fn new(command: Command, flags: &str) -> Self {
        let Llvm { clang, lld_link, objdump, clang_version, lld_version } = LLVM.clone();
        let llvm = ([clang, lld_link, objdump], [clang_version, lld_version]);
        Self { command, flags: flags.to_owned(), llvm }
    }
}

pub(super) fn run(Job { command, flags, llvm }: Job) -> Result<()> {
    let ([clang, lld_link, objdump], [clang_version, lld_version]) = llvm;
    let llvm = Llvm { clang, lld_link, objdump, clang_version, lld_version };
    let flags = Vec::from_iter(flags.split_whitespace());
    let mut settings = stand_in_build::settings(&std::env::current_dir()?, &flags)?;
    let stack = settings.stack();
    match command {
        Command::Build { sources, .. } => build(&mut settings, &llvm, sources).map(drop),
        Command::Dist { sources, signed } => {
            let key = SecretKey::find(signed.then_some(OsStr::new("inputs/release.key")))?;
            if !signed {
                stage::recover(&stack)?;
                release::refuse_to_unsign(&stack.root, &release::name_of("0", stack.target, None))?;
            }
            let manifest = build(&mut settings, &llvm, sources)?;
            dist(&mut Stage::open(&stack)?, manifest, key.as_ref())
        }
        Command::Port { sources, gfx } => {
            let sources = sources.to_string();
            let kernels = stand_in_build::kernels(&settings, gfx, &sources)?;
            Stage::open(&stack)?.add_target(gfx, Sha256::of(sources), &[kernels]).map(drop)
        }
        Command::Smoke => {
            let report = Content::Bytes(std::process::id().to_string().into());
            Stage::open(&stack)?.write_reports(&[("logs/smoke.json".into(), report)])
        }
        other => unreachable!("the tool itself runs {other:?}"),
    }
}

fn build(settings: &mut Settings, llvm: &Llvm, sources: u8) -> Result<Manifest> {
    shimforge_build::additions::keep_sdk_folder(settings)?;
    let (sdk, sources) = (provision::resolve(settings.sdk_request())?, sources.to_string());
    let mut items = vec![Item::unlisted("reference", compiled(settings, "device.dll", &sources)?)];
    let only_here = format!("only-in-{sources}.dll");
    for name in ["cublas64_11.dll", "cublas64_12.dll", "cublas64_13.dll", &only_here] {
        items.push(Item::shipped(
            "bin",
            compiled(settings, name, &sources)?,
            Origin::built("test"),
        ));
    }
    stand_in_build::stage(
        settings,
        sdk.as_ref(),
        &Steps::under(&settings.cache.dir),
        llvm,
        &sources,
        items,
    )
}

fn dist(stage: &mut Stage, manifest: Manifest, key: Option<&SecretKey>) -> Result<()> {
    let scratch = stage.stack.state().join("dist");
    files::remove(&scratch)?;
    let (dir, sums) = (scratch.join("release"), manifest.render()?.1);
    ["SHA256SUMS", release::SBOM].iter().try_for_each(|it| files::write(&dir.join(it), &sums))?;
    let assembled = Assembled { dir, manifest, needs: Vec::new() };
    release::publish(stage, &assembled, key, &scratch).map(drop)
}
