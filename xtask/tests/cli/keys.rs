//! `keygen`, and how keys are read.

use std::sync::LazyLock;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::json;
use shimforge_release::signing;
use shimforge_release::signing::{PublicKey, SecretKey, dsse};

use crate::support::{Outcome, Sandbox, cases};

static PAIR: LazyLock<(String, String)> = LazyLock::new(|| signing::generate(None).unwrap());

fn unencrypted(text: &str) -> Result<SecretKey> {
    SecretKey::parse(text, || anyhow::bail!("no password"))
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

#[test]
fn keygen_writes_a_private_matching_pair_and_never_replaces_one() {
    let sandbox = Sandbox::new();
    let made = sandbox.run(&["keygen", "keys/my.key", "--json", "--no-password"]).succeeds();
    assert_eq!(made.json()["encrypted"], false);
    let secret = text(&sandbox, "keys/my.key");
    let public = PublicKey::parse(&text(&sandbox, "keys/my.pub")).unwrap();
    assert_eq!(unencrypted(&secret).unwrap().public(), public);
    assert_eq!(made.json()["key_id"], public.id());
    made.never_says(secret.lines().last().unwrap());
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(sandbox.path("keys/my.key").metadata().unwrap().mode() & 0o077, 0);
    }
    for name in ["keys/my.key", "keys/my.sec"] {
        sandbox.run(&["keygen", name]).exits(1).says("never replaced");
    }
    assert_eq!(text(&sandbox, "keys/my.key"), secret);
}

#[test]
fn no_key_is_made_without_a_password_unless_that_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.run(&["keygen"]).exits(2).says("SHIMFORGE_KEY_PASSWORD").says("--no-password");
    let mut empty = sandbox.tool(&["keygen"]);
    Outcome::of(empty.env("SHIMFORGE_KEY_PASSWORD", "")).exits(2).says("--no-password");
    assert_eq!(shimforge_base::files::list(&sandbox.path("")).unwrap(), []);
}

