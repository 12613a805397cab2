//! HTTPS, against OpenSSL's own server on the loopback interface.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::fixtures::{self, tree};
use crate::support::{Outcome, Sandbox, run_in, tool_is_for_windows};

#[test]
fn a_server_is_trusted_exactly_when_the_system_trusts_its_authority() {
    let sandbox = Sandbox::new();
    let dir = sandbox.path("");
    let certificate = |name: &str, more: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        );
        run_in(&dir, "openssl", &line.split_whitespace().collect::<Vec<_>>());
    };
    certificate("ours", "");
    certificate("other", "");
    certificate(
        "server",
        "-CA ours.pem -CAkey ours.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let wheel = fixtures::zip(&tree(&[("_rocm_sdk_core/bin/rocblas.dll", b"")]));
    let head = format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", wheel.len());
    sandbox.write("core.whl", [head.as_bytes(), &wheel].concat());

    let mut server = Command::new("openssl");
    server.args(
        "s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -HTTP -http_server_binmode"
            .split(' '),
    );
    let mut server =
        server.current_dir(&dir).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();
    sandbox.write(
        "my.toml",
        fixtures::sdk_config(
            "wheels",
            &[fixtures::pin(&format!("https://{address}/core.whl"), &wheel)],
        ),
    );
    let [distrusted, trusted] = ["other.pem", "ours.pem"].map(|authority| {
        let mut tool =
            sandbox.tool(&["fetch", "--config", "my.toml", "--sdk", "test", "--zluda", "none"]);
        Outcome::of(tool.env("SSL_CERT_FILE", authority).env_remove("SSL_CERT_DIR"))
    });
    server.kill().unwrap();
    server.wait().unwrap();
    let distrusted = distrusted.exits(1).says("not trusted");
    if tool_is_for_windows() {
        distrusted.says("Windows' trusted root certificates").never_says("SSL_CERT_FILE");
        trusted.exits(1).says("not trusted");
    } else {
        distrusted.says("SSL_CERT_FILE");
        trusted.succeeds();
    }
}
