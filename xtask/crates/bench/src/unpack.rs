//! Times checking and unpacking a wheel, against uv and pip, which only unpack it.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err::File;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_build::preflight::Rust;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{Bench, timing};

const MEMORY_LIMIT_MB: f64 = 100.0;

pub(super) fn beside_peers(bench: &mut Bench<'_>) -> Result<()> {
    let wheel = match &bench.wheel {
        Some(real) => for_any_platform(real, bench.scratch)?,
        None => made_up(bench, "sample", 2, 100_000_000)?,
    };
    let mut commands = vec![fetch(bench, &wheel)?];
    let mut rows = Vec::new();
    // uv is given the cache that it links from, since without one it copies every file.
    let peers: [(&str, &str, &[&str]); 2] = [
        ("unpack-vs-uv", "uv", &["pip", "install", "--offline", "--cache-dir", "into/cache"]),
        (
            "unpack-vs-pip",
            "pip",
            &["install", "--no-index", "--no-compile", "--disable-pip-version-check"],
        ),
    ];
    for (row, program, args) in peers {
        let Some(program) = bench.peer(row, program) else { continue };
        let mut command = Command::new(program);
        command
            .args(args)
            .args(["--no-deps", "--target", "into/site"])
            .arg(&wheel)
            .current_dir(bench.scratch);
        commands.push(command);
        rows.push(row);
    }
    let samples = timing::alternate(&mut commands, bench.runs, || {
        files::remove(&bench.scratch.join("into"))
    })?;
    for (row, peer) in rows.into_iter().zip(&samples[1..]) {
        bench.row(row, (samples[0].seconds, peer.seconds), "s", 1.0);
    }
    match samples[0].megabytes {
        Some(used) => bench.row("unpack-memory", (used, MEMORY_LIMIT_MB), "MB", 1.0),
        None => bench.leave_out("unpack-memory", timing::NO_MEMORY),
    }
    Ok(())
}

pub(super) fn scale(bench: &mut Bench<'_>) -> Result<()> {
    for (what, sizes) in
        [("bytes", [(1, 10_000_000), (1, 100_000_000)]), ("files", [(700, 2000), (7000, 2000)])]
    {
        let command = |(count, size)| {
            fetch(bench, &made_up(bench, &format!("{what}{count}x{size}"), count, size)?)
        };
        let mut commands = sizes.into_iter().map(command).collect::<Result<Vec<_>>>()?;
        let samples = timing::alternate(&mut commands, bench.runs, || {
            files::remove(&bench.scratch.join("into"))
        })?;
        bench.scaling(what, samples[0], samples[1]);
    }
    Ok(())
}

/// `fetch` of one wheel from a local mirror into an empty cache.
fn fetch(bench: &Bench<'_>, wheel: &Path) -> Result<Command> {
    let name = wheel.file_name().unwrap_or_default().display();
    let (config, sha256) = (format!("{name}.toml"), Sha256::of_file(wheel)?);
    let pin = format!("{{ url = 'https://example.invalid/{name}', sha256 = '{sha256}' }}");
    files::write(&bench.scratch.join(&config), format!("[sdk.bench]\nfiles = [{pin}]\n"))?;
    bench.tool(&[
        "fetch",
        "--config",
        &config,
        "--sdk",
        "bench",
        "--zluda",
        "none",
        "--mirror",
        ".",
        "--offline",
        "--cache",
        "into/cache",
    ])
}

/// Copies a wheel to a name that ends in `py3-none-any`. uv and pip install only a wheel whose name
/// fits this platform.
fn for_any_platform(wheel: &Path, scratch: &Path) -> Result<PathBuf> {
    let name = wheel.file_name().unwrap_or_default().to_string_lossy();
    let release: Vec<&str> = name.split('-').take(2).collect();
    let renamed = scratch.join(format!("{}-py3-none-any.whl", release.join("-")));
    files::copy(wheel, &renamed).map(|()| renamed)
}

/// A wheel of `count` files of machine code, which compresses as an SDK does.
fn made_up(bench: &Bench<'_>, name: &str, count: u64, size: u64) -> Result<PathBuf> {
    let sysroot = Rust::find(&bench.settings.config)?.sysroot()?;
    let libraries =
        ["lib", "bin"].into_iter().flat_map(|folder| files::children(&sysroot.join(folder)));
    let largest = libraries
        .map(|(_, path)| path)
        .max_by_key(|path| path.metadata().map_or(0, |found| found.len()));
    let largest = largest.context("the Rust toolchain has no libraries to make a wheel from")?;

    let path = bench.scratch.join(format!("{name}-1.0-py3-none-any.whl"));
    let mut wheel = ZipWriter::new(io::BufWriter::new(File::create(&path)?));
    let options = SimpleFileOptions::default().compression_level(Some(2));
    let mut code = File::open(&largest)?;
    for index in 0..count {
        wheel.start_file(format!("{name}/{index}.dll"), options)?;
        let mut left = size;
        while left > 0 {
            left -= io::copy(&mut (&mut code).take(left), &mut wheel)?;
            if left > 0 {
                code = File::open(&largest)?;
            }
        }
    }
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n");
    for (file, text) in [
        ("METADATA", &*metadata),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("RECORD", ""),
    ] {
        wheel.start_file(format!("{name}-1.0.dist-info/{file}"), options)?;
        wheel.write_all(text.as_bytes())?;
    }
    wheel.finish()?.flush()?;
    Ok(path)
}
