//! The one place where an archive's bytes reach the disk.

mod links;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, mpsc};

use anyhow::{Context, Result, ensure};

use crate::inventory::{Content, Inventory};
use crate::limits::{Limits, Tally};
use crate::name;

const CHUNK: usize = 512 << 10;
/// Files above this size are written on a second thread while the first decompresses.
const PIPELINED_SIZE: u64 = 16 << 20;

/// Fills one folder from one or more archives.
pub struct Unpacker {
    pub(crate) root: PathBuf,
    pub(crate) tally: Tally,
    files: Mutex<BTreeMap<String, Content>>,
    links: Mutex<BTreeMap<String, String>>,
}

impl Unpacker {
    pub fn new(root: &Path, limits: Limits) -> Self {
        Self {
            root: root.to_owned(),
            tally: Tally::new(limits),
            files: Mutex::default(),
            links: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Takes a folder that is already on disk as the member `into`, by hard link or copy.
    pub fn adopt(&self, folder: &Path, into: &str) -> Result<()> {
        for entry in
            fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?
        {
            let entry = entry?;
            let (path, name) = (entry.path(), format!("{into}/{}", entry.file_name().display()));
            self.tally.count(1, 0)?;
            if entry.file_type()?.is_dir() {
                self.adopt(&path, &name)?;
            } else if path.is_file() {
                let content = Content::of_file(&path)?;
                self.tally.credit(content.size);
                self.link_or_copy(&fs::canonicalize(&path)?, &name::member_name(&name)?, content)?;
            }
        }
        Ok(())
    }

    /// Adds a file of the caller's own.
    pub fn write(&self, name: &str, mut bytes: &[u8]) -> Result<()> {
        self.file(name, bytes.len() as u64, false, &mut bytes).map(drop)
    }

    /// Makes each file under the member `from` appear under the member `into` too, unless that has
    /// one of the same name.
    pub fn merge(&self, from: &str, into: &str) {
        let prefix = format!("{from}/");
        let mut links = self.links();
        let files = self.files();
        let names: Vec<String> = files.keys().chain(links.keys()).cloned().collect();
        for name in names {
            let twin = name.strip_prefix(&prefix).map(|rest| format!("{into}/{rest}"));
            if let Some(twin) = twin.filter(|twin| !files.contains_key(twin)) {
                links.entry(twin).or_insert(name);
            }
        }
    }

    /// Makes the links, and lists what the folder now holds.
    pub fn finish(self) -> Result<Inventory> {
        let pending = std::mem::take(&mut *self.links());
        links::make_all(pending, &self)?;
        Inventory::new(&self.root, &self.files())
    }

    pub(crate) fn folder(&self, name: &str) -> Result<()> {
        self.tally.count(1, 0)?;
        self.create_folders(&self.root.join(name::member_name(name)?))
    }

    /// Creates a folder and its parents. One name can imply many folders, so they count against the
    /// limit.
    pub(crate) fn create_folders(&self, path: &Path) -> Result<()> {
        let missing = path.ancestors().take_while(|it| *it != self.root && !it.is_dir());
        self.tally.count_folders(missing.count() as u64)?;
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
    }

    /// Writes a member that claims to have `size` bytes.
    pub(crate) fn file(
        &self,
        name: &str,
        size: u64,
        executable: bool,
        data: &mut dyn Read,
    ) -> Result<Content> {
        self.tally.expect(1, size)?;
        self.tally.count(1, size)?;
        let name = name::member_name(name)?;
        let path = self.vacate(&name)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if executable { 0o777 } else { 0o666 },
        );
        #[cfg(not(unix))]
        let _ = executable;
        let unwritable = || format!("cannot write {}", path.display());
        let file = options.write(true).create_new(true).open(&path).with_context(unwritable)?;
        let mut sink = Sink { file, crc: crc32fast::Hasher::new(), size: 0 };
        let mut data = data.take(size.saturating_add(1));
        let (read, written) = if size > PIPELINED_SIZE {
            copy_pipelined(&mut data, &mut sink)
        } else {
            copy(&mut data, &mut sink, size)
        };
        written.with_context(unwritable)?;
        read.with_context(|| format!("the member {name:?} is damaged"))?;
        ensure!(sink.size == size, "the member {name:?} does not have the {size} bytes it claims");
        let content = Content { size, crc: sink.crc.finalize() };
        self.files().insert(name, content);
        Ok(content)
    }

    /// Adds a link, whose target is relative to its folder.
    pub fn symbolic_link(&self, name: &str, target: &str) -> Result<()> {
        let name = name::member_name(name)?;
        let target = name::link_target(&name, target)?;
        self.hard_link(&name, &target)
    }

    /// Adds a link, whose target is a member's name.
    pub(crate) fn hard_link(&self, name: &str, target: &str) -> Result<()> {
        self.tally.count(1, 0)?;
        let (name, target) = (name::member_name(name)?, name::member_name(target)?);
        self.tally.count_name(&name).and(self.tally.count_name(&target))?;
        self.links().insert(name, target);
        Ok(())
    }

    pub(crate) fn link_or_copy(&self, from: &Path, name: &str, content: Content) -> Result<()> {
        let path = self.vacate(name)?;
        // FAT and exFAT have no hard links, and no link can cross volumes.
        if fs::hard_link(from, &path).is_err() {
            self.tally.count(0, content.size)?;
            fs::copy(from, &path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.files().insert(name.to_owned(), content);
        Ok(())
    }

    /// Prepares the path for a new file. An existing file is removed rather than overwritten, since
    /// it may have other hard links.
    fn vacate(&self, name: &str) -> Result<PathBuf> {
        ensure!(!name.is_empty(), "a member has no name");
        let path = self.root.join(name);
        self.tally.count_name(name)?;
        self.create_folders(path.parent().unwrap_or(&self.root))?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot replace {}", path.display()))
            }
            _ => Ok(path),
        }
    }

    pub(crate) fn files(&self) -> MutexGuard<'_, BTreeMap<String, Content>> {
        self.files.lock().expect("nothing panics with this lock")
    }

