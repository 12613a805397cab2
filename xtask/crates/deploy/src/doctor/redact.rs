//! Takes the user's name out of a report.

use std::env;

const PLACEHOLDER: &str = "<user>";

/// Replaces the names of this user and machine, and the name in any home folder's path.
pub fn redact(text: &str) -> String {
    let home = dirs::home_dir().and_then(|home| Some(home.file_name()?.to_str()?.to_owned()));
    let variables = ["USERNAME", "USER", "LOGNAME", "USERDOMAIN", "COMPUTERNAME", "HOSTNAME"];
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let names = variables.into_iter().filter_map(|name| env::var(name).ok()).chain(home);
    let names = names.chain(host.map(|host| host.trim().to_owned()));
    without(text, names.collect())
}

fn without(text: &str, mut names: Vec<String>) -> String {
    // Longest first, so that `ann` leaves nothing of `ann-pc` behind.
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let text =
        [r"users\", "users/", "home/", r"home\"].into_iter().fold(text.to_owned(), in_home_folders);
    names
        .iter()
        .filter(|name| !name.trim().is_empty())
        .fold(text, |text, name| as_a_word(&text, name))
}

fn in_home_folders(text: String, parent: &str) -> String {
    let (lower, mut result, mut done) = (text.to_ascii_lowercase(), String::new(), 0);
    while let Some(start) = lower[done..].find(parent).map(|at| done + at + parent.len()) {
        if lower[..start - parent.len()].ends_with(char::is_alphanumeric) {
            result += &text[std::mem::replace(&mut done, start)..start];
            continue;
        }
        // A name may have spaces, so only a separator or the end of the path ends it.
        let rest = text[start..].split(['\\', '/', '\n', '"', '`', ';']).next().unwrap_or_default();
        let name = rest.split("  ").next().unwrap_or_default();
        result += &text[done..start];
        result += PLACEHOLDER;
        done = start + name.len();
    }
    result + &text[done..]
}

fn as_a_word(text: &str, name: &str) -> String {
    let (mut result, mut rest, mut previous) = (String::new(), text, ' ');
    let lower = name.to_lowercase();
    while let Some(character) = rest.chars().next() {
        let after = rest.get(name.len()..).and_then(|after| after.chars().next());
        let whole = !previous.is_alphanumeric() && !after.is_some_and(char::is_alphanumeric);
        let placed = previous == '<' && rest.starts_with(&PLACEHOLDER[1..]);
        if whole
            && !placed
            && rest.get(..name.len()).is_some_and(|word| word.to_lowercase() == lower)
        {
            result += PLACEHOLDER;
            (rest, previous) = (&rest[name.len()..], '>');
        } else {
            result.push(character);
            (rest, previous) = (&rest[character.len_utf8()..], character);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_and_other_words_stay() {
        let text = "C:\\USERS\\Ana María\\sdk D:\\ÉVA\\x\n/home/eva2\nevaluate user";
        assert_eq!(
            without(text, vec!["éva".into(), "eva".into(), "user".into()]),
            "C:\\USERS\\<user>\\sdk D:\\<user>\\x\n/home/<user>\nevaluate <user>"
        );
    }
}
