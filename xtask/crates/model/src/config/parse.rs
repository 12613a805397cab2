//! Parses one config file, with errors that give the line and the likely cause.

use anyhow::{Error, Result};
use serde::de::{Deserialize, Deserializer, IntoDeserializer};
use shimforge_base::error::usage;
use shimforge_base::{redact, text};
use toml::{Table, Value};

use super::{Config, SCHEMA_VERSION};

const TYPOGRAPHIC_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];

/// Parses and checks one file before it is merged, while errors can still give line numbers.
pub(super) fn layer(text: &str, file: &str) -> Result<Table> {
    // `"C:\new\tools"` is valid TOML, with a newline and a tab in it, so the parser would not
    // report it.
    if let Some(index) = text.lines().position(has_unescaped_windows_path) {
        return Err(at_line(
            (file, text, index),
            "in a double-quoted string, a backslash starts an escape, so this Windows path is \
             misread",
            "put the path in single quotes, or use forward slashes",
        ));
    }
    let table: Table = toml::from_str(text).map_err(|error| explain(&error, text, file))?;
    match table.get("schema_version").and_then(Value::as_integer) {
        Some(version) if version > SCHEMA_VERSION.into() => {
            return Err(usage(
                format!(
                    "{file} has schema_version {version}; this shimforge reads up to \
                     {SCHEMA_VERSION}"
                ),
                "use a newer shimforge",
            ));
        }
        _ => toml::from_str::<Config>(text).map_err(|error| explain(&error, text, file))?,
    };
    Ok(table)
}

/// Deserialises one of an enum's variants from its name, in any letter case.
pub(super) fn keyword<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}

/// Tables merge key by key. Anything else is replaced whole. So is a pin, or the old size would
/// stay with the new hash.
pub(super) fn merge(base: &mut Table, overlay: Table) {
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(more)) if !more.contains_key("sha256") => {
                merge(inner, more);
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn has_unescaped_windows_path(line: &str) -> bool {
    let mut rest = line;
    while let Some(open) = rest.find(['#', '"', '\'']) {
        let (mark, after) = (rest.as_bytes()[open], &rest[open + 1..]);
        if mark == b'#' {
            return false;
        }
        let body = after.split(char::from(mark)).next().unwrap_or_default();
        let lone_backslashes = body.replace(r"\\", "");
        let is_path = [r":\", r".\"].iter().any(|start| lone_backslashes.contains(start));
        if mark == b'"' && is_path {
            return true;
        }
        rest = after.get(body.len() + 1..).unwrap_or_default();
    }
    false
}

fn explain(error: &toml::de::Error, text: &str, file: &str) -> Error {
    let start = error.span().map_or(0, |span| span.start).min(text.len());
    let mut index = text.as_bytes()[..start].iter().filter(|&&byte| byte == b'\n').count();
    let message = error.message().trim();
    // serde quotes the offending name first, then the valid ones.
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    if message.starts_with("unknown target") {
        // The span is the whole list's, which may run over many lines.
        let item = |quote: char| text[start..].find(&format!("{quote}{}{quote}", quoted[0]));
        index +=
            item('"').or(item('\'')).map_or(0, |at| text[start..start + at].matches('\n').count());
    }
    let place = (file, text, index);
    let line = text.lines().nth(index).unwrap_or_default();
    let unknown = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(start, _)| message.starts_with(start));
    if line.split('#').next().is_some_and(|code| code.contains(TYPOGRAPHIC_QUOTES)) {
        at_line(place, "this line has typographic quotes", "replace them with straight ones (\")")
    } else if line.contains('\u{A0}') {
        at_line(place, "this line has a no-break space", "replace it with a plain space")
    } else if let (Some((_, kind)), [typed, valid @ ..]) = (unknown, &quoted[..]) {
        let nearest = text::nearest(typed, valid.iter().copied()).unwrap_or_default();
        at_line(
            place,
            &format!("unknown {kind} `{typed}`; the nearest is `{nearest}`"),
            &format!("valid here: {}", valid.join(", ")),
        )
    } else if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) {
        at_line(
            place,
            "in a double-quoted string, a backslash starts an escape",
            "put a Windows path in single quotes, or use forward slashes",
        )
    } else {
        at_line(place, message, "docs/configuration.md describes each key")
    }
}

fn at_line((file, text, index): (&str, &str, usize), message: &str, hint: &str) -> Error {
    let line = redact::setting(text.lines().nth(index).unwrap_or_default().trim());
    let line: String = line.chars().take(160).collect();
    usage(format!("{file}:{0}: {message}\nline {0} | {line}", index + 1), hint)
}
