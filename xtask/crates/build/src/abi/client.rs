//! Reads what a client (a program or DLL built with HIP) imports from the SDK.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::Advise;
use shimforge_binary::pe::{Image, Symbol};

use super::{Abi, CHANGED, Family, SET_WORKSPACE, runtime_major, without_v2};

pub struct Client {
    pub path: PathBuf,
    pub is_x64: bool,
    /// The HIP runtimes that it imports, by file name and major version.
    pub runtimes: Vec<(String, u32)>,
    pub uses: Vec<Use>,
}

/// A client's imports from one of the math libraries.
pub struct Use {
    pub family: Family,
    pub name: &'static str,
    pub symbols: BTreeSet<Symbol>,
    /// Whether all of them are delay imports.
    pub delayed: bool,
}

/// What a client's imports say of its hipBLAS ABI, each with the reason.
pub enum Evidence {
    Shows(Abi, String),
    /// It imports no function that differs between hipBLAS 2 and 3.
    Either,
    Ambiguous(String),
    Contradictory(String),
}

impl Client {
    pub fn read(path: &Path) -> Result<Self> {
        let image =
            Image::read(path).hint("name the .exe, .dll or .pyd files that call hipBLAS")?;
        let is_x64 = image.is_x64();
        let mut client = Self { path: path.to_owned(), is_x64, runtimes: vec![], uses: vec![] };
        for import in image.imports {
            if let Some(major) = runtime_major(&import.library) {
                client.runtimes.push((import.library, major));
            } else if let Some((family, name)) = Family::of_file(&import.library) {
                let (symbols, delayed) = (import.symbols.into_iter().collect(), import.delayed);
                match client.uses.iter_mut().find(|known| known.name == name) {
                    None => client.uses.push(Use { family, name, symbols, delayed }),
                    Some(known) => {
                        known.symbols.extend(symbols);
                        known.delayed &= delayed;
                    }
                }
            }
        }
        Ok(client)
    }

    /// Infers the client's hipBLAS ABI. The evidence, strongest first, is: symbols that only one
    /// ABI has, the name of the DLL, and the version of the HIP runtime.
    pub fn evidence(&self, hipblas: &Use) -> Evidence {
        let only_in_2 = hipblas.names().find(|name| without_v2(name).is_some());
        let only_in_3 = hipblas.names().find(|name| *name == SET_WORKSPACE);
        let shows = |abi, thing: &str| Evidence::Shows(abi, format!("it imports {thing}"));
        let runtime = self.runtimes.iter().find_map(|(name, hip)| Some((Abi::of_hip(*hip)?, name)));
        match (only_in_2, only_in_3, runtime) {
            (Some(old), Some(new), _) => Evidence::Contradictory(format!(
                "it imports {old}, which only hipBLAS 2 has, and {new}, which only hipBLAS 3 has"
            )),
            (Some(symbol), None, _) => shows(Abi::Two, symbol),
            (None, Some(symbol), _) => shows(Abi::Three, symbol),
            _ if hipblas.name == "libhipblas.dll" => shows(Abi::Three, hipblas.name),
            (None, None, Some((abi, runtime))) => shows(abi, runtime),
            (None, None, None) => hipblas.changed().next().map_or(Evidence::Either, |symbol| {
                Evidence::Ambiguous(format!(
                    "its ABI is ambiguous: {symbol} takes other arguments in hipBLAS 2 than in 3, \
                     and nothing that it imports tells the two apart"
                ))
            }),
        }
    }
}

impl Use {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.symbols.iter().filter_map(|symbol| match symbol {
            Symbol::Name(name) => Some(name.as_str()),
            Symbol::Ordinal(_) => None,
        })
    }

    /// Its imports whose meaning depends on the ABI.
    pub fn changed(&self) -> impl Iterator<Item = &str> {
        self.names().filter(|name| CHANGED.contains(name))
    }
}
