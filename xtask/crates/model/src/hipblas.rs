//! The two ABIs of hipBLAS.

use std::fmt;

use serde::{Deserialize, Serialize};

/// hipBLAS's major version: 2 came with ROCm 6, and 3 with ROCm 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(into = "u32", try_from = "u32")]
pub enum Abi {
    #[value(name = "2")]
    Two = 2,
    #[value(name = "3")]
    Three = 3,
}

impl Abi {
    pub fn of_hip(major: u32) -> Option<Self> {
        Self::try_from(major.checked_sub(4)?).ok()
    }
}

impl From<Abi> for u32 {
    fn from(abi: Abi) -> Self {
        abi as Self
    }
}

impl TryFrom<u32> for Abi {
    type Error = String;

    fn try_from(major: u32) -> Result<Self, String> {
        match major {
            2 => Ok(Self::Two),
            3 => Ok(Self::Three),
            _ => Err(format!("hipBLAS {major} is unknown")),
        }
    }
}

impl fmt::Display for Abi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hipBLAS {}", *self as u32)
    }
}
