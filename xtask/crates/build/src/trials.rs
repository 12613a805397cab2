//! Compiles and links tiny trial programs, so that a broken tool stops the build in seconds.
//! ZLUDA's C++ has a trial of its own, in `zluda::compiler`.

use std::path::Path;

use anyhow::{Context, Result};
use duct::cmd;
use shimforge_base::error::Advise;
use shimforge_base::step::{Key, Steps};
use shimforge_base::{files, process};
use shimforge_model::gfx::Gfx;

use crate::kernels;
use crate::preflight::Toolchain;

const KERNEL: &str = "extern \"C\" __attribute__((global)) void trial(float *x) { *x += 1; }\n";
const PROGRAM: &str = "#include <stdio.h>\nint main(void) { return puts(\"trial\") < 0; }\n";

/// Tools that have passed are not tried again while they stay the same.
pub(crate) fn run(toolchain: &Toolchain, gfx: Gfx, work: &Path) -> Result<()> {
    let key = Key::new(format!("trial programs for {}", toolchain.target))
        .input("tools", format_args!("{:?}", toolchain.versions()))
        .input("paths", format_args!("{:?}", toolchain.llvm));
    let tried = Steps::under(work).run(&key, |dir| {
        let llvm = &toolchain.llvm;
        let unable = |job| format!("{} cannot {job}", llvm.clang.display());
        files::write(&dir.join("trial.hip"), KERNEL)?;
        kernels::compile(llvm, dir, "trial.hip", gfx, &dir.join("trial.hsaco"))
            .with_context(|| unable("compile for amdgcn, the AMDGPU target"))?;
        process::output("llvm-objdump", &cmd!(&llvm.objdump, "-d", "trial.hsaco").dir(dir))
            .with_context(|| format!("{} cannot disassemble amdgcn code", llvm.objdump.display()))
            .hint("name the clang of an LLVM with the AMDGPU target in SHIMFORGE_CLANG")?;

        files::write(&dir.join("trial.c"), PROGRAM)?;
        let mut args = toolchain.clang_link_args();
        args.extend(["trial.c", "-o", "trial.out"].map(String::from));
        let libraries = match (&toolchain.msvc, &toolchain.cross) {
            (Some(_), _) => {
                "repair the C++ build tools and the Windows SDK in the Visual Studio Installer"
            }
            (_, Some(_)) => "install MinGW again",
            _ => "install the C library's development files, such as libc6-dev",
        };
        process::output("linking", &toolchain.prepare(cmd(&llvm.clang, args).dir(dir)))
            .with_context(|| unable("link a program"))
            .hint(libraries)
            .map(drop)
    });
    tried.map(drop)
}
