//! The HIP SDK's installer, imitated with the real 7-Zip and the real MSI tools.

use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use shimforge_archive::{Limits, Unpacker};
use shimforge_base::files;
use shimforge_build::preflight;

use crate::support::fixtures::{HIP_6_4, Tree, noise, sdk_config, tree, write_tree};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox, config, run_in};

/// A package that installs `files` under `AMD\ROCm\6.4`, and its cabinet unless that is embedded.
fn package(files: &Tree, embedded: bool) -> (Vec<u8>, Option<Vec<u8>>) {
    let sandbox = Sandbox::new();
    let (mut folders, mut references) = (String::new(), String::new());
    for (index, (name, bytes)) in files.iter().enumerate() {
        sandbox.write(&format!("f{index}"), bytes);
        let mut parts: Vec<&str> =
            ["AMD", "ROCm", "6.4"].into_iter().chain(name.split('/')).collect();
        let file = parts.pop().unwrap();
        for (depth, part) in parts.iter().enumerate() {
            folders += &format!("<Directory Id='d{index}_{depth}' Name='{part}'>");
        }
        folders += &format!(
            "<Component Id='c{index}' Guid='*'><File Id='f{index}' Name='{file}' Source='f{index}'/></Component>"
        );
        folders += &"</Directory>".repeat(parts.len());
        references += &format!("<ComponentRef Id='c{index}'/>");
    }
    let source = format!(
        "<Wix xmlns='http://schemas.microsoft.com/wix/2006/wi'>
         <Product Id='*' Name='Test' Language='1033' Version='6.4.2' Manufacturer='Test' UpgradeCode='6E9C1B0A-0000-4000-8000-000000000001'>
         <Package InstallerVersion='200' Compressed='yes'/><Media Id='1' Cabinet='sdk.cab' EmbedCab='yes'/>
         <Directory Id='TARGETDIR' Name='SourceDir'><Directory Id='ProgramFiles64Folder' Name='Program Files 64'>{folders}</Directory></Directory>
         <Feature Id='All' Level='1'>{references}</Feature></Product></Wix>"
    );
    sandbox.write("sdk.wxs", source);
    let dir = sandbox.path("");
    run_in(&dir, "wixl", &["--arch", "x64", "-o", "sdk.msi", "sdk.wxs"]);
    let cabinet = (!embedded).then(|| {
        let cabinet = std::process::Command::new("msiinfo")
            .args(["extract", "sdk.msi", "sdk.cab"])
            .current_dir(&dir)
            .output();
        run_in(&dir, "msibuild", &["sdk.msi", "-q", "UPDATE Media SET Cabinet = 'sdk.cab'"]);
        cabinet.unwrap().stdout
    });
    (sandbox.read("sdk.msi"), cabinet)
}

/// A program, which holds a stray copy of 7z's magic bytes as a real extractor does, then one solid
/// 7z stream, then a signature.
fn installer(members: &Tree) -> Vec<u8> {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "in", members);
    run_in(
        &sandbox.path("in"),
        preflight::program(&config(), "7z").unwrap(),
        &["a", "-ms=on", "../a.7z", "."],
    );
    [
        b"MZ",
        &noise(1, 5000)[..],
        b"7z\xBC\xAF\x27\x1C",
        &noise(2, 1 << 20),
        &sandbox.read("a.7z"),
        &noise(3, 900),
    ]
    .concat()
}

/// Many blocks that refer back to each other, an empty file, and a library outside the 6.4 fixture.
static SDK: LazyLock<Tree> = LazyLock::new(|| {
    let more =
        tree(&[("bin/amd_comgr_2.dll", &noise(4, 20_000).repeat(9)), ("include/empty.h", b"")]);
    [HIP_6_4.clone(), more].concat()
});

static INSTALLER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let part = |wanted: fn(&str) -> bool| -> Tree {
        SDK.iter().filter(|(name, _)| wanted(name)).cloned().collect()
    };
    let (core, _) = package(&part(|name| !name.contains("blas") && !name.contains("comgr")), true);
    let (libraries, cabinet) = package(&part(|name| name.contains("blas")), false);
    let (rtc, _) = package(&part(|name| name.contains("comgr")), true);
    let folder = "Packages/Apps/ROCmSDKPackages";
    installer(&tree(&[
        ("Packages/Apps/A driver/driver.msi", &noise(5, 70_000)),
        (&format!("{folder}/SDKCore/ROCm_SDK_Core.msi"), &core),
        (&format!("{folder}/LibrariesRuntime/ROCm_Libs_RT.msi"), &libraries),
        (&format!("{folder}/LibrariesRuntime/sdk.cab"), &cabinet.unwrap()),
        (&format!("{folder}/RTCRuntime/ROCm_RTC_RT.msi"), &rtc),
    ]))
});

