//! Takes everything personal out of a message: paths, names, addresses and serial numbers.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use shimforge_deploy::doctor::redact;
use shimforge_deploy::launch::Session;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// From the start of a path or URL to the end of its line, because a path may have spaces, and
/// nothing shows where it ends. Words such as `gemm/17` and `TFLOP/s` are no paths.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)(^|[\s'"`(\[{=,;:])(?:[~.]*/[^\s]|[^\s'"`(]*(?:\\|:/)).*$"#));

/// E-mail, MAC, PCI and IP addresses, UUIDs, Windows' SIDs, and whatever is called a serial number.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\S+@\S+|\b[0-9a-f]{1,4}(?:::?[0-9a-f]{1,4}){2,}\b(?:\.\d\b)?",
        r"|\b[0-9a-f]{2}(?:-[0-9a-f]{2}){5}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"|\b\d{1,3}(?:\.\d{1,3}){3}\b|\bS-1(?:-\d+)+|\b(?:serial(?: number)?|s/n|uuid)\W+\w+",
    ))
});

/// A serial number without a label is a long word with many digits.
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[0-9A-Za-z]{10,}\b"));
/// A number, the digits after its point, or a problem's sizes.
static NUMBERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\d+(?:e\d{0,3}|(?:x\d+)*)$"));

pub(super) struct Scrubber {
    /// The folders whose contents are not the user's, each with what stands for it.
    folders: Vec<(String, &'static str)>,
}

impl Scrubber {
    pub(super) fn of(session: &Session) -> Self {
        let known = [(&session.stack.root, "<stack>"), (&session.sdk.root, "<sdk>")];
        let spellings = known.into_iter().flat_map(|(folder, stand_in)| {
            [session.runner.path(folder), folder.into()]
                .map(|path| (path.to_string_lossy().into_owned(), stand_in))
        });
        Self { folders: spellings.collect() }
    }

    pub(super) fn text(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (folder, stand_in) in &self.folders {
            let inside =
                pattern(&format!(r"{}(?:[/\\][\w+-][\w.+-]*)+", regex_lite::escape(folder)));
            let shown = |found: &Captures| {
                format!("{stand_in}{}", found[0][folder.len()..].replace('\\', "/"))
            };
            text = inside.replace_all(&text, shown).into_owned();
        }
        let text = PATH.replace_all(&text, "$1<path>");
        let text = IDENTIFIER.replace_all(&text, "<id>");
        let text = LONG_WORD.replace_all(&text, |found: &Captures| {
            let word = &found[0];
            // Windows' exception codes are ten characters long, and name no one.
            let is_plain = word.bytes().filter(u8::is_ascii_digit).count() < 5
                || NUMBERS.is_match(word)
                || (word.len() == 10 && word.starts_with("0x"));
            if is_plain { word.to_owned() } else { "<id>".to_owned() }
        });
        redact::redact(&text)
    }
}

/// Versions without what follows their numbers. Whoever builds a Linux kernel can put a name there.
pub(super) fn without_suffixes(versions: &str) -> String {
    pattern(r"(\d+(?:\.\d+)+)[^\s)]*").replace_all(versions, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(text: &str) -> String {
        Scrubber { folders: vec![(r"D:\Zoë's things\sf".into(), "<stack>")] }.text(text)
    }

    #[test]
    fn paths_go_whole_and_the_stacks_own_files_stay() {
        for (given, shown) in [
            (r"D:\Zoë's things\sf\bin\x.dll does not load", "<stack>/bin/x.dll does not load"),
            (r"D:\Zoë's things\sf2\x.dll failed", "<path>"),
            (r#"cannot open "E:\Tax Return\Zoë Quist" (2)"#, r#"cannot open "<path>"#),
            ("in /srv/acme corp/x.so: no\nnext", "in <path>\nnext"),
            (r"at \\nas\quist, file=c:/quist", "at <path>"),
            ("HIP_PATH=/opt/quist", "HIP_PATH=<path>"),
            ("see ~/quist or ../quist", "see <path>"),
            ("from https://quist.example/x", "from <path>"),
        ] {
            assert_eq!(scrubbed(given), shown);
        }
    }

    #[test]
    fn identifiers_go() {
        for secret in [
            "zoe@quist.example",
            "3f2b8c1e-9a47-4d05-b6e3-7c1d0e5a9f42",
            "a1b2c3d4e5f60718",
            "00:1A:2B:3C:4D:5E",
            "00-1A-2B-3C-4D-5E",
            "fe80::1c2d:3e4f",
            "0000:03:00.0",
            "192.168.1.20",
            "S-1-5-21-1004336348-1177238915-682003330-512",
            "Serial Number: QX7",
            "PF3K81927XA",
        ] {
            assert_eq!(scrubbed(&format!("device {secret} failed")), "device <id> failed");
        }
    }

    #[test]
    fn what_a_maintainer_needs_stays() {
        for plain in [
            "gemm/17 on gfx1201: element 12 is -1.25000, expected 3.50000",
            "gemm/Sgemm_v2-f32-f32/0: A0[0] is 7.318290710449219, recorded 6.103515625123e-5",
            "gemm/GemmEx-bf16-f32-c64/3: C[9] is 2147483647, recorded -2147483648",
            "default, f16 large square NN 4096x4096x4096: 3 TFLOP/s",
            "exit code: 0xc0000005 (access violation) in hipModuleLoadData, HIP 7.2.53211",
        ] {
            assert_eq!(scrubbed(plain), plain);
        }
        assert_eq!(without_suffixes("linux 6.1.0-quist+"), "linux 6.1.0");
        let driver = "Adrenalin 26.2.2 (32.0.23027.2005)";
        assert_eq!(without_suffixes(driver), driver);
    }
}
