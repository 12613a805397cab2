//! Writes items as Rust, one a line, so that a name can be found with grep.

use crate::model::{Definition, Item, Signature, Type};

pub fn render(items: &[Item]) -> String {
    let mut lines = vec![format!("// {}", crate::NOTICE)];
    for Item { name, definition } in items {
        match definition {
            Definition::Enum(values) => {
                lines.push(format!("c_enum! {{ {name}"));
                lines.extend(values.iter().map(|(name, value)| format!("    {name} = {value},")));
                lines.push("}".into());
            }
            Definition::Alias(ty) => lines.push(format!("pub type {name} = {};", spell(ty))),
            Definition::Opaque => lines.push(format!("#[repr(C)] pub struct {name}([u8; 0]);")),
            Definition::Constant(value) => lines.push(format!("pub const {name}: i32 = {value};")),
            Definition::Function(signature) => {
                lines.push(format!("pub type {name} = {};", function(signature)));
            }
            Definition::Struct { fields, size, align } => {
                lines.push(format!("#[repr(C, align({align}))] #[derive(Clone, Copy)]"));
                lines.push(format!("pub struct {name} {{"));
                lines.extend(
                    fields.iter().map(|f| format!("    pub {}: {},", f.name, spell(&f.ty))),
                );
                lines.push("}".into());
                lines.push(format!("const _: () = assert!(size_of::<{name}>() == {size});"));
            }
        }
    }
    lines.join("\n") + "\n"
}

fn function(signature: &Signature) -> String {
    let parameters: Vec<_> =
        signature.parameters.iter().map(|(name, ty)| format!("{name}: {}", spell(ty))).collect();
    let result = signature.result.as_ref().map(|ty| format!(" -> {}", spell(ty)));
    format!("unsafe extern \"C\" fn({}){}", parameters.join(", "), result.unwrap_or_default())
}

fn spell(ty: &Type) -> String {
    match ty {
        Type::Named(name) => match name.as_str() {
            "c_schar" => "i8",
            "c_uchar" => "u8",
            "c_short" => "i16",
            "c_ushort" => "u16",
            "c_int" => "i32",
            "c_uint" => "u32",
            "c_longlong" => "i64",
            "c_ulonglong" => "u64",
            other => other,
        }
        .into(),
        Type::Pointer { to, mutable: true } => format!("*mut {}", spell(to)),
        Type::Pointer { to, mutable: false } => format!("*const {}", spell(to)),
        Type::Array(element, length) => format!("[{}; {length}]", spell(element)),
        Type::Callback(signature) => format!("Option<{}>", function(signature)),
    }
}
