//! A CycloneDX 1.6 bill of materials. It has no date, so that it is reproducible.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use shimforge_base::digest::Sha256;
use shimforge_build::crates::Crate;
use shimforge_model::config::Pin;
use shimforge_model::manifest::{Embedded, Manifest, Omitted, Origin, ZludaInput};

use super::Extras;
use super::inside_zluda::{Contents, Project};

const ROOT: &str = "release";
const PURL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(super) fn describe(
    manifest: &Manifest,
    omitted: &[Omitted],
    shipped: &[&str],
    crates: &[Crate],
    in_zluda: Option<&Contents>,
    extras: Extras,
) -> Value {
    let mut others: Vec<Value> = sdk(manifest, extras);
    others.extend(
        manifest.inputs.zluda.as_ref().zip(in_zluda).map(|(input, inside)| zluda(input, inside)),
    );
    others.extend(sourceless(manifest, omitted));
    others.extend(manifest.tools.iter().map(|(name, version)| compiler(name, version)));

    let shipped = crates.iter().filter(|it| shipped.contains(&it.name.as_str()));
    let mut direct: Vec<Value> =
        shipped.map(|it| crate_ref(&it.name, &it.version).into()).collect();
    direct.extend(others.iter().map(|component| component["bom-ref"].clone()));
    let mut dependencies = vec![json!({ "ref": ROOT, "dependsOn": direct })];
    dependencies.extend(crates.iter().map(|it| {
        let needed = it.dependencies.iter().map(|(name, version)| crate_ref(name, version));
        json!({ "ref": crate_ref(&it.name, &it.version), "dependsOn": needed.collect::<Vec<_>>() })
    }));

    let tool = json!({ "type": "application", "name": "shimforge", "version": manifest.shimforge });
    let mut bom = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [tool] },
            "component": {
                "type": "application",
                "bom-ref": ROOT,
                "name": super::name(manifest),
                "version": manifest.shimforge,
                "licenses": [{ "expression": env!("CARGO_PKG_LICENSE") }],
            },
        },
        "components": crates.iter().map(library).chain(others).collect::<Vec<_>>(),
        "dependencies": dependencies,
    });
    bom["serialNumber"] =
        serial_number(Sha256::of(format!("{bom}{}", manifest.inputs.source))).into();
    bom
}

