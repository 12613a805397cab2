//! `fetch`, `pin` and `clean`, against a loopback server.

use std::time::Duration;

use proptest::prelude::*;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_build::fetch::download;
use shimforge_build::fetch::download::Wanted;
use shimforge_model::config::Limits;

use crate::support::fixtures::{self, noise, sdk_config, tree};
use crate::support::server::{Fault, Server};
use crate::support::{Outcome, Sandbox, printed_path};

const FETCH: [&str; 8] =
    ["fetch", "--config", "my.toml", "--sdk", "test", "--zluda", "none", "--json"];
const LIMITS: &str = "[limits]\nstall_seconds = 1\nattempts = 2\ndownload_bytes = 2_000_000\n";

/// One wheel of about 300 kB on a server, pinned as the SDK `test`.
struct Scene {
    sandbox: Sandbox,
    server: Server,
    wheel: Vec<u8>,
}

impl Scene {
    fn new() -> Self {
        let files = tree(&[("_rocm_sdk_core/bin/rocblas.dll", &noise(1, 300_000))]);
        let wheel = fixtures::wheel("rocm_sdk_core-7.2.1", files);
        let scene = Self { sandbox: Sandbox::new(), server: Server::start(), wheel };
        scene.pin(&scene.server.serve("core.whl", &scene.wheel));
        scene
    }

    fn pin(&self, pin: &str) {
        self.sandbox.write("my.toml", sdk_config("wheels", &[pin.to_owned()]) + LIMITS);
    }

    fn fetch(&self, more: &[&str]) -> Outcome {
        self.sandbox.run(&[&FETCH, more].concat())
    }

    #[track_caller]
    fn fetches(&self, more: &[&str]) -> Outcome {
        let outcome = self.fetch(more).succeeds();
        let dll = printed_path(&outcome.json()["sdk_root"]).join("bin/rocblas.dll");
        assert!(files::read(&dll).unwrap() == noise(1, 300_000));
        outcome
    }

    fn ranges(&self) -> Vec<Option<usize>> {
        self.server.take_requests().into_iter().map(|request| request.range_from).collect()
    }

    fn cached(&self, name: &str) -> String {
        format!("cache/downloads/{}/{name}", Sha256::of(&self.wheel))
    }
}

#[test]
fn a_second_fetch_asks_for_nothing() {
    let scene = Scene::new();
    scene.fetches(&[]);
    assert_eq!(scene.ranges(), [None]);
    scene.fetches(&["--offline"]);
    scene.fetches(&[]).never_says("Unpacking");
    assert_eq!(scene.ranges(), []);
}

#[test]
fn drops_and_stalls_resume_within_a_run() {
    let scene = Scene::new();
    scene.server.fail_next(&[
        Fault::DropAfter(100_000),
        Fault::Status(503),
        Fault::StallAfter(50_000),
    ]);
    scene.fetches(&[]).says("stalled");
    assert_eq!(scene.ranges(), [None, Some(100_000), Some(100_000), Some(150_000)]);
}

#[test]
fn a_later_run_resumes_where_one_gave_up() {
    let scene = Scene::new();
    scene.server.fail_next(&[Fault::DropAfter(120_000), Fault::Status(500), Fault::Status(500)]);
    scene.fetch(&[]).exits(1).says("gave up after 2 attempts");
    scene.ranges();
    scene.fetches(&[]).says("Resuming");
    assert_eq!(scene.ranges(), [Some(120_000)]);
}

#[test]
fn servers_that_mishandle_ranges_start_it_over() {
    for fault in [Fault::IgnoreRange, Fault::WrongRange] {
        let scene = Scene::new();
        scene.server.fail_next(&[Fault::DropAfter(100_000), fault]);
        scene.fetches(&[]);
    }
}

#[test]
fn a_wrong_partial_file_costs_one_more_download() {
    for length in [1000, 400_000] {
        let scene = Scene::new();
        scene.sandbox.write(&scene.cached("partial"), noise(2, length));
        scene.fetches(&[]);
        assert_eq!(scene.ranges(), [Some(length), None]);
    }
}

#[test]
fn a_server_that_never_ends_is_cut_off() {
    let scene = Scene::new();
    scene.server.fail_always(Some(Fault::Endless));
    scene.fetch(&[]).exits(1).says("does not match its pin").says("and more");
    scene.pin(&format!(
        "{{ url = '{}/core.whl', sha256 = '{}' }}",
        scene.server.url,
        Sha256::of(&scene.wheel)
    ));
    scene.fetch(&[]).exits(1).says("larger than 2000000 bytes");
    scene.server.fail_always(Some(Fault::Trickle));
    scene.fetch(&[]).exits(1).says("stalled");
}

