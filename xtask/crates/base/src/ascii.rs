//! Provides folders with plain paths (ASCII, no spaces), for programs that fail on other paths.
//!
//! ZLUDA's launcher exits with 53 in a folder whose path is not ASCII. rocBLAS and hipBLASLt find
//! their kernels through `GetModuleFileNameA`, which loses what the ANSI code page lacks. A
//! junction or a short name is no cure, since ROCm's loader of `.kpack` files resolves both
//! (`shared/kpack/runtime/src/loader.cpp` in rocm-systems). So such a folder gets a "twin": a copy
//! made of hard links, in a folder whose path is plain.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::digest::Sha256;
use crate::error::Advise;
use crate::files::Lock;
use crate::{files, paths, ui};

const RECORD_VERSION: u32 = 1;

/// A JSON file that records the path of a folder.
#[derive(Serialize, Deserialize)]
struct Record {
    schema_version: u32,
    folder: PathBuf,
}

impl Record {
    fn read(path: &Path) -> Option<PathBuf> {
        files::read_versioned::<Self>(path, RECORD_VERSION).ok().map(|record| record.folder)
    }

    fn write(path: &Path, folder: &Path) -> Result<()> {
        let record = Self { schema_version: RECORD_VERSION, folder: folder.to_owned() };
        files::write_atomic(path, files::to_json(&record)?)
    }
}

/// Whether a path is ASCII and has no spaces.
pub fn is_plain(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().iter().all(u8::is_ascii_graphic)
}

/// The tool's home if its path is plain. Otherwise the folder that stands in for it, if one was
/// made.
fn existing_home() -> Result<Option<PathBuf>> {
    let home = paths::home()?;
    let recorded = || Record::read(&home.join("plain-home.json")).filter(|folder| folder.is_dir());
    Ok(if is_plain(&home) { Some(home.clone()) } else { recorded() })
}

/// A folder with a plain path that only this user can change.
pub fn home() -> Result<PathBuf> {
    let own = paths::home()?;
    let _lock = Lock::acquire(&own.join("plain-home.lock"), "its folders")?;
    if let Some(folder) = existing_home()? {
        return Ok(folder);
    }
    let shared = match cfg!(windows) {
        true => paths::from_env("ProgramData").unwrap_or(r"C:\ProgramData".into()),
        false => "/var/tmp".into(),
    };
    let create = || {
        let mut names = tempfile::Builder::new();
        let outer =
            names.prefix("shimforge-").disable_cleanup(true).make_in(&shared, create_private)?;
        // Others can read the outer name. If that folder is deleted and someone else takes its
        // name, they cannot guess the inner one.
        io::Result::Ok(tempfile::Builder::new().prefix("").tempdir_in(outer.path())?.keep())
    };
    let folder = create()
        .with_context(|| format!("cannot create a folder in {}", shared.display()))
        .hint("set SHIMFORGE_HOME to a folder whose path is ASCII and has no spaces")?;
    Record::write(&own.join("plain-home.json"), &folder).map(|()| folder)
}

/// A folder with a plain path that holds the same files as `folder`.
pub fn twin(folder: &Path) -> Result<PathBuf> {
    remove_orphans()?;
    let name = Sha256::of(folder.as_os_str().as_encoded_bytes()).short();
    let twin = home()?.join("twins").join(name);
    let _lock = Lock::acquire(&twin.with_extension("lock"), &paths::show(folder))?;
    if !twin.is_dir() {
        let (from, to) = (folder.display(), twin.display());
        ui::status(
            "Linking",
            format_args!("{from} into {to}, as ZLUDA and ROCm need an ASCII path"),
        );
        Record::write(&twin.with_extension("json"), folder)?;
        files::create_dir(&twin)?;
    }
    let wanted = files::list(folder)?;
    let names = BTreeSet::from_iter(wanted.iter().map(|(name, _)| name));
    for (_, left_over) in files::list(&twin)?.iter().filter(|(name, _)| !names.contains(name)) {
        files::remove(left_over)?;
    }
    for (name, file) in &wanted {
        let copy = twin.join(name);
        refresh(file, &copy)
            .with_context(|| format!("cannot put {} at {}", file.display(), copy.display()))
            .hint("close the programs that use the stack, then try again")?;
    }
    Ok(twin)
}

