//! Secrets that arrive in the environment.
//!
//! A build runs compilers and other people's build scripts, which would inherit them. So they are
//! moved out of the environment before anything else happens.

use std::env;
use std::io::{self, IsTerminal};
use std::sync::OnceLock;

use anyhow::{Context, Result};

/// The text of a minisign secret key.
pub const KEY: &str = "SHIMFORGE_SIGNING_KEY";
pub const KEY_PASSWORD: &str = "SHIMFORGE_KEY_PASSWORD";
pub(crate) const CERTIFICATE_PASSWORD: &str = "SHIMFORGE_CERTIFICATE_PASSWORD";

static TAKEN: OnceLock<Vec<(&str, String)>> = OnceLock::new();

/// Moves the secrets out of the environment, for [`get`] to return.
///
/// # Safety
///
/// The process must have only one thread.
pub unsafe fn take_from_environment() {
    let take = |name| {
        let value = env::var_os(name)?;
        // SAFETY: the caller promises that no other thread can be reading the environment.
        unsafe { env::remove_var(name) };
        Some((name, value.to_string_lossy().into_owned()))
    };
    TAKEN.get_or_init(|| {
        [KEY, KEY_PASSWORD, CERTIFICATE_PASSWORD].into_iter().filter_map(take).collect()
    });
}

/// The value that a secret variable had at start-up. An empty value is `Some("")`.
pub fn get(name: &str) -> Option<&'static str> {
    TAKEN.get()?.iter().find(|(taken, _)| *taken == name).map(|(_, value)| value.as_str())
}

/// Asks for a password without showing it. Without a terminal there is no answer.
pub fn ask(prompt: &str) -> Result<Option<String>> {
    let ask = || rpassword::prompt_password(prompt).context("cannot read the password");
    (io::stdin().is_terminal() && io::stderr().is_terminal()).then(ask).transpose()
}