#[test]
fn other_bytes_fail_with_both_hashes_and_never_change_the_pin() {
    let scene = Scene::new();
    let (page, config) = (b"<!DOCTYPE html><html>Sign in</html>", scene.sandbox.read("my.toml"));
    scene.server.serve("core.whl", page);
    let outcome = scene.fetch(&[]).exits(1).says("HTML page").says("--mirror");
    outcome.says(&Sha256::of(page).to_string()).says(&Sha256::of(&scene.wheel).to_string());
    assert_eq!(scene.sandbox.read("my.toml"), config);
    assert!(files::list(&scene.sandbox.path("cache/downloads")).unwrap().is_empty());
}

#[test]
fn after_a_404_a_file_placed_by_hand_serves() {
    let scene = Scene::new();
    scene.server.fail_always(Some(Fault::Status(404)));
    scene.fetch(&[]).exits(1).says("404").says("by hand");
    assert_eq!(scene.ranges().len(), 1);
    let placed = scene.sandbox.write("cache/downloads/core.whl", &scene.wheel);
    scene.fetches(&["--offline"]);
    assert!(placed.exists());
}

#[test]
fn a_mirror_is_the_only_place_looked() {
    let (scene, mirror) = (Scene::new(), Server::start());
    scene.sandbox.write("my mirror/other.whl", "");
    scene.fetch(&["--mirror", "my mirror"]).exits(1).says("core.whl");
    scene.fetch(&["--mirror", &mirror.url]).exits(1).says("404");
    scene.fetch(&["--offline"]).exits(1).says("--offline");
    mirror.serve("core.whl", &scene.wheel);
    scene.fetches(&["--mirror", &format!("{}/pins/", mirror.url), "--cache", "one"]);
    assert_eq!(mirror.take_requests().last().unwrap().target, "/pins/core.whl");
    scene.sandbox.write("my mirror/core.whl", &scene.wheel);
    scene.fetches(&["--mirror", "\"my mirror\\\"", "--offline", "--cache", "двa 二"]);
    assert_eq!(scene.ranges(), []);
}

#[test]
fn a_proxy_in_the_environment_is_used() {
    let (scene, proxy) = (Scene::new(), Server::start());
    proxy.serve("core.whl", &scene.wheel);
    let mut tool = scene.sandbox.tool(&FETCH);
    tool.env_remove("no_proxy").env_remove("NO_PROXY");
    Outcome::of(tool.env("HTTP_PROXY", &proxy.url).env("http_proxy", &proxy.url)).succeeds();
    assert_eq!(proxy.take_requests()[0].target, format!("{}/core.whl", scene.server.url));
    assert_eq!(scene.ranges(), []);
}

/// `args`, with this proxy for everything.
fn through_proxy(scene: &Scene, proxy: &str, args: &[&str]) -> Outcome {
    let mut tool = scene.sandbox.tool(args);
    for name in ["no_proxy", "http_proxy", "https_proxy", "all_proxy"] {
        tool.env_remove(name).env_remove(name.to_uppercase());
    }
    Outcome::of(tool.env("ALL_PROXY", proxy))
}

#[test]
fn a_socks_proxy_is_used_and_resolves_the_name() {
    let scene = Scene::new();
    scene.pin(&fixtures::pin("http://wheels.invalid/core.whl", &scene.wheel));
    let proxy = Server::start_behind_socks();
    proxy.serve("core.whl", &scene.wheel);
    through_proxy(&scene, &proxy.url.replace("http", "socks5h"), &FETCH).succeeds();
    assert_eq!(proxy.take_requests()[0].target, "/core.whl");
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let scene = Scene::new();
    // Bound, so that no other test gets the port, by a socket that accepts nothing.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let address = holder.local_addr().unwrap();
    let url = format!("{}/core.whl", scene.server.url);
    for scheme in ["http", "socks5h"] {
        for args in [&FETCH[..], &["pin", "--print", &url]] {
            through_proxy(&scene, &format!("{scheme}://me:hunter2@{address}"), args)
                .exits(1)
                .says(&format!("through the proxy {scheme}://{address}"))
                .says("check that the proxy is running")
                .never_says("check the URL")
                .never_says("hunter2");
        }
    }
    assert_eq!(scene.ranges(), []);
}

#[test]
fn credentials_stay_out_of_messages() {
    let scene = Scene::new();
    let url = scene.server.url.replace("//", "//me:hunter2@") + "/gone.whl?token=hunter2";
    scene.pin(&fixtures::pin(&url, b"x"));
    scene.fetch(&[]).exits(1).says("gone.whl").never_says("hunter2");
}

#[test]
fn a_damaged_cache_mends_itself() {
    let scene = Scene::new();
    let dll = printed_path(&scene.fetches(&[]).json()["sdk_root"]).join("bin/rocblas.dll");
    files::write(&dll, noise(3, 300_000)).unwrap();
    scene.fetches(&["--offline"]).says("has changed");
    files::remove(&dll).unwrap();
    scene.sandbox.write(&scene.cached("core.whl"), "cut short");
    scene.fetches(&[]).says("is missing").says("core.whl is damaged");
}

