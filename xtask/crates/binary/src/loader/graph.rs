//! The dependency graph of DLLs under one search order. Each DLL's imports are resolved once, and
//! shared by all the loads that include it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use shimforge_base::error;

use super::disk::{Disk, Name};
use super::{Cause, Library, Role, Search, When, system};
use crate::pe::Symbol;

/// Everything that decides which file a DLL name resolves to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Rules {
    pub search: Search,
    /// This and `is_dll` describe the file that is loaded first.
    pub machine: u16,
    pub is_dll: bool,
    /// The path of the file that is loaded first, if a search for its name would not find it.
    pub first: Option<PathBuf>,
}

/// What a DLL name resolves to. As in a real process, a name is resolved only once.
#[derive(Clone)]
enum Resolved {
    /// Part of Windows or of the Python interpreter. Its exports and imports are not checked.
    Trusted,
    /// A C++ runtime DLL, assumed to be in System32 because there is no System32 to look in.
    Assumed,
    Node(usize),
    Failed(Cause),
}

/// The resolved dependencies of one DLL for one [`When`]: its imports, forwarders or delay imports.
#[derive(Default)]
pub struct Binding {
    /// Unique in a [`super::Loader`], and small.
    pub id: usize,
    /// Sorted by node, with each node once.
    pub(super) edges: Vec<Edge>,
    /// The nodes of `edges` as a sparse bit set, which omits words that are zero.
    pub(super) words: Vec<Word>,
    pub(super) faults: Vec<Fault>,
    pub assumed: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub node: usize,
    /// The node that refers to `node`: the binding's own DLL, or one that forwards an export to it.
    pub from: usize,
    /// Its place in the order of the imports.
    pub rank: usize,
}

pub(super) struct Word {
    pub index: usize,
    pub bits: u64,
    /// The index in `edges` of the node for this word's lowest set bit.
    pub first: usize,
}

pub(super) struct Fault {
    pub from: usize,
    pub library: String,
    pub cause: Cause,
}

pub(super) struct Graph {
    rules: Rules,
    pub nodes: Vec<Rc<Library>>,
    /// By node, then by [`When`].
    bindings: Vec<[Option<Rc<Binding>>; 3]>,
    /// By [`Name`].
    names: Vec<Option<Resolved>>,
}

/// Builds a [`Binding`].
struct Binder<'a> {
    graph: &'a mut Graph,
    disk: &'a mut Disk,
    binding: Binding,
    /// The index in `binding.faults` for each importing node and library.
    noted: HashMap<(usize, Name), usize>,
}

impl Graph {
    pub(super) fn new(rules: Rules) -> Self {
        Self { rules, nodes: Vec::new(), bindings: Vec::new(), names: Vec::new() }
    }

    /// The node that a name resolves to, if that is a file that can be loaded.
    pub(super) fn node(&mut self, disk: &mut Disk, name: Name) -> Option<usize> {
        match self.resolve(disk, name) {
            Resolved::Node(node) => Some(*node),
            _ => None,
        }
    }

    /// A node's imports for `Load`, its forwarders for `Lookup`, its delay imports for `Call`.
    pub(super) fn binding(&mut self, disk: &mut Disk, node: usize, part: When) -> Rc<Binding> {
        if let Some(known) = &self.bindings[node][part as usize] {
            return known.clone();
        }
        let parsed = self.nodes[node].parsed.clone();
        let binding = Binding { id: disk.next_id(), ..Binding::default() };
        let mut binder = Binder { graph: self, disk, binding, noted: HashMap::new() };
        if part == When::Lookup {
            for (library, symbol) in parsed.image.exports.iter().flat_map(|it| &it.forward) {
                let name = binder.disk.name(library);
                binder.need(node, (name, library), std::slice::from_ref(symbol));
            }
        } else {
            for (import, &name) in parsed.image.imports.iter().zip(&parsed.imported) {
                if import.delayed == (part == When::Call) {
                    binder.need(node, (name, &import.library), &import.symbols);
                }
            }
        }
        let binding = Rc::new(binder.finish());
        self.bindings[node][part as usize].insert(binding).clone()
    }

    fn resolve(&mut self, disk: &mut Disk, name: Name) -> &Resolved {
        if self.names.len() <= name.0 {
            self.names.resize(name.0 + 1, None);
        }
        if self.names[name.0].is_none() {
            self.names[name.0] = Some(self.search(disk, name));
        }
        self.names[name.0].as_ref().expect("it was just set")
    }

