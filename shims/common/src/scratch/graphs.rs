//! Scratch for captured calls. A graph can be launched on any stream at any time, so it shares its
//! scratch with nothing, and holds on to it through a user object.

use std::collections::{HashMap, VecDeque};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::arena::Arena;
use crate::hip::capture::Capture;
use crate::pointer::Stream;
use crate::status::Result;
use crate::sync::lock;
use crate::thread;

/// A capture's id, and a stream and a thread in it. Calls that have all three in common become
/// nodes that run in order.
type Branch = (u64, usize, usize);

pub(super) type SharedArena = Arc<Mutex<Arena>>;

/// The scratch of one device's graphs. Each handle and each such graph keeps it alive.
///
/// HIP is never called with the lock held, since HIP holds locks of its own as it ends a graph.
pub(crate) struct Graphs(Mutex<Arenas>);

#[derive(Default)]
struct Arenas {
    budget: usize,
    live: HashMap<Branch, SharedArena>,
    /// Those of destroyed graphs, oldest first.
    retired: VecDeque<SharedArena>,
}

impl Arenas {
    /// `hipGraphExecUpdate` gives an executable another graph's kernels, but not its user objects.
    /// So while any graph lives, a destroyed one's scratch may still be in use. It is never freed
    /// then, and goes to a new graph only after as many more have been destroyed as are alive, and
    /// once the retired ones take more than the budget.
    fn recycle(&mut self) -> Option<SharedArena> {
        let is_due =
            self.live.is_empty() || (self.retired.len() > self.live.len() && self.is_full());
        if is_due { self.retired.pop_front() } else { None }
    }

    fn is_full(&self) -> bool {
        let bytes: usize = self.retired.iter().map(|arena| lock(arena).bytes()).sum();
        bytes > self.budget
    }
}

impl Graphs {
    pub(crate) fn new(budget: usize) -> Self {
        Self(Mutex::new(Arenas { budget, ..Arenas::default() }))
    }

    pub(super) fn arena(
        self: &Arc<Self>,
        capture: &Capture,
        stream: Stream,
    ) -> Result<SharedArena> {
        let (branch, mut arenas) = ((capture.id, stream.address(), thread::id()), lock(&self.0));
        if let Some(arena) = arenas.live.get(&branch) {
            return Ok(arena.clone());
        }
        let arena = arenas.recycle().unwrap_or_else(|| Arc::new(Arena::new(arenas.budget).into()));
        arenas.live.insert(branch, arena.clone());
        drop(arenas);
        lock(&arena).shrink();
        capture.attach(Claim { graphs: Some(self.clone()), branch })?;
        Ok(arena)
    }
}

/// The user object through which a graph owns its arena.
struct Claim {
    /// Present until it is dropped.
    graphs: Option<Arc<Graphs>>,
    branch: Branch,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Some(graphs) = self.graphs.take() else { return };
        let mut arenas = lock(&graphs.0);
        let arena = arenas.live.remove(&self.branch);
        arenas.retired.extend(arena.filter(|arena| lock(arena).bytes() > 0));
        let has_surplus = arenas.live.is_empty() && arenas.is_full();
        let surplus = has_surplus.then(|| std::mem::take(&mut arenas.retired));
        drop(arenas);
        let last = Arc::into_inner(graphs);
        if surplus.is_some() || last.is_some() {
            drop_on_another_thread((surplus, last));
        }
    }
}

/// A user object's destructor must not call HIP. The wait lets the application find the memory free.
/// It is short, because the other thread may in turn be waiting for this one, if this is HIP's own.
fn drop_on_another_thread(memory: impl Send + 'static) {
    let (done, is_done) = mpsc::channel::<()>();
    // If no thread can be started, the memory is leaked.
    let memory = ManuallyDrop::new(memory);
    let free = move || drop((ManuallyDrop::into_inner(memory), done));
    if std::thread::Builder::new().spawn(free).is_ok() {
        is_done.recv_timeout(Duration::from_millis(500)).ok();
    }
}
