//! `keygen`: makes a minisign key pair.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;
use shimforge_base::error::{failure, usage};
use shimforge_base::{files, paths, ui};
use shimforge_model::settings::Settings;
use shimforge_release::signing;
use shimforge_release::signing::{PublicKey, secrets};

const DEFAULT_NAME: &str = "shimforge.key";

const EXAMPLES: &str = "\
Examples:
  shimforge keygen release.key              writes release.key and release.pub
  shimforge keygen ci.key --no-password     for a CI secret

The password comes from SHIMFORGE_KEY_PASSWORD, or else from the terminal. With neither,
--no-password must be given.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The secret key's file or folder; the public key goes beside it, as .pub
    /// [default: shimforge.key, here or in --out]
    file: Option<OsString>,
    /// Leave the secret key unencrypted
    #[arg(long)]
    no_password: bool,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let mut secret = match (&args.file, &settings.flags.out) {
        (Some(file), _) => paths::from_user(file)?,
        (None, Some(_)) => settings.out.join(DEFAULT_NAME),
        (None, None) => paths::from_user(DEFAULT_NAME)?,
    };
    if secret.is_dir() {
        secret.push(DEFAULT_NAME);
    }
    let public = secret.with_extension("pub");
    if public == secret {
        return Err(usage("the secret key's name ends in .pub", "name it as in release.key"));
    }
    if let Some(taken) = [&secret, &public].into_iter().find(|it| it.symlink_metadata().is_ok()) {
        return Err(failure(
            format!("{} exists, and a key is never replaced", taken.display()),
            "give another name, or move that file away",
        ));
    }

    let password = if args.no_password { None } else { Some(new_password()?) };
    let (secret_text, public_text) = signing::generate(password.as_deref())?;
    write_private(&secret, &secret_text)?;
    files::write_atomic(&public, &public_text)?;

    let id = PublicKey::parse(&public_text)?.id();
    ui::status("Wrote", format_args!("the secret key {id} to {}", paths::show(&secret)));
    ui::status("Wrote", format_args!("its public key, to publish, to {}", paths::show(&public)));
    if settings.flags.json {
        ui::print_json(&json!({
            "secret_key": secret.to_string_lossy(),
            "public_key": public.to_string_lossy(),
            "key_id": id,
            "encrypted": password.is_some(),
        }))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn new_password() -> Result<String> {
    let password = match secrets::get(secrets::KEY_PASSWORD) {
        Some(password) => Some(password.to_owned()),
        None => {
            let first = secrets::ask("Password for the new key: ")?;
            if first != secrets::ask("Once more: ")? {
                return Err(failure("the two passwords differ", "run the command again"));
            }
            first
        }
    };
    let cause = match password {
        Some(password) if !password.is_empty() => return Ok(password),
        Some(_) => "the password is empty",
        None => "a key needs a password, and there is no terminal to ask for one",
    };
    Err(usage(cause, format_args!("put one in {}, or add --no-password", secrets::KEY_PASSWORD)))
}

/// Writes the secret key through a temporary file, which only its owner can read, and which is
/// renamed only once it is complete.
fn write_private(path: &Path, text: &str) -> Result<()> {
    files::create_parent(path)?;
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
