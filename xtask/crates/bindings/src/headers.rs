//! Reads a library's headers with bindgen.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::model::{self, Definition, Item, Type};

pub(crate) struct Source<'a> {
    pub(crate) header: &'a str,
    /// C++ that follows the header.
    pub(crate) then: &'a str,
    /// Regular expressions for the names to take. The types that they mention are taken too.
    pub(crate) take: &'a [&'a str],
    /// Bit fields and C++ classes, each taken as an integer of its size.
    pub(crate) opaque: &'a [(&'a str, &'a str)],
    pub(crate) clang: &'a [&'a str],
}

impl Source<'_> {
    pub(crate) fn read(&self, includes: &[PathBuf]) -> Result<Vec<Item>> {
        let source = format!("#include <{}>\n{}", self.header, self.then);
        let mut builder = bindgen::builder()
            .header_contents("bindings.hpp", &source)
            .clang_args(["-x", "c++", "-std=c++17", "-w"])
            .clang_args(self.clang)
            .clang_args(includes.iter().map(|folder| format!("-I{}", folder.display())))
            .default_enum_style(bindgen::EnumVariation::NewType {
                is_bitfield: false,
                is_global: true,
            })
            .prepend_enum_name(false)
            .generate_comments(false)
            .with_codegen_config(
                bindgen::CodegenConfig::FUNCTIONS
                    | bindgen::CodegenConfig::TYPES
                    | bindgen::CodegenConfig::VARS,
            )
            .blocklist_item("rocblas_(union_.*|internal_.*)")
            .formatter(bindgen::Formatter::None);
        for pattern in self.take {
            builder = builder.allowlist_item(pattern);
        }
        let mut items = Vec::new();
        for &(name, integer) in self.opaque {
            builder = builder.opaque_type(name).blocklist_type(name);
            let definition = Definition::Alias(Type::Named(integer.into()));
            items.push(Item { name: name.into(), definition });
        }
        let bindings = builder.generate().with_context(|| {
            format!("cannot read {} under {includes:?}; is that an include folder?", self.header)
        })?;
        items.extend(model::parse(&bindings.to_string()).with_context(|| self.header.to_owned())?);
        Ok(items)
    }
}
