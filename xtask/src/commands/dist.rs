//! `dist`: builds, then packs and signs a release.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::error::{failure, usage};
use shimforge_base::{files, paths, ui};
use shimforge_build::stage::Stage;
use shimforge_build::{pipeline, stage};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Platform;
use shimforge_model::request::SdkChoice;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;
use shimforge_release::release;
use shimforge_release::release::Extras;
use shimforge_release::signing::authenticode::Signer;
use shimforge_release::signing::{SecretKey, secrets};

const EXAMPLES: &str = "\
Examples:
  shimforge dist --sdk rocm-7.2 --zluda release --key release.key
  shimforge dist --key release.key --authenticode codesign.pfx --timestamp URL

Secrets come from the environment: SHIMFORGE_SIGNING_KEY (a key's text, in place of --key),
SHIMFORGE_KEY_PASSWORD and SHIMFORGE_CERTIFICATE_PASSWORD.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Sign with this minisign secret key
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    key: Option<OsString>,
    /// Sign the programs and DLLs in the zip: with a .pfx file through osslsigncode, or with a
    /// stored certificate through signtool
    #[arg(long, value_name = "FILE|THUMBPRINT")]
    authenticode: Option<OsString>,
    /// The RFC 3161 server that dates the Authenticode signatures
    #[arg(long, value_name = "URL", requires = "authenticode", conflicts_with = "offline")]
    timestamp: Option<String>,
    #[command(flatten)]
    extras: Extras,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    // The key is read first, so that a wrong password fails before the build.
    let key = SecretKey::find(args.key.as_deref())?;
    let signer = args.authenticode.as_deref().map(|it| Signer::new(it, args.timestamp.clone()));
    let signer = signer.transpose()?;
    if signer.is_some() && settings.target != Platform::Windows {
        return Err(usage(
            "only Windows files take an Authenticode signature",
            "leave out --authenticode",
        ));
    }
    if args.extras.with_amd_files && settings.sdk.is_none() {
        return Err(usage("--with-amd-files needs an SDK", "name one with --sdk"));
    }
    if key.is_none() && signer.is_none() {
        // This is checked before the build, which would invalidate the stack's own signature.
        let sdk = match &settings.sdk {
            SdkChoice::Pinned { name, .. } => Some(name.as_str()),
            _ => None,
        };
        let name = release::name_of(env!("CARGO_PKG_VERSION"), settings.target, sdk);
        stage::recover(&settings.stack())?;
        release::refuse_to_unsign(&settings.out, &name)?;
    }
    ui::status("Releasing", format_args!("for {}", Gfx::join(&settings.gfx)));
    let source = Source::locate()?;
    release::check_sources(&source)?;
    let needs = Vec::from_iter(signer.as_ref().and_then(Signer::need));
    let built = pipeline::build_from(settings, &source, &needs)?;
    shimforge_build::summary::print(&built)?;

    let mut stage = Stage::open(&built.stack)?;
    if stage.manifest()?.as_ref() != Some(&built.manifest) {
        let changed = format!("another command has changed {}", built.stack.root.display());
        return Err(failure(changed, "run `dist` again"));
    }
    let scratch = built.stack.state().join("dist");
    files::remove(&scratch)?;
    let dir = scratch.join("release");
    let made = release::assemble(settings, &source, &built, args.extras, signer.as_ref(), &dir)
        .and_then(|it| Ok((release::publish(&mut stage, &it, key.as_ref(), &scratch)?, it)));
    let removed = files::remove(&scratch);
    let (published, release) = made?;
    removed?;

    for line in release::describe_omitted(&release.manifest) {
        ui::status("Left out", line);
    }
    if !release.needs.is_empty() {
        ui::status(
            "Needs",
            format_args!("from the driver or the SDK: {}", release.needs.join(", ")),
        );
    }
    let signed = match &published.key_id {
        Some(id) => format!("signed with the key {id}"),
        None => format!("unsigned; add --key FILE or set {}", secrets::KEY),
    };
    let (place, size) = (paths::show(&published.archive), ui::size(published.size));
    ui::status("Finished", format_args!("{place} ({size}), {signed}"));
    if settings.flags.json {
        let mut document = shimforge_build::summary::to_json(&built);
        document["release"] = serde_json::to_value(&published)?;
        document["release"]["needs"] = release.needs.into();
        let omitted = release.manifest.omitted().iter().map(|omitted| omitted.file.path.as_str());
        document["release"]["omitted"] = omitted.collect();
        ui::print_json(&document)?;
    }
    Ok(ExitCode::SUCCESS)
}
