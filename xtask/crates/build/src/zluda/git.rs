//! Runs git for ZLUDA's checkout, with mirrors, logins and options that apply to these commands
//! only.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::Expression;
use shimforge_base::process;
use shimforge_model::cache::Mirror;
use shimforge_model::request::ZludaRequest;

use super::is_local;
use crate::preflight;

pub(super) struct Git<'a> {
    request: &'a ZludaRequest<'a>,
    program: PathBuf,
    /// The PATH for git, extended so that it finds git-lfs.
    path: OsString,
}

pub(super) struct Submodule {
    pub name: String,
    pub path: String,
    pub url: String,
}

/// A web URL with a password or token. A checkout stores the URL without it, since checkouts get
/// cached and copied. Each git command is told to put it back.
pub(super) struct Login<'a> {
    scheme: &'a str,
    user: &'a str,
    host: &'a str,
    path: &'a str,
}

impl<'a> Login<'a> {
    pub(super) fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, host) = authority.rsplit_once('@')?;
        matches!(scheme, "http" | "https").then_some(Self { scheme, user, host, path })
    }

    pub(crate) fn anonymous(&self) -> String {
        format!("{}://{}{}", self.scheme, self.host, self.path)
    }

    /// One rewrite for the URL, and one for its host, where a submodule's relative URL leads. git
    /// takes the longest that fits.
    fn rewrites(&self) -> Vec<String> {
        let Self { scheme, host, .. } = self;
        // `git -c` ends a setting's name at the first `=`.
        let user = self.user.replace('=', "%3D");
        let paths = [self.path, "/"].into_iter().filter(|path| !path.is_empty());
        let rewrite = |path: &str| {
            let escaped = path.replace('=', "%3D");
            format!("url.{scheme}://{user}@{host}{escaped}.insteadOf={scheme}://{host}{path}")
        };
        paths.map(rewrite).collect()
    }
}

impl<'a> Git<'a> {
    pub(super) fn new(request: &'a ZludaRequest<'a>) -> Result<Self> {
        let program = preflight::program(request.tools.config, "git").context("git")?;
        let path =
            preflight::path_with(request.tools.config, std::env::var_os("PATH"), &["git-lfs"])?;
        Ok(Self { request, program, path })
    }

    pub(super) fn command(&self, dir: &Path, args: &[&str]) -> Expression {
        // LLVM's paths pass Windows' 260 characters, and patches are made against LF line ends.
        let mut options =
            vec!["core.longpaths=true", "core.autocrlf=false", "advice.detachedHead=false"];
        if self.request.tools.cache.offline {
            options.push("protocol.allow=never");
        }
        // git lets a submodule come from a local folder only when told to.
        let zluda = &self.request.tools.config.zluda;
        let origin = self.locate(&zluda.repository);
        let places = || [&origin].into_iter().chain(zluda.mirrors.values());
        if places().any(|place| is_local(place)) {
            options.push("protocol.file.allow=always");
        }
        let mirror = match &self.request.tools.cache.mirror {
            Some(Mirror::Url(base)) => Some(base.as_str()),
            _ => None,
        };
        let logins = places().map(String::as_str).chain(mirror).filter_map(Login::of);
        let rewrites = Vec::from_iter(logins.flat_map(|login| login.rewrites()));
        options.extend(rewrites.iter().map(String::as_str));
        let options = options.into_iter().flat_map(|option| ["-c", option]);
        let git = duct::cmd(&self.program, options.chain(args.iter().copied())).dir(dir);
        let git = git
            .env("PATH", &self.path)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_LFS_SKIP_SMUDGE", "1");
        // A hook that runs this tool would otherwise point it at the hook's own repository.
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"]
            .into_iter()
            .fold(git, |git, name| git.env_remove(name))
    }

    pub(super) fn read(&self, dir: &Path, args: &[&str]) -> Result<String> {
        let output = process::output(&format!("git {}", args[0]), &self.command(dir, args))?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// The commit that a repository is at, if it is whole enough to have one. `git_dir` is named
    /// because git would otherwise answer for a repository around a half-made one.
    pub(super) fn head(&self, dir: &Path, git_dir: &str) -> Option<String> {
        let ask = ["--git-dir", git_dir, "--work-tree=.", "rev-parse", "--verify", "HEAD^{commit}"];
        Some(self.read(dir, &ask).ok()?.trim().to_owned())
    }

    pub(crate) fn has_commit(&self, dir: &Path, commit: &str) -> bool {
        self.read(dir, &["cat-file", "-e", &format!("{commit}^{{tree}}")]).is_ok()
    }

    /// Runs a command that may take minutes, with a log and a progress line.
    pub(crate) fn transfer(&self, dir: &Path, args: &[&str]) -> Result<()> {
        let log = self.request.tools.cache.dir.join("logs").join("zluda-git.log");
        process::logged(&format!("git {}", args[0]), &self.command(dir, args), &log)
    }

    /// Where a repository really comes from: `--mirror`, `[zluda.mirrors]`, or its own URL.
    pub(super) fn locate(&self, url: &str) -> String {
        let name = url.trim_end_matches('/').rsplit(['/', '\\', ':']).next().unwrap_or(url);
        let mirrors = &self.request.tools.config.zluda.mirrors;
        let replaced = mirrors
            .iter()
            .rev()
            .find_map(|(from, to)| Some(format!("{to}{}", url.strip_prefix(from)?)));
        match (&self.request.tools.cache.mirror, replaced) {
            (_, Some(replaced)) => replaced,
            _ if is_local(url) => url.to_owned(),
            (Some(Mirror::Url(base)), _) => {
                format!("{}/{name}", base.as_str().trim_end_matches('/'))
            }
            (Some(Mirror::Folder(folder)), _) => {
                let stem = name.trim_end_matches(".git");
                let places = [format!("{stem}.git"), stem.to_owned()].map(|name| folder.join(name));
                places
                    .iter()
                    .find(|place| place.exists())
                    .unwrap_or(&places[0])
                    .display()
                    .to_string()
            }
            (None, _) => url.to_owned(),
        }
    }

    /// What `.gitmodules` lists.
    pub(super) fn submodules(&self, dir: &Path) -> Result<Vec<Submodule>> {
        if !dir.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let listed = self.read(dir, &["config", "--file", ".gitmodules", "--null", "--list"])?;
        let entries: Vec<(&str, &str)> =
            listed.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let submodule = |&(key, path): &(&str, &str)| {
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
            let url = entries.iter().find(|(key, _)| *key == format!("submodule.{name}.url"));
            Some(Submodule {
                name: name.to_owned(),
                path: path.to_owned(),
                url: url.map_or("", |entry| entry.1).to_owned(),
            })
        };
        Ok(entries.iter().filter_map(submodule).collect())
    }
}
