//! Writes an environment as a shell script. Paths are quoted, so that nothing in them is run or
//! expanded.

use std::path::Path;

use anyhow::Result;

use super::{Environment, as_text, batch};

const HOST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

/// Sets a variable to a value.
type Statement = fn(&str, &str, Option<char>) -> Result<String>;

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
    /// A JSON object with each variable's complete value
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
        let script = |statement| self.statements(environment, statement);
        Ok(match self {
            Self::Powershell => script(powershell)?,
            Self::Cmd => batch::file(&script(batch::plain)?, &script(batch::delayed)?),
            Self::Sh => script(sh)?,
            Self::Python => {
                let folder = environment.dll_folder.as_deref().map(as_text).transpose()?;
                let dlls = folder.map(python_string).map(|folder| {
                    format!("\nif os.name == \"nt\":\n    os.add_dll_directory({folder})")
                });
                format!("import os\n{}{}", script(python)?, dlls.unwrap_or_default())
            }
            Self::Json => format!("{:#}", to_json(environment)?),
        })
    }

    fn statements(self, environment: &Environment, statement: Statement) -> Result<String> {
        let mut lines = Vec::new();
        for (name, value) in &environment.variables {
            lines.push(statement(name, value, None)?);
        }
        for (name, folders) in &environment.searches {
            let folders = folders.iter().map(|folder| self.search_entry(folder));
            let value = folders.collect::<Result<Vec<_>>>()?.join(&self.separator().to_string());
            lines.push(statement(name, &value, Some(self.separator()))?);
        }
        Ok(lines.join("\n"))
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

// With a separator, each function below keeps the variable's old value after the new one. None of
// them leaves an empty entry, which would mean the current folder.

fn sh(name: &str, value: &str, separator: Option<char>) -> Result<String> {
    let rest = separator.map(|separator| format!("\"${{{name}:+{separator}${name}}}\""));
    Ok(format!("export {name}='{}'{}", value.replace('\'', r"'\''"), rest.unwrap_or_default()))
}

/// The statement is pure ASCII, because PowerShell decodes a program's output in the console's code
/// page, and takes typographic quotes for plain ones.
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
