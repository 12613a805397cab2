//! The folder that one sequence runs in, and the processes that it starts there.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use shimforge_base::files;
use shimforge_release::signing;
use shimforge_release::signing::PublicKey;

use super::actions::{Command, Run, Sdk};
use super::stand_ins::Job;
use crate::port_pack::pack;
use crate::support::fixtures::{LLVM, dll, write_tree};
use crate::support::{Sandbox, executable, run_in};

/// Makes the test program run one of [`super::stand_ins`], given as a [`Job`] in JSON.
pub(super) const STAND_IN: &str = "SHIMFORGE_TEST_STAND_IN";

/// What one thread's sequences share: SDKs, packs, a key, and the bridges once they are linked.
pub(super) struct Inputs {
    folder: Sandbox,
    pub key: PublicKey,
}

impl Inputs {
    pub(super) fn new() -> Self {
        let folder = Sandbox::new();
        // The real export lists would take most of each command's time.
        let wheel = "joined/Lib/site-packages/_rocm_sdk_core";
        for (root, hip, gemm) in [("six", 6, "hipblasGemmEx_v2"), (wheel, 7, "hipblasGemmEx")] {
            let runtime = format!("amdhip64_{hip}.dll");
            let exports =
                [(&*runtime, "hipInit"), ("rocblas.dll", "rocblas_sgemm"), ("hipblas.dll", gemm)];
            for (name, export) in exports {
                let imports = Vec::from_iter((name != runtime).then_some((&*runtime, "hipInit")));
                folder.write(&format!("{root}/bin/{name}"), dll(name, &[export], &imports));
            }
            let version = format!("HIP_VERSION_MAJOR={hip}\nHIP_VERSION_MINOR=2\n");
            folder.write(&format!("{root}/bin/.hipVersion"), version);
        }
        for (number, gfx) in [(1, "gfx1031"), (2, "gfx1032")] {
            let rocblas = [folder.read("six/bin/rocblas.dll"), gfx.into()].concat();
            let files = pack(&rocblas, &format!("TensileLibrary_lazy_{gfx}.dat"));
            write_tree(&folder, &format!("pack{number}"), &files);
        }
        folder.write("old.dll", dll("old.dll", &["f"], &[("hipblas.dll", "hipblasGemmEx_v2")]));
        let (secret, public) = signing::generate(None).unwrap();
        folder.write("release.key", secret);
        folder.write("kill.c", include_str!("kill.c"));
        run_in(&folder.path(""), &LLVM.clang, &["-shared", "-fPIC", "kill.c", "-o", "kill.so"]);
        files::create_dir(&folder.path("steps")).unwrap();
        Self { folder, key: PublicKey::parse(&public).unwrap() }
    }
}

pub(super) struct World {
    folder: tempfile::TempDir,
    /// Whether `build` is the tool's own, with the real libraries.
    compiles: bool,
}

impl World {
    pub(super) fn new(inputs: &Inputs, compiles: bool) -> Self {
        // In memory, where flushing costs nothing. A container has little room there.
        let in_memory = (!compiles).then(|| tempfile::tempdir_in("/dev/shm").ok()).flatten();
        let folder = in_memory.unwrap_or_else(|| tempfile::tempdir().unwrap());
        let world = Self { folder, compiles };
        files::create_dir(&world.path("cache")).unwrap();
        symlink(inputs.folder.path(""), world.path("inputs")).unwrap();
        symlink(inputs.folder.path("steps"), world.path("cache/steps")).unwrap();
        world
    }

    pub(super) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(super) fn start(&self, (command, kill_at): Run) -> process::Child {
        let (word, flags) = line(command);
        let is_real = match command {
            Command::Build { .. } => self.compiles,
            Command::Dist { .. } | Command::Port { .. } | Command::Smoke => false,
            _ => true,
        };
        let mut process = process::Command::new(match is_real {
            true => executable(),
            false => std::env::current_exe().unwrap(),
        });
        if is_real {
            process.args([word, "--out", "out", "--cache", "cache"]).args(flags.split_whitespace());
        } else {
            process.args(["--exact", super::sequences::TEST, "--nocapture"]);
            process.env(STAND_IN, serde_json::to_string(&Job::new(command, &flags)).unwrap());
        }
        if let Some(count) = kill_at {
            process
                .env("LD_PRELOAD", self.path("inputs/kill.so"))
                .env("KILL_AT", count.to_string());
        }
        match command {
            // Not the checkout's own compiled shims.
            Command::Clean { .. } => process.env("SHIMFORGE_WORK", self.path("work")),
            // Without git, the provenance does not look at the checkout.
            Command::Dist { .. } => process.env("PATH", ""),
            _ => &mut process,
        };
        process
            .env("SHIMFORGE_CLANG", &LLVM.clang)
            .env("RUST_LIB_BACKTRACE", "0")
            .current_dir(self.path(""));
        process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

fn line(command: Command) -> (&'static str, String) {
    match command {
        Command::Build { gfx, sdk, .. } => {
            let sdk = sdk.map_or("", |sdk| match sdk {
                Sdk::None => "--sdk none",
                Sdk::Joined => "--sdk inputs/joined",
                Sdk::Six => "--sdk inputs/six",
            });
            ("build", format!("--gfx {gfx} {sdk}"))
        }
        Command::Dist { .. } => ("dist", "--gfx gfx1200".into()),
        Command::Port { .. } => ("port", String::new()),
        Command::Unport(gfx) => ("port", format!("{gfx} --remove")),
        Command::Pack(number) => ("port", format!("--pack inputs/pack{number} --sdk inputs/six")),
        Command::RemovePack => ("port", "--remove-pack".into()),
        Command::Abi => ("abi", "inputs/old.dll --sdk inputs/joined".into()),
        Command::RemoveBridges => ("abi", "--remove".into()),
        Command::Smoke => ("smoke", String::new()),
        Command::Clean { all } => ("clean", if all { "--all" } else { "" }.into()),
        Command::Install => ("install", "env".into()),
        Command::Uninstall => ("uninstall", "env".into()),
    }
}
