//! Every instruction of the shipped kernels is one that the interpreter knows.

use shimforge_interpreter::Program;
use shimforge_testkit::llvm::RDNA;

use crate::support::{build_bare, disassemble};

fn assert_decodes(program: &Program) {
    let object = program.object();
    assert!(!object.kernels().is_empty());
    for kernel in object.kernels() {
        let count = program.check(&kernel.name);
        assert!(count.unwrap_or_else(|fault| panic!("{}: {fault}", object.target())) > 0);
    }
}

#[test]
fn the_default_targets_decode() {
    let stack = shimforge_testkit::windows_stack();
    let (mut paths, mut objects) = (vec![stack.join("bin/kernels")], 0);
    while let Some(path) = paths.pop() {
        match path.read_dir() {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                assert_decodes(&disassemble(&path).program());
                objects += 1;
            }
        }
    }
    assert!(objects > 0);
}

/// RDNA1, with and without dot products, is the only instruction set that no default target has.
#[test]
fn the_other_targets_decode() {
    let source = shimforge_testkit::checkout().join("shims/kernels/hip/kernels.hip");
    let targets = if shimforge_testkit::full() { &RDNA[..] } else { &["gfx1010", "gfx1012"] };
    for gfx in targets {
        let include = format!("#include \"{}\"", source.display());
        assert_decodes(&build_bare(&include, gfx, &[]).program());
    }
}
