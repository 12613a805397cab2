//! What the user may expect after each action, and the checks that the disk agrees.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_build::{provision, stage};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Manifest;

use super::actions::{Action, Command, LIB, RELEASE, Run, Sdk};
use super::world::{Inputs, World};
use crate::support::{Outcome, pip, snapshot, stand_in_build};

const PACKAGES: &str = "env/Lib/site-packages";

/// One thing that the user can add to a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Addition {
    Target(Gfx),
    Pack,
    Bridge,
    Sdk,
}

/// Which of each the stack has: a pack's number, an [`Sdk`], or else 1. Absent is 0.
type Additions = BTreeMap<Addition, u8>;

/// How often each kind of event came, by its name.
pub(super) type Counts = BTreeMap<&'static str, u64>;

pub(super) struct Model<'a> {
    world: World,
    inputs: &'a Inputs,
    /// The user's files and their texts, each different from every other.
    mine: BTreeMap<String, String>,
    /// Each path that the user has written, in order.
    edited: Vec<String>,
    added: Additions,
    signed_zips: BTreeSet<Sha256>,
    pub counts: Counts,
}

impl<'a> Model<'a> {
    /// A built stack, and torch. `twin` gets all that pip and the user do, and nothing of ours.
    pub(super) fn new(inputs: &'a Inputs, compiles: bool) -> Self {
        let (mine, edited, added, signed_zips, counts) = Default::default();
        let world = World::new(inputs, compiles);
        let mut model = Self { world, inputs, mine, edited, added, signed_zips, counts };
        model.pip(Some(1));
        model.build().succeeds();
        model
    }

    pub(super) fn apply(&mut self, action: &Action) {
        match action {
            Action::Commands(runs) => drop(self.commands(runs)),
            Action::Write(path) => self.write(path),
            Action::Delete(index) => {
                // One in torch may be among the backups, where the user does not look.
                let mut in_stack = self.mine.keys().filter(|path| path.starts_with("out/"));
                if let Some(path) = in_stack.nth(*index).cloned() {
                    self.delete(&path);
                }
            }
            Action::Pip(version) => self.pip(*version),
        }
        self.check_files();
    }

    /// Whatever has happened, the user can clear the way, build, and uninstall.
    pub(super) fn finish(&mut self) {
        let mut built = self.build();
        while built.code != Some(0) {
            match self.mine.keys().find(|path| is_in_the_way(&built, path)).cloned() {
                Some(path) => self.delete(&path),
                None => drop(self.only(Command::RemovePack).succeeds()),
            }
            built = self.build();
        }
        self.only(Command::Uninstall);
        self.check_files();
    }

    fn build(&mut self) -> Outcome {
        self.only(Command::Build { sources: 1, gfx: "gfx1200".parse().unwrap(), sdk: None })
    }

    fn only(&mut self, command: Command) -> Outcome {
        self.commands(&[(command, None)]).remove(0)
    }

    fn count(&mut self, event: &'static str, happened: bool) {
        *self.counts.entry(event).or_default() += u64::from(happened);
    }

    fn stack(&self) -> Stack {
        Stack { root: self.world.path("out"), target: Platform::Windows }
    }

    fn holds(&self, path: &str, text: &str) -> bool {
        fs::read(self.world.path(path)).is_ok_and(|bytes| bytes == text.as_bytes())
    }

    fn write(&mut self, path: &str) {
        self.edited.push(path.to_owned());
        let text = format!("the user's text {}", self.edited.len());
        // Writing over a file of their own loses nothing. One that was backed up must still last.
        if let Some(earlier) = self.mine.remove(path).filter(|earlier| !self.holds(path, earlier)) {
            self.mine.insert(format!("{path} before {}", self.edited.len()), earlier);
        }
        let twin = path.strip_prefix(PACKAGES).map(|rest| format!("twin{rest}"));
        for path in twin.iter().map(String::as_str).chain([path]) {
            files::write(&self.world.path(path), &text).unwrap();
        }
        self.mine.insert(path.to_owned(), text);
        self.count("edits", true);
    }

    fn delete(&mut self, path: &str) {
        if self.holds(path, &self.mine[path]) {
            files::remove(&self.world.path(path)).unwrap();
            self.mine.remove(path);
        }
    }

