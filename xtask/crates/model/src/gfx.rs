//! GPU targets, and the cards that have them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shimforge_base::text;

/// The exact targets that LLVM 22 knows, from GCN 3 on, with the cards that have each. Generic
/// targets such as `gfx11-generic` are left out, because they have failed to load on Windows.
const TARGETS: &[(&str, &[&str])] = &[
    ("gfx801", &[]),
    ("gfx802", &[]),
    ("gfx803", &["RX 470", "RX 480", "RX 570", "RX 580", "RX 590"]),
    ("gfx805", &[]),
    ("gfx810", &[]),
    ("gfx900", &["Vega 56", "Vega 64"]),
    ("gfx902", &[]),
    ("gfx904", &[]),
    ("gfx906", &["VII", "MI50", "MI60"]),
    ("gfx908", &["MI100"]),
    ("gfx909", &[]),
    ("gfx90a", &["MI210", "MI250"]),
    ("gfx90c", &[]),
    ("gfx942", &["MI300"]),
    ("gfx950", &["MI350"]),
    ("gfx1010", &["RX 5600", "RX 5700"]),
    ("gfx1011", &["V520"]),
    ("gfx1012", &["RX 5500"]),
    ("gfx1013", &[]),
    ("gfx1030", &["RX 6800", "RX 6900", "RX 6950", "W6800"]),
    ("gfx1031", &["RX 6700", "RX 6750", "RX 6800M", "RX 6850M"]),
    ("gfx1032", &["RX 6600", "RX 6650", "RX 6700S", "RX 6800S", "W6600"]),
    ("gfx1033", &["Steam Deck"]),
    ("gfx1034", &["RX 6400", "RX 6500"]),
    ("gfx1035", &["660M", "680M"]),
    ("gfx1036", &["610M"]),
    ("gfx1100", &["RX 7900", "W7800", "W7900"]),
    ("gfx1101", &["RX 7700", "RX 7800", "W7700"]),
    ("gfx1102", &["RX 7600", "RX 7700S", "W7500", "W7600"]),
    ("gfx1103", &["740M", "760M", "780M"]),
    ("gfx1150", &["880M", "890M"]),
    ("gfx1151", &["8050S", "8060S"]),
    ("gfx1152", &["860M"]),
    ("gfx1153", &["820M"]),
    ("gfx1200", &["RX 9060"]),
    ("gfx1201", &["RX 9070", "R9700"]),
    ("gfx1250", &[]),
    ("gfx1251", &[]),
];

/// A GPU target that clang knows, such as `gfx1200`. Ordered by generation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Gfx(usize);

impl Gfx {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..TARGETS.len()).map(Self)
    }

    pub fn name(self) -> &'static str {
        TARGETS[self.0].0
    }

    pub fn cards(self) -> &'static [&'static str] {
        TARGETS[self.0].1
    }

    /// The generation: 9 for gfx906, 12 for gfx1201.
    pub fn major(self) -> u32 {
        let name = self.name();
        name[3..name.len() - 2].parse().expect("the table's names have a decimal generation")
    }

    /// Whether it has the 32-wide waves that ZLUDA compiles for.
    pub fn is_rdna(self) -> bool {
        self.major() >= 10
    }

    /// RDNA1 to RDNA4. gfx125x has their wave size, but is in no Radeon.
    pub fn radeons() -> impl Iterator<Item = Self> {
        Self::all().filter(|gfx| gfx.is_rdna() && !gfx.name().starts_with("gfx125"))
    }

    /// A warning, if ZLUDA cannot compile for it.
    pub fn beyond_zluda(self) -> Option<String> {
        (!self.is_rdna()).then(|| {
            format!(
                "ZLUDA cannot run CUDA kernels on {self}, because it compiles only for RDNA's \
                 32-wide waves; only a program that brings no kernels can use the stack there"
            )
        })
    }

    pub fn is_rdna2(self) -> bool {
        self.name().starts_with("gfx103")
    }

    /// The target of a card, from a name such as `AMD Radeon RX 6700 XT`, `rx6700xt` or `780M`.
    pub fn of_card(name: &str) -> Option<Self> {
        let words = words_of(name);
        let (name, mut ends) = (words.concat(), vec![0]);
        ends.extend(words.iter().scan(0, |end, word| {
            *end += word.len();
            Some(*end)
        }));
        // The longest match tells an RX 6800M from an RX 6800.
        let matched = |card: &&str| {
            let model = words_of(card.trim_start_matches("RX ")).concat();
            let is_named = |(start, _)| {
                let (end, is_number) = (start + model.len(), model.starts_with(char::is_numeric));
                // Whole words tell an RX 570 from an RX 5700, and a 6800S from a 6800 Sapphire.
                let is_whole = (ends.contains(&start) || !is_number)
                    && (ends.contains(&end) || name[end..].starts_with("XT"));
                is_whole && (!is_number || is_a_radeon(&name[..start], &name[end..]))
            };
            name.match_indices(&model).any(is_named).then_some(model.len())
        };
        let best = |gfx: Self| Some((gfx.cards().iter().filter_map(matched).max()?, gfx));
        Self::all().filter_map(best).max().map(|(_, gfx)| gfx)
    }

    /// Targets separated by commas, semicolons or spaces; sorted, each once.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let names = list.split([',', ';', ' ', '\t', '"']).filter(|name| !name.is_empty());
        let mut targets = names.map(str::parse).collect::<Result<Vec<Self>, _>>()?;
        targets.sort();
        targets.dedup();
        if targets.is_empty() {
            return Err("the gfx list is empty".to_owned());
        }
        Ok(targets)
    }

    /// Targets as `gfx1030, gfx1100`.
    pub fn join<'a>(targets: impl IntoIterator<Item = &'a Self>) -> String {
        targets.into_iter().map(|gfx| gfx.name()).collect::<Vec<_>>().join(", ")
    }
}

