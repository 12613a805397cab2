//! Times `verify` against `sha256sum -c`, on a stack padded to the size that it has with AMD's
//! libraries.

use std::io::{self, Read};
use std::process::Command;

use anyhow::Result;
use fs_err::File;
use shimforge_base::step::Artifact;
use shimforge_build::stage::{Item, Stage};
use shimforge_model::manifest::Origin;

use super::{Bench, build, timing};

const PADDING_FILES: u8 = 8;
const PADDING_BYTES: u64 = 64_000_000;

pub(super) fn beside_sha256sum(bench: &mut Bench<'_>) -> Result<()> {
    const ROW: &str = "verify-vs-sha256sum";
    let Some(sha256sum) = bench.peer(ROW, "sha256sum") else { return Ok(()) };
    let stack = build::stack(bench)?;
    let padding = |index: u8| {
        let name = format!("padding{index}.dll");
        let path = bench.scratch.join(&name);
        io::copy(
            &mut io::repeat(index).take(PADDING_BYTES),
            &mut io::BufWriter::new(File::create(&path)?),
        )?;
        Ok(Item::shipped(
            stack.target.folder(),
            Artifact::of_file(name, &path)?,
            Origin::built("bench"),
        ))
    };
    let items = (0..PADDING_FILES).map(padding).collect::<Result<Vec<_>>>()?;
    Stage::open(&stack)?.amend("bench", &items)?;

    let mut peer = Command::new(sha256sum);
    peer.args(["-c", "SHA256SUMS"]).current_dir(&stack.root);
    let samples =
        timing::alternate(&mut [bench.tool(&["verify", "stack"])?, peer], bench.runs, || Ok(()))?;
    bench.row(ROW, (samples[0].seconds, samples[1].seconds), "s", 1.0 / 3.0);
    Ok(())
}
