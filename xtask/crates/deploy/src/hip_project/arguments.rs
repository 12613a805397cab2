//! The user's own arguments for CMake.

use std::path::Path;

use anyhow::Result;
use shimforge_base::error::usage;

use super::with_slashes;

/// Projects read their GPU targets from any of these.
pub(crate) const TARGET_LISTS: [&str; 3] =
    ["CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS"];

/// Variables whose relative paths are made absolute. CMake runs in the build folder, and the user
/// meant them to start from the current one.
const FROM_HERE: [&str; 3] = ["CMAKE_INSTALL_PREFIX", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"];

#[derive(Debug, Default)]
pub(super) struct Arguments {
    /// What to pass on, in order.
    pub words: Vec<String>,
    defined: Vec<(String, String)>,
}

impl Arguments {
    pub(super) fn parse(given: &[String]) -> Result<Self> {
        let mut parsed = Self::default();
        let mut given = given.iter();
        while let Some(word) = given.next() {
            // CMake takes a short option's value with or without a space.
            let (option, attached) = word.split_at_checked(2).unwrap_or((word, ""));
            let mut value = || match attached {
                "" => given.next().map(String::as_str).ok_or_else(|| {
                    usage(format!("{option} is the last argument for CMake"), "give it a value")
                }),
                attached => Ok(attached),
            };
            match option {
                "-D" => parsed.define(value()?)?,
                "-C" => parsed.words.extend(["-C".to_owned(), absolute(value()?)?]),
                "-G" if value()? == "Ninja" => {}
                "-G" => return Err(usage("HIP projects are built with Ninja", "leave out -G")),
                "-S" | "-B" => {
                    return Err(usage(
                        format!("{option} cannot be passed on to CMake"),
                        "name the project before `--`, and move the build with --out",
                    ));
                }
                _ => parsed.words.push(word.clone()),
            }
        }
        Ok(parsed)
    }

    /// The value that the user gave a variable last.
    pub(super) fn value(&self, name: &str) -> Option<&str> {
        self.defined.iter().rev().find(|(defined, _)| defined == name).map(|(_, value)| &**value)
    }

    fn define(&mut self, definition: &str) -> Result<()> {
        let Some((typed_name, value)) = definition.split_once('=') else {
            return Err(usage(format!("-D{definition} has no value"), "write -DNAME=VALUE"));
        };
        let name = typed_name.split(':').next().unwrap_or_default();
        let item = |item: &str| match item {
            "" => Ok(String::new()),
            _ if is_windows_path(item) => Ok(item.replace('\\', "/")),
            _ if FROM_HERE.contains(&name) => absolute(item),
            _ if TARGET_LISTS.contains(&name) => Ok(item.replace([',', ' '], ";")),
            _ => Ok(item.to_owned()),
        };
        let value = value.split(';').map(item).collect::<Result<Vec<_>>>()?.join(";");
        self.words.push(format!("-D{typed_name}={value}"));
        self.defined.push((name.to_owned(), value));
        Ok(())
    }
}

fn is_windows_path(text: &str) -> bool {
    matches!(text.as_bytes(), [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic())
        || cfg!(windows) && text.starts_with(r"\\")
}

fn absolute(path: &str) -> Result<String> {
    with_slashes(&std::path::absolute(Path::new(path))?)
}
