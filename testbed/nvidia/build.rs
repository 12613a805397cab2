//! Writes a forwarder for each rocBLAS routine that cuBLAS has with the same parameters.
//!
//! Both sides come from the generated bindings, so the compiler checks every pairing.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

struct Prototype<'a> {
    name: &'a str,
    parameters: &'a str,
}

impl<'a> Prototype<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) =
            line.strip_prefix("pub type ")?.split_once(" = unsafe extern \"C\" fn(")?;
        Some(Self { name, parameters: rest.rsplit_once(") -> ")?.0 })
    }

    fn parameter_names(&self) -> Vec<&'a str> {
        self.parameters.split(", ").filter_map(|p| Some(p.split_once(':')?.0)).collect()
    }

    /// A name that matching routines share, such as `rocblas_sgemv_64` and `cublasSgemv_v2_64`.
    fn key(&self) -> String {
        let name = self.name.trim_start_matches("rocblas").trim_start_matches("cublas");
        name.replace("_v2", "").replace('_', "").to_lowercase()
    }
}

fn bindings(file: &str) -> String {
    let path = format!("../../vendor/bindings/{file}");
    println!("cargo::rerun-if-changed={path}");
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

fn main() {
    let (cublas, rocblas) = (bindings("cublas13.rs"), bindings("rocblas.rs"));
    let twins: HashMap<_, _> = (cublas.lines().filter_map(Prototype::parse))
        .filter(|twin| twin.parameters.starts_with("handle: cublasHandle_t"))
        .map(|twin| (twin.key(), twin))
        .collect();

    let mut code = String::new();
    for routine in rocblas.lines().filter_map(Prototype::parse) {
        let (key, names) = (routine.key(), routine.parameter_names());
        let is_handle_state = key.starts_with("get") || key.starts_with("set");
        let twin = twins.get(&key).filter(|twin| twin.parameter_names().len() == names.len());
        let Some(twin) = twin.filter(|_| !is_handle_state) else { continue };
        // Above level 1, rocBLAS refuses some sizes and strides that cuBLAS lets through.
        let has_matrix = names.iter().any(|name| matches!(*name, "A" | "AP"));
        let mut checks = String::new();
        for name in names.iter().filter(|_| has_matrix) {
            match *name {
                "m" | "n" | "k" | "batch_count" => write!(checks, "{name} < 0, ").unwrap(),
                "incx" | "incy" if !key.contains("dgmm") => {
                    write!(checks, "{name} == 0, ").unwrap()
                }
                _ => {}
            }
        }
        // The `_ex` routines do not say their scalars' sizes in their types.
        let is_scalar =
            |name: &&&str| ["alpha", "beta"].contains(name) && !routine.name.contains("_ex");
        let scalars: String =
            names.iter().filter(is_scalar).map(|name| [name, ", "].concat()).collect();
        let (name, parameters, arguments) = (routine.name, routine.parameters, names.join(", "));
        write!(code, "forward!({name}({parameters}) unless [{checks}] scalars [{scalars}]")
            .unwrap();
        writeln!(code, " => {}({arguments}));", twin.name).unwrap();
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("forwarders.rs"), code).expect("OUT_DIR is writable");
}