    fn pip(&mut self, version: Option<u8>) {
        let wheel = version.map(|version| {
            let only_here = if version == 1 { "cublas64_11.dll" } else { "cublas64_13.dll" };
            pip::torch(&version.to_string(), &["cublas64_12.dll", only_here])
        });
        let in_place = self.mine.iter().filter(|(path, text)| self.holds(path, text));
        let in_place = Vec::from_iter(in_place.map(|(path, _)| path.clone()));
        for packages in [PACKAGES, "twin"] {
            pip::replace(&self.world.path(packages), wheel.as_ref());
        }
        // What pip itself deletes is not ours to keep.
        for path in in_place.iter().filter(|path| path.starts_with(LIB)) {
            if !self.holds(path, &self.mine[path]) {
                self.mine.remove(path);
            }
        }
        self.count("pip runs", true);
    }

    fn commands(&mut self, runs: &[Run]) -> Vec<Outcome> {
        let is_pack = |run: &Run| matches!(run.0, Command::Pack(_));
        // With no manifest, `port --pack` would compile a stack.
        let runs = Vec::from_iter(
            runs.iter().filter(|run| !is_pack(run) || self.stack().manifest().exists()).copied(),
        );
        let has_sdk = |model: &Self| {
            stage::notes(&model.stack()).unwrap().sdk.is_some_and(|used| used.root.exists())
        };
        let had_sdk = has_sdk(self);
        let started = Vec::from_iter(runs.iter().map(|&run| self.world.start(run)));
        let ended = started.into_iter().map(|child| child.wait_with_output().unwrap().into());
        let outcomes: Vec<Outcome> = ended.collect();

        self.count("pairs", runs.len() == 2);
        for (&(command, kill_at), outcome) in runs.iter().zip(&outcomes) {
            self.count("commands", true);
            self.count("kills", outcome.code.is_none());
            self.count("refusals", outcome.code.is_some_and(|code| code != 0));
            match outcome.code {
                Some(0) => {}
                None => assert!(kill_at.is_some(), "{outcome}"),
                Some(_) => {
                    assert!(self.may_refuse(command, outcome, &runs), "{command:?}\n{outcome}")
                }
            }
        }
        let ledger = fs::read_to_string(self.stack().folder().ledger).unwrap();
        self.count("stacks left half changed", ledger.contains("\"settled\": false"));
        self.follow_additions(&runs, &outcomes);
        if let ([(command, _)], [outcome]) = (&runs[..], &outcomes[..]) {
            match (command, outcome.code) {
                (Command::Build { gfx, .. }, Some(0)) => self.check_built(*gfx),
                (Command::Install, Some(0)) => self.check_installed(),
                (Command::Uninstall, Some(_)) => self.check_uninstalled(outcome),
                (Command::Clean { all: false }, _) => assert_eq!(has_sdk(self), had_sdk),
                (Command::Clean { all: true }, _) if had_sdk => self.check_sdk_returns(),
                _ => {}
            }
        }
        outcomes
    }

    /// A refusal must have its cause in what the user did.
    fn may_refuse(&self, command: Command, outcome: &Outcome, runs: &[Run]) -> bool {
        let says = |text: &str| outcome.stderr.contains(text);
        let edited = |start: &str| self.was_edited(start);
        let has = |addition| self.added.get(&addition).is_some_and(|&value| value != 0);
        let in_company = runs.len() > 1;
        let is_cleaning = runs.iter().any(|run| matches!(run.0, Command::Clean { all: true }));
        if outcome.code == Some(101) {
            return false;
        }
        self.mine.keys().any(|path| is_in_the_way(outcome, path))
            || (says("manifest.json is damaged") || says("has no manifest.json"))
                && edited("out/manifest.json")
            || in_company && (is_cleaning || says("hint: run the command again"))
            || match command {
                Command::Build { .. } | Command::Dist { .. } => {
                    says("does not fit") && (has(Addition::Pack) || in_company)
                        || says("is signed")
                            && self.world.path(format!("{RELEASE}.zip.minisig")).exists()
                        || says("lost its manifest") && edited("out/manifest.json")
                }
                Command::Pack(_) => says("was not built with"),
                Command::Abi => says("built with another SDK"),
                Command::Install => {
                    says("uses CUDA") && !self.world.path("twin/torch/__init__.py").exists()
                        || says("does not match its manifest") && (edited("out/") || in_company)
                        || (says("cannot copy") || says("failed to copy")) && in_company
                        || (says("cannot read") || says("failed to open")) && in_company
                }
                Command::Uninstall => outcome.stdout.contains("changed since") && edited(LIB),
                _ => false,
            }
    }

