//! minisign's keys and signatures.
//!
//! The `minisign` crate reads keys and checks signatures. Its own signatures are randomised, and it
//! cannot sign for DSSE. So signing here is plain Ed25519, which is deterministic.

use std::ffi::OsStr;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_compact as ed25519;
use shimforge_base::error::{Advise, usage};
use shimforge_base::{paths, text};

use super::secrets;

const COMMENT: &str = "untrusted comment:";
const PUBLIC_BYTES: usize = 42;
const SECRET_BYTES: usize = 158;
/// The byte ranges in a secret key: its key derivation function, its id, and its Ed25519 key.
const KDF: std::ops::Range<usize> = 2..4;
const ID: std::ops::Range<usize> = 54..62;
const SEED: std::ops::Range<usize> = 62..94;
const PUBLIC_HALF: std::ops::Range<usize> = 94..126;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    id: [u8; 8],
    key: ed25519::PublicKey,
}

/// A minisign secret key. It has no `Debug`, and no error quotes its text.
pub struct SecretKey {
    id: [u8; 8],
    pair: ed25519::KeyPair,
}

/// The texts of a new secret key and of its public key.
pub fn generate(password: Option<&str>) -> Result<(String, String)> {
    let pair = match password {
        Some(password) => minisign::KeyPair::generate_encrypted_keypair(Some(password.to_owned())),
        None => minisign::KeyPair::generate_unencrypted_keypair(),
    }?;
    let comment = if password.is_some() { "encrypted secret key" } else { "secret key" };
    let secret = pair.sk.to_box(Some(&format!("minisign {comment}")))?.into_string();
    Ok((secret, pair.pk.to_box()?.into_string()))
}

/// Decodes a key. A key file is a comment and a line of base64. A pasted key often loses the
/// comment, or has it on the same line, so the key is the last word.
fn decode(text: &str) -> Option<Vec<u8>> {
    let bytes = BASE64_STANDARD.decode(text.split_whitespace().last()?).ok()?;
    bytes.starts_with(b"Ed").then_some(bytes)
}

/// The file that an argument names. A secret key given in its place must not be echoed.
fn key_file(flag: &str, given: &OsStr) -> Result<PathBuf> {
    let word = given.to_string_lossy();
    if word.contains(COMMENT) || decode(&word).is_some() {
        return Err(usage(
            format!("{flag} takes the name of a file, and was given the text of a key"),
            format_args!(
                "other users can read a command line; put a secret key in a file or in {}",
                secrets::KEY
            ),
        ));
    }
    paths::from_user(given)
}

impl PublicKey {
    /// Reads a key file, or the key itself as `minisign -P` takes it. Returns the file too.
    pub fn from_argument(given: &OsStr) -> Result<(Self, Option<PathBuf>)> {
        if let Ok(key) = Self::parse(&given.to_string_lossy()) {
            return Ok((key, None));
        }
        let path = key_file("--public-key", given)?;
        let key = Self::parse(&text::read(&path).bad_usage()?)
            .with_context(|| format!("cannot use {} as the public key", path.display()))
            .hint("give the .pub file that `keygen` or `minisign -G` wrote");
        Ok((key.bad_usage()?, Some(path)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        match decode(text) {
            Some(bytes) if bytes.len() == PUBLIC_BYTES => Ok(Self {
                id: bytes[2..10].try_into()?,
                key: ed25519::PublicKey::from_slice(&bytes[10..])?,
            }),
            Some(bytes) if bytes.len() == SECRET_BYTES => bail!("it is a secret key"),
            _ => bail!("it is not a minisign public key"),
        }
    }

    /// As `minisign` prints it.
    pub fn id(&self) -> String {
        format!("{:016X}", u64::from_le_bytes(self.id))
    }

    /// Checks the text of a `.minisig` file over `signed`, and returns its trusted comment.
    pub fn verify(&self, signed: &[u8], minisig: &str) -> Result<String> {
        let signature = minisign::SignatureBox::from_string(minisig.trim_start())
            .map_err(|_| anyhow!("it is not a minisign signature, or is cut short"))?;
        let signer = u64::from_le_bytes(signature.keynum().try_into()?);
        ensure!(
            signature.keynum() == self.id,
            "it was made with the key {signer:016X}, not with {}",
            self.id()
        );
        let key = minisign::PublicKey::from_bytes(&[b"Ed", &self.id[..], &self.key[..]].concat())?;
        minisign::verify(&key, &signature, Cursor::new(signed), true, false, true)
            .map_err(|_| anyhow!("it does not match; the file or its signature has changed"))?;
        Ok(signature.trusted_comment()?)
    }

    pub(super) fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        let signature = ed25519::Signature::from_slice(signature);
        signature.and_then(|signature| self.key.verify(message, &signature)).is_ok()
    }
}

impl SecretKey {
    /// The key in the file that `--key` names, else the one in the environment, else none.
    pub fn find(given: Option<&OsStr>) -> Result<Option<Self>> {
        let (name, text) = match (given, secrets::get(secrets::KEY)) {
            (Some(given), _) => {
                let path = key_file("--key", given)?;
                (path.display().to_string(), text::read(&path).bad_usage()?)
            }
            // A CI secret that is not set arrives empty, and must not give an unsigned release.
            (None, Some(text)) => (secrets::KEY.to_owned(), text.to_owned()),
            (None, None) => return Ok(None),
        };
        let key = Self::parse(&text, || password_for(&name))
            .with_context(|| format!("cannot use {name} as the secret key"))
            .hint("a secret key comes from `keygen` or `minisign -G`");
        key.bad_usage().map(Some)
    }

