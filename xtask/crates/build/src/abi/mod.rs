//! Bridges hipBLAS 2 (ROCm 6) and hipBLAS 3 (ROCm 7), which differ in DLL names and ABI. It finds
//! what an SDK provides and what its clients import, and links the DLLs between the two.
//! `docs/hipblas.md` has the rules.

pub mod bindings;
mod bridge;
mod client;
mod plan;
mod provided;
mod record;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use anyhow::Result;
use serde::Serialize;
use shimforge_base::step::Steps;
use shimforge_base::ui;
use shimforge_model::hipblas::Abi;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::sdk::Sdk;

pub use self::bridge::{Bridge, Kind};
pub use self::client::{Client, Evidence};
pub use self::plan::{Plan, Verdict};
pub use self::provided::{Dll, Provided};
pub(crate) use self::record::remake;
pub use self::record::{remove, write};
use crate::preflight::Llvm;
use crate::stage::Item;

const CHANGED_TABLE: &str = include_str!("../../../../../shims/hipblas/changed.inc");

/// The functions that mean one thing in hipBLAS 2 and another in 3.
static CHANGED: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let rows = CHANGED_TABLE.lines().filter_map(|row| row.strip_prefix("CHANGED("));
    rows.filter_map(|row| row.split(',').next()).collect()
});

/// The one function that hipBLAS 3 added.
const SET_WORKSPACE: &str = "hipblasSetWorkspace";

/// The SDK's math libraries that a client can import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Hipblas,
    HipblasLt,
    Rocblas,
    Rocsolver,
}

impl Family {
    const ALL: [Self; 4] = [Self::Hipblas, Self::HipblasLt, Self::Rocblas, Self::Rocsolver];

    /// The names that AMD has given its DLL.
    fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::Hipblas => &["hipblas.dll", "libhipblas.dll"],
            Self::HipblasLt => &["hipblaslt.dll", "libhipblaslt.dll"],
            Self::Rocblas => &["rocblas.dll"],
            Self::Rocsolver => &["rocsolver.dll"],
        }
    }

    /// The family of a DLL, and its name in lower case.
    fn of_file(name: &str) -> Option<(Self, &'static str)> {
        let mut known = Self::ALL
            .into_iter()
            .flat_map(|family| family.file_names().iter().map(move |&known| (family, known)));
        known.find(|(_, known)| known.eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hipblas => "hipBLAS",
            Self::HipblasLt => "hipBLASLt",
            Self::Rocblas => "rocBLAS",
            Self::Rocsolver => "rocSOLVER",
        })
    }
}

/// The HIP major version in a runtime's file name. HIP 5's has no number.
pub fn runtime_major(file_name: &str) -> Option<u32> {
    let lower = file_name.to_lowercase();
    match lower.strip_prefix("amdhip64")?.strip_suffix(".dll")? {
        "" => Some(5),
        suffix => suffix.strip_prefix('_')?.parse().ok(),
    }
}

/// hipBLAS 3's name for one of hipBLAS 2's `_v2` functions.
fn without_v2(symbol: &str) -> Option<String> {
    let wide = symbol.strip_suffix("_v2_64").map(|stem| format!("{stem}_64"));
    wide.or_else(|| symbol.strip_suffix("_v2").map(str::to_owned))
}

/// The build's step: checks our bindings, and bridges the names that the SDK lacks.
pub fn build(sdk: &Sdk, stack: &Stack, llvm: &Llvm, steps: &Steps) -> Result<Vec<Item>> {
    bindings::check(bindings::COMMITTED, sdk, llvm, steps)?.iter().for_each(ui::note);
    if (stack.target, sdk.target) != (Platform::Windows, Platform::Windows) {
        return Ok(Vec::new());
    }
    bridge::link_all(&Provided::read(sdk)?.other_names(), llvm, steps)
}
