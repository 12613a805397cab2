//! An environment as a script. Whatever a path holds, it stays text.

use std::path::Path;

use anyhow::Result;

use super::{Environment, as_text};
use crate::error::failure;

const HOST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

/// cmd reads a batch file in the console's code page, a line at a time.
const CMD_TO_UTF8: [&str; 2] = [
    r#"for /f "tokens=2 delims=:." %%c in ('chcp') do set "SHIMFORGE_CODE_PAGE=%%c""#,
    "chcp 65001 >nul",
];
const CMD_BACK: [&str; 2] = ["chcp %SHIMFORGE_CODE_PAGE% >nul", r#"set "SHIMFORGE_CODE_PAGE=""#];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shell {
    #[value(alias = "pwsh")]
    Powershell,
    /// A batch file
    #[value(alias = "bat")]
    Cmd,
    #[value(aliases = ["bash", "zsh"])]
    Sh,
    /// Also calls os.add_dll_directory
    Python,
    /// Each variable's whole value
    Json,
}

impl Shell {
    pub const HOST: Self = if cfg!(windows) { Self::Powershell } else { Self::Sh };

    /// What separates the folders of a search path.
    pub fn separator(self) -> char {
        match self {
            Self::Cmd => ';',
            Self::Sh => ':',
            Self::Powershell | Self::Python | Self::Json => HOST_SEPARATOR,
        }
    }

    /// The text, without its final line feed.
    pub fn render(self, environment: &Environment) -> Result<String> {
        let statement: fn(&str, &str, Option<char>) -> Result<String> = match self {
            Self::Powershell => powershell,
            Self::Cmd => cmd,
            Self::Sh => sh,
            Self::Python => python,
            Self::Json => return Ok(format!("{:#}", to_json(environment)?)),
        };
        let mut lines = Vec::new();
        for (name, value) in &environment.variables {
            lines.push(statement(name, value, None)?);
        }
        for (name, folders) in &environment.searches {
            let folders = folders.iter().map(|folder| self.search_entry(folder));
            let value = folders.collect::<Result<Vec<_>>>()?.join(&self.separator().to_string());
            lines.push(statement(name, &value, Some(self.separator()))?);
        }
        Ok(match (self, lines.join("\n")) {
            (Self::Cmd, script) if script.is_ascii() => script.replace('\n', "\r\n") + "\r",
            (Self::Cmd, script) => {
                [&CMD_TO_UTF8[..], &[&script], &CMD_BACK].concat().join("\n").replace('\n', "\r\n")
                    + "\r"
            }
            (Self::Python, script) => {
                let folder = environment.dll_folder.as_deref().map(as_text).transpose()?;
                let dlls = folder.map(python_string).map(|folder| {
                    format!("\nif os.name == \"nt\":\n    os.add_dll_directory({folder})")
                });
                format!("import os\n{script}{}", dlls.unwrap_or_default())
            }
            (_, script) => script,
        })
    }

    /// Git Bash and MSYS2 spell `C:\x` as `/c/x` in a search path.
    fn search_entry(self, folder: &Path) -> Result<String> {
        let text = as_text(folder)?;
        Ok(match text.split_once(":\\") {
            Some((drive, rest)) if cfg!(windows) && self == Self::Sh => {
                format!("/{}/{}", drive.to_lowercase(), rest.replace('\\', "/"))
            }
            _ => text.to_owned(),
        })
    }
}

pub fn to_json(environment: &Environment) -> Result<serde_json::Value> {
    let values = environment.resolve(|name| std::env::var_os(name))?.into_iter();
    Ok(values.map(|(name, value)| (name, value.to_string_lossy().into_owned())).collect())
}

// With a separator, each of these keeps the variable's old value after the new one. None leaves
// an empty entry, which would mean the current folder.

fn sh(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    let rest = separator.map(|separator| format!("\"${{{name}:+{separator}${name}}}\""));
    Ok(format!("export {name}='{}'{}", value.replace('\'', r"'\''"), rest.unwrap_or_default()))
}

/// The output is ASCII: PowerShell decodes a program's output in the console's code page, and
/// takes typographic quotes for plain ones.
fn powershell(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    let unit = |unit: u16| match u8::try_from(unit).map(char::from) {
        Ok('\'') => "''".to_owned(),
        Ok(plain @ ' '..='~') => plain.to_string(),
        _ => format!("' + [char]0x{unit:04X} + '"),
    };
    let text = value.encode_utf16().map(unit).collect::<String>();
    let rest = separator.map(|it| format!(" + $(if ($env:{name}) {{ '{it}' + $env:{name} }})"));
    Ok(format!("$env:{name} = '{text}'{}", rest.unwrap_or_default()))
}

fn cmd(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    if value.contains(|c: char| c == '"' || c.is_control()) {
        return Err(failure(
            format!("cmd has no way to quote {value:?}"),
            "use --shell powershell, or rename that folder",
        ));
    }
    let set = |rest: &str| format!("set \"{name}={}{rest}\"", value.replace('%', "%%"));
    Ok(match separator {
        None => set(""),
        Some(separator) => format!(
            "if defined {name} {}\nif not defined {name} {}",
            set(&format!("{separator}%{name}%")),
            set("")
        ),
    })
}

fn python(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    let value = match separator {
        None => python_string(value),
        Some(separator) => format!(
            "\"{separator}\".join(filter(None, [{}, os.getenv(\"{name}\")]))",
            python_string(value)
        ),
    };
    Ok(format!("os.environ[\"{name}\"] = {value}"))
}

fn python_string(value: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", value.chars().map(escape).collect::<String>())
}