fn refresh(file: &Path, copy: &Path) -> Result<()> {
    let state = |path: &Path| fs::metadata(path).and_then(|it| Ok((it.len(), it.modified()?)));
    let original = state(file)?;
    if state(copy).is_ok_and(|found| found == original) {
        return Ok(());
    }
    // Writing over the old file could change its hard links too.
    files::remove(copy)?;
    files::create_parent(copy)?;
    if fs::hard_link(fs::canonicalize(file)?, copy).is_err() {
        // No link can cross volumes. The time is set last, so a copy that is cut short is redone.
        let mut written = File::create_new(copy)?;
        io::copy(&mut File::open(file)?, &mut written)?;
        written.set_modified(original.1)?;
    }
    Ok(())
}

/// Removes the twins whose folders are gone, since their links would keep the space in use.
pub fn remove_orphans() -> Result<()> {
    let Some(home) = existing_home()? else { return Ok(()) };
    for (_, record) in files::children(&home.join("twins")) {
        let is_record = record.extension().is_some_and(|extension| extension == "json");
        if is_record
            && Record::read(&record).is_some_and(|folder| !folder.exists())
            && let Some(_lock) = Lock::try_acquire(&record.with_extension("lock"))?
            // A program may still have its DLLs loaded, and then a later run removes it.
            && files::remove(&record.with_extension("")).is_ok()
        {
            files::remove(&record)?;
        }
    }
    Ok(())
}

#[cfg(unix)]
fn create_private(folder: &Path) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(folder)
}

/// Creates a folder that other users cannot change. By default, a folder in `ProgramData` lets
/// every user add files, and so DLLs.
#[cfg(windows)]
fn create_private(folder: &Path) -> io::Result<()> {
    use std::os::windows::ffi::OsStrExt;
    use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
    use std::ptr::null_mut;

    use windows_sys::Win32::Foundation::LocalFree;
    use windows_sys::Win32::Security::Authorization::{
        ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
        SDDL_REVISION_1,
    };
    use windows_sys::Win32::Security::{
        GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
    };
    use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

    let check = |succeeded| if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    // Room for a `TOKEN_USER` and the longest SID, aligned for its pointer.
    let (mut token, mut user, mut sid) = (null_mut(), [0_usize; 32], null_mut());
    // SAFETY: each output is a live local, and the size passed is that of `user`. After the two
    // calls succeed, `token` is ours and `user` starts with a `TOKEN_USER`. The third gives a
    // string that ends in a zero, which is freed once it has been read.
    let sid: Vec<u16> = unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let token = OwnedHandle::from_raw_handle(token);
        let (buffer, size) = (user.as_mut_ptr(), size_of_val(&user) as u32);
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, buffer.cast(), size, &mut 0))?;
        check(ConvertSidToStringSidW((*buffer.cast::<TOKEN_USER>()).User.Sid, &mut sid))?;
        let text = (0..).map(|at| *sid.add(at)).take_while(|&unit| unit != 0).collect();
        LocalFree(sid.cast());
        text
    };
    // Nothing inherited; full access for this user, the system and the administrators.
    let sid = String::from_utf16_lossy(&sid);
    let rules = format!("D:P(A;OICI;FA;;;{sid})(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)\0");
    let rules = Vec::from_iter(rules.encode_utf16());
    let name = Vec::from_iter(folder.as_os_str().encode_wide().chain([0]));
    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        ..Default::default()
    };
    // SAFETY: both strings end in a zero, and the descriptor is freed after its one use.
    unsafe {
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            &mut attributes.lpSecurityDescriptor,
            null_mut(),
        ))?;
        let created = check(CreateDirectoryW(name.as_ptr(), &attributes));
        LocalFree(attributes.lpSecurityDescriptor);
        created
    }
}
