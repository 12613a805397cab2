//! Arguments for ZLUDA's launcher, which joins them with spaces and no quoting.
//!
//! Each word is therefore given to it already quoted for the application.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use shimforge_base::error::usage;

/// The words that make the launcher start `program` with exactly `arguments`.
pub(crate) fn for_launcher(program: &OsStr, arguments: &[OsString]) -> Result<Vec<OsString>> {
    let program = text(program)?;
    let arguments = arguments.iter().map(|word| text(word)).collect::<Result<Vec<_>>>()?;
    let words = std::iter::once(program).chain(arguments);
    let lower = program.to_lowercase();
    if !lower.ends_with(".bat") && !lower.ends_with(".cmd") {
        return Ok(words.map(|word| for_program(word).into()).collect());
    }
    let line = words.map(for_cmd).collect::<Result<Vec<_>>>()?.join(" ");
    // With /s, cmd takes off the outer quotes and nothing else.
    Ok(["cmd.exe", "/d", "/v:off", "/s", "/c", &format!("\"{line}\"")].map(Into::into).into())
}

fn text(word: &OsStr) -> Result<&str> {
    let refuse = || usage(format!("`{}` is not Unicode", word.display()), "ZLUDA needs Unicode");
    word.to_str().ok_or_else(refuse)
}

/// Quotes a word as the C runtime and `CommandLineToArgvW` read it.
fn for_program(word: &str) -> String {
    if !word.is_empty() && !word.contains(|c: char| c == '"' || c.is_whitespace()) {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    let mut backslashes = 0;
    for character in word.chars() {
        // Backslashes are special only before a quote, the closing one included.
        if character == '"' {
            quoted += &"\\".repeat(backslashes + 1);
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
        quoted.push(character);
    }
    quoted + &"\\".repeat(backslashes) + "\""
}

/// Quotes a word for cmd. Quotes protect `&`, `|` and the like, but nothing protects `"` and `%`,
/// so those are refused.
fn for_cmd(word: &str) -> Result<String> {
    if word.contains(['"', '%', '\r', '\n']) {
        return Err(usage(
            format!("a batch file cannot be given `{word}` safely: cmd would interpret it"),
            "run the program that the batch file starts, or put the argument in the file",
        ));
    }
    let plain = |c: char| c.is_alphanumeric() || r"-_./\:".contains(c);
    Ok(if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("\"{word}\"")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(program: &str, arguments: &[&str]) -> Result<String> {
        let arguments: Vec<OsString> = arguments.iter().map(Into::into).collect();
        let words = for_launcher(program.as_ref(), &arguments)?;
        Ok(words.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn only_backslashes_before_a_quote_are_doubled() {
        assert_eq!(
            line(r"C:\a b\x.exe", &[r"a\b", "", r#"say \"hi""#, r"c d\"]).unwrap(),
            r#""C:\a b\x.exe" a\b "" "say \\\"hi\"" "c d\\""#
        );
    }

    #[test]
    fn a_batch_file_gets_text_or_a_refusal() {
        assert_eq!(
            line("ui.BAT", &["--port", "a&b"]).unwrap(),
            r#"cmd.exe /d /v:off /s /c "ui.BAT --port "a&b"""#
        );
        assert!(line("ui.bat", &["%PATH%"]).is_err());
        assert!(line("ui.cmd", &["\"&calc"]).is_err());
    }
}
