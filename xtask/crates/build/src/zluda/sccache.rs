//! A private sccache server for one build.
//!
//! A server reads its store's settings only when it starts, so one that is already running would
//! silently ignore ours.

use std::ffi::OsString;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::Expression;
use serde_json::Value;
use shimforge_base::error::failure;
use shimforge_base::owned::seal;
use shimforge_base::{files, paths, process};
use shimforge_model::request::ZludaRequest;

use crate::preflight;

pub(super) struct Server {
    program: PathBuf,
    env: Vec<(String, OsString)>,
    _log: seal::Log,
}

impl Server {
    /// Starts one if the config has `[zluda.sccache]`, or upstream's `SCCACHE_PATH` is set.
    pub(super) fn start(request: &ZludaRequest, checkout: &Path) -> Result<Option<Self>> {
        let configured = request.tools.config.zluda.sccache.as_ref();
        let program = match std::env::var_os("SCCACHE_PATH").filter(|name| !name.is_empty()) {
            Some(name) => which::which(&name).or_else(|_| paths::from_user(&name))?,
            None if configured.is_some() => {
                preflight::program(request.tools.config, "sccache").context("sccache")?
            }
            None => return Ok(None),
        };
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut env: Vec<(String, OsString)> = vec![
            ("SCCACHE_SERVER_PORT".into(), port.to_string().into()),
            // The final link can outlast the default idle timeout of ten minutes. If this process
            // is killed, the server still ends by itself.
            ("SCCACHE_IDLE_TIMEOUT".into(), "7200".into()),
            // From sccache 0.14, paths under this folder do not count towards a cache key.
            ("SCCACHE_BASEDIRS".into(), checkout.into()),
        ];
        env.extend(
            configured
                .into_iter()
                .flat_map(|sccache| &sccache.env)
                .map(|(name, value)| (name.clone(), value.into())),
        );
        // The output goes to a file: the server inherits it, and would hold a pipe open.
        let log = request.logs.join("sccache.log");
        let server = Self { program, env, _log: seal::Log::start(&log)? };
        files::create_parent(&log)?;
        let start =
            server.command(&["--start-server"]).stdin_null().stderr_to_stdout().stdout_path(&log);
        if !start.unchecked().run().context("cannot start sccache")?.status.success() {
            return Err(failure(
                format!(
                    "sccache did not start\n{}",
                    String::from_utf8_lossy(&files::read(&log)?).trim()
                ),
                "check the store's settings under [zluda.sccache], or remove that table",
            ));
        }
        Ok(Some(server))
    }

    /// Sends a build's Rust, C and C++ through the server.
    pub(crate) fn wrap(&self, build: Expression) -> Expression {
        let names = [
            "SCCACHE_PATH",
            "RUSTC_WRAPPER",
            "CMAKE_C_COMPILER_LAUNCHER",
            "CMAKE_CXX_COMPILER_LAUNCHER",
        ];
        self.with_env(names.into_iter().fold(build, |build, name| build.env(name, &self.program)))
    }

    /// As in `3021 hits, 14 misses`.
    pub(super) fn summary(&self) -> Option<String> {
        let printed =
            process::output("sccache", &self.command(&["--show-stats", "--stats-format=json"]))
                .ok()?;
        let stats: Value = serde_json::from_slice(&printed).ok()?;
        let total = |kind: &str| -> Option<u64> {
            Some(
                stats["stats"][kind]["counts"]
                    .as_object()?
                    .values()
                    .filter_map(Value::as_u64)
                    .sum(),
            )
        };
        Some(format!("{} hits, {} misses", total("cache_hits")?, total("cache_misses")?))
    }

    fn command(&self, args: &[&str]) -> Expression {
        self.with_env(duct::cmd(&self.program, args))
    }

    fn with_env(&self, command: Expression) -> Expression {
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Stopping waits for the uploads that are still under way.
        let _ = process::output("sccache", &self.command(&["--stop-server"]));
    }
}
