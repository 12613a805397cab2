//! What we keep of a header: names, values and types, and none of its text.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Named(String),
    Pointer { to: Box<Type>, mutable: bool },
    Array(Box<Type>, u64),
    Callback(Box<Signature>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signature {
    pub(crate) parameters: Vec<(String, Type)>,
    pub(crate) result: Option<Type>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) offset: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Definition {
    Enum(Vec<(String, i64)>),
    Alias(Type),
    Struct { fields: Vec<Field>, size: u64, align: u64 },
    Opaque,
    Constant(i64),
    Function(Signature),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) definition: Definition,
}

impl Type {
    /// Adds the names that this type mentions.
    pub(crate) fn names<'a>(&'a self, into: &mut Vec<&'a str>) {
        match self {
            Type::Named(name) => into.push(name),
            Type::Pointer { to, .. } | Type::Array(to, _) => to.names(into),
            Type::Callback(signature) => signature.names(into),
        }
    }
}

impl Signature {
    pub(crate) fn names<'a>(&'a self, into: &mut Vec<&'a str>) {
        for ty in self.parameters.iter().map(|(_, ty)| ty).chain(&self.result) {
            ty.names(into);
        }
    }
}

/// Reads bindgen's output.
pub(crate) fn parse(source: &str) -> Result<Vec<Item>> {
    let file = syn::parse_file(source).context("bindgen wrote something that is not Rust")?;
    let reader = Reader { renames: tag_renames(&file), layout: layout_facts(source) };
    let mut items = Vec::new();
    for item in &file.items {
        reader.item(item, &mut items)?;
    }
    Ok(items)
}

/// `typedef enum x_ {…} x` has two names, and programs use the second.
fn tag_renames(file: &syn::File) -> HashMap<String, String> {
    let is_tag =
        |(tag, name): &(String, String)| [format!("{name}_"), format!("{name}_t")].contains(tag);
    file.items.iter().filter_map(enum_alias).filter(is_tag).collect()
}

fn enum_alias(item: &syn::Item) -> Option<(String, String)> {
    let syn::Item::Use(syn::ItemUse { tree: syn::UseTree::Path(path), .. }) = item else {
        return None;
    };
    let syn::UseTree::Rename(rename) = &*path.tree else { return None };
    Some((rename.ident.to_string(), rename.rename.to_string()))
}

/// Clang's sizes and offsets, which bindgen writes as `["Size of x"][… - 8usize];`.
fn layout_facts(source: &str) -> HashMap<String, u64> {
    let fact = |statement: &str| {
        let mut parts = statement.split('"');
        let (label, rest) = (parts.nth(1)?, parts.next()?);
        let number = rest.rsplit_once('-')?.1.trim().split("usize").next()?;
        Some((label.to_owned(), number.parse().ok()?))
    };
    source.split(';').filter_map(fact).collect()
}

struct Reader {
    renames: HashMap<String, String>,
    layout: HashMap<String, u64>,
}

impl Reader {
    fn name(&self, ident: &syn::Ident) -> String {
        let name = ident.to_string();
        self.renames.get(&name).cloned().unwrap_or(name)
    }

    fn fact(&self, label: String) -> Result<u64> {
        self.layout.get(&label).copied().with_context(|| format!("bindgen gave no \"{label}\""))
    }

