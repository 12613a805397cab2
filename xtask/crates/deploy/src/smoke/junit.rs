//! The report as JUnit XML, for CI servers.

use std::fmt::Write;

use super::{Report, Row};
use crate::probe::Outcome;

pub fn render(report: &Report) -> String {
    let count =
        |element| report.results.iter().filter(|row| element_of(row) == Some(element)).count();
    let totals = format!(
        r#"name="shimforge smoke" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3}""#,
        report.results.len(),
        count("failure"),
        count("error"),
        count("skipped"),
        report.results.iter().map(|row| row.seconds).sum::<f64>(),
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite {totals}>\n    \
         <properties><property name=\"device\" value=\"{}\"/></properties>\n",
        escape(&report.ran_on)
    );
    for row in &report.results {
        let (layer, name, detail) = (row.layer, escape(&row.name), escape(&row.detail));
        let body = match element_of(row) {
            None => format!("<system-out>{detail}</system-out>"),
            Some("skipped") => format!(r#"<skipped message="{}: {detail}"/>"#, row.outcome),
            Some(element) => {
                let (kind, printed) = (row.outcome, escape(&row.printed.join("\n")));
                format!(r#"<{element} type="{kind}" message="{detail}">{printed}</{element}>"#)
            }
        };
        let attributes = format!(r#"classname="{layer}" name="{name}" time="{:.3}""#, row.seconds);
        let _ = writeln!(xml, "    <testcase {attributes}>{body}</testcase>");
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn element_of(row: &Row) -> Option<&'static str> {
    match row.outcome {
        Outcome::Pass => None,
        Outcome::Wrong => Some("failure"),
        Outcome::Crashed | Outcome::Hung | Outcome::HungAtExit => Some("error"),
        Outcome::Unsupported | Outcome::NotRun if row.required => Some("failure"),
        Outcome::Unsupported | Outcome::NotRun => Some("skipped"),
    }
}

fn escape(text: &str) -> String {
    let escape = |character: char| match character {
        '&' | '<' | '>' | '"' | '\'' | '\n' | '\r' | '\t' => format!("&#{};", u32::from(character)),
        // XML 1.0 cannot hold these at all, escaped or not.
        '\0'..' ' | '\u{FFFE}' | '\u{FFFF}' => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_and_control_characters_stay_text() {
        assert_eq!(super::escape("<a b=\"&\">\u{1b}é"), "&#60;a b=&#34;&#38;&#34;&#62;\u{FFFD}é");
    }
}
