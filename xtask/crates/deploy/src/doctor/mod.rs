//! Finds what would stop an application, and says what to do about it.

pub mod file;
pub mod machine;
pub mod redact;
mod runtimes;
mod sdk;

use shimforge_base::finding::{Finding, Severity};

/// What the lack of an Authenticode signature means for these files.
fn unsigned(names: Vec<String>, enforcing: bool) -> Option<Finding> {
    const SHOWN: usize = 12;
    let (severity, effect) = match enforcing {
        true => {
            (Severity::Fault, "Smart App Control is on, and refuses such files with error 4551")
        }
        false => (
            Severity::Note,
            "where Smart App Control is on, Windows refuses such files with error 4551",
        ),
    };
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    let lines = names[..names.len().min(SHOWN)].chunks(4).map(|line| line.join(", ")).chain(more);
    let next = "use files signed with a certificate that Windows trusts, or turn Smart App Control \
        off; it has no exception for one file";
    let message = format!("{} files have no Authenticode signature; {effect}", names.len());
    (!names.is_empty()).then(|| severity.finding("unsigned", message, next).with(lines))
}