    fn was_edited(&self, start: &str) -> bool {
        self.edited.iter().any(|path| path.starts_with(start))
    }

    /// A command that succeeded has had its effect, and one that was killed has all of it or none.
    fn follow_additions(&mut self, runs: &[Run], outcomes: &[Outcome]) {
        let (mut possible, mut certain) = (BTreeSet::new(), BTreeSet::new());
        for (&(command, _), outcome) in runs.iter().zip(outcomes) {
            let effect = match command {
                Command::Build { sdk: Some(sdk), .. } => (Addition::Sdk, sdk as u8),
                Command::Port { gfx, .. } => (Addition::Target(gfx), 1),
                Command::Unport(gfx) => (Addition::Target(gfx), 0),
                Command::Pack(number) => (Addition::Pack, number),
                Command::RemovePack => (Addition::Pack, 0),
                Command::Abi => (Addition::Bridge, 1),
                Command::RemoveBridges => (Addition::Bridge, 0),
                _ => continue,
            };
            possible.extend(matches!(outcome.code, Some(0) | None).then_some(effect));
            certain.extend((outcome.code == Some(0)).then_some(effect.0));
        }
        let found = self.read_additions();
        for &addition in found.keys().chain(self.added.keys()).chain(&certain) {
            let value = found.get(&addition).copied().unwrap_or(0);
            let is_as_before = value == self.value(addition) && !certain.contains(&addition);
            assert!(
                is_as_before || possible.contains(&(addition, value)),
                "{addition:?} is {value}"
            );
        }
        self.added = found;
    }

    fn value(&self, addition: Addition) -> u8 {
        self.added.get(&addition).copied().unwrap_or(0)
    }

    fn read_additions(&self) -> Additions {
        let notes = stage::notes(&self.stack()).unwrap();
        let mut found =
            Additions::from_iter(notes.targets.iter().map(|&it| (Addition::Target(it), 1)));
        let has_pack = |number: &u8| notes.files.iter().any(|it| it.path == pack_index(*number));
        found.extend([1, 2].into_iter().filter(has_pack).map(|number| (Addition::Pack, number)));
        found.extend((!notes.bridges.is_empty()).then_some((Addition::Bridge, 1)));
        let sdk = notes.sdk.map(|it| if it.root.ends_with("six") { Sdk::Six } else { Sdk::Joined });
        found.extend(sdk.map(|sdk| (Addition::Sdk, sdk as u8)));
        found
    }

    fn check_built(&self, asked: Gfx) {
        let manifest = Manifest::read(&self.stack().manifest()).unwrap();
        let differences = manifest.check(&self.stack().root).unwrap();
        assert!(
            differences.changed.is_empty() && differences.missing.is_empty(),
            "{differences:?}"
        );
        let is_mine = |path: &String| self.mine.contains_key(&format!("out/{path}"));
        assert!(differences.extra.iter().all(is_mine), "{differences:?}");

        let is_wanted = |&gfx: &Gfx| gfx == asked || self.value(Addition::Target(gfx)) == 1;
        assert_eq!(manifest.gfx, Vec::from_iter(Gfx::all().filter(is_wanted)));
        let lists = |path: &str| manifest.file(path).is_some();
        assert!(manifest.gfx.iter().all(|gfx| lists(&format!("bin/kernels/{gfx}.hsaco"))));
        let pack = self.value(Addition::Pack);
        assert_eq!([1, 2].map(|number| lists(&pack_index(number))), [pack == 1, pack == 2]);
        assert!(pack == 0 || lists("bin/rocblas.dll") || self.was_edited("out/bin/rocblas.dll"));
        let sdk = self.value(Addition::Sdk);
        assert_eq!(manifest.inputs.sdk.is_some(), sdk != 0);
        if sdk != 0 {
            // SDK 6 serves the client itself.
            let needs_bridge = self.value(Addition::Bridge) == 1 && sdk == Sdk::Joined as u8;
            assert_eq!(lists("bin/hipblas.dll"), needs_bridge);
        }
    }

