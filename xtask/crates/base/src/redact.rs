//! Takes credentials out of what is printed, logged or published.

use std::ops::Range;

use url::Url;

use crate::secret_scan;

const HIDDEN: &str = "***";
const QUOTES: [char; 3] = ['"', '\'', '`'];

/// What was given as a URL, without its user name, password, query and fragment.
pub fn url(given: &str) -> String {
    match Url::parse(given) {
        Ok(mut parsed) if parsed.has_host() || parsed.scheme() == "file" => {
            let _ = (parsed.set_username(""), parsed.set_password(None));
            parsed.set_query(None);
            parsed.set_fragment(None);
            parsed.into()
        }
        // git's `user@host:path` has no password.
        _ if given.split_once('@').is_some_and(|(user, _)| user == "git") => given.to_owned(),
        _ => {
            let end = given.find('?').unwrap_or(given.len());
            let start = given.rfind('@').map_or(0, |at| at + 1);
            given.get(start..end).unwrap_or(HIDDEN).to_owned()
        }
    }
}

/// Any text, without secret keys and the credentials of the URLs in it. Those may be malformed, or
/// have been taken for paths.
pub fn text(text: &str) -> String {
    let mut secrets = secret_scan::minisign_keys(text.as_bytes());
    for (colon, _) in text.match_indices(':') {
        secrets.extend(credentials(text, colon).into_iter().flatten());
    }
    secrets.extend(text.match_indices('?').filter_map(|(mark, _)| query(text, mark + 1)));
    secrets.sort_by_key(|secret| secret.start);
    let (mut shown, mut done) = (String::new(), 0);
    for secret in secrets.into_iter().filter(|secret| !secret.is_empty()) {
        if secret.start >= done {
            shown.extend([&text[done..secret.start], HIDDEN]);
        }
        done = done.max(secret.end);
    }
    shown + &text[done..]
}

/// Whether a text holds something that a server could take as a login. A URL's fragment does not
/// count, since it is never sent.
pub fn has_credentials(given: &str) -> bool {
    let given = given.replace('#', " ");
    text(&given) != given
}

/// Redacts a line of a config like [`text()`], and also hides a value whose key suggests a secret.
pub fn setting(line: &str) -> String {
    let (line, words) = (text(line), ["passw", "secret", "token", "access_key", "api_key"]);
    let is_secret = |&at: &usize| {
        let name = line[..at].rsplit([',', '{', '=']).next().unwrap_or_default().to_lowercase();
        words.iter().any(|word| name.contains(word))
    };
    match line.match_indices('=').map(|(at, _)| at).find(is_secret) {
        Some(at) => format!("{}= {HIDDEN}", &line[..at]),
        None => line,
    }
}

/// The range of a query (`name=value`) at `start`, just after a `?` that need not be in a URL.
fn query(text: &str, start: usize) -> Option<Range<usize>> {
    let word = text[start..].split(char::is_whitespace).next()?.trim_end_matches(ends_a_sentence);
    let (name, _) = word.split_once('=')?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_name.then_some(start..start + word.len())
}

fn ends_a_sentence(mark: char) -> bool {
    QUOTES.contains(&mark) || ",;:.)]}>".contains(mark)
}

/// The ranges of a URL's user information and query, if `colon` ends its scheme, or ends the user
/// name of a URL that has no scheme.
fn credentials(text: &str, colon: usize) -> [Option<Range<usize>>; 2] {
    let before = text[..colon].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '+');
    let (scheme, after) = (text[before.len()..colon].to_lowercase(), &text[colon + 1..]);
    let body = after.trim_start_matches(['/', '\\']);
    let start = text.len() - body.len();
    let is_web = matches!(&*scheme, "http" | "https") && body.len() < after.len();
    if !is_web && !after.starts_with("//") {
        let word = after.split(|c: char| c.is_whitespace() || "/\\:".contains(c)).next();
        let password = word.and_then(|word| word.rfind('@')).filter(|_| scheme.len() > 1);
        return [password.map(|length| colon + 1..colon + 1 + length), None];
    }
    // In quotes, a URL may have spaces. It may also have the quote itself, by mistake.
    let line = body.lines().next().unwrap_or_default();
    let quote = before.chars().next_back().filter(|mark| QUOTES.contains(mark));
    let closing = quote.and_then(|mark| line.find(mark)).unwrap_or(0);
    let end = line[closing..].find(char::is_whitespace).map_or(line.len(), |at| closing + at);
    let word = line[..end].trim_end_matches(ends_a_sentence);

    // An unescaped `/`, `?` or `#` in a password ends the authority early. The sign of that is a
    // `:` with no valid port after it.
    let authority = word.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    let port = authority.rsplit(']').next().and_then(|host| host.split_once(':'));
    let is_cut = port.is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let user = if is_cut { word } else { authority }.rfind('@');
    let host = user.unwrap_or(0);
    let query = word[host..].find(['?', '#']).map(|at| host + at);
    // With an `@` in the query too, there is no telling where the password ends.
    let query = if word[..host].contains('?') { Some(host) } else { query };
    [user.map(|end| start..start + end), query.map(|at| start + at + 1..start + word.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_wherever_they_stand() {
        for (given, shown) in [
            ("from https://me:pw@a.org/x?t=1: no", "from https://***@a.org/x?***: no"),
            ("url = 'https://me:p w@a.org/x', a", "url = 'https://***@a.org/x', a"),
            ("'https://me:it's@a.org/x'", "'https://***@a.org/x'"),
            ("https://me:p/w@a.org/x#t=1", "https://***@a.org/x#***"),
            ("https://me:p@w@a.org/x?to=a@b&t=1", "https://***"),
            ("https://token@a.org socks5h://a:b@c:1", "https://***@a.org socks5h://***@c:1"),
            (r"C:\here\HTTPS:\me:pw@a.org\x?t=1", r"C:\here\HTTPS:\***@a.org\x?***"),
            ("/here/me:pw@a.org/x?t=1 is", "/here/me:***@a.org/x?*** is"),
        ] {
            assert_eq!(text(given), shown);
        }
    }

    #[test]
    fn other_text_stays() {
        for plain in [
            r"C:\a@b\c? git@a.org:x.git a::b é:é",
            "git+https://a.org:8080/x@1234 http://[::1]:80/a@b, why?",
            "https://",
        ] {
            assert_eq!(text(plain), plain);
        }
    }

    #[test]
    fn a_fragment_is_no_login() {
        assert!(!has_credentials("https://a.org/x.whl#sha256=00"));
        assert!(has_credentials("https://a.org/x.whl?t=1#a"));
    }

    #[test]
    fn a_setting_keeps_its_name() {
        assert_eq!(setting("a = { Password = 'x' }"), "a = { Password = ***");
        assert_eq!(setting("gfx = ['token']"), "gfx = ['token']");
    }
}
