//! Authenticode, through signtool or osslsigncode.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shimforge_base::error::{Advise, usage};
use shimforge_base::{files, paths, process};
use shimforge_binary::pe::Image;
use shimforge_build::preflight;
use shimforge_build::preflight::{Msvc, Need};
use shimforge_model::config::Config;

use super::secrets;

pub struct Signer {
    certificate: Certificate,
    /// An RFC 3161 server.
    timestamp: Option<String>,
}

enum Certificate {
    /// A PKCS#12 file, for osslsigncode. signtool would take its password only as an argument.
    File(PathBuf),
    /// The thumbprint of one in Windows' store or on a token, for signtool.
    Stored(String),
}

impl Signer {
    pub fn new(certificate: &OsStr, timestamp: Option<String>) -> Result<Self> {
        let digits = certificate.to_string_lossy().replace([' ', ':', '\u{200E}'], "");
        let path = paths::from_user(certificate)?;
        let certificate = if path.is_file() {
            Certificate::File(path)
        } else if digits.len() == 40 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Certificate::Stored(digits)
        } else {
            return Err(usage(
                format!("--authenticode: {} is neither a file nor a thumbprint", path.display()),
                "give a .pfx file, or the 40 digits of a certificate in Windows' store",
            ));
        };
        let signer = Self { certificate, timestamp };
        if signer.need().is_none() {
            signtool().bad_usage()?;
        }
        Ok(signer)
    }

    /// The program to install for it, if any.
    pub fn need(&self) -> Option<Need> {
        matches!(self.certificate, Certificate::File(_)).then_some(Need::Program("osslsigncode"))
    }

    /// Signs a program or DLL in place.
    pub fn sign(&self, config: &Config, file: &Path) -> Result<()> {
        let what = format!("signing {}", file.file_name().unwrap_or_default().display());
        let stamp = |flag: &'static str| {
            self.timestamp.iter().flat_map(move |url| [flag.into(), OsString::from(url)])
        };
        match &self.certificate {
            Certificate::File(certificate) => {
                let signed = file.with_added_extension("signed");
                let stdin = if cfg!(windows) { "-" } else { "/dev/stdin" };
                let password = secrets::get(secrets::CERTIFICATE_PASSWORD);
                let mut args = Vec::from(["sign", "-h", "sha256"].map(OsString::from));
                args.extend(["-pkcs12".into(), certificate.into()]);
                args.extend(["-readpass", stdin].map(OsString::from));
                args.extend(stamp("-ts"));
                args.extend(["-in".into(), file.into(), "-out".into(), signed.clone().into()]);
                let command = duct::cmd(preflight::program(config, "osslsigncode")?, args)
                    .stdin_bytes(format!("{}\n", password.unwrap_or_default()));
                process::output(&what, &command).hint(format_args!(
                    "the certificate's password is read from {}",
                    secrets::CERTIFICATE_PASSWORD
                ))?;
                files::rename(&signed, file)?;
            }
            Certificate::Stored(thumbprint) => {
                let mut args =
                    Vec::from(["sign", "/fd", "SHA256", "/sha1", thumbprint].map(OsString::from));
                args.extend(stamp("/tr"));
                args.extend(self.timestamp.iter().flat_map(|_| ["/td".into(), "SHA256".into()]));
                args.push(file.into());
                process::output(&what, &duct::cmd(signtool()?, args))?;
            }
        }
        ensure!(Image::read(file)?.has_signature, "{what} succeeded, but left no signature");
        Ok(())
    }
}

/// Finds signtool on PATH, or else on the PATH of a Visual Studio developer prompt.
fn signtool() -> Result<PathBuf> {
    let in_windows_sdk = || {
        let variables = Msvc::find().ok()?.env;
        let (_, path) = variables.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH"))?;
        which::which_in("signtool", Some(path), ".").ok()
    };
    (which::which("signtool").ok().or_else(in_windows_sdk))
        .context("a thumbprint needs signtool, which was not found")
        .hint("install the Windows SDK, or give --authenticode a .pfx file")
}

/// Whether `signed` is `unsigned` with a signature, and nothing else, added.
pub fn only_adds_signature(unsigned: &[u8], signed: &[u8]) -> bool {
    let word = |bytes: &[u8], at: usize| {
        Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    let compare = || {
        // Signing rewrites these two fields of a 64-bit image's optional header.
        let header = word(unsigned, 0x3C)? + 24;
        let (checksum, directory) = (header + 64, header + 144);
        let (start, size) = (word(signed, directory)?, word(signed, directory + 4)?);
        let same = |range: std::ops::Range<usize>| {
            Some(unsigned.get(range.clone())? == signed.get(range)?)
        };
        Some(
            same(0..checksum)?
                && same(checksum + 4..directory)?
                && same(directory + 8..unsigned.len())?
                && start == unsigned.len().next_multiple_of(8)
                && start + size == signed.len(),
        )
    };
    compare().unwrap_or(false)
}