    /// `password` is called only for an encrypted key.
    pub fn parse(text: &str, password: impl FnOnce() -> Result<String>) -> Result<Self> {
        let bytes = match decode(text) {
            Some(bytes) if bytes.len() == SECRET_BYTES => bytes,
            Some(bytes) if bytes.len() == PUBLIC_BYTES => bail!("it is a public key"),
            _ if text.trim().is_empty() => bail!("it is empty"),
            _ => bail!("it is not a minisign secret key, or is cut short"),
        };
        // `minisign -G -W` leaves the checksum at zero, which the crate takes for damage. So an
        // unencrypted key is checked below, by deriving its public half.
        let bytes = if bytes[KDF] == [0, 0] { bytes } else { decrypt(&bytes, password()?)? };
        let seed = ed25519::Seed::from_slice(&bytes[SEED])?;
        ensure!(seed.iter().any(|&byte| byte != 0), "it is damaged");
        let pair = ed25519::KeyPair::from_seed(seed);
        ensure!(pair.pk[..] == bytes[PUBLIC_HALF], "it is damaged");
        Ok(Self { id: bytes[ID].try_into()?, pair })
    }

    pub fn public(&self) -> PublicKey {
        PublicKey { id: self.id, key: self.pair.pk }
    }

    /// The text of a `.minisig` file for a file. `comment` is signed too.
    pub fn sign_file(&self, path: &Path, comment: &str) -> Result<String> {
        let mut hasher = blake2b_simd::State::new();
        std::fs::File::open(path)
            .and_then(|mut file| std::io::copy(&mut file, &mut hasher))
            .with_context(|| format!("cannot read {}", path.display()))?;
        let signature = self.sign(hasher.finalize().as_bytes());
        let with_comment = self.sign(&[&signature[..], comment.as_bytes()].concat());
        Ok(format!(
            "{COMMENT} signature from the minisign key {}\n{}\ntrusted comment: {comment}\n{}\n",
            self.public().id(),
            BASE64_STANDARD.encode([b"ED", &self.id[..], &signature[..]].concat()),
            BASE64_STANDARD.encode(with_comment),
        ))
    }

    pub(super) fn sign(&self, message: &[u8]) -> [u8; 64] {
        *self.pair.sk.sign(message, None)
    }
}

fn decrypt(bytes: &[u8], password: String) -> Result<Vec<u8>> {
    let text = format!("{COMMENT}\n{}\n", BASE64_STANDARD.encode(bytes));
    let key = minisign::SecretKey::from_box(text.into(), Some(password));
    Ok(key.map_err(|_| anyhow!("the password is wrong, or the key is damaged"))?.to_bytes())
}

fn password_for(name: &str) -> Result<String> {
    if let Some(password) = secrets::get(secrets::KEY_PASSWORD) {
        return Ok(password.to_owned());
    }
    secrets::ask(&format!("Password for {name}: "))?
        .with_context(|| format!("it has a password, and {} is not set", secrets::KEY_PASSWORD))
}
