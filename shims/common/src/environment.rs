//! Settings from environment variables.

pub use shimforge_rocm::environment::path_variable;

use crate::report;

/// A variable's value, without the quotes and spaces that `set` leaves on it.
pub fn variable(name: &str) -> Option<String> {
    Some(path_variable(name)?.to_string_lossy().into())
}

/// A variable's value, parsed by `read`. A bad value is ignored, with a warning that says what is
/// `expected`.
pub fn parse<T>(name: &str, expected: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let text = variable(name)?;
    let value = read(&text);
    if value.is_none() {
        report::warn(&format!("{name} is \"{text}\", and is ignored; it takes {expected}"));
    }
    value
}
