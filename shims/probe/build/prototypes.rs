//! Reads the prototypes in a bindings file, and reduces each type to how C passes it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

const FUNCTION: &str = "unsafe extern \"C\" fn(";

/// Each type is the name of a variant of `Type` in `src/signature.rs`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Signature {
    pub(crate) parameters: Vec<&'static str>,
    pub(crate) result: &'static str,
}

/// The signature of each function. The error is the name of a structure that the function passes
/// by value, for which there is no thunk.
pub(crate) type Prototypes = BTreeMap<String, Result<Signature, String>>;

pub(crate) fn parse(bindings: &str) -> Result<Prototypes> {
    // One space between words, so that line breaks and comments do not matter.
    let code = bindings.lines().map(|line| line.split("//").next().unwrap_or_default());
    let text = code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let types = Types::read(&text)?;
    let mut prototypes = Prototypes::new();
    for (&name, definition) in &types.aliases {
        if let Some(rest) = definition.strip_prefix(FUNCTION) {
            let signature = types.signature(rest).with_context(|| format!("in `{name}`"))?;
            prototypes.insert(name.to_owned(), signature);
        }
    }
    Ok(prototypes)
}

struct Types<'a> {
    aliases: BTreeMap<&'a str, &'a str>,
    enums: BTreeSet<&'a str>,
    /// `Some` for a complex number, which is the only structure that has thunks.
    structures: BTreeMap<&'a str, Option<&'static str>>,
}

impl<'a> Types<'a> {
    fn read(text: &'a str) -> Result<Self> {
        let after = |start: &'static str| {
            text.match_indices(start).map(move |(at, _)| (&text[..at], &text[at + start.len()..]))
        };
        let mut aliases = BTreeMap::new();
        for (_, rest) in after("pub type ") {
            let alias = split_outside_brackets(rest, ';').and_then(|(it, _)| it.split_once(" = "));
            let (name, definition) =
                alias.with_context(|| format!("cannot read the type `{}`", first_word(rest)))?;
            aliases.insert(name, definition);
        }
        let enums = after("c_enum! { ").map(|(_, rest)| first_word(rest)).collect();
        let structures = after("pub struct ").chain(after("pub union "));
        let structures = structures.map(|(before, rest)| (first_word(rest), complex(before, rest)));
        Ok(Self { aliases, enums, structures: structures.collect() })
    }

    /// `rest` follows the opening parenthesis.
    fn signature(&self, rest: &'a str) -> Result<Result<Signature, String>> {
        let (mut list, result) = split_outside_brackets(rest, ')').context("a `)` is missing")?;
        let mut parameters = Vec::new();
        while !list.trim().is_empty() {
            let (parameter, others) = split_outside_brackets(list, ',').unwrap_or((list, ""));
            let ty = split_outside_brackets(parameter, ':').map_or(parameter, |(_, ty)| ty);
            // C does not distinguish a string argument from any other pointer.
            parameters.push(self.reduce(ty)?.map(|ty| if ty == "Text" { "Pointer" } else { ty }));
            list = others;
        }
        let result =
            result.trim().strip_prefix("->").map_or(Ok(Ok("Void")), |ty| self.reduce(ty))?;
        let parameters: Result<_, _> = parameters.into_iter().collect();
        Ok(parameters.and_then(|parameters| Ok(Signature { parameters, result: result? })))
    }

    fn reduce(&self, ty: &'a str) -> Result<Result<&'static str, String>> {
        let (mut ty, mut seen) = (ty.trim(), BTreeSet::new());
        while let Some(definition) = self.aliases.get(ty) {
            ensure!(seen.insert(ty), "the type `{ty}` is defined as itself");
            ty = definition;
        }
        Ok(Ok(match ty {
            "i8" | "c_char" => "I8",
            "u8" | "bool" => "U8",
            "i16" => "I16",
            "u16" => "U16",
            "i32" => "I32",
            "u32" => "U32",
            "i64" | "isize" => "I64",
            "u64" | "usize" => "U64",
            "f32" => "F32",
            "f64" => "F64",
            "*const c_char" => "Text",
            _ if ty.starts_with('*') || ty.starts_with("Option<") => "Pointer",
            _ if self.enums.contains(ty) => "I32",
            _ => match self.structures.get(ty) {
                Some(complex) => return Ok(complex.ok_or_else(|| ty.to_owned())),
                None => bail!("the type `{ty}` is not declared"),
            },
        }))
    }
}

/// Recognises CUDA's `float2` and `double2`. `before` ends with the structure's attributes, and
/// `rest` starts with its name.
fn complex(before: &str, rest: &str) -> Option<&'static str> {
    let body = rest[first_word(rest).len()..].strip_prefix(" {")?.split_once('}')?.0;
    let fields: Vec<_> =
        body.split(',').filter_map(|it| Some(it.split_once(':')?.1.trim())).collect();
    let representation = before.rsplit_once("#[repr(")?.1;
    match fields[..] {
        ["f32", "f32"] => Some("C32"),
        // The alignment decides where System V puts the value when it goes on the stack.
        ["f64", "f64"] if representation.starts_with("C, align(16)") => Some("C64"),
        _ => None,
    }
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// Splits at the first `separator` that is not inside parentheses or square brackets.
fn split_outside_brackets(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (at, c) in text.char_indices() {
        match c {
            _ if c == separator && depth == 0 => return Some((&text[..at], &text[at + 1..])),
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
    }
    None
}
