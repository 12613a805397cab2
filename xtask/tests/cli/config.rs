//! `toolchain.toml`, `--config` and the common flags.

use shimforge_model::config::Config;
use shimforge_model::gfx::Gfx;
use shimforge_model::source::Source;

use crate::support::{Outcome, Sandbox, config};

fn with_config(text: impl AsRef<[u8]>) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("my.toml", text);
    sandbox.run(&["fetch", "--sdk", "none", "--zluda", "none", "--config", "my.toml"])
}

#[test]
fn the_project_pins_each_sdk_with_its_zluda() {
    let config = config();
    assert_eq!(
        Gfx::join(&config.gfx).replace("gfx", ""),
        "1030, 1031, 1032, 1100, 1101, 1102, 1103, 1150, 1151, 1200, 1201"
    );
    for (sdk, files, hip) in [("rocm-7.2", 3, 7), ("rocm-10.0", 23, 7), ("hip-6.4", 1, 6)] {
        let pins = &config.sdk[sdk];
        let zluda = &config.zluda.versions[pins.zluda.as_ref().unwrap()];
        assert_eq!((pins.files.len(), zluda.hip), (files, hip));
        let (commit, release) = (zluda.commit.as_ref().unwrap(), zluda.release.as_ref().unwrap());
        assert!(release.file_name().contains(&commit.0[..7]));
    }
}

#[test]
fn unknown_names_are_refused_with_their_line_and_the_nearest() {
    for (text, line, nearest) in [
        ("\ngxf = ['gfx1100']", 2, "gfx"),
        ("gfx = [\n 'gfx1100',\n 'gfx1210',\n]", 3, "gfx1201"),
        ("[sdk.x]\nkind = 'wheel'", 2, "wheels"),
        ("[sdk.x]\nfiles = [\n{ url = 'https://h/a', sha265 = '' }]", 3, "sha256"),
        ("# comment\n[zluda]\n\nrelaese = 1", 4, "release"),
    ] {
        with_config(text)
            .exits(2)
            .says(&format!("my.toml:{line}: "))
            .says(&format!("nearest is `{nearest}`"));
    }
}

#[test]
fn keywords_are_read_in_any_letter_case() {
    let sdk = |kind| format!("[sdk.'rocm-7.2']\nkind = '{kind}'\n[zluda]\ncompiler = 'Clang'");
    with_config(sdk("WHEELS")).succeeds();
    with_config(sdk("Archive")).succeeds();
    with_config(sdk("WHEEL")).exits(2).says("my.toml:2: ").says("nearest is `wheels`");
}

#[test]
fn mistakes_from_windows_habits_are_named() {
    with_config(r#"zluda.patches = "C:\Users\me""#)
        .exits(2)
        .says("backslash")
        .says("single quotes");
    with_config(r#"zluda.patches = "C:\new\things""#).exits(2).says("backslash");
    with_config("gfx = [“gfx1100”]").exits(2).says("typographic quotes");
    with_config("zluda.patches = 'C:\\new' # or \"C:\\old\"\nzluda.repository = \"C:\\\\z\"")
        .succeeds();
}

#[test]
fn bad_values_are_refused() {
    with_config("gfx = []").exits(2).says("empty");
    with_config("schema_version = 2\nnew = 1").exits(2).says("newer shimforge");
    with_config("zluda.commit = 'main'").exits(2).says("not a full commit hash");
    with_config("[sdk.x]\nkind = 'wheels'").exits(2).says("[sdk.x] has 0 files");
    with_config("downloads.x = { url = 'https://h/a', sha256 = 'abc' }")
        .exits(2)
        .says("64 hexadecimal");
    let climbing =
        format!("downloads.x = {{ url = 'https://h/..%2Fa', sha256 = '{}' }}", "0".repeat(64));
    with_config(climbing).exits(2).says("does not end in a file name");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let hash = "ab".repeat(32);
    let text = |gfx: &str, hash: &str| {
        format!(
            "gfx = ['{gfx}']\nzluda.release = {{ url = 'https://h/z.zip', sha256 = '{hash}' }}\n"
        )
    };
    let windows =
        format!("\u{FEFF}{}", text("GFX1100", &hash.to_uppercase()).replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let load = |bytes: &[u8]| {
        let sandbox = Sandbox::new();
        let path = sandbox.write("my.toml", bytes);
        format!("{:?}", Config::load(&Source::toolchain_toml().unwrap(), Some(&path)).unwrap())
    };
    let clean = load(text("gfx1100", &hash).as_bytes());
    assert!(clean.contains("gfx: [gfx1100]") && clean.contains(&hash));
    assert_eq!(load(windows.as_bytes()), clean);
    assert_eq!(load(&utf16), clean);
}

#[test]
fn a_replaced_pin_does_not_inherit_the_old_size() {
    let sandbox = Sandbox::new();
    let text = format!(
        "downloads.libtorch = {{ url = 'https://h/t.zip', sha256 = '{}' }}",
        "0".repeat(64)
    );
    let path = sandbox.write("my.toml", text);
    let config = Config::load(&Source::toolchain_toml().unwrap(), Some(&path)).unwrap();
    assert_eq!(config.downloads["libtorch"].size, None);
}

#[test]
fn bad_flags_exit_with_2_and_json_gets_the_error() {
    let sandbox = Sandbox::new();
    sandbox.run(&["build", "--gfx", "gfx1031;gfx1301"]).exits(2).says("`gfx1301`");
    sandbox.run(&["build", "--zluda", "relase"]).exits(2).says("`release`");
    sandbox.run(&["build", "--config", "absent.toml"]).exits(2).says("absent.toml");
    let outcome = sandbox.run(&["fetch", "--sdk", "rocm7.2", "--json"]).exits(2);
    assert!(outcome.json()["error"]["hints"][0].as_str().unwrap().contains("`rocm-7.2`"));
}
