//! The files of a stack that can be installed, and which of them go with a library.

use std::collections::BTreeSet;
use std::path::Path;

use shimforge_base::owned::Content;
use shimforge_base::paths;
use shimforge_model::catalogue::{Catalogue, WRAPPERS};
use shimforge_model::driver;
use shimforge_model::layout::{Platform, START_LIBRARY, Stack};
use shimforge_model::manifest::{Entry, Manifest};

use super::Payload;
use crate::app;

pub struct Supply {
    pub(super) target: Platform,
    pub(super) catalogue: &'static Catalogue,
    files: Vec<Payload>,
}

/// What one folder is to get.
#[derive(Clone, Default)]
pub(super) struct Order {
    /// In lower case.
    pub libraries: BTreeSet<String>,
    pub is_whole: bool,
    /// Whether its application loads every DLL in the folder.
    pub is_all_loaded: bool,
    pub has_start_library: bool,
}

impl Supply {
    pub fn new(stack: &Stack, manifest: &Manifest, catalogue: &'static Catalogue) -> Self {
        let shipped = format!("{}/", stack.target.folder());
        let payload =
            |entry: &Entry| Some(payload(entry.path.strip_prefix(&shipped)?, &stack.root, entry));
        Self {
            target: stack.target,
            catalogue,
            files: manifest.files.iter().filter_map(payload).collect(),
        }
    }

    /// The file of this name, in any letter case.
    pub(super) fn get(&self, name: &str) -> Option<&Payload> {
        self.files.iter().find(|file| file.name.eq_ignore_ascii_case(name))
    }

    /// Whether it has one of CUDA's libraries of this name, to put in the place of NVIDIA's.
    pub(super) fn replaces(&self, name: &str) -> bool {
        let is_cudas =
            app::is_cuda_library(self.catalogue, name) || self.catalogue.library_of(name).is_some();
        is_cudas && self.get(name).is_some_and(|file| !file.wraps)
    }

    pub(super) fn wraps(&self, name: &str) -> bool {
        self.get(name).is_some_and(|file| file.wraps)
    }

    pub fn driver(&self) -> Option<&'static str> {
        [driver::DLL, driver::SHARED_OBJECT].into_iter().find(|name| self.get(name).is_some())
    }

    /// Whether its libraries read a start record. Those of older Windows stacks do not.
    pub fn reads_records(&self) -> bool {
        self.target == Platform::Linux || self.get(START_LIBRARY).is_some()
    }

    pub(super) fn fill(&self, order: &Order) -> Vec<Payload> {
        let mut shims = Vec::from_iter(
            order.libraries.iter().filter_map(|name| Some(self.catalogue.library_of(name)?.0)),
        );
        shims.retain(|shim| shim.wraps.is_none());
        let is_wanted = |file: &&Payload| {
            let name = file.name.to_lowercase();
            // `32/` has ZLUDA's launcher and driver for 32-bit programs, which work only together.
            let is_launchers = name.ends_with(".exe")
                || ["zluda", "trace/", "32/", "shimforge"]
                    .iter()
                    .any(|start| name.starts_with(start));
            // A bridge or a kernel pack loads only beside an SDK.
            let is_pack = name.starts_with("rocblas");
            if name == START_LIBRARY {
                return order.has_start_library;
            } else if is_launchers || order.is_all_loaded && (is_pack || name.contains("hipblas")) {
                return false;
            }
            let is_needed = match name.strip_prefix("kernels/").map(|rest| rest.split_once('/')) {
                Some(Some((owner, _))) => shims.iter().any(|shim| shim.name == owner),
                Some(None) => !shims.is_empty(),
                // ZLUDA's driver has a companion with a longer name.
                None if name.starts_with(driver::DLL.trim_end_matches(".dll")) => {
                    order.libraries.contains(driver::DLL)
                }
                None => order.libraries.contains(&name) || is_pack && !shims.is_empty(),
            };
            order.is_whole || file.wraps || is_needed
        };
        self.files.iter().filter(is_wanted).cloned().collect()
    }
}

/// A file of the stack at `root`, whose path in `bin` or `lib` is `name`.
fn payload(name: &str, root: &Path, entry: &Entry) -> Payload {
    // A link that points outside its folder would reach a file of the application's, so it is
    // copied.
    let link = entry.link.clone().filter(|it| paths::is_confined(it) && !it.contains('/'));
    let copy = || Content::Copy(root.join(&entry.path), entry.sha256);
    let wrapper = name.strip_prefix(WRAPPERS).and_then(|rest| rest.strip_prefix('/'));
    let (name, wraps) = (wrapper.unwrap_or(name).to_owned(), wrapper.is_some());
    Payload { name, content: link.map_or_else(copy, Content::Link), wraps }
}
