//! `verify`: checks a stack, a release or a checksum file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, usage};
use shimforge_base::{files, paths, text, ui};
use shimforge_model::layout::{CHECKSUMS, MANIFEST, SIGNATURE};
use shimforge_model::manifest::Manifest;
use shimforge_model::settings::Settings;
use shimforge_release::signing::PublicKey;
use shimforge_release::verify;
use shimforge_release::verify::{Report, Subject, checksums};

const EXAMPLES: &str = "\
Examples:
  shimforge verify                                       the stack in --out
  shimforge verify release.zip --public-key release.pub  a download and its signatures
  shimforge verify release.zip --rebuild                 build it again, and compare
  shimforge verify --against manifests/default.json      name each input and file that differs
  shimforge verify assets.sha256 --root D:\\downloads     a GNU, BSD or CUDA-for-AMD-Windows list";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A stack's folder, an archive or a checksum file [default: --out]
    path: Option<OsString>,
    /// Check the signature too, with this minisign public key
    #[arg(long, value_name = "FILE")]
    public_key: Option<OsString>,
    /// Compare with another manifest, stack or release
    #[arg(long, value_name = "MANIFEST")]
    against: Option<OsString>,
    /// Build it again from this tool's sources, in an empty folder, and compare
    #[arg(long)]
    rebuild: bool,
    /// The folder that a checksum file's names start from [default: its own]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["against", "rebuild"])]
    root: Option<OsString>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let mut path = args.path.as_ref().map_or(Ok(settings.out.clone()), paths::from_user)?;
    let key = args.public_key.as_deref().map(PublicKey::from_argument).transpose()?;
    let (key, key_file) = key.map_or((None, None), |(key, file)| (Some(key), file));
    let other = args.against.as_ref().map(|other| manifest_at(settings, &paths::from_user(other)?));
    let other = other.transpose()?;
    // A folder of downloads has `SHA256SUMS` and no manifest. A stack that has lost its manifest
    // still fails, since its `SHA256SUMS` lists the manifest.
    let has = |name: &str| path.join(name).is_file();
    if has(CHECKSUMS) && !has(MANIFEST) && other.is_none() && !args.rebuild {
        path.push(CHECKSUMS);
    }

    let report = match Subject::open(settings, &path)? {
        Some(subject) => {
            refuse_bundled_key(key_file.as_deref(), &subject.root)?;
            if key.is_none() && subject.root.join(SIGNATURE).exists() {
                ui::note("the signature was not checked; add --public-key FILE");
            }
            let mut report = subject.check(key.as_ref())?;
            if let Some(other) = &other {
                report.differences = verify::compare(&subject.manifest, other)?;
            }
            if args.rebuild && report.found.is_empty() && report.signatures.iter().all(|it| it.good)
            {
                report.not_reproduced = verify::rebuild(settings, &subject)?;
            }
            report
        }
        None if other.is_some() || args.rebuild => {
            return Err(usage(
                format!("{} is neither a stack nor an archive of one", path.display()),
                "--against and --rebuild need one",
            ));
        }
        None => check_list(&path, args.root.as_ref(), key.as_ref())?,
    };
    conclude(settings, args, &path, &report)
}

fn conclude(settings: &Settings, args: &Args, path: &Path, report: &Report) -> Result<ExitCode> {
    let failure = report.failure(&paths::show(path));
    if settings.flags.json {
        let mut document = serde_json::to_value(report)?;
        document["path"] = path.to_string_lossy().into();
        document["passed"] = failure.is_none().into();
        ui::print_json(&document)?;
    } else if !report.table().is_empty() {
        ui::print(report.table());
    }
    if let Some(failure) = failure {
        return Err(failure);
    }
    if !report.omitted.is_empty() {
        let (first, count) = (&report.omitted[0], report.omitted.len());
        ui::note(format_args!(
            "not checked until fetched: {count} left out, starting with {first}"
        ));
    }
    let mut summary = format!("{}: {} files match", paths::show(path), report.files);
    summary.extend(args.against.is_some().then_some(", as does the other manifest"));
    summary.extend(args.rebuild.then_some(", and a rebuild gives the same bytes"));
    ui::status("Verified", summary);
    Ok(ExitCode::SUCCESS)
}

/// A manifest by itself, or the one in a stack or an archive.
fn manifest_at(settings: &Settings, path: &Path) -> Result<Manifest> {
    Subject::open(settings, path)?.map_or_else(|| Manifest::read(path), |it| Ok(it.manifest))
}

fn refuse_bundled_key(key_file: Option<&Path>, root: &Path) -> Result<()> {
    let Some(file) = key_file else { return Ok(()) };
    let real = |path: &Path| dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if real(file).starts_with(real(root)) {
        return Err(usage(
            format!("{} lies among the files that it would vouch for", file.display()),
            "whoever changed them could replace it too; get the key from the publisher, and keep \
             it outside this folder",
        ));
    }
    Ok(())
}

fn check_list(path: &Path, root: Option<&OsString>, key: Option<&PublicKey>) -> Result<Report> {
    let bytes = files::read(path)?;
    let lines = (text::decode(&bytes).and_then(|text| checksums::parse(&text)))
        .with_context(|| format!("cannot read {} as a checksum file", path.display()))
        .hint(checksums::FORMS)?;
    let own = path.parent().unwrap_or(path).to_owned();
    let has_any = |dir: &PathBuf| lines.iter().any(|line| line.locate(dir).is_some());
    let root = match root {
        Some(root) => paths::from_user(root)?,
        // sha256sum resolves names from the current folder, so that is tried too.
        None => [own.clone(), std::env::current_dir()?].into_iter().find(has_any).unwrap_or(own),
    };
    if !has_any(&root) {
        ui::note(format_args!(
            "none of its files is in {}; --root names their folder",
            root.display()
        ));
    }
    let found = checksums::check(&lines, &root)?;
    let mut report = Report { files: lines.len(), found, ..Report::default() };
    if let Some(key) = key {
        report.check_signature(path, &bytes, key);
    }
    Ok(report)
}
