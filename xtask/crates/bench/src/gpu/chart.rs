//! Draws the GPU benchmarks as one SVG file that needs nothing else.

use std::collections::BTreeSet;

use svg::node::element::{Rectangle, Text, Title};
use svg::{Document, Node};

use super::measured::{Measured, Row, figure};

const WIDTH: usize = 1040;
const MARGIN: usize = 16;
/// Where the bars start, and how long the longest is.
const AXIS: usize = 440;
const LONGEST: f64 = 440.0;
const BAR: usize = 12;
const LINE: usize = 22;
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [&str; 5] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"];
const TUNED: &str = "tuned";

struct Canvas<'a> {
    nodes: Vec<Box<dyn Node>>,
    /// Everything that has a bar, in the order of the colours.
    series: Vec<&'a str>,
    y: usize,
}

/// The first caption is the title.
pub fn draw(captions: &[String], groups: &[Measured]) -> String {
    let routes: BTreeSet<_> = groups.iter().flat_map(Measured::routes).collect();
    let series = routes.into_iter().chain([TUNED]).collect();
    let mut canvas = Canvas { nodes: Vec::new(), series, y: MARGIN };
    for (index, caption) in captions.iter().enumerate() {
        canvas.line(caption, index == 0);
    }
    for group in groups {
        if !group.faults.is_empty() {
            let (name, count) = (&group.group, group.faults.len());
            canvas.line(&format!("{name} FAILED: {count} wrong results, crashes or hangs"), true);
        }
        let peer = group.mean_ratio().map_or(String::new(), |_| format!(", beside {}", group.peer));
        // A row's name starts with its type. Types differ too much in speed to share a scale.
        let type_of = |row: &Row| row.name.split(' ').next().unwrap_or_default().to_owned();
        for rows in group.results.chunk_by(|a, b| type_of(a) == type_of(b)) {
            canvas.y += LINE / 2;
            canvas.line(&format!("{} in {}, TFLOP/s{peer}", group.group, type_of(&rows[0])), true);
            let speeds = rows.iter().flat_map(|row| row.routes.values().chain(&row.tuned));
            let fastest = speeds.copied().fold(f64::MIN_POSITIVE, f64::max);
            rows.iter().for_each(|row| canvas.row(row, fastest));
        }
    }
    let height = canvas.y + MARGIN;
    let document = Document::new()
        .set("viewBox", (0, 0, WIDTH, height))
        .set("width", WIDTH)
        .set("font-family", "sans-serif")
        .set("font-size", 11)
        .add(Title::new(captions.join(" ")))
        .add(Rectangle::new().set("width", WIDTH).set("height", height).set("fill", "white"));
    canvas.nodes.into_iter().fold(document, Document::add).to_string()
}

fn text(words: &str, x: impl Into<svg::node::Value>, y: usize) -> Text {
    // XML cannot hold a control character, even escaped.
    Text::new(words.replace(char::is_control, " ")).set("x", x).set("y", y)
}

impl Canvas<'_> {
    fn line(&mut self, words: &str, is_heading: bool) {
        let weight = if is_heading { "bold" } else { "normal" };
        let line = text(words, MARGIN, self.y + BAR).set("font-size", 14);
        self.nodes.push(line.set("font-weight", weight).into());
        self.y += LINE;
    }

    fn row(&mut self, row: &Row, fastest: f64) {
        let name = text(&row.name, AXIS - 8, self.y + BAR - 2);
        self.nodes.push(name.set("text-anchor", "end").into());
        let routes = row.routes.iter().map(|(route, speed)| (route.as_str(), *speed));
        let bars = Vec::from_iter(routes.chain(row.tuned.map(|speed| (TUNED, speed))));
        if bars.is_empty() {
            self.nodes.push(text("no figure", AXIS, self.y + BAR - 2).into());
            self.y += BAR;
        }
        for (series, speed) in bars {
            let index = self.series.iter().position(|it| *it == series).unwrap_or_default();
            let length = (speed / fastest * LONGEST).round().max(1.0);
            let bar = Rectangle::new().set("x", AXIS).set("y", self.y).set("width", length);
            let colour = COLOURS[index % COLOURS.len()];
            self.nodes.push(bar.set("height", BAR - 1).set("fill", colour).into());
            let mark = if row.default.as_deref() == Some(series) { " (default)" } else { "" };
            let label = format!("{} {series}{mark}", figure(speed));
            self.nodes.push(text(&label, AXIS as f64 + length + 4.0, self.y + BAR - 2).into());
            self.y += BAR;
        }
        self.y += BAR / 2;
    }
}
