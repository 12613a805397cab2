//! A `dist` that is killed, or that fills the disk.

use std::time::Instant;

use shimforge_base::digest::Sha256;
use shimforge_testkit::full;

use super::{NAME, SIGNED, dist, verify, with_key};
use crate::support::{Sandbox, kill_at_random, snapshot, with_limit};

/// The provenance says whether the checkout was modified, which may change meanwhile.
fn without_provenance(sandbox: &Sandbox) -> Vec<(String, Sha256)> {
    let mut files = snapshot(&sandbox.path("out"));
    files.retain(|(name, _)| !name.contains(".intoto."));
    files
}

#[test]
fn a_dist_that_is_killed_shows_no_wrong_file_and_is_safe_to_repeat() {
    let sandbox = with_key();
    let (zip, choices) = (sandbox.path(format!("out/{NAME}.zip")), ["gfx1100", "gfx1200"]);
    sandbox.write("out/mine.zip", "mine");
    let mut took = Default::default();
    let whole = choices.map(|gfx| {
        let started = Instant::now();
        dist(&sandbox, &["--gfx", gfx]);
        took = started.elapsed();
        (Sha256::of_file(&zip).unwrap(), without_provenance(&sandbox))
    });

    let (moments, mut killed) = (if full() { 200 } else { 3 }, 0);
    for seed in 0..moments {
        // Each run turns one release into the other.
        let turn = seed as usize % 2;
        let mut command = sandbox.tool(&[&SIGNED[..], &["--gfx", choices[turn]]].concat());
        killed += u32::from(kill_at_random(&mut command, seed, took));
        let found = Sha256::of_file(&zip).unwrap();
        assert!(whole.iter().any(|(hash, _)| *hash == found), "seed {seed}");
        verify(&sandbox, &zip).succeeds();
        if sandbox.path("out/SHA256SUMS.minisig").exists() {
            verify(&sandbox, &sandbox.path("out/SHA256SUMS")).never_says("bad signature");
        }

        let started = Instant::now();
        dist(&sandbox, &["--gfx", choices[turn]]);
        // The machine's load changes over a long run.
        took = started.elapsed();
        assert_eq!(without_provenance(&sandbox), whole[turn].1, "seed {seed}");
        assert!(!sandbox.path("out/.shimforge/dist").exists());
    }
    println!("{killed} of {moments} runs were still going when killed");
    assert!(killed > 0 && sandbox.read("out/mine.zip") == b"mine");
}

#[test]
fn a_full_disk_leaves_the_last_release_whole() {
    let sandbox = with_key();
    let zip = dist(&sandbox, &[]);
    let before = snapshot(&sandbox.path("out"));
    // It has room for the stack's files, and none for the tool.
    with_limit("-f", 8 << 10, &sandbox.tool(&SIGNED)).exits(1).says("the disk is full");
    assert_eq!(snapshot(&sandbox.path("out")), before);
    assert!(!sandbox.path("out/.shimforge/dist").exists());
    verify(&sandbox, &zip).succeeds();
}
