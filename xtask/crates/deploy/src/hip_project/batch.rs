//! Writes a batch file that sets environment variables.
//!
//! cmd pastes `%NAME%` into a line before it parses that line, so a quote in the old value of a
//! variable would let the rest of that value run as commands. Where the caller has switched on
//! delayed expansion, `!` is special too. The file has the statements for both cases, and asks cmd
//! which applies.

use anyhow::Result;
use shimforge_base::error::failure;

const SCRATCH: &str = "SHIMFORGE_TEXT";

/// cmd reads a batch file in the console's code page, a line at a time.
const TO_UTF8: [&str; 2] = [
    r#"for /f "tokens=2 delims=:." %%c in ('chcp') do set "SHIMFORGE_CODE_PAGE=%%c""#,
    "chcp 65001 >nul",
];
const BACK: [&str; 2] = ["chcp %SHIMFORGE_CODE_PAGE% >nul", r#"set "SHIMFORGE_CODE_PAGE=""#];

/// The whole batch file, from the statements for each expansion mode, without its final line feed.
pub(super) fn file(plain: &str, delayed: &str) -> String {
    let clear = format!("set \"{SCRATCH}=\"");
    let mut lines = vec![
        r#"if "!!"=="" goto shimforge_delayed"#,
        plain,
        "goto shimforge_done",
        ":shimforge_delayed",
        delayed,
        ":shimforge_done",
        &clear,
    ];
    if !plain.is_ascii() {
        lines = [&TO_UTF8[..], &lines, &BACK].concat();
    }
    lines.join("\n").replace('\n', "\r\n") + "\r"
}

/// Sets a variable when delayed expansion is off. To keep its old value, that value's quotes are
/// first doubled, so that it stays inside our quotes while each special character gets a caret. It
/// is then expanded without quotes around it.
pub(super) fn plain(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    let value = checked(value)?;
    let Some(separator) = separator else { return Ok(format!("set \"{name}={value}\"")) };
    let mut steps = vec![format!("set \"{SCRATCH}=%{name}:\"=\"\"%\"")];
    let mut escaped = value.clone();
    for special in ['^', '&', '|', '<', '>'] {
        steps.push(format!("set \"{SCRATCH}=%{SCRATCH}:{special}=^{special}%\""));
        escaped = escaped.replace(special, &format!("^{special}"));
    }
    steps.push(format!("set {name}={escaped}{separator}%{SCRATCH}:\"\"=^\"%"));
    let steps: String = steps.iter().map(|step| format!("if defined {name} {step}\n")).collect();
    Ok(format!("{steps}if not defined {name} set \"{name}={value}\""))
}

/// Sets a variable when delayed expansion is on. `!NAME!` is expanded after the line is parsed, so
/// its contents are always plain text.
pub(super) fn delayed(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    let mut value = checked(value)?;
    // Inside quotes, carets are read as escapes only on a line that has a `!`.
    if value.contains('!') {
        value = value.replace('^', "^^").replace('!', "^!");
    }
    Ok(match separator {
        None => format!("set \"{name}={value}\""),
        Some(separator) => format!(
            "set \"{SCRATCH}={value}\"\n\
             if defined {name} set \"{SCRATCH}=!{SCRATCH}!{separator}!{name}!\"\n\
             set \"{name}=!{SCRATCH}!\""
        ),
    })
}

fn checked(value: &str) -> Result<String> {
    if value.contains(|c: char| c == '"' || c.is_control()) {
        return Err(failure(
            format!("cmd has no way to quote {value:?}"),
            "use --shell powershell, or rename that folder",
        ));
    }
    Ok(value.replace('%', "%%"))
}