    fn item(&self, item: &syn::Item, items: &mut Vec<Item>) -> Result<()> {
        let mut push = |name, definition| items.push(Item { name, definition });
        match item {
            syn::Item::Type(alias) => {
                push(self.name(&alias.ident), Definition::Alias(self.ty(&alias.ty)?));
            }
            syn::Item::Use(_) => {
                let (tag, name) = enum_alias(item).context("bindgen wrote an unknown `use`")?;
                let target = self.renames.get(&tag).unwrap_or(&tag);
                if *target != name {
                    push(name, Definition::Alias(Type::Named(target.clone())));
                }
            }
            syn::Item::Struct(item) => {
                let name = self.name(&item.ident);
                let definition = self.structure(item)?;
                if !matches!(definition, Definition::Enum(_)) {
                    push(name, definition);
                } else {
                    enum_values(items, name);
                }
            }
            syn::Item::Const(constant) if constant.ident != "_" => {
                let name = constant.ident.to_string();
                match (&*constant.expr, self.ty(&constant.ty)?) {
                    (syn::Expr::Call(call), Type::Named(owner)) => {
                        enum_values(items, owner).push((name, integer(&call.args[0])?));
                    }
                    (value, _) => push(name, Definition::Constant(integer(value)?)),
                }
            }
            syn::Item::ForeignMod(block) => {
                for function in &block.items {
                    let syn::ForeignItem::Fn(function) = function else { continue };
                    let name = function.sig.ident.to_string();
                    let signature = self.function(&function.sig).with_context(|| name.clone())?;
                    push(name, Definition::Function(signature));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn structure(&self, item: &syn::ItemStruct) -> Result<Definition> {
        let syn::Fields::Named(named) = &item.fields else {
            return Ok(Definition::Enum(Vec::new()));
        };
        let name = &item.ident;
        let mut fields = Vec::new();
        for field in &named.named {
            let field_name = field.ident.as_ref().map(ToString::to_string).unwrap_or_default();
            if field_name == "_unused" {
                return Ok(Definition::Opaque);
            }
            // Fields that bindgen adds for padding or opaque contents have no offset in C.
            let offset = self.fact(format!("Offset of field: {name}::{field_name}")).unwrap_or(0);
            fields.push(Field { name: field_name, ty: self.ty(&field.ty)?, offset });
        }
        let size = self.fact(format!("Size of {name}"))?;
        Ok(Definition::Struct { fields, size, align: self.fact(format!("Alignment of {name}"))? })
    }

    fn function(&self, signature: &syn::Signature) -> Result<Signature> {
        let mut parameters = Vec::new();
        for input in &signature.inputs {
            let syn::FnArg::Typed(input) = input else { bail!("a C function has no receiver") };
            let syn::Pat::Ident(name) = &*input.pat else { bail!("a parameter has no name") };
            parameters.push((name.ident.to_string(), self.ty(&input.ty)?));
        }
        Ok(Signature { parameters, result: self.result(&signature.output)? })
    }

    fn result(&self, output: &syn::ReturnType) -> Result<Option<Type>> {
        match output {
            syn::ReturnType::Type(_, ty) if !matches!(**ty, syn::Type::Never(_)) => {
                self.ty(ty).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn ty(&self, ty: &syn::Type) -> Result<Type> {
        Ok(match ty {
            syn::Type::Ptr(pointer) => Type::Pointer {
                to: Box::new(self.ty(&pointer.elem)?),
                mutable: pointer.mutability.is_some(),
            },
            syn::Type::Array(array) => {
                Type::Array(Box::new(self.ty(&array.elem)?), integer(&array.len)?.try_into()?)
            }
            syn::Type::BareFn(function) => {
                let mut parameters = Vec::new();
                for input in &function.inputs {
                    let name = input.name.as_ref().map_or("_".into(), |name| name.0.to_string());
                    parameters.push((name, self.ty(&input.ty)?));
                }
                let result = self.result(&function.output)?;
                Type::Callback(Box::new(Signature { parameters, result }))
            }
            syn::Type::Path(path) => {
                let last = path.path.segments.last().context("an empty type name")?;
                if let syn::PathArguments::AngleBracketed(generics) = &last.arguments
                    && let Some(syn::GenericArgument::Type(function)) = generics.args.first()
                    && last.ident == "Option"
                {
                    return self.ty(function);
                }
                if last.ident == "c_long" || last.ident == "c_ulong" {
                    bail!("`long` has different sizes on Linux and Windows");
                }
                Type::Named(self.name(&last.ident))
            }
            _ => bail!("bindgen wrote a kind of type that this generator does not know"),
        })
    }
}

/// bindgen writes an enum's values before its type, so whichever comes first makes the item.
fn enum_values(items: &mut Vec<Item>, name: String) -> &mut Vec<(String, i64)> {
    let index = items.iter().rposition(|item| item.name == name).unwrap_or_else(|| {
        items.push(Item { name, definition: Definition::Enum(Vec::new()) });
        items.len() - 1
    });
    match &mut items[index].definition {
        Definition::Enum(values) => values,
        _ => unreachable!("C gives an enum and another type different names"),
    }
}

fn integer(expression: &syn::Expr) -> Result<i64> {
    match expression {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(value), .. }) => Ok(value.base10_parse()?),
        syn::Expr::Unary(negated) => Ok(-integer(&negated.expr)?),
        _ => bail!("bindgen wrote a constant that is not an integer"),
    }
}
