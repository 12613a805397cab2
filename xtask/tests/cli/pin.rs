//! `pin` on the user's own file, and URLs that hold secrets.

use crate::support::server::Server;
use crate::support::{Outcome, Sandbox};

fn serving() -> (Server, String) {
    let server = Server::start();
    server.serve("core.whl", b"bytes");
    let url = format!("{}/core.whl", server.url);
    (server, url)
}

fn pin(sandbox: &Sandbox, url: &str, more: &[&str]) -> Outcome {
    sandbox.run(&[&["pin", url, "--config", "my.toml"], more].concat())
}

fn fields(url: &str) -> String {
    format!(
        "url = \"{url}\", sha256 = \"{}\", size = 5",
        shimforge_base::digest::Sha256::of("bytes")
    )
}

#[test]
fn the_file_keeps_its_encoding_and_each_line_its_end() {
    let (sandbox, (_server, url)) = (Sandbox::new(), serving());
    let old = "\u{FEFF}# é\n\n[downloads]\r\n\n[limits]\r\nratio = 9 # mine\n\u{1A}";
    let new = old.replace("s]\r\n\n", &format!("s]\r\na = {{ {} }}\r\n\n", fields(&url)));
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        sandbox.write("my.toml", encode(old));
        pin(&sandbox, &url, &["--to", "downloads.a"]).succeeds();
        assert_eq!(sandbox.read("my.toml"), encode(&new));
    }
}

#[test]
fn another_version_of_a_wheel_takes_its_place_and_the_other_wheels_stay() {
    use shimforge_model::config::Config;
    use shimforge_model::source::Source;

    let (sandbox, server) = (Sandbox::new(), Server::start());
    let name = "rocm_sdk_core-7.2.2-py3-none-win_amd64.whl";
    server.serve(name, b"bytes");
    let (url, project) = (format!("{}/{name}", server.url), Source::toolchain_toml().unwrap());
    let before = &crate::support::config().sdk["rocm-7.2"].files;
    for old in [project.as_str(), "# Nothing yet.\n"] {
        let file = sandbox.write("my.toml", old);
        pin(&sandbox, &url, &["--to", "sdk.rocm-7.2"]).exits(1).says("--replace");
        assert_eq!(sandbox.read("my.toml"), old.as_bytes());
        pin(&sandbox, &url, &["--to", "sdk.rocm-7.2", "--replace"]).succeeds();
        let after = &Config::load(&project, Some(&file)).unwrap().sdk["rocm-7.2"].files;
        assert_eq!((&after[0].url, &after[1..]), (&url, &before[1..]));
    }
    let renamed = "rocm_sdk_libraries-7.2.2-py3-none-win_amd64.whl";
    server.serve(renamed, b"bytes");
    let url = format!("{}/{renamed}", server.url);
    pin(&sandbox, &url, &["--to", "sdk.rocm-7.2", "--replace"]).succeeds().says("so it is added");
}

#[test]
fn every_comment_stays_when_a_pin_is_replaced_or_added() {
    let (sandbox, (_server, url)) = (Sandbox::new(), serving());
    let (long, hash) = (format!("https://example.org/{}/b.whl", "x".repeat(200)), "0".repeat(64));
    let old = format!("{{ url = '{long}', sha256 = '{hash}' }}");
    sandbox.write(
        "my.toml",
        format!(
            "[downloads]\n# 1\na = {old} # 2\n# 3\n[downloads.b] # 4\n# 5\nurl = '{long}' # 6\n\
             sha256 = '{hash}'\n[sdk.test]\nfiles = [ # 7\n  {old}, # 8\n  # 9\n]\n"
        ),
    );
    for place in ["downloads.a", "downloads.b", "sdk.test"] {
        pin(&sandbox, &url, &["--to", place, "--replace"]).succeeds();
    }
    let text = String::from_utf8(sandbox.read("my.toml")).unwrap();
    let comments: String = text.split("# ").skip(1).map(|rest| &rest[..1]).collect();
    assert_eq!((&*comments, text.matches(&url).count()), ("123456789", 3), "{text}");
    assert!(!text.ends_with(' '), "{text:?}");
}

