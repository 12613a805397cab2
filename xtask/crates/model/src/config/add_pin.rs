//! Adds a pin to the text of a config, and keeps the rest of that text as it is.

use std::fmt::Display;

use anyhow::Result;
use shimforge_base::error::{failure, usage};
use shimforge_base::ui;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::{Config, Pin};

/// Returns `old` with the pin at `place`, a table and a key in it. `file` names it in errors.
/// `inherited` are the files that the SDK has if `old` lists none.
pub fn to_text(
    old: &str,
    file: &str,
    place: (&str, &str),
    pin: &Pin,
    inherited: &[Pin],
    replace: bool,
) -> Result<String> {
    Config::check_layer(old, file)?;
    let mut document: DocumentMut = old.parse()?;
    insert(&mut document, place, pin, inherited, replace)?;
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
    inherited: &[Pin],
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
    let is_new = !sdk.contains_key("files");
    if inherited.is_empty() {
        sdk.entry("kind").or_insert(toml_edit::value(match file_name.rsplit('.').next() {
            Some("whl") => "wheels",
            Some("exe") => "installer",
            _ => "archive",
        }));
    }
    let list = sdk
        .entry("files")
        .or_insert(toml_edit::value(Array::new()))
        .as_array_mut()
        .ok_or_else(unusual)?;
    // A list replaces toolchain.toml's whole, so one with only this pin would lose the other files.
    inherited.iter().filter(|_| is_new).for_each(|pin| push(list, pin));
    let field =
        |entry: &Value, key: &str| Some(entry.as_inline_table()?.get(key)?.as_str()?.to_owned());
    let name_of = |entry: &Value| Pin::name_in(&field(entry, "url")?).ok();
    let same_file = list.iter().position(|entry| name_of(entry).as_ref() == Some(&file_name));
    let is_other_version = |entry| name_of(entry).is_some_and(|it| part(&it) == part(&file_name));
    match same_file.or_else(|| list.iter().position(is_other_version)) {
        Some(index) => {
            allowed(list.get(index).and_then(|old| field(old, "sha256")).as_deref())?;
            let old = list.get_mut(index).and_then(Value::as_inline_table_mut);
            update(old.ok_or_else(unusual)?, pin);
        }
        None => {
            if replace && !list.is_empty() {
                ui::warn(format_args!(
                    "no file of {table}.{name} is another version of {file_name}, so it is added; \
                     if it takes the place of one, delete that one's line"
                ));
            }
            push(list, pin);
        }
    }
    Ok(())
}

fn push(list: &mut Array, pin: &Pin) {
    // The comments that ended the list go before the new entry.
    let comments = list.trailing().as_str().unwrap_or_default().trim_end();
    let before = format!("{comments}\n  ");
    list.push_formatted(Value::from(table(pin)).decorated(before, ""));
    list.set_trailing_comma(true);
    list.set_trailing("\n");
}

/// Which part of an SDK a file is, whatever its version.
fn part(file_name: &str) -> String {
    let name = file_name.to_lowercase();
    match name.rsplit('.').next() {
        // A wheel's name starts with its project's, and a `-` ends that.
        Some("whl") => name.split('-').next().unwrap_or_default().replace('.', "_"),
        // An SDK has one installer.
        Some("exe" | "msi") => "the installer".into(),
        _ => {
            let is_version = |word: &&str| {
                let (major, rest) =
                    word.trim_start_matches('v').split_once('.').unwrap_or_default();
                major.parse::<u32>().is_ok() && rest.starts_with(|c: char| c.is_ascii_digit())
            };
            Vec::from_iter(name.split(['-', '_']).filter(|word| !is_version(word))).join("-")
        }
    }
}

#[cfg(test)]
#[test]
fn a_part_is_the_same_in_every_version_and_differs_by_gpu() {
    let same = |a, b| part(a) == part(b);
    assert!(same(
        "rocm_sdk_core-7.2.1-py3-none-any.whl",
        "ROCm_SDK_Core-7.10.0a1-py3-none-any.whl"
    ));
    assert!(!same("rocm_sdk_device_gfx1030-7.2-a.whl", "rocm_sdk_device_gfx1031-7.2-a.whl"));
    assert!(same("AMD-Software-25.Q3-For-HIP.exe", "AMD-Software-26.Q1-Win11-For-HIP.exe"));
    assert!(same("therock-gfx110X-7.9.0rc1.tar.gz", "therock-gfx110X-7.10.0.tar.gz"));
    assert!(!same("therock-gfx1030-7.9.0.tar.gz", "therock-gfx1031-7.9.0.tar.gz"));
    assert!(!same("part-1.zip", "part-2.zip"));
}