#[test]
fn four_at_once_share_one_download() {
    let scene = Scene::new();
    scene.server.fail_always(Some(Fault::Slow(Duration::from_millis(60))));
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| drop(scene.fetches(&[]))))));
    assert_eq!(scene.ranges(), [None]);
}

#[test]
fn pin_adds_on_request_and_replaces_only_when_told() {
    let scene = Scene::new();
    let url = format!("{}/core.whl", scene.server.url);
    scene.sandbox.write("my.toml", "# mine\r\ngfx = ['gfx1100']\r\n");
    let pin =
        |more: &[&str]| scene.sandbox.run(&[&["pin", &url, "--config", "my.toml"], more].concat());
    pin(&["--print"]).succeeds().says(&Sha256::of(&scene.wheel).to_string());
    scene.fetch(&[]).exits(2);
    pin(&["--to", "sdk.test"]).succeeds();
    scene.fetches(&["--offline"]);
    let pinned = scene.sandbox.read("my.toml");
    assert!(pinned.starts_with(b"# mine\r\n"));

    scene.server.serve("core.whl", b"other bytes");
    pin(&["--to", "sdk.test"]).exits(1).says("--replace");
    assert_eq!(scene.sandbox.read("my.toml"), pinned);
    pin(&["--to", "sdk.test", "--replace"]).succeeds();
    let text = String::from_utf8(scene.sandbox.read("my.toml")).unwrap();
    assert!(
        text.contains(&Sha256::of("other bytes").to_string())
            && text.matches("sha256").count() == 1
    );
}

#[test]
fn an_optional_download_is_fetched_by_name() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.serve("torch%2Bcu118.zip", &fixtures::zip(&tree(&[("libtorch/lib/c10.dll", b"c10")])));
    let url = format!("{}/torch%2Bcu118.zip", server.url);
    sandbox.run(&["pin", &url, "--config", "new.toml", "--to", "downloads.libtorch"]).succeeds();
    let fetch = |name| {
        sandbox.run(&[
            "fetch", name, "--config", "new.toml", "--sdk", "none", "--zluda", "none", "--json",
        ])
    };
    let folder = printed_path(&fetch("libtorch").succeeds().json()["downloads"]["libtorch"]);
    assert!(folder.join("libtorch/lib/c10.dll").is_file());
    fetch("libtorhc").exits(2).says("nearest is `libtorch`");
}

#[test]
fn clean_removes_only_what_the_tool_made_and_no_longer_needs() {
    let scene = Scene::new();
    scene.fetches(&[]);
    let foreign = [
        "cache/notes.txt",
        "cache/downloads/mine.whl",
        "cache/unpacked/0123456789ab/mine",
        "cache/steps/x/y",
        &scene.cached("mine"),
    ];
    let foreign = foreign.map(|name| scene.sandbox.write(name, "mine"));
    let clean = |more: &[&str]| {
        Outcome::of(
            scene
                .sandbox
                .tool(&[&["clean", "--json"], more].concat())
                .env("SHIMFORGE_WORK", scene.sandbox.path("work")),
        )
        .succeeds()
    };
    assert_eq!(clean(&["--config", "my.toml"]).json()["bytes"], 0);
    assert!(clean(&["--dry-run"]).json()["bytes"].as_u64() > Some(600_000));
    scene.fetches(&["--offline"]).never_says("Unpacking");
    clean(&["--config", "my.toml", "--all"]);
    scene.fetch(&["--offline"]).exits(1);
    assert!(foreign.iter().all(|path| path.is_file()));
}

proptest! {
    #![proptest_config(crate::support::cases(12, 300))]

    #[test]
    fn any_offsets_resume_to_the_same_bytes(held in 0..=70_000_usize, drops in prop::collection::vec(0..70_000_usize, 0..3)) {
        let (sandbox, server, bytes) = (Sandbox::new(), Server::start(), noise(4, 70_000));
        server.serve("a", &bytes);
        server.fail_next(&drops.into_iter().map(Fault::DropAfter).collect::<Vec<_>>());
        let path = sandbox.write("partial", &bytes[..held]);
        let wanted = Wanted { name: "a", size: Some(70_000), sha256: Some(Sha256::of(&bytes)) };
        let limits = Limits { stall_seconds: 30, attempts: 4, ..Limits::default() };
        let url = format!("{}/a", server.url).parse().unwrap();
        prop_assert_eq!(Some(download::fetch(&url, &path, &wanted, &limits).unwrap().sha256), wanted.sha256);
        prop_assert!(sandbox.read("partial") == bytes);
        let requests = server.take_requests();
        prop_assert!(requests.iter().all(|request| request.range_from.unwrap_or(0) >= held));
    }
}
