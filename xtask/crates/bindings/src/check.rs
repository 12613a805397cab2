//! Writes `check.cpp`, which compiles only against headers that agree with our bindings.
//!
//! It covers what the overlay uses and no more, so that an SDK which has dropped some other
//! function still passes.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::libraries::Library;
use crate::model::{Definition, Item, Signature, Type};

/// Every identifier in the Rust files under `folder`, comments left out.
pub fn collect_identifiers(folder: &Path, into: &mut HashSet<String>) -> Result<()> {
    for entry in fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            collect_identifiers(&path, into)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            for line in fs::read_to_string(&path)?.lines() {
                let code = line.split("//").next().unwrap_or_default();
                into.extend(code.split(|c: char| !c.is_alphanumeric() && c != '_').map(Into::into));
            }
        }
    }
    Ok(())
}

pub fn render(libraries: &[(&Library, Vec<Item>)], mut used: HashSet<String>) -> String {
    // The overlay's tables name a routine once, for both of its widths.
    used.extend(used.iter().map(|name| format!("{name}_64")).collect::<Vec<_>>());
    add_mentioned_types(libraries, &mut used);
    let mut lines = vec![
        format!("// {}", crate::NOTICE),
        "// clang -fsyntax-only -D__HIP_PLATFORM_AMD__ -I<sdk>/include check.cpp".into(),
        "#pragma clang diagnostic ignored \"-Wdeprecated-declarations\"".into(),
        "#include <stddef.h>\n#include <stdint.h>".into(),
        "#define CHECK(...) static_assert(__VA_ARGS__, \"the SDK differs from the bindings\")".into(),
        "#define PROTOTYPE(name, ...) CHECK(sizeof(static_cast<__typeof__(__VA_ARGS__)*>(&::name)))"
            .into(),
    ];
    for (library, items) in libraries {
        lines.push(format!("\n#if __has_include(<{}>)", library.header));
        lines.push(format!("#include <{}>", library.header));
        for item in items {
            assertions(item, &used, &mut lines);
        }
        lines.push("#endif".into());
    }
    lines.join("\n") + "\n"
}

/// Items follow what they mention, so one pass backwards reaches everything.
fn add_mentioned_types(libraries: &[(&Library, Vec<Item>)], used: &mut HashSet<String>) {
    for item in libraries.iter().flat_map(|(_, items)| items).rev() {
        let mut names = Vec::new();
        match &item.definition {
            Definition::Function(signature) if used.contains(&item.name) => {
                signature.names(&mut names);
            }
            Definition::Alias(ty) if used.contains(&item.name) => ty.names(&mut names),
            _ => {}
        }
        used.extend(names.into_iter().map(Into::into));
    }
}

fn assertions(Item { name, definition }: &Item, used: &HashSet<String>, lines: &mut Vec<String>) {
    if let Definition::Enum(values) = definition {
        let values = values.iter().filter(|(name, _)| used.contains(name));
        lines.extend(values.map(|(name, value)| format!("CHECK({name} == {value});")));
    }
    if !used.contains(name) {
        return;
    }
    match definition {
        Definition::Enum(_) => lines.push(format!("CHECK(sizeof({name}) == 4);")),
        Definition::Alias(ty @ Type::Named(_)) => {
            lines.push(format!("CHECK(sizeof({name}) == sizeof({}));", spell(ty)));
        }
        Definition::Function(signature) => {
            lines.push(format!("PROTOTYPE({name}, {});", function(signature)));
        }
        // The other kinds of opaque structure exist only to be pointed at.
        Definition::Struct { fields, size, .. } if !name.ends_with("Opaque_t") => {
            lines.push(format!("CHECK(sizeof({name}) == {size});"));
            for field in fields.iter().filter(|field| used.contains(&field.name)) {
                lines.push(format!("CHECK(offsetof({name}, {}) == {});", field.name, field.offset));
            }
        }
        _ => {}
    }
}

fn function(signature: &Signature) -> String {
    let parameters: Vec<_> = signature.parameters.iter().map(|(_, ty)| spell(ty)).collect();
    format!("{}({})", signature.result.as_ref().map_or("void".into(), spell), parameters.join(", "))
}

fn spell(ty: &Type) -> String {
    match ty {
        Type::Named(name) => match name.as_str() {
            "c_void" => "void",
            "c_char" => "char",
            "c_uchar" => "unsigned char",
            "c_int" => "int",
            "c_uint" => "unsigned",
            "c_longlong" => "long long",
            "c_ulonglong" => "unsigned long long",
            "i32" => "int32_t",
            "u32" => "uint32_t",
            "i64" => "int64_t",
            "u64" => "uint64_t",
            "usize" => "size_t",
            "f32" => "float",
            "f64" => "double",
            other => other,
        }
        .into(),
        Type::Pointer { to, mutable: true } => format!("{}*", spell(to)),
        Type::Pointer { to, mutable: false } => format!("{} const*", spell(to)),
        Type::Array(element, length) => format!("__typeof__({}[{length}])", spell(element)),
        Type::Callback(signature) => format!("__typeof__({})*", function(signature)),
    }
}
