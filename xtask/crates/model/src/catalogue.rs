//! Loads the shims' declarations (`shims/*/shim.toml`), from the checkout or from the sources
//! embedded in the tool.

use std::sync::OnceLock;

use anyhow::Result;
use shimforge_base::error::Advise;
pub use shimforge_catalogue::{
    Bench, Catalogue, Check, Library, Memory, Shim, WRAPPERS, function_table, original_of,
};

use crate::source::Source;

/// The catalogue of shims. It is read on the first call, and cached.
pub fn load() -> Result<&'static Catalogue> {
    static LOADED: OnceLock<Catalogue> = OnceLock::new();
    if let Some(loaded) = LOADED.get() {
        return Ok(loaded);
    }
    let read = match Source::carried() {
        [] => Catalogue::read(&Source::in_checkout()?.root),
        carried => Catalogue::parse(carried.iter().filter_map(|&(path, bytes)| {
            let (name, file) = path.strip_prefix("shims/")?.split_once('/')?;
            (file == shimforge_catalogue::FILE).then_some((name, bytes))
        })),
    };
    let read = read.hint("CONTRIBUTING.md describes the keys of shim.toml").bad_usage()?;
    Ok(LOADED.get_or_init(|| read))
}

/// The exports of a shim that only return its "not supported" status, one to a line.
pub fn unimplemented(shim: &Shim) -> Result<String> {
    let list = shim.unimplemented.as_ref().map(|path| shim.path(path, shim.newest()));
    Ok(list.map(|path| Source::read(&path)).transpose()?.unwrap_or_default())
}

/// The functions of one library that a client is known to use, from the `clients.tsv` beside the
/// library's export lists. `client` is how its name starts there.
pub fn used_by(client: &str, shim: &Shim, library: &Library) -> Result<Vec<String>> {
    let exports = shim.path(&library.exports, shim.newest());
    let folder = exports.rsplit_once('/').map_or("", |(folder, _)| folder);
    let function = |line: &str| {
        let mut fields = line.split(['\t', ',']);
        let is_used = fields.clone().any(|field| field.starts_with(client));
        fields.find(|field| is_used && field.starts_with(&library.stem)).map(str::to_owned)
    };
    Ok(Source::read(&format!("{folder}/clients.tsv"))?.lines().filter_map(function).collect())
}