#[test]
fn a_key_with_a_password_needs_it_before_anything_is_built() {
    let sandbox = Sandbox::new();
    let with = |password: &str, args: &[&str]| {
        Outcome::of(sandbox.tool(args).env("SHIMFORGE_KEY_PASSWORD", password))
    };
    with("pässword", &["keygen", "my.key"]).succeeds().never_says("pässword");
    let key = SecretKey::parse(&text(&sandbox, "my.key"), || Ok("pässword".to_owned())).unwrap();
    assert_eq!(key.public(), PublicKey::parse(&text(&sandbox, "my.pub")).unwrap());

    let dist = ["dist", "--key", "my.key"];
    sandbox.run(&dist).exits(2).says("SHIMFORGE_KEY_PASSWORD is not set");
    with("another", &dist).exits(2).says("password is wrong").never_says("another");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_key_in_the_wrong_place_is_refused_and_never_shown() {
    let (sandbox, (secret, public)) = (Sandbox::new(), &*PAIR);
    let line = secret.lines().last().unwrap();
    sandbox.write("my.key", secret);
    sandbox.write("my.pub", public);
    sandbox.write("bare.key", line);
    sandbox.write("cut.key", &secret[..secret.len() - 30]);
    for (args, code, cause) in [
        (&["dist", "--key", secret][..], 2, "name of a file"),
        (&["dist", "--key", line], 2, "name of a file"),
        (&["dist", "--key", "my.pub"], 2, "it is a public key"),
        (&["dist", "--key", "cut.key"], 2, "cut short"),
        (&["verify", "--public-key", "my.key"], 2, "it is a secret key"),
        (&["verify", "--public-key", line], 2, "name of a file"),
        (&["verify", "my.key"], 1, "line 1"),
        (&["verify", line], 1, "cannot read"),
        (&["dist", line], 2, "unexpected argument"),
        (&["dist", "--config", "bare.key"], 2, "bare.key:1"),
    ] {
        sandbox.run(args).exits(code).says(cause).never_says(&line[80..120]);
    }
}

#[cfg(unix)]
#[test]
fn a_secret_that_arrives_empty_stops_the_release() {
    let sandbox = Sandbox::new();
    let dist = Outcome::of(sandbox.tool(&["dist"]).env("SHIMFORGE_SIGNING_KEY", ""));
    dist.exits(2).says("SHIMFORGE_SIGNING_KEY").says("empty");
}

#[test]
fn a_pasted_key_reads_the_same() {
    let (secret, public) = &*PAIR;
    let expected = PublicKey::parse(public).unwrap();
    let last = secret.lines().last().unwrap();
    for pasted in [secret.replace('\n', "\r\n"), secret.replace('\n', " "), format!(" {last}\n\n")]
    {
        assert_eq!(unencrypted(&pasted).unwrap().public(), expected);
    }
}

#[test]
fn an_envelope_opens_only_unchanged_and_with_its_key() {
    let (key, statement) = (unencrypted(&PAIR.0).unwrap(), json!({ "subject": [] }));
    let envelope = dsse::seal(&statement, &key).unwrap();
    assert_eq!(dsse::open(&envelope, &key.public()).unwrap(), statement);
    let other = PublicKey::parse(&signing::generate(None).unwrap().1).unwrap();
    assert!(dsse::open(&envelope, &other).is_err());
    let [old, new] = [statement, json!({})].map(|it| BASE64_STANDARD.encode(it.to_string()));
    assert!(dsse::open(&envelope.replace(&old, &new), &key.public()).is_err());
}

#[test]
fn version_help_and_completions_know_the_commands() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--version"]).succeeds().says(env!("CARGO_PKG_VERSION"));
    sandbox.run(&["verify", "--help"]).succeeds().says("Examples:");
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        sandbox.run(&["completions", shell]).succeeds().says("keygen").says("public-key");
    }
}

proptest! {
    #![proptest_config(cases(64, 20_000))]

    #[test]
    fn a_damaged_secret_key_is_refused_or_is_still_the_same_key(
        at in 0..158_usize,
        flip in 1..=255_u8,
        length in prop_oneof![Just(158), 0..170_usize],
    ) {
        let whole = unencrypted(&PAIR.0).unwrap();
        let mut bytes = BASE64_STANDARD.decode(PAIR.0.lines().last().unwrap()).unwrap();
        bytes[at] ^= flip;
        bytes.resize(length, 0);
        if let Ok(key) = unencrypted(&BASE64_STANDARD.encode(bytes)) {
            // Only the unused fields and the id, which is a label, can change unnoticed.
            let envelope = dsse::seal(&json!(1), &key).unwrap();
            prop_assert!(dsse::open(&envelope, &whole.public()).is_ok());
        }
    }

    #[test]
    fn any_bytes_in_place_of_a_key_or_a_signature_give_an_error(
        start in prop::sample::select(vec![&b"Ed"[..], b"ED", b""]),
        bytes in prop::collection::vec(any::<u8>(), 170),
        length in prop_oneof![Just(40), Just(72), Just(156), 0..170_usize],
        second in prop_oneof![Just(64), 0..170_usize],
    ) {
        let line = BASE64_STANDARD.encode([start, &bytes[..length]].concat());
        prop_assert!(unencrypted(&line).is_err());
        let last = BASE64_STANDARD.encode(&bytes[..second]);
        let minisig = format!("untrusted comment: x\n{line}\ntrusted comment: y\n{last}\n");
        // With the same bytes in both, the ids agree, and the check goes on to the curve.
        let forged = BASE64_STANDARD.encode([&b"Ed"[..], &bytes[..40]].concat());
        for key in [&PAIR.1, &forged] {
            prop_assert!(PublicKey::parse(key).unwrap().verify(b"text", &minisig).is_err());
        }
    }
}
