//! Works out which route (hipBLASLt, rocBLAS or our kernels) serves each GPU, from the kernel
//! folders.

use std::collections::BTreeSet;

use serde::Serialize;
use shimforge_base::ui;
use shimforge_rocm::loader::Library;

use crate::gfx::Gfx;
use crate::layout::Stack;
use crate::sdk::{KernelFolder, Sdk};

/// The kernels that the shims would find.
#[derive(Default)]
pub struct Routes {
    pub hipblaslt: KernelFolder,
    pub rocblas: KernelFolder,
    /// The targets of our own code objects.
    pub own: BTreeSet<Gfx>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Row {
    pub gfx: Gfx,
    pub hipblaslt: bool,
    pub rocblas: bool,
    pub own: bool,
    /// The first route that an f16 GEMM tries, as `SHIMFORGE_BLAS_ROUTE` spells it.
    pub gemm: Option<&'static str>,
}

impl Routes {
    /// A kernel pack in the stack wins over the SDK, as it does when a shim loads rocBLAS.
    pub fn of(sdk: Option<&Sdk>, stack: Option<&Stack>) -> Self {
        let private = stack.map(|stack| Sdk::inspect(&stack.root, ""));
        let sources = || private.iter().chain(sdk);
        let rocblas = sources().find(|source| source.rocblas.is_some());
        let hipblaslt = sources().find(|source| {
            source.hipblaslt.is_some() && !Library::Hipblaslt.lacks_kernels(&source.libraries())
        });
        Self {
            hipblaslt: hipblaslt.map(|source| source.hipblaslt_kernels.clone()).unwrap_or_default(),
            rocblas: rocblas.map(|source| source.rocblas_kernels.clone()).unwrap_or_default(),
            own: Gfx::all().filter(|&gfx| stack.is_some_and(|s| s.kernel(gfx).is_file())).collect(),
        }
    }

    pub fn row(&self, gfx: Gfx) -> Row {
        let (hipblaslt, rocblas) = (self.hipblaslt.serves(gfx), self.rocblas.serves(gfx));
        let own = self.own.contains(&gfx);
        let routes = [(hipblaslt, "hipblaslt"), (rocblas, "rocblas"), (own, "own")];
        let gemm = routes.into_iter().find_map(|(serves, name)| serves.then_some(name));
        Row { gfx, hipblaslt, rocblas, own, gemm }
    }
}

impl Row {
    /// Whether a route has kernels for this GPU. None for a route that has no kernel folder.
    pub fn has_kernels(&self, route: &str) -> Option<bool> {
        match route {
            "hipblaslt" => Some(self.hipblaslt),
            // rocSOLVER computes with rocBLAS.
            "rocblas" | "rocsolver" => Some(self.rocblas),
            "own" => Some(self.own),
            _ => None,
        }
    }
}

/// The gfx-by-library table.
pub fn table(rows: &[Row]) -> String {
    let mark = |has: bool| if has { "yes" } else { "-" };
    let line = |row: &Row| {
        let (lt, rocblas, own) = (mark(row.hipblaslt), mark(row.rocblas), mark(row.own));
        [row.gfx.name(), lt, rocblas, own, row.gemm.unwrap_or("none")]
    };
    let header = ["Target", "hipBLASLt", "rocBLAS", "Own kernels", "GEMM route"];
    let lines = [header].into_iter().chain(rows.iter().map(line));
    ui::table(&lines.map(|line| line.map(String::from).into()).collect::<Vec<_>>())
}
