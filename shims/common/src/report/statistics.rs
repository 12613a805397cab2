//! Counts calls by function and route into the file that `SHIMFORGE_STATS` names.
//!
//! Each line holds the calls since the last flush, so several libraries and processes can share
//! the file, and a reader adds the lines up.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use shimforge_rocm::environment::path_variable;

use super::log::{append_to, warn};
use crate::sync::lock;

/// Function, route and status.
type Counts = BTreeMap<[&'static str; 3], u64>;

static COUNTS: Mutex<Counts> = Mutex::new(BTreeMap::new());

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> i32;
}

fn file() -> Option<&'static PathBuf> {
    static FILE: OnceLock<Option<PathBuf>> = OnceLock::new();
    FILE.get_or_init(|| {
        let path = std::path::absolute(path_variable("SHIMFORGE_STATS")?).ok()?;
        if let Err(error) = append_to(&path) {
            warn(&format!("cannot write SHIMFORGE_STATS to {}: {error}", path.display()));
            return None;
        }
        // PyTorch, for one, never destroys its handles.
        atexit(flush_at_exit);
        Some(path)
    })
    .as_ref()
}

pub(super) fn is_on() -> bool {
    file().is_some()
}

pub(super) fn count(function: &'static str, route: &'static str, status: &'static str) {
    if is_on() {
        *lock(&COUNTS).entry([function, route, status]).or_default() += 1;
    }
}

/// Writes the counts so far. That also happens when the process exits.
pub fn flush() {
    write(&mut lock(&COUNTS));
}

/// By now Windows has killed the other threads, perhaps one that held the lock.
extern "C" fn flush_at_exit() {
    if let Ok(mut counts) = COUNTS.try_lock() {
        write(&mut counts);
    }
}

fn write(counts: &mut Counts) {
    let line = |([function, route, status], calls): ([&str; 3], u64)| {
        let names = format!(r#""function":"{function}","route":"{route}","status":"{status}""#);
        format!("{{\"version\":1,{names},\"calls\":{calls}}}\n")
    };
    let lines: String = std::mem::take(counts).into_iter().map(line).collect();
    if let Some(path) = file().filter(|_| !lines.is_empty()) {
        append_to(path).and_then(|mut file| file.write_all(lines.as_bytes())).ok();
    }
}
