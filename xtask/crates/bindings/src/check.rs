//! Writes `check.cpp`, which compiles only against headers that agree with our bindings.
//!
//! It covers only what the shims use, so that an SDK which has dropped some other
//! function still passes.

use std::collections::HashSet;

use crate::model::{Definition, Item, Signature, Type};
use crate::rust::NOTICE;

/// Takes each library's header and items, and the identifiers that the shims mention.
pub(crate) fn render(libraries: &[(&str, Vec<Item>)], mut used: HashSet<String>) -> String {
    // A shim's table names a routine once, and a macro derives its `_64` form.
    used.extend(used.iter().map(|name| format!("{name}_64")).collect::<Vec<_>>());
    add_mentioned_types(libraries, &mut used);
    let mut lines = vec![
        format!("// {NOTICE}"),
        "// clang -fsyntax-only -D__HIP_PLATFORM_AMD__ -I<sdk>/include check.cpp".into(),
        "#pragma clang diagnostic ignored \"-Wdeprecated-declarations\"".into(),
        "#include <stddef.h>\n#include <stdint.h>".into(),
        "#define CHECK(...) static_assert(__VA_ARGS__, \"the SDK differs from the bindings\")".into(),
        "#define PROTOTYPE(name, ...) CHECK(sizeof(static_cast<__typeof__(__VA_ARGS__)*>(&::name)))"
            .into(),
    ];
    for (header, items) in libraries {
        lines.push(format!("\n#if __has_include(<{header}>)"));
        lines.push(format!("#include <{header}>"));
        for item in items {
            assertions(item, &used, &mut lines);
        }
        lines.push("#endif".into());
    }
    lines.join("\n") + "\n"
}

/// A header declares a type before its uses, so one pass backwards finds every type in use.
fn add_mentioned_types(libraries: &[(&str, Vec<Item>)], used: &mut HashSet<String>) {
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
        // An `…Opaque_t` is only ever passed by pointer, so its layout may differ.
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