    fn search(&mut self, disk: &mut Disk, key: Name) -> Resolved {
        let name = &*disk.spelling(key);
        let (mut copies, trusted) = match &self.rules.first {
            Some(first) if disk.name_of(first) == key => (vec![first.clone()], false),
            _ if system::is_known(name) || self.rules.is_dll && system::is_python(name) => {
                return Resolved::Trusted;
            }
            _ => self.copies(disk, name),
        };
        let mut foreign = None;
        while !copies.is_empty() {
            let path = copies.remove(0);
            let parsed = match disk.read(&path) {
                Ok(parsed) => parsed,
                Err(why) => {
                    let reason = error::one_line(&why);
                    return Resolved::Failed(Cause::Unusable { path, reason });
                }
            };
            // The loader skips a DLL for another processor, and reports it only if it finds no
            // other.
            if parsed.image.machine != self.rules.machine {
                let reason = format!("{} is built for another processor", path.display());
                foreign.get_or_insert(Cause::Unusable { path, reason });
                continue;
            }
            let id = disk.next_id();
            self.nodes.push(Rc::new(Library { id, key, path, parsed, hidden: copies }));
            self.bindings.push(Default::default());
            return Resolved::Node(self.nodes.len() - 1);
        }
        match trusted {
            true if system::is_visual_cpp(name) => Resolved::Assumed,
            true => Resolved::Trusted,
            false => Resolved::Failed(foreign.unwrap_or(Cause::Missing)),
        }
    }

    /// The files called `name` in search order, and whether the search ends at a trusted one.
    fn copies(&self, disk: &mut Disk, name: &str) -> (Vec<PathBuf>, bool) {
        let named =
            |path: &&PathBuf| path.file_name().is_some_and(|n| n.eq_ignore_ascii_case(name));
        let mut copies: Vec<PathBuf> =
            self.rules.search.injected.iter().filter(named).cloned().collect();
        for place in &self.rules.search.places {
            let assumed = place.folder.is_none() && system::is_visual_cpp(name);
            if place.role == Role::System && (assumed || system::is_inbox(name)) {
                return (copies, true);
            }
            let found = place.folder.as_ref().and_then(|folder| disk.find(folder, name));
            copies.extend(found.filter(|path| !copies.contains(path)));
        }
        (copies, false)
    }
}

impl Binder<'_> {
    fn need(&mut self, importer: usize, library: (Name, &str), symbols: &[Symbol]) {
        let Some(provider) = self.provider(importer, library) else { return };
        for symbol in symbols {
            self.follow(importer, provider, symbol, 0);
        }
    }

    /// Follows one symbol through any forwarders to its code.
    fn follow(&mut self, importer: usize, node: usize, symbol: &Symbol, links: usize) {
        let provider = self.graph.nodes[node].clone();
        // Real chains of forwarders have one or two links. One this long is a cycle.
        if let (Some(&export), ..32) = (provider.parsed.exports.get(symbol), links) {
            let Some((library, target)) = &provider.parsed.image.exports[export].forward else {
                return;
            };
            let name = self.disk.name(library);
            if let Some(next) = self.provider(node, (name, library)) {
                self.follow(node, next, target, links + 1);
            }
            return;
        }
        let (key, library) = (provider.key, provider.name());
        let cause = Cause::Symbols { provider, symbols: Vec::new() };
        if let Cause::Symbols { symbols, .. } = self.note(importer, key, library, cause) {
            symbols.push(symbol.clone());
        }
    }

    /// Resolves a library to its node and records the edge. Returns `None` if it is trusted or has
    /// a fault.
    fn provider(&mut self, from: usize, (name, spelled): (Name, &str)) -> Option<usize> {
        match self.graph.resolve(self.disk, name) {
            &Resolved::Node(node) => {
                self.binding.edges.push(Edge { node, from, rank: self.binding.edges.len() });
                return Some(node);
            }
            Resolved::Trusted => {}
            Resolved::Assumed => self.binding.assumed.push(self.disk.spelling(name).to_string()),
            Resolved::Failed(cause) => {
                let cause = cause.clone();
                self.note(from, name, Name::with_extension(spelled), cause);
            }
        }
        None
    }

    fn note(&mut self, from: usize, name: Name, library: String, cause: Cause) -> &mut Cause {
        let faults = &mut self.binding.faults;
        let index = *self.noted.entry((from, name)).or_insert(faults.len());
        if index == faults.len() {
            faults.push(Fault { from, library, cause });
        }
        &mut faults[index].cause
    }

    fn finish(self) -> Binding {
        let mut binding = self.binding;
        binding.edges.sort_by_key(|edge| edge.node);
        binding.edges.dedup_by_key(|edge| edge.node);
        for (first, edge) in binding.edges.iter().enumerate() {
            let (index, bits) = (edge.node / 64, 1 << (edge.node % 64));
            match binding.words.last_mut() {
                Some(word) if word.index == index => word.bits |= bits,
                _ => binding.words.push(Word { index, bits, first }),
            }
        }
        binding
    }
}