#[cfg(unix)]
#[test]
fn the_file_keeps_its_mode_and_links_and_survives_a_full_disk() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let (sandbox, (_server, url)) = (Sandbox::new(), serving());
    // The limit below lets a copy of this be written, and not the pin after it.
    let old = format!("#{}\n", "x".repeat(480));
    let real = sandbox.write("private/real.toml", &old);
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::fs::hard_link(&real, sandbox.path("twin.toml")).unwrap();
    shimforge_base::files::link(&real, &sandbox.path("my.toml")).unwrap();
    let identity = || real.metadata().map(|it| (it.ino(), it.mode(), it.uid(), it.gid())).unwrap();
    let before = identity();

    let command = sandbox.tool(&["pin", &url, "--config", "my.toml"]);
    crate::support::with_limit("-f", 1, &command).exits(1).says("which is unchanged");
    assert_eq!(sandbox.read("my.toml"), old.as_bytes());
    pin(&sandbox, &url, &[]).succeeds();
    assert!(sandbox.path("my.toml").is_symlink() && identity() == before);
    assert!(String::from_utf8(sandbox.read("twin.toml")).unwrap().contains(&fields(&url)));
}

#[test]
fn pins_made_at_once_are_all_kept() {
    let (sandbox, (_server, url)) = (Sandbox::new(), serving());
    let places = ["a", "b", "c", "d"].map(|name| format!("downloads.{name}"));
    std::thread::scope(|scope| {
        for place in &places {
            scope.spawn(|| pin(&sandbox, &url, &["--to", place]).succeeds());
        }
    });
    assert_eq!(String::from_utf8(sandbox.read("my.toml")).unwrap().matches(&url).count(), 4);
}

#[test]
fn credentials_go_to_the_users_file_and_nowhere_else() {
    let (sandbox, (server, plain)) = (Sandbox::new(), serving());
    server.serve("core.whl?token=hunter2", b"bytes");
    let url = plain.replace("//", "//me:hunter2@") + "?token=hunter2#hunter2";
    for more in [&[][..], &["--json"], &["--print"]] {
        pin(&sandbox, &url, more).succeeds().says(&plain).never_says("hunter2");
    }
    assert!(String::from_utf8(sandbox.read("my.toml")).unwrap().contains(&url));
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(sandbox.path("my.toml").metadata().unwrap().mode() & 0o077, 0);
    }
    // With --offline, a broken guard could not change the checkout's file.
    sandbox.run(&["pin", &url, "--offline"]).exits(2).says("goes into every release");
}

#[test]
fn no_mistake_gets_a_secret_printed() {
    let sandbox = Sandbox::new();
    let url = "https://me:hunter2@example.invalid/a.whl?token=hunter2";
    let refused = |args: &[&str]| {
        let outcome = sandbox.run(&[args, &["--offline", "--json"]].concat()).never_says("hunter2");
        assert_ne!(outcome.code, Some(0), "{outcome}");
    };
    for flag in ["--sdk", "--zluda", "--config", "--target", "--gfx"] {
        refused(&["fetch", flag, url]);
    }
    for command in ["verify", "doctor", "build", "fetch"] {
        refused(&[command, url]);
    }
    refused(&["fetch", "--mirror", &url[8..]]);
    for broken in [&url[8..], &url.replace("me:", "me:a/"), &url.replace("a.whl", "")] {
        refused(&["pin", broken, "--print"]);
    }
    for line in [
        format!("downloads.a = {{ url = '{url}', sha256 = 'short' }}"),
        format!("downloads.a = \"{url}\""),
        format!("downloads.a = {{ url = {url} }}"),
        "password = 'hunter2'".to_owned(),
    ] {
        sandbox.write("my.toml", line);
        refused(&["fetch", "--config", "my.toml"]);
    }
}

#[cfg(unix)]
#[test]
fn what_a_child_prints_is_logged_without_credentials() {
    let sandbox = Sandbox::new();
    let script =
        "echo \"fatal: unable to access 'https://me:hunter2@a.invalid/?t=hunter2'\"; false";
    let child = duct::cmd!("sh", "-c", script);
    let error = shimforge_base::process::logged("git", &child, &sandbox.path("log")).unwrap_err();
    let shown = "fatal: unable to access 'https://***@a.invalid/?***'";
    assert_eq!(sandbox.read("log"), format!("{shown}\n").as_bytes());
    assert!(format!("{error:#}").contains(shown));
}
