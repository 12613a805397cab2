//! Works out the start record: what `run` would give the application, as far as a file can say it.

use std::path::Path;

use anyhow::Result;
use shimforge_base::ascii;
use shimforge_model::layout::Platform;
use shimforge_model::libraries;
use shimforge_rocm::installed::{self, Record, Sdk, Setting, Variables};

use crate::app::{Part, lower_name};
use crate::launch::{KERNEL_PATHS, REFERENCE_GFX, Setup, gpu, zluda};
use crate::wine::Wine;

/// The SDK and the GPU, which all of an application's records share.
pub fn of_machine(setup: &Setup, target: Platform) -> Result<Record> {
    let sdk = |root: &Path| -> Result<Sdk> {
        // AMD's libraries fail if their path is not ASCII.
        let is_usable = target == Platform::Linux || root.as_os_str().is_ascii();
        let root = if is_usable { root.to_owned() } else { ascii::twin(root)? };
        let root =
            if target == Platform::HOST { root.display().to_string() } else { Wine::path(&root) };
        Ok(Sdk { root, overrides: installed::variable("HIP_PATH") })
    };
    // A value left over from another SDK makes AMD's libraries crash. They need none.
    let mut settings = vec![Setting { set: removed(&KERNEL_PATHS), ..Setting::default() }];
    if let Some(choice) = &setup.choice {
        let mut set = removed(&gpu::VISIBILITY);
        set.insert(gpu::VISIBILITY[0].into(), choice.variable.clone());
        settings.push(Setting { unless_changed: current(&gpu::VISIBILITY[..2]), set });
    }
    settings.extend(setup.emulated.map(|gfx| default(&[REFERENCE_GFX], gfx.name())));
    let sdk = setup.sdk.as_ref().map(|it| sdk(&it.root)).transpose()?;
    Ok(Record { schema_version: installed::SCHEMA_VERSION, sdk, settings, ..Record::default() })
}

/// The variables that this part's clients need.
pub(super) fn settings_for(part: &Part) -> Vec<Setting> {
    let known = || part.clients.iter().filter_map(|client| client.known);
    let has_compiler = part.files.iter().any(|file| libraries::is_compiler(&lower_name(file)))
        || known()
            .any(|known| known.loads.keys().any(|it| libraries::is_compiler(&format!("{it}64_"))));
    let own =
        known().flat_map(|known| &known.variables).map(|(name, value)| default(&[name], value));
    has_compiler
        .then(|| default(&zluda::CAPABILITY, zluda::FOR_COMPILER))
        .into_iter()
        .chain(own)
        .collect()
}

/// Sets the first of `names`, unless the user sets any of them.
fn default(names: &[&str], value: &str) -> Setting {
    Setting { unless_changed: removed(names), set: [(names[0].into(), Some(value.into()))].into() }
}

fn removed(names: &[&str]) -> Variables {
    names.iter().map(|&name| (name.to_owned(), None)).collect()
}

fn current(names: &[&str]) -> Variables {
    names.iter().map(|&name| (name.to_owned(), installed::variable(name))).collect()
}
