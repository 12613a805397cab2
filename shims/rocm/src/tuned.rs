//! The winners that `shimforge tune` keeps, as the tool and the shims both read them.
//!
//! Each file is `FOLDER/SHIM/CARD/SDK.txt`: a header, and then one [`Entry`] on each line. A shim
//! opens only the file of its own card and SDK, so no winner outlives either.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::environment::path_variable;

/// Names another folder of winners, or is `0` or `off` for none.
pub const VARIABLE: &str = "SHIMFORGE_TUNED";
/// Set by `tune` alone. It has the shims time their routes, and write each result in this folder.
pub const TRIALS: &str = "SHIMFORGE_TUNE_INTO";
pub const EXTENSION: &str = "txt";

const FORMAT: &str = "shimforge-winners";
const VERSION: u32 = 1;
/// Room for 100,000 entries. An application must not wait for anything larger.
const MAX_BYTES: u64 = 16 << 20;

/// The folder of winners, unless they are turned off or this user has no data folder.
pub fn folder() -> Option<PathBuf> {
    if let Some(named) = path_variable(VARIABLE) {
        let is_off = ["0", "off"].iter().any(|off| named.as_os_str().eq_ignore_ascii_case(off));
        return (!is_off).then_some(named);
    }
    // Asking Windows' shell for the folder would load shell32 and ole32 into every application.
    let absolute = |name| path_variable(name).filter(|path| path.is_absolute());
    let data = || match cfg!(windows) {
        true => absolute("LOCALAPPDATA"),
        false => absolute("XDG_DATA_HOME").or_else(|| Some(absolute("HOME")?.join(".local/share"))),
    };
    let home = path_variable("SHIMFORGE_HOME").or_else(|| Some(data()?.join("shimforge")))?;
    Some(home.join("tuned"))
}

/// The name of a card's folder. Cards of one target differ in speed, and integrated ones of many
/// sizes are all called "AMD Radeon(TM) Graphics", so it has the name and the compute units too.
pub fn card(name: &str, gfx: &str, compute_units: u32) -> String {
    slug(&format!("{name} {gfx} {compute_units}cu"))
}

/// A text's letters and digits, as a file name that every system takes.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_lowercase()
}

pub fn header() -> String {
    format!("{FORMAT} {VERSION}\n")
}

/// The outcome of timing one problem's routes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// As the shim describes it.
    pub problem: String,
    pub route: String,
    /// Which of the route's algorithms. The first is 0.
    pub rank: usize,
    pub nanoseconds: u64,
    pub default_route: String,
    pub default_nanoseconds: u64,
}

impl Entry {
    /// False if nothing beat the default.
    pub fn is_winner(&self) -> bool {
        self.route != self.default_route || self.rank != 0
    }

    fn parse(line: &str) -> Option<Self> {
        let (problem, outcome) = line.split_once(" = ")?;
        let words = Vec::from_iter(outcome.split_whitespace());
        let [route, rank, time, "ns,", "default", default_route, default_time, "ns"] = words[..]
        else {
            return None;
        };
        Some(Self {
            problem: problem.trim().into(),
            route: route.into(),
            rank: rank.parse().ok()?,
            nanoseconds: time.parse().ok()?,
            default_route: default_route.into(),
            default_nanoseconds: default_time.parse().ok()?,
        })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { problem, route, rank, nanoseconds, default_route, default_nanoseconds } = self;
        write!(f, "{problem} = {route} {rank} {nanoseconds} ns, ")?;
        write!(f, "default {default_route} {default_nanoseconds} ns")
    }
}

/// A file's entries by their problems, or none if there is no file. The last line for a problem
/// counts, and a damaged line is skipped. The error is a clause that follows the file's name.
pub fn read(path: &Path) -> Result<BTreeMap<String, Entry>, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let foreign = || "is not a file of winners".to_owned();
    match path.metadata() {
        Ok(found) if found.is_file() && found.len() <= MAX_BYTES => {}
        Ok(_) => return Err(foreign()),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
        Err(error) => return Err(unreadable(error)),
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    match lines.next().and_then(|header| header.strip_prefix(FORMAT)?.trim().parse().ok()) {
        Some(VERSION) => {
            Ok(lines.filter_map(Entry::parse).map(|it| (it.problem.clone(), it)).collect())
        }
        Some(other) => Err(format!("has version {other}, not {VERSION}")),
        None => Err(foreign()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_has_its_stored_form_and_no_part_of_one_is_read() {
        let line = "8x8x8x1 F32 = hipblaslt 2 800 ns, default rocblas 1200 ns";
        let entry = Entry::parse(line).unwrap();
        assert_eq!((entry.rank, entry.nanoseconds, entry.default_nanoseconds), (2, 800, 1200));
        assert_eq!(entry.to_string(), line);
        assert!((0..line.len()).all(|end| Entry::parse(&line[..end]).is_none()));
    }

    #[test]
    fn cards_of_one_target_have_their_own_folders() {
        let name = "AMD Radeon(TM) Graphics";
        assert_eq!(card(name, "gfx1035", 12), "amd-radeon-tm-graphics-gfx1035-12cu");
        assert_ne!(card(name, "gfx1035", 12), card(name, "gfx1035", 6));
        assert_ne!(card("RX 6900 XT", "gfx1030", 80), card("RX 6950 XT", "gfx1030", 80));
        assert_eq!(card("../..\\x", "gfx1030", 1), "x-gfx1030-1cu");
    }
}
