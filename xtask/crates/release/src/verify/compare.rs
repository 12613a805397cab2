//! How two manifests differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use shimforge_model::gfx::Gfx;
use shimforge_model::manifest::Manifest;

/// A file or an input, with its value on each side that has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// `input` or `file`.
    pub kind: &'static str,
    pub name: String,
    pub here: Option<String>,
    pub there: Option<String>,
}

type Facts = BTreeMap<String, String>;

/// Lists the differences, with the inputs first, since they cause the others. Authenticode
/// signatures and what a release leaves out make no difference, so a release compares equal to the
/// stack that it was made of.
pub fn compare(here: &Manifest, there: &Manifest) -> Result<Vec<Difference>> {
    let both_releases = here.release.is_some() && there.release.is_some();
    let [inputs_here, inputs_there] = [here, there].map(|it| inputs(it, both_releases));
    let [files_here, files_there] = [here, there].map(|it| files(it, both_releases));
    let mut found = differences("input", &inputs_here?, &inputs_there?);
    found.extend(differences("file", &files_here, &files_there));
    Ok(found)
}

fn differences(kind: &'static str, here: &Facts, there: &Facts) -> Vec<Difference> {
    let names: BTreeSet<&String> = here.keys().chain(there.keys()).collect();
    let difference = |name: &String| Difference {
        kind,
        name: name.clone(),
        here: here.get(name).cloned(),
        there: there.get(name).cloned(),
    };
    names.into_iter().map(difference).filter(|it| it.here != it.there).collect()
}

fn inputs(manifest: &Manifest, with_release: bool) -> Result<Facts> {
    let release = manifest.release.as_ref().filter(|_| with_release);
    let document = json!({
        "shimforge": manifest.shimforge,
        "target": manifest.target,
        "gfx": Gfx::join(&manifest.gfx),
        "inputs": serde_json::to_value(&manifest.inputs)?,
        "tools": manifest.tools,
        "release": { "source": release.map(|release| release.source) },
    });
    let mut facts = Facts::new();
    flatten("", &document, &mut facts);
    Ok(facts)
}

/// Names each value by its place in the manifest, as in `inputs.sdk.pins.0.sha256`.
fn flatten(name: &str, value: &Value, facts: &mut Facts) {
    let mut inside = |part: &dyn std::fmt::Display, value| {
        flatten(format!("{name}.{part}").trim_start_matches('.'), value, facts);
    };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| inside(key, value)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, value)| inside(&at, value)),
        Value::Null => {}
        Value::String(text) => drop(facts.insert(name.to_owned(), text.clone())),
        other => drop(facts.insert(name.to_owned(), other.to_string())),
    }
}

fn files(manifest: &Manifest, with_release: bool) -> Facts {
    let release = manifest.release.as_ref();
    let around = release.filter(|_| with_release).into_iter().flat_map(|release| &release.files);
    let omitted = manifest.omitted().iter().map(|omitted| &omitted.file);
    let entries = manifest.files.iter().chain(omitted).chain(around);
    entries
        .map(|entry| {
            let unsigned = release.and_then(|release| release.unsigned.get(&entry.path));
            (entry.path.clone(), unsigned.unwrap_or(&entry.sha256).to_string())
        })
        .collect()
}