/// The runs of letters and of digits, in upper case.
fn words_of(name: &str) -> Vec<String> {
    let kind = |c: &char| (c.is_ascii_alphabetic(), c.is_ascii_digit());
    let letters = Vec::from_iter(name.to_uppercase().chars());
    let runs = letters.chunk_by(|a, b| kind(a) == kind(b));
    runs.filter(|run| run[0].is_ascii_alphanumeric()).map(String::from_iter).collect()
}

/// Whether a model number means a Radeon, given the letters and digits around it. A number alone is
/// also that of a GTX 580, an HD 7700 or a Ryzen 5600G.
fn is_a_radeon(before: &str, after: &str) -> bool {
    let brands = ["RX", "RADEON", "RADEONTM", "RADEONPRO", "RADEONPROW"];
    let is_whole = matches!(after, "" | "M" | "S") || after.starts_with("GRAPHICS");
    brands.iter().any(|brand| before.ends_with(brand))
        || (is_whole && (before.is_empty() || before.ends_with("AMD")))
        || (["XT", "GRE"].iter().any(|it| after.starts_with(it)) && !before.ends_with("RYZEN"))
}

impl FromStr for Gfx {
    type Err = String;

    /// Takes any letter case, with or without `gfx`, and drops features such as `:xnack-`.
    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let bare = lower.split(':').next().unwrap_or_default();
        let name = format!("gfx{}", bare.strip_prefix("gfx").unwrap_or(bare));
        Self::all().find(|gfx| gfx.name() == name).ok_or_else(|| {
            let card = Self::of_card(text).filter(|_| !bare.starts_with("gfx")).map(Self::name);
            // Spelling finds a mistyped target. For a card's name it would give another GPU's.
            let is_typo = "gfx".chars().all(|letter| bare.chars().take(3).any(|it| it == letter));
            let similar = || text::nearest(bare, Self::all().map(Self::name)).filter(|_| is_typo);
            match card.or_else(similar) {
                Some(nearest) => format!("unknown target `{text}`; the nearest is `{nearest}`"),
                None => format!("unknown target `{text}`; nor is it the name of a known card"),
            }
        })
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl TryFrom<String> for Gfx {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Gfx> for String {
    fn from(gfx: Gfx) -> Self {
        gfx.name().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_every_separator_and_spelling() {
        let list = Gfx::parse_list("GFX1100; 1030,gfx90a:xnack- gfx1100").unwrap();
        assert_eq!(Gfx::join(&list), "gfx90a, gfx1030, gfx1100");
        assert_eq!(list.iter().map(|gfx| gfx.major()).collect::<Vec<_>>(), [9, 10, 11]);
    }

    #[test]
    fn a_typo_gets_the_nearest_target() {
        assert!("gfx1210".parse::<Gfx>().unwrap_err().contains("`gfx1201`"));
        assert!("gxf1030".parse::<Gfx>().unwrap_err().contains("`gfx1030`"));
    }

    #[test]
    fn cards_are_told_apart() {
        for (card, gfx) in [
            ("AMD Radeon RX 6700 XT", "gfx1031"),
            ("rx6800m", "gfx1031"),
            ("RX 6800", "gfx1030"),
            ("RX 5700", "gfx1010"),
            ("RX 570", "gfx803"),
            ("Radeon(TM) 780M Graphics", "gfx1103"),
            ("Radeon VII", "gfx906"),
            ("Steam Deck OLED", "gfx1033"),
            ("Sapphire Pulse 6700 XT 12GB", "gfx1031"),
            ("Radeon Pro W5700", "gfx1010"),
            ("Ryzen 7 7840U w/ Radeon 780M Graphics", "gfx1103"),
            ("680M", "gfx1035"),
            ("RX 6800 Sapphire", "gfx1030"),
            ("RX 6800 Midnight Black", "gfx1030"),
            ("RX 7700 Steel Legend", "gfx1101"),
            ("RX 7700S", "gfx1102"),
            ("rx6850mxt", "gfx1031"),
            ("RX 6600 8GB", "gfx1032"),
            ("Radeon 780M iGPU", "gfx1103"),
            ("Instinct MI300X", "gfx942"),
        ] {
            assert_eq!(Gfx::of_card(card).map(Gfx::name), Some(gfx), "{card}");
        }
        assert_eq!(Gfx::of_card("RTX 4090"), None);
    }

    #[test]
    fn another_products_name_gets_no_guess() {
        // Vega 8 is gfx902 in some processors, and gfx90c in others.
        for name in ["Vega 8", "GTX 580", "GeForce 780M", "Radeon HD 7700", "5600G", "9050", "8"] {
            assert!(!name.parse::<Gfx>().unwrap_err().contains("gfx"), "{name}");
        }
    }
}
