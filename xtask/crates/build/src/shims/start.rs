//! Links the start library, which only a Windows stack has.

use anyhow::Result;
use shimforge_base::step::{Artifact, Output};
use shimforge_model::layout::{Platform, START_LIBRARY};

use super::BuildContext;
use super::link::{self, Export, LinkPlan};

pub const PACKAGE: &str = "shimforge-start";

/// `compiled` is the output of [`super::compile`].
pub fn link(context: BuildContext<'_>, compiled: &Output) -> Result<Option<Artifact>> {
    if context.toolchain.target != Platform::Windows {
        return Ok(None);
    }
    let archive = compiled.file(&context.output_of(PACKAGE))?;
    let key = context.key("start").input("link flags", link::RECIPE).input("code", archive.sha256);
    let plan = LinkPlan {
        file_name: START_LIBRARY,
        description: "Starts an installed application",
        interface: 1,
        versions: &[],
        // The export's object file also has `DllMain`, which so wins over the C runtime's.
        exports: &[Export::plain("shimforge_start")],
    };
    let link = |dir: &_| link::library(context.toolchain, &plan, &archive.path, dir);
    Ok(Some(context.steps.run(&key, link)?.file(START_LIBRARY)?.clone()))
}
