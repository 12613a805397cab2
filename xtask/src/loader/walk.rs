//! One load, breadth first, so that each chain in a report is a shortest one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Cause, Closure, Loader, Module, Parsed, Problem, Role, Search, When, system};
use crate::error;
use crate::pe::Symbol;

/// What a DLL name stands for. As in a process, the first answer for a name is final.
#[derive(Clone)]
enum Resolved {
    /// Part of Windows or of the interpreter, and not looked into.
    Trusted,
    Module(usize),
    Missing,
    Unusable(PathBuf, String),
}

struct Walk<'a> {
    loader: &'a mut Loader,
    search: &'a Search,
    closure: Closure,
    names: HashMap<String, Resolved>,
    /// Where each importer's problem with each library is in `closure.problems`.
    noted: HashMap<(usize, String), usize>,
    /// The modules before this index have had their imports bound.
    bound: usize,
}

pub fn run(loader: &mut Loader, search: &Search, file: &Path, root: Rc<Parsed>) -> Closure {
    let parsed = root.clone();
    let module = Module {
        path: file.to_owned(),
        parsed,
        parent: None,
        when: When::Load,
        hidden: Vec::new(),
    };
    let names = HashMap::from([(module.name().to_lowercase(), Resolved::Module(0))]);
    let closure = Closure { modules: vec![module], problems: Vec::new(), assumed: HashSet::new() };
    let mut walk = Walk { loader, search, closure, names, noted: HashMap::new(), bound: 0 };

    // The three moments go in order, so that a DLL counts as needed at the earliest of them.
    walk.bind_new_modules();
    for (library, symbol) in root.image.exports.iter().filter_map(|export| export.forward.as_ref())
    {
        walk.need(0, library, std::slice::from_ref(symbol), When::Lookup);
    }
    walk.bind_new_modules();
    let mut index = 0;
    while let Some(parsed) = walk.closure.modules.get(index).map(|module| module.parsed.clone()) {
        for import in parsed.image.imports.iter().filter(|import| import.delayed) {
            walk.need(index, &import.library, &import.symbols, When::Call);
        }
        walk.bind_new_modules();
        index += 1;
    }
    for problem in &mut walk.closure.problems {
        if let Cause::Symbols { symbols, .. } = &mut problem.cause {
            *symbols = BTreeSet::from_iter(symbols.drain(..)).into_iter().collect();
        }
    }
    walk.closure
}

impl Walk<'_> {
    fn bind_new_modules(&mut self) {
        while let Some(module) = self.closure.modules.get(self.bound) {
            let (parsed, when) = (module.parsed.clone(), module.when);
            for import in parsed.image.imports.iter().filter(|import| !import.delayed) {
                self.need(self.bound, &import.library, &import.symbols, when);
            }
            self.bound += 1;
        }
    }

    fn need(&mut self, importer: usize, library: &str, symbols: &[Symbol], when: When) {
        let Some(provider) = self.provider(importer, library, when) else { return };
        for symbol in symbols {
            self.follow(importer, provider, symbol.clone(), when);
        }
    }

    /// Follows one symbol through any forwarders to its code.
    fn follow(&mut self, mut importer: usize, mut provider: usize, mut symbol: Symbol, when: When) {
        // Real chains have one or two links. One this long is a circle.
        for _ in 0..32 {
            let parsed = self.closure.modules[provider].parsed.clone();
            let Some(&export) = parsed.exports.get(&symbol) else { break };
            let Some((library, target)) = &parsed.image.exports[export].forward else { return };
            let Some(next) = self.provider(provider, library, when) else { return };
            (importer, provider, symbol) = (provider, next, target.clone());
        }
        let library = self.closure.modules[provider].name();
        let cause = Cause::Symbols { provider, symbols: Vec::new() };
        if let Cause::Symbols { symbols, .. } = &mut self.note(importer, library, when, cause).cause
        {
            symbols.push(symbol);
        }
    }

    /// The module that `library` names, or nothing if it is trusted or has a problem.
    fn provider(&mut self, importer: usize, library: &str, when: When) -> Option<usize> {
        let library = if library.contains('.') { library.into() } else { format!("{library}.dll") };
        let key = library.to_lowercase();
        if !self.names.contains_key(&key) {
            let resolved = self.resolve(&key, importer, when);
            self.names.insert(key.clone(), resolved);
        }
        let cause = match self.names[&key].clone() {
            Resolved::Trusted => return None,
            Resolved::Module(index) => return Some(index),
            Resolved::Missing => Cause::Missing,
            Resolved::Unusable(path, reason) => Cause::Unusable { path, reason },
        };
        self.note(importer, library, when, cause);
        None
    }

    fn note(&mut self, importer: usize, library: String, when: When, cause: Cause) -> &mut Problem {
        let problems = &mut self.closure.problems;
        let index = *self.noted.entry((importer, library.to_lowercase())).or_insert(problems.len());
        if index == problems.len() {
            problems.push(Problem { importer, library, when, cause });
        }
        &mut problems[index]
    }

    fn resolve(&mut self, name: &str, importer: usize, when: When) -> Resolved {
        let in_python = self.closure.modules[0].parsed.image.is_dll && system::is_python(name);
        if system::is_known(name) || in_python {
            return Resolved::Trusted;
        }
        let (mut copies, trusted) = self.copies(name);
        let mut foreign = None;
        while !copies.is_empty() {
            let path = copies.remove(0);
            let parsed = match self.loader.read(&path) {
                Ok(parsed) => parsed,
                Err(why) => return Resolved::Unusable(path, error::one_line(&why)),
            };
            // The loader passes over a DLL for another processor, and blames it if none follows.
            if parsed.image.machine != self.closure.modules[0].parsed.image.machine {
                let reason = format!("{} is built for another processor", path.display());
                foreign.get_or_insert(Resolved::Unusable(path, reason));
                continue;
            }
            let module = Module { path, parsed, parent: Some(importer), when, hidden: copies };
            self.closure.modules.push(module);
            return Resolved::Module(self.closure.modules.len() - 1);
        }
        if trusted && system::is_visual_cpp(name) {
            self.closure.assumed.insert(name.to_owned());
        }
        if trusted { Resolved::Trusted } else { foreign.unwrap_or(Resolved::Missing) }
    }

    /// The files called `name` in search order, and whether the search ends at a trusted one.
    fn copies(&mut self, name: &str) -> (Vec<PathBuf>, bool) {
        let named =
            |path: &&PathBuf| path.file_name().is_some_and(|n| n.eq_ignore_ascii_case(name));
        let mut copies: Vec<PathBuf> = self.search.injected.iter().filter(named).cloned().collect();
        for place in &self.search.places {
            let assumed = place.folder.is_none() && system::is_visual_cpp(name);
            if place.role == Role::System && (assumed || system::is_inbox(name)) {
                return (copies, true);
            }
            let found = place.folder.as_ref().and_then(|folder| self.loader.find(folder, name));
            copies.extend(found.filter(|path| !copies.contains(path)));
        }
        (copies, false)
    }
}