    fn links(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.links.lock().expect("nothing panics with this lock")
    }
}

struct Sink {
    file: File,
    crc: crc32fast::Hasher,
    size: u64,
}

impl Sink {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        self.size += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

/// Reads until the buffer is full or the data ends.
pub(crate) fn fill(data: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match data.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

/// Returns the results of reading and of writing separately: the first failure is the archive's
/// fault, the second the disk's.
fn copy(data: &mut dyn Read, sink: &mut Sink, size: u64) -> (io::Result<()>, io::Result<()>) {
    let mut buffer = vec![0; CHUNK.min(size as usize + 1)];
    loop {
        match fill(data, &mut buffer).map(|count| (count, sink.put(&buffer[..count]))) {
            Err(error) => return (Err(error), Ok(())),
            Ok((count, Ok(()))) if count == buffer.len() => {}
            Ok((_, written)) => return (Ok(()), written),
        }
    }
}

fn copy_pipelined(data: &mut dyn Read, sink: &mut Sink) -> (io::Result<()>, io::Result<()>) {
    let (send_full, full) = mpsc::channel::<(Vec<u8>, usize)>();
    let (send_empty, empty) = mpsc::channel();
    (0..8).for_each(|_| drop(send_empty.send(vec![0; CHUNK])));
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            full.iter().try_for_each(|(buffer, count)| {
                sink.put(&buffer[..count])?;
                drop(send_empty.send(buffer));
                Ok(())
            })
        });
        let read = (move || {
            // The channels close when the writer fails, which ends this loop too.
            for mut buffer in empty {
                let count = fill(data, &mut buffer)?;
                if send_full.send((buffer, count)).is_err() || count < CHUNK {
                    break;
                }
            }
            Ok(())
        })();
        (read, writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
