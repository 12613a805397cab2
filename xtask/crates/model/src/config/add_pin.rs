//! Adds a pin to the text of a config, and keeps the rest of that text as it is.

use std::fmt::Display;

use anyhow::Result;
use shimforge_base::error::{failure, usage};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::{Config, Pin};

/// Returns `old` with the pin at `place`, a table and a key in it. `file` names it in errors.
pub fn to_text(
    old: &str,
    file: &str,
    place: (&str, &str),
    pin: &Pin,
    replace: bool,
) -> Result<String> {
    Config::check_layer(old, file)?;
    let mut document: DocumentMut = old.parse()?;
    insert(&mut document, place, pin, replace)?;
    let new = document.to_string();
    Config::check_layer(&new, file).map(|()| new)
}

/// A pin as the config writes it.
pub fn inline(pin: &Pin) -> impl Display {
    table(pin)
}

fn table(pin: &Pin) -> InlineTable {
    let mut table =
        InlineTable::from_iter([("url", pin.url.clone()), ("sha256", pin.sha256.to_string())]);
    table.extend(pin.size.map(|size| ("size", size as i64)));
    table
}

/// Sets the fields one by one, so that the comments around and between them stay.
fn update(old: &mut dyn TableLike, pin: &Pin) {
    for (key, mut value) in table(pin) {
        let field = old.entry(&key).or_insert(Item::None);
        if let Some(old) = field.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *field = Item::Value(value);
    }
}

fn insert(
    document: &mut DocumentMut,
    (table, name): (&str, &str),
    pin: &Pin,
    replace: bool,
) -> Result<()> {
    let allowed = |old: Option<&str>| match old {
        Some(old) if !replace && !old.eq_ignore_ascii_case(&pin.sha256.to_string()) => {
            Err(failure(
                format!(
                    "{table}.{name} is already pinned\nit has   sha256 {old}\nreceived sha256 {}",
                    pin.sha256
                ),
                "find out why they differ; if the new file is right, add --replace",
            ))
        }
        _ => Ok(()),
    };
    let implicit = || {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let unusual = || {
        usage(
            format!("{table}.{name} is not written as `pin` expects"),
            "use --print, and add the pin by hand",
        )
    };
    let parent =
        document.entry(table).or_insert_with(implicit).as_table_like_mut().ok_or_else(unusual)?;
    if table != "sdk" {
        allowed(parent.get(name).and_then(|old| old.get("sha256")?.as_str()))?;
        match parent.get_mut(name).and_then(Item::as_table_like_mut) {
            Some(old) => update(old, pin),
            None => drop(parent.insert(name, Item::Value(self::table(pin).into()))),
        }
        return Ok(());
    }
    let sdk =
        parent.entry(name).or_insert_with(implicit).as_table_like_mut().ok_or_else(unusual)?;
    let file_name = pin.file_name();
    sdk.entry("kind").or_insert(toml_edit::value(match file_name.rsplit('.').next() {
        Some("whl") => "wheels",
        Some("exe") => "installer",
        _ => "archive",
    }));
    let list = sdk
        .entry("files")
        .or_insert(toml_edit::value(Array::new()))
        .as_array_mut()
        .ok_or_else(unusual)?;
    let field =
        |entry: &Value, key: &str| Some(entry.as_inline_table()?.get(key)?.as_str()?.to_owned());
    let same_file = |entry: &Value| {
        field(entry, "url").is_some_and(|url| Pin::name_in(&url).as_ref() == Ok(&file_name))
    };
    let position = list.iter().position(same_file);
    match position {
        Some(index) => {
            allowed(list.get(index).and_then(|old| field(old, "sha256")).as_deref())?;
            let old = list.get_mut(index).and_then(Value::as_inline_table_mut);
            update(old.ok_or_else(unusual)?, pin);
        }
        None => {
            // The comments that ended the list go before the new entry.
            let comments = list.trailing().as_str().unwrap_or_default().trim_end();
            let before = format!("{comments}\n  ");
            list.push_formatted(Value::from(self::table(pin)).decorated(before, ""));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
    }
    Ok(())
}
