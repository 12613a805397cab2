//! The layout of an SDK that was unpacked from Debian's packages.
//!
//! ```text
//! include/, lib/    as in any SDK, but without the HIP runtime
//! runtime/          AMD's HIP runtime, apart so that the reference device's can take its place
//! glibc/            the C library that the rest was built for
//! packages.json     what it was unpacked from
//! ```

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::files;

use crate::manifest::Package;

pub const RUNTIME: &str = "runtime";
pub const GLIBC: &str = "glibc";
pub const GLIBC_PACKAGE: &str = "libc6";
pub const RECORD: &str = "packages.json";
const RECORD_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    schema_version: u32,
    packages: Vec<Package>,
}

pub fn to_record(packages: &[Package]) -> Result<String> {
    files::to_json(&Record { schema_version: RECORD_VERSION, packages: packages.to_vec() })
}

/// The packages that a folder records: an SDK root, or the apt state that last looked for them.
pub fn packages_in(folder: &Path) -> Vec<Package> {
    let record = files::read_versioned::<Record>(&folder.join(RECORD), RECORD_VERSION);
    record.map(|record| record.packages).unwrap_or_default()
}