    fn check_installed(&self) {
        let manifest = Manifest::read(&self.stack().manifest()).unwrap();
        let is_needed = |path: &str| path.starts_with("bin/cublas") || path.contains("/kernels/");
        for entry in manifest.files.iter().filter(|entry| is_needed(&entry.path)) {
            let installed = self.world.path(entry.path.replacen("bin", LIB, 1));
            assert_eq!(Sha256::of_file(&installed).unwrap(), entry.sha256, "{}", entry.path);
        }
    }

    /// torch is what pip and the user made it, and may have got back a file of the user's.
    fn check_uninstalled(&self, outcome: &Outcome) {
        let torch = |packages: &str| {
            let folder = self.world.path(packages).join("torch");
            BTreeSet::from_iter(folder.exists().then(|| snapshot(&folder)).into_iter().flatten())
        };
        let (mut found, expected) = (torch(PACKAGES), torch("twin"));
        found.retain(|(name, _)| outcome.code == Some(0) || !name.contains(".shimforge-install"));
        let is_mine = |hash: &Sha256| self.mine.values().any(|text| Sha256::of(text) == *hash);
        assert!(found.difference(&expected).all(|it| is_mine(&it.1)), "{found:#?}\n{expected:#?}");
        assert!(expected.is_subset(&found), "{found:#?}\n{expected:#?}");
    }

    fn check_sdk_returns(&self) {
        let settings = stand_in_build::settings(&self.world.path(""), &[]).unwrap();
        let sdk = provision::for_stack(settings.sdk_request(), &self.stack()).unwrap().unwrap();
        assert!(sdk.rocblas.is_some() && sdk.runtime.is_some() && sdk.hipblas.is_some());
    }

    fn check_files(&mut self) {
        let everything = |folder: &str| files::list(&self.world.path(folder)).unwrap();
        for (path, text) in self.mine.iter().filter(|(path, text)| !self.holds(path, text)) {
            // Only a report, and what `install` replaces, may have moved to the backups.
            assert!(path.starts_with("out/logs/") || path.starts_with(LIB), "{path} has gone");
            let is_it =
                |(name, _): &(String, _)| self.holds(&format!("{}/{name}", &path[..3]), text);
            assert!(everything(&path[..3]).iter().any(is_it), "{path} is lost");
        }

        let in_stack = everything("out");
        let in_stack = in_stack.iter().filter(|(name, _)| !name.starts_with(".shimforge/dist"));
        let mut signed = BTreeSet::new();
        for (name, signature) in in_stack.filter(|(name, _)| name.ends_with(".minisig")) {
            let verifies = |path: &std::path::Path| {
                let bytes = fs::read(path).ok()?;
                let text = fs::read_to_string(signature).unwrap();
                self.inputs.key.verify(&bytes, &text).ok().map(|_| Sha256::of(bytes))
            };
            // A kill may part a signature from its file, until the next command.
            let (beside, in_out) = (signature.with_extension(""), self.stack().root);
            let found = verifies(&beside).or_else(|| verifies(&in_out.join(beside.file_name()?)));
            let may_be_void = name.starts_with('.') || self.was_edited("out/SHA256SUMS");
            assert!(found.is_some() || may_be_void, "{name} is a wrong signature");
            signed.extend(found.filter(|_| name.ends_with(".zip.minisig")));
        }
        assert!(signed.is_superset(&self.signed_zips), "a signed release is lost");
        self.signed_zips = signed;
    }
}

fn pack_index(number: u8) -> String {
    format!("bin/rocblas/library/TensileLibrary_lazy_gfx103{number}.dat")
}

fn is_in_the_way(outcome: &Outcome, path: &str) -> bool {
    outcome.stderr.contains(&format!("{path} is in the way"))
}
