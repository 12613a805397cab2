//! What can happen to a stack and a Python environment, and a seeded choice among it.

use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_model::gfx::Gfx;

/// The release of a stand-in build, without its extension.
pub(super) const RELEASE: &str = "out/shimforge-0-windows";
pub(super) const LIB: &str = "env/Lib/site-packages/torch/lib";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Sdk {
    None,
    /// ROCm 7's wheels in a Python environment.
    Joined,
    /// HIP SDK 6's folder, which the packs are for.
    Six,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Command {
    /// With no `sdk`, the flag is left out.
    Build {
        sources: u8,
        gfx: Gfx,
        sdk: Option<Sdk>,
    },
    Dist {
        sources: u8,
        signed: bool,
    },
    Port {
        sources: u8,
        gfx: Gfx,
    },
    Unport(Gfx),
    Pack(u8),
    RemovePack,
    Abi,
    RemoveBridges,
    Smoke,
    Clean {
        all: bool,
    },
    Install,
    Uninstall,
}

/// A command, and which of its changes to the disk it is killed at.
pub(super) type Run = (Command, Option<usize>);

#[derive(Debug)]
pub(super) enum Action {
    /// All at once.
    Commands(Vec<Run>),
    /// The user writes this file, whether or not it exists.
    Write(String),
    /// The user deletes the Nth of their own files.
    Delete(usize),
    /// pip installs this version of torch, or removes it.
    Pip(Option<u8>),
}

pub(super) struct Random(Sha256);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(Sha256::of(seed.to_le_bytes()))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0 = Sha256::of(self.0.0);
        usize::from(u16::from_le_bytes([self.0.0[0], self.0.0[1]])) % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(super) fn action(&mut self) -> Action {
        match self.below(20) {
            0..11 => Action::Commands(vec![self.run()]),
            11..14 => Action::Commands(vec![self.run(), self.run()]),
            14..17 => Action::Write(self.path()),
            17 => Action::Delete(self.below(8)),
            _ => Action::Pip(self.pick(&[Some(1), Some(2), Some(2), None])),
        }
    }

    fn run(&mut self) -> Run {
        let sources = self.pick(&[1, 1, 2]);
        let ported = self.pick(&["gfx1030", "gfx1031"]).parse().unwrap();
        let command = match self.below(29) {
            0..6 => Command::Build {
                sources,
                gfx: self.pick(&["gfx1100", "gfx1200"]).parse().unwrap(),
                sdk: self.pick(&[None, None, Some(Sdk::None), Some(Sdk::Joined), Some(Sdk::Six)]),
            },
            6..9 => Command::Dist { sources, signed: self.pick(&[true, true, false]) },
            9..11 => Command::Port { sources, gfx: ported },
            11 => Command::Unport(ported),
            12..15 => Command::Pack(sources),
            15 => Command::RemovePack,
            16 => Command::Abi,
            17 => Command::RemoveBridges,
            18 => Command::Smoke,
            19..21 => Command::Clean { all: self.pick(&[false, true]) },
            21..26 => Command::Install,
            _ => Command::Uninstall,
        };
        (command, (self.below(5) < 2).then(|| 1 + self.below(24)))
    }

    fn path(&mut self) -> String {
        let in_stack = "bin/cublas64_12.dll bin/only-in-1.dll bin/mine.txt bin/kernels/mine \
            bin/kernels/gfx1030.hsaco bin/kernels/gfx1100.hsaco bin/rocblas.dll bin/hipblas.dll \
            reference/device.dll logs/smoke.json manifest.json SHA256SUMS";
        let in_torch = ["cublas64_11.dll", "cublas64_12.dll", "cublas64_13.dll", "kernels/mine"];
        match self.below(10) {
            0..5 => format!("out/{}", self.pick(&Vec::from_iter(in_stack.split_whitespace()))),
            5 => format!("{RELEASE}.cdx.json"),
            _ => format!("{LIB}/{}", self.pick(&in_torch)),
        }
    }
}