/// A version 8 UUID, which is the kind for one made from a hash.
fn serial_number(digest: Sha256) -> String {
    let bytes = std::array::from_fn(|at| digest.0[at]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid().urn().to_string()
}

fn purl(kind: &str, name: &str, version: &str) -> String {
    let [name, version] = [name, version].map(|part| utf8_percent_encode(part, PURL_ESCAPED));
    format!("pkg:{kind}/{name}@{version}")
}

fn crate_ref(name: &str, version: &str) -> String {
    format!("crate:{name}@{version}")
}

fn hashes(sha256: Sha256) -> Value {
    json!([{ "alg": "SHA-256", "content": sha256 }])
}

fn library(it: &Crate) -> Value {
    let reference = crate_ref(&it.name, &it.version);
    let mut component =
        json!({ "type": "library", "bom-ref": reference, "name": it.name, "version": it.version });
    if let Some(licence) = &it.licence {
        component["licenses"] = json!([{ "expression": licence }]);
    }
    if let Some(checksum) = it.checksum {
        component["purl"] = purl("cargo", &it.name, &it.version).into();
        component["hashes"] = hashes(checksum);
    }
    component
}

fn download(name: &str, pin: &Pin) -> Value {
    json!({
        "type": "library",
        "bom-ref": format!("download:{}:{}", pin.file_name(), pin.sha256.short()),
        "name": name,
        "hashes": hashes(pin.sha256),
        "externalReferences": [{ "type": "distribution", "url": pin.url }],
    })
}

/// Each wheel, installer or package; for an SDK that was a folder, only its version is known.
fn sdk(manifest: &Manifest, extras: Extras) -> Vec<Value> {
    let Some(sdk) = &manifest.inputs.sdk else { return Vec::new() };
    let file = |pin: &Pin| {
        let file_name = pin.file_name();
        let mut component = download(&file_name, pin);
        let mut parts = file_name.strip_suffix(".whl").into_iter().flat_map(|stem| stem.split('-'));
        if let (Some(name), Some(version)) = (parts.next(), parts.next()) {
            component["purl"] =
                purl("pypi", &name.to_lowercase().replace('_', "-"), version).into();
            (component["name"], component["version"]) = (name.into(), version.into());
        }
        component
    };
    let mut components: Vec<Value> = sdk.pins.iter().map(file).collect();
    components.extend(sdk.packages.iter().map(|it| {
        let purl = purl("deb/debian", &it.name, &it.version);
        json!({
            "type": "library", "bom-ref": purl, "name": it.name, "version": it.version,
            "purl": purl, "hashes": hashes(it.sha256),
        })
    }));
    if components.is_empty() {
        let version = sdk.version.as_deref().unwrap_or("unknown");
        components.push(
            json!({ "type": "library", "bom-ref": "sdk", "name": "ROCm", "version": version }),
        );
    }
    for component in &mut components {
        component["properties"] = included(extras.with_amd_files);
    }
    components
}

fn included(is_included: bool) -> Value {
    json!([{ "name": "shimforge:included", "value": is_included.to_string() }])
}

fn zluda(input: &ZludaInput, inside: &Contents) -> Value {
    let patch = |name: &str, sha256: Sha256| {
        json!({
            "name": "shimforge:patch",
            "value": format!("{sha256}  {name}")
        })
    };
    let mut component = match input {
        ZludaInput::Release { pin, patches } => {
            let mut component = download("ZLUDA", pin);
            // GitHub keeps a release's files in a folder that is named after its tag.
            let tag =
                pin.url.split_once("/releases/download/").and_then(|it| it.1.split('/').next());
            component["version"] = tag.map_or_else(|| pin.file_name(), str::to_owned).into();
            component["properties"] = patches.iter().map(|it| patch(&it.name, it.sha256)).collect();
            component
        }
        ZludaInput::Source { repository, commit, changes, patches, .. } => {
            let place = repository.iter().map(|url| json!({ "type": "vcs", "url": url }));
            let applied = (patches.iter().map(|it| patch(&it.name, it.sha256)))
                .chain(changes.map(|digest| patch("uncommitted changes", digest)));
            json!({
                "type": "library",
                "bom-ref": "zluda",
                "name": "ZLUDA",
                "version": commit,
                "externalReferences": place.collect::<Vec<_>>(),
                "properties": applied.collect::<Vec<_>>(),
            })
        }
    };
    component["licenses"] = json!([{ "expression": "Apache-2.0 OR MIT" }]);
    let project = |it: &Project| {
        json!({
            "type": "library", "name": it.name, "copyright": it.holder,
            "licenses": [{ "expression": it.licence }],
        })
    };
    let of_zluda = |it: &Crate| {
        let mut component = library(it);
        component["bom-ref"] = format!("zluda:{}", crate_ref(&it.name, &it.version)).into();
        component
    };
    let prebuilt = |it: &Embedded| {
        json!({
            "type": "file", "name": it.prebuilt, "description": "Prebuilt bitcode",
            "hashes": hashes(it.sha256)
        })
    };
    component["components"] = (inside.projects.iter().map(project))
        .chain(inside.embedded.iter().map(prebuilt))
        .chain(inside.crates.iter().flatten().map(of_zluda))
        .collect();
    component
}

/// The prebuilt files that no component above accounts for.
fn sourceless(manifest: &Manifest, omitted: &[Omitted]) -> Vec<Value> {
    let entries = (manifest.files.iter().map(|entry| (entry, true)))
        .chain(omitted.iter().map(|omitted| (&omitted.file, false)));
    let mut components = Vec::new();
    for (entry, is_included) in entries {
        if let (Some(_), Origin::Prebuilt { from, .. }) =
            (shimforge_build::omitted::Kind::of(entry, manifest), &entry.origin)
        {
            components.push(json!({
                "type": "file",
                "bom-ref": format!("file:{}", entry.path),
                "name": entry.path,
                "description": format!("Prebuilt, from {from}"),
                "hashes": hashes(entry.sha256),
                "properties": included(is_included),
            }));
        }
    }
    components
}

fn compiler(name: &str, version: &str) -> Value {
    json!({
        "type": "application",
        "bom-ref": format!("tool:{name}"),
        "name": name,
        "version": version,
        "scope": "excluded",
    })
}
