//! Simulates one load. The walk is breadth first, so each import chain in a report is a shortest
//! one.
//!
//! The DLLs already loaded are a bit set, so they are skipped 64 at a time. A folder whose DLLs all
//! import each other then costs little more than reading their import tables once.

use std::rc::Rc;

use super::disk::Disk;
use super::graph::Graph;
use super::{Bound, Closure, Library, Module, When};

struct Walk<'a> {
    graph: &'a mut Graph,
    disk: &'a mut Disk,
    closure: Closure,
    /// The nodes that are in the closure, as a bit set, and (below) each one's index in its
    /// modules.
    seen: Vec<u64>,
    places: Vec<usize>,
    /// The modules before this index have had their imports bound.
    bound: usize,
}

/// Loads `library`, whose node in the graph is `first`.
pub(super) fn run(graph: &mut Graph, disk: &mut Disk, first: usize, library: Library) -> Closure {
    let library = Rc::new(library);
    let module = Module { library, node: first, parent: None, depth: 0, when: When::Load };
    let closure = Closure { modules: vec![module], bound: Vec::new() };
    let mut walk = Walk { graph, disk, closure, seen: Vec::new(), places: Vec::new(), bound: 0 };
    walk.make_room();
    walk.seen[first / 64] = 1 << (first % 64);

    // Imports come first, then forwarders, then delay imports, so that each DLL is recorded with
    // the earliest moment at which it is needed.
    walk.bind_new_modules();
    walk.bind(0, When::Lookup, When::Lookup);
    walk.bind_new_modules();
    let mut index = 0;
    while index < walk.closure.modules.len() {
        walk.bind(index, When::Call, When::Call);
        walk.bind_new_modules();
        index += 1;
    }
    walk.closure
}

impl Walk<'_> {
    fn make_room(&mut self) {
        let nodes = self.graph.nodes.len();
        if self.places.len() < nodes {
            self.seen.resize(nodes.div_ceil(64), 0);
            self.places.append(&mut vec![0; nodes - self.places.len()]);
        }
    }

    fn bind_new_modules(&mut self) {
        while self.bound < self.closure.modules.len() {
            self.bind(self.bound, When::Load, self.closure.modules[self.bound].when);
            self.bound += 1;
        }
    }

    /// Adds the DLLs that a module's imports, forwarders or delay imports (`part`) refer to, and
    /// marks them as needed at `when`.
    fn bind(&mut self, module: usize, part: When, when: When) {
        let binding = self.graph.binding(self.disk, self.closure.modules[module].node, part);
        self.make_room();
        let (seen, mut new) = (&mut self.seen[..], Vec::new());
        for word in &binding.words {
            let mut unseen = word.bits & !seen[word.index];
            seen[word.index] |= unseen;
            while unseen != 0 {
                let below = (1 << unseen.trailing_zeros()) - 1;
                new.push(binding.edges[word.first + (word.bits & below).count_ones() as usize]);
                unseen &= unseen - 1;
            }
        }
        if new.len() > 1 {
            new.sort_by_key(|edge| edge.rank);
        }
        for edge in new {
            let (modules, parent) = (&mut self.closure.modules, self.places[edge.from]);
            let (library, depth) = (self.graph.nodes[edge.node].clone(), modules[parent].depth + 1);
            self.places[edge.node] = modules.len();
            modules.push(Module { library, node: edge.node, parent: Some(parent), depth, when });
        }
        if !binding.faults.is_empty() || !binding.assumed.is_empty() {
            self.closure.bound.push(Bound { module, when, binding });
        }
    }
}