fn fetch(sandbox: &Sandbox, more: &[&str]) -> Outcome {
    sandbox.run(&[&["fetch", "--config", "my.toml", "--sdk", "hip-6.4", "--json"], more].concat())
}

fn serve(sandbox: &Sandbox, bytes: &[u8]) -> Server {
    let server = Server::start();
    let pins = [server.serve("HIP.exe", bytes)];
    sandbox.write("my.toml", sdk_config("installer", &pins).replace("sdk.test", "sdk.'hip-6.4'"));
    server
}

#[test]
fn after_the_licence_it_unpacks_to_exactly_the_sdk() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &INSTALLER);
    fetch(&sandbox, &[]).exits(2).says("--accept-licence");
    assert_eq!(server.take_requests(), []);

    let outcome = fetch(&sandbox, &["--accept-licence"]).succeeds().says("hip-6.4 (HIP 6.4.50101)");
    let listed = files::list(Path::new(outcome.json()["sdk_root"].as_str().unwrap())).unwrap();
    let found: Tree =
        listed.into_iter().map(|(name, path)| (name, files::read(&path).unwrap())).collect();
    let mut expected = SDK.clone();
    expected.sort();
    assert!(found == expected, "{:?}", found.iter().map(|(name, _)| name).collect::<Vec<_>>());
    fetch(&sandbox, &["--offline"]).succeeds();
}

#[test]
fn another_structure_gets_the_way_to_install_it() {
    for (bytes, reason) in [
        (b"MZ only".to_vec(), "no 7z stream"),
        (installer(&tree(&[("Setup.exe", b"")])), "no package under"),
    ] {
        let sandbox = Sandbox::new();
        let _server = serve(&sandbox, &bytes);
        fetch(&sandbox, &["--accept-license"])
            .exits(1)
            .says(reason)
            .says("-install")
            .says("--sdk \"C:\\Program Files");
    }
}

static SMALL: LazyLock<(Vec<u8>, Option<Vec<u8>>)> =
    LazyLock::new(|| package(&tree(&[("a", &[1; 40_000]), ("b/c", b"text")]), false));

#[test]
fn a_package_whose_strings_claim_3_gb_is_refused_before_they_are_read() {
    use std::io::{Read, Write};
    let claim = 3_000_000_000_u32.to_le_bytes();
    let pool = "\u{4840}\u{3F3F}\u{4577}\u{446C}\u{3E6A}\u{44B2}\u{482F}";
    for name in [pool, "\u{5}SummaryInformation"] {
        let sandbox = Sandbox::new();
        let path = sandbox.write("sdk.msi", &SMALL.0);
        let (mut package, mut bytes) = (cfb::open_rw(&path).unwrap(), Vec::new());
        package.open_stream(name).unwrap().read_to_end(&mut bytes).unwrap();
        match memchr::memmem::find(&bytes, b"Test\0") {
            Some(text) => bytes[text - 4..text].copy_from_slice(&claim),
            None => bytes.extend([[0, 0, 1, 0], claim].concat()),
        }
        package.create_stream(name).unwrap().write_all(&bytes).unwrap();
        drop(package);
        let unpacker = Unpacker::new(&sandbox.path("root"), Limits::default());
        let refusal = unpacker.msi(&path, &|_| None).unwrap_err().to_string();
        assert!(refusal.starts_with("its strings claim 3000"), "{refusal}");
    }
}

proptest! {
    #![proptest_config(crate::support::cases(200, 30_000))]

    #[test]
    fn a_damaged_cabinet_never_panics(edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let (sandbox, mut cabinet) = (Sandbox::new(), SMALL.1.clone().unwrap());
        for (at, byte) in edits {
            *at.get_mut(&mut cabinet) = byte;
        }
        sandbox.write("sdk.cab", cabinet);
        let unpacker = Unpacker::new(&sandbox.path("root"), Limits::default());
        if unpacker.msi(&sandbox.write("sdk.msi", &SMALL.0), &|name| Some(name.to_owned())).is_ok() {
            prop_assert_eq!(unpacker.finish().unwrap().text().lines().count(), 4);
        }
    }
}
