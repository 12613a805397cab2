//! What a build tells the user at its end.

use anyhow::Result;
use serde_json::{Value, json};
use shimforge_base::{paths, ui};

use crate::pipeline::Built;

/// Says what was built, and what was left out.
pub fn print(built: &Built) -> Result<()> {
    let Built { stack, manifest, .. } = built;
    let state = match built.changed {
        0 => "up to date".to_owned(),
        changed => format!("{changed} changed"),
    };
    let (place, count) = (paths::show(&stack.root), manifest.files.len());
    ui::status(
        "Finished",
        format_args!("the {} stack in {place}: {count} files, {state}", stack.target),
    );
    for extra in manifest.extra_files(&stack.root)? {
        ui::warn(format_args!("{extra} is not part of the stack; it was left as it is"));
    }
    for (part, flags) in left_out(built) {
        ui::status("Left out", format_args!("{part}; add {flags}"));
    }
    Ok(())
}

fn left_out(built: &Built) -> Vec<(&'static str, &'static str)> {
    let inputs = &built.manifest.inputs;
    let zluda_flags = match built.stack.target == shimforge_model::layout::Platform::HOST {
        true => "--zluda source or --zluda release",
        false => "--zluda release",
    };
    let sdk = ("AMD's SDK and the hipBLAS forwarders", "--sdk rocm-7.2 or --sdk hip-6.4");
    let zluda = ("ZLUDA, which runs the rest of CUDA", zluda_flags);
    let parts = [inputs.sdk.is_none().then_some(sdk), inputs.zluda.is_none().then_some(zluda)];
    parts.into_iter().flatten().collect()
}

pub fn to_json(built: &Built) -> Value {
    let left_out =
        left_out(built).into_iter().map(|(part, flags)| json!({ "part": part, "flags": flags }));
    json!({
        "out": built.stack.root.to_string_lossy(),
        "manifest": built.stack.manifest().to_string_lossy(),
        "target": built.stack.target,
        "gfx": built.manifest.gfx,
        "sdk_root": built.sdk.as_ref().map(|sdk| sdk.root.to_string_lossy()),
        "files": built.manifest.files.len(),
        "changed": built.changed,
        "ran": built.ran,
        "left_out": left_out.collect::<Vec<_>>(),
    })
}
