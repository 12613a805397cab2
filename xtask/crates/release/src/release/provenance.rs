//! An in-toto statement with the SLSA v1 provenance predicate.
//!
//! The build describes itself, so this shows who signed a release, not that a platform watched it
//! being built. It claims no SLSA level.

use std::env;

use serde_json::{Value, json};
use shimforge_base::digest::Sha256;
use shimforge_base::host::Host;
use shimforge_base::process;
use shimforge_model::config::Pin;
use shimforge_model::manifest::{Manifest, ZludaInput};
use shimforge_model::source::Source;

use super::Extras;

/// The SLSA `buildType`, which `docs/releases.md` defines.
const BUILD_TYPE: &str = "urn:shimforge:dist:v1";
const LOCAL_BUILDER: &str = "urn:shimforge:builder:local";

/// The provenance statement for a zip. `manifest` is the one inside the release.
pub(super) fn statement(manifest: &Manifest, zip_name: &str, zip: Sha256) -> Value {
    let resource = |name: &str, sha256| json!({ "name": name, "digest": { "sha256": sha256 } });
    let mut subjects = vec![resource(zip_name, zip)];
    subjects.extend(manifest.files.iter().map(|entry| resource(&entry.path, entry.sha256)));

    let Manifest { inputs, release, .. } = manifest;
    let mut resolved = vec![resource("shim sources", inputs.source)];
    resolved.extend(release.as_ref().map(|release| resource("all sources", release.source)));
    resolved.extend(commit());
    resolved.extend(inputs.sdk.iter().flat_map(|sdk| &sdk.pins).map(download));
    let packages = inputs.sdk.iter().flat_map(|sdk| &sdk.packages);
    resolved.extend(packages.map(|it| resource(&format!("{} {}", it.name, it.version), it.sha256)));
    match &inputs.zluda {
        Some(ZludaInput::Release { pin, .. }) => resolved.push(download(pin)),
        Some(ZludaInput::Source { repository, commit, changes, patches, .. }) => {
            let mut zluda = json!({ "name": "ZLUDA", "digest": { "gitCommit": commit } });
            if let Some(repository) = repository {
                zluda["uri"] = format!("git+{repository}@{commit}").into();
            }
            resolved.push(zluda);
            resolved.extend(changes.map(|digest| resource("uncommitted changes to ZLUDA", digest)));
            resolved.extend(patches.iter().map(|patch| resource(&patch.name, patch.sha256)));
        }
        None => {}
    }

    let extras = Extras::of(manifest);
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {
                    "target": manifest.target,
                    "gfx": manifest.gfx,
                    "profile": inputs.profile,
                    "sdk": inputs.sdk,
                    "zluda": inputs.zluda,
                    "withAmdFiles": extras.with_amd_files,
                    "withSourceless": extras.with_sourceless,
                    "authenticode": release.as_ref().is_some_and(|it| !it.unsigned.is_empty()),
                },
                "internalParameters": {
                    "host": { "system": Host::here().system, "architecture": env::consts::ARCH },
                    "rustTarget": inputs.rust_target,
                    "tools": manifest.tools,
                },
                "resolvedDependencies": resolved,
            },
            "runDetails": run_details(&manifest.shimforge),
        },
    })
}

fn download(pin: &Pin) -> Value {
    json!({ "name": pin.file_name(), "uri": pin.url, "digest": { "sha256": pin.sha256 } })
}

/// The checkout's commit, where there is a checkout and a git.
fn commit() -> Option<Value> {
    let root = Source::checkout().filter(|root| root.join(".git").exists())?;
    let git = |args: &[&str]| process::output("git", &duct::cmd("git", args).dir(&root)).ok();
    let commit = String::from_utf8(git(&["rev-parse", "HEAD"])?).ok()?;
    let modified = !git(&["--no-optional-locks", "status", "--porcelain"])?.is_empty();
    Some(json!({
        "name": "shimforge",
        "digest": { "gitCommit": commit.trim() },
        "annotations": { "modified": modified },
    }))
}

fn run_details(version: &str) -> Value {
    let github = || {
        let get = |name: &str| env::var(format!("GITHUB_{name}")).ok();
        let (server, repository) = (get("SERVER_URL")?, get("REPOSITORY")?);
        let (run, attempt) = (get("RUN_ID")?, get("RUN_ATTEMPT")?);
        let invocation = format!("{server}/{repository}/actions/runs/{run}/attempts/{attempt}");
        Some((format!("{server}/{}", get("WORKFLOW_REF")?), json!({ "invocationId": invocation })))
    };
    let (id, metadata) = github().unwrap_or_else(|| (LOCAL_BUILDER.to_owned(), json!({})));
    json!({ "builder": { "id": id, "version": { "shimforge": version } }, "metadata": metadata })
}
