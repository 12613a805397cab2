//! Finds the Python for a script that was given to `run` as its program.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::{files, paths};
use shimforge_model::python::Environment;

use crate::runner::Runner;

/// The interpreter, if `program` is a Python script: that of the active environment, else of the
/// one environment in the script's folder or beside that, else the one on PATH.
pub fn python_for(runner: &Runner, program: &Path) -> Result<Option<PathBuf>> {
    let extension = program.extension().unwrap_or_default().to_ascii_lowercase();
    if extension != "py" && extension != "pyw" {
        return Ok(None);
    }
    let advice = format!("name one: `shimforge run -- PYTHON {}`", paths::quoted(program));
    let fits = |python: &PathBuf| crate::app::is_program(python) == runner.is_for_windows();
    let interpreter = |root: PathBuf| Environment::at(&root)?.interpreter().filter(fits);
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(paths::from_env);
    if let Some(python) = active.into_iter().find_map(interpreter) {
        return Ok(Some(python));
    }
    for (level, folder) in program.ancestors().skip(1).take(2).enumerate() {
        let roots = files::children(folder).into_iter().map(|(_, path)| path);
        // A portable application keeps its embedded Python beside the folder of its scripts.
        let roots =
            roots.filter(|root| level == 0 || shimforge_model::python::path_file(root).is_some());
        match &Vec::from_iter(roots.filter_map(interpreter))[..] {
            [] => {}
            [python] => return Ok(Some(python.clone())),
            [first, second, ..] => {
                let (script, first, second) =
                    (program.display(), first.display(), second.display());
                let message =
                    format!("{script} needs Python, and both {first} and {second} are near it");
                return Err(usage(message, advice));
            }
        }
    }
    let mut on_path = ["python", "python3"].into_iter().filter_map(|name| which::which(name).ok());
    let missing =
        || usage(format!("{} needs Python, and none was found", program.display()), advice);
    on_path.find(fits).map(Some).ok_or_else(missing)
}
