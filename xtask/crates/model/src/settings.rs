//! What a command was asked to do: the config, the flags over it, and the host's defaults.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;
use shimforge_base::error::{Advise, usage};
use shimforge_base::{paths, text};
use url::Url;

use crate::cache::{Cache, Mirror};
use crate::catalogue::{self, Catalogue};
use crate::config::Config;
use crate::flags::Flags;
use crate::gfx::Gfx;
use crate::layout::{MANIFEST, Platform, Stack};
use crate::request::{SdkChoice, SdkRequest, ToolsRequest, ZludaChoice, ZludaRequest};
use crate::source::Source;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The flags as given, for the boolean switches and to tell an explicit choice from a default.
    pub flags: Flags,
    pub config: Config,
    pub catalogue: &'static Catalogue,
    pub sdk: SdkChoice,
    /// Why `sdk` was chosen, as a clause that follows "because" in messages.
    pub sdk_reason: &'static str,
    /// Whether `sdk` came from what the stack was last built with.
    pub follows_stack: bool,
    pub zluda: ZludaChoice,
    pub gfx: Vec<Gfx>,
    pub target: Platform,
    pub out: PathBuf,
    pub cache: Cache,
}

impl Settings {
    pub fn resolve(flags: Flags) -> Result<Self> {
        let own_config = flags.config.as_ref().map(paths::from_user).transpose()?;
        let config = Config::load(&Source::toolchain_toml()?, own_config.as_deref())?;
        let by_host = |windows| OsStr::new(if cfg!(windows) { windows } else { "none" });
        Ok(Self {
            sdk: sdk_choice(flags.sdk.as_deref().unwrap_or(by_host("rocm-7.2")), &config)?,
            sdk_reason: if flags.sdk.is_some() { "--sdk names it" } else { "it is the default" },
            follows_stack: false,
            zluda: zluda_choice(flags.zluda.as_deref().unwrap_or(by_host("source")))?,
            gfx: match &flags.gfx {
                Some(list) => Gfx::parse_list(list).map_err(|error| {
                    usage(format!("--gfx: {error}"), "docs/porting.md lists each card's target")
                })?,
                None => config.gfx.clone(),
            },
            target: flags.target.unwrap_or(Platform::Windows),
            out: flags.out.as_ref().map_or_else(default_out, paths::from_user)?,
            cache: Cache::new(
                flags.cache.as_ref().map_or_else(paths::default_cache, paths::from_user)?,
                flags.mirror.as_deref().map(mirror).transpose()?,
                flags.offline,
                config.limits,
            ),
            catalogue: catalogue::load()?,
            config,
            flags,
        })
    }

    /// Keeps a build out of the release that the tool runs from, unless `--out` names it. Building
    /// there would replace the release's signed files.
    pub fn spare_own_release(&mut self) -> Result<()> {
        if self.flags.out.is_none() {
            self.out = built_out()?;
        }
        Ok(())
    }

    /// A release is for people who cannot compile, so it has every Radeon's target unless the user
    /// has given a list.
    pub fn cover_every_radeon(&mut self) {
        if self.flags.gfx.is_none() && !self.config.has_users_gfx {
            self.gfx.extend(Gfx::radeons());
            self.gfx.sort();
            self.gfx.dedup();
        }
    }

    pub fn tools(&self) -> ToolsRequest<'_> {
        let may_install = self.flags.install_tools;
        ToolsRequest { config: &self.config, cache: &self.cache, may_install }
    }

    pub fn sdk_request(&self) -> SdkRequest<'_> {
        SdkRequest {
            choice: &self.sdk,
            reason: self.sdk_reason,
            is_named: self.flags.sdk.is_some(),
            gfx: &self.gfx,
            accepts_licence: self.flags.accept_licence,
            config: &self.config,
            cache: &self.cache,
        }
    }

    pub fn zluda_request(&self) -> ZludaRequest<'_> {
        let (target, logs, tools) = (self.target, self.stack().logs(), self.tools());
        ZludaRequest {
            choice: &self.zluda,
            sdk: &self.sdk,
            target,
            catalogue: self.catalogue,
            logs,
            tools,
        }
    }

    /// The stack that a build writes.
    pub fn stack(&self) -> Stack {
        Stack { root: self.out.clone(), target: self.target }
    }
}

/// The default for `--out`: the unpacked release that the tool runs from, or else `target/stack`.
fn default_out() -> Result<PathBuf> {
    let program = std::env::current_exe().unwrap_or_default();
    match program.parent().filter(|folder| folder.join(MANIFEST).is_file()) {
        Some(release) => Ok(release.to_owned()),
        None => built_out(),
    }
}

fn built_out() -> Result<PathBuf> {
    paths::from_user(Source::checkout().unwrap_or_default().join("target/stack"))
}

fn sdk_choice(given: &OsStr, config: &Config) -> Result<SdkChoice> {
    let word = given.to_string_lossy();
    let names = || config.sdk.keys().map(String::as_str).chain(["auto", "none"]);
    match names().find(|name| name.eq_ignore_ascii_case(word.trim())) {
        Some("none") => Ok(SdkChoice::None),
        Some("auto") => Ok(SdkChoice::Auto),
        Some(name) => Ok(SdkChoice::configured(config, name).expect("it is a key of [sdk]")),
        None => folder("--sdk", given, &names().collect::<Vec<_>>()).map(SdkChoice::Folder),
    }
}

fn zluda_choice(given: &OsStr) -> Result<ZludaChoice> {
    match given.to_string_lossy().trim().to_lowercase().as_str() {
        "none" => Ok(ZludaChoice::None),
        "source" => Ok(ZludaChoice::Source),
        "release" => Ok(ZludaChoice::Release),
        _ => folder("--zluda", given, &["source", "release", "none"]).map(ZludaChoice::Checkout),
    }
}

fn folder(flag: &str, given: &OsStr, names: &[&str]) -> Result<PathBuf> {
    let path = paths::from_user(given)?;
    if path.is_dir() {
        return Ok(path);
    }
    let word = given.to_string_lossy();
    let nearest = text::nearest(&word, names.iter().copied()).unwrap_or_default();
    let advice = match word.contains(['/', '\\']) {
        true => "check the path".to_owned(),
        false => format!("the nearest name is `{nearest}`"),
    };
    Err(usage(format!("{flag}: `{word}` is not a folder, nor one of {}", names.join(", ")), advice))
}

fn mirror(given: &OsStr) -> Result<Mirror> {
    let text = given.to_string_lossy();
    let path = if text.contains("://") {
        let url = Url::parse(text.trim().trim_matches('"')).hint("check --mirror").bad_usage()?;
        match (url.scheme(), url.to_file_path()) {
            ("http" | "https", _) => return Ok(Mirror::Url(url)),
            ("file", Ok(path)) => path,
            _ => {
                return Err(usage("--mirror is not an https or http URL", "give one, or a folder"));
            }
        }
    } else {
        paths::from_user(given)?
    };
    if !path.is_dir() {
        return Err(usage(
            format!("--mirror: {} is not a folder", path.display()),
            "give the folder that holds the pinned files, or a URL",
        ));
    }
    Ok(Mirror::Folder(path))
}
