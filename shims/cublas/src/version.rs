//! The release of NVIDIA's library that each of ours reports itself to be.

use crate::cuda::{MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL, libraryPropertyType};
use crate::pointer::Out;
use crate::status::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V11,
    V12,
    V13,
}

impl Version {
    pub const fn of(major: u16) -> Self {
        match major {
            11 => Self::V11,
            12 => Self::V12,
            13 => Self::V13,
            _ => panic!("the exports name a version that the core lacks"),
        }
    }

    /// The releases whose exports are listed in `vendor/exports`.
    const fn parts(self) -> [i32; 3] {
        match self {
            Self::V11 => [11, 11, 3],
            Self::V12 => [12, 9, 2],
            Self::V13 => [13, 11, 0],
        }
    }

    pub const fn number(self) -> i32 {
        let [major, minor, patch] = self.parts();
        major * 10_000 + minor * 100 + patch
    }

    /// The CUDA runtime that NVIDIA built that release with.
    pub const fn cudart(self) -> usize {
        match self {
            Self::V11 => 11_080,
            Self::V12 => 12_080,
            Self::V13 => 13_000,
        }
    }

    pub fn property(self, property: libraryPropertyType, value: Out<i32>) -> Result<()> {
        let [major, minor, patch] = self.parts();
        value.write(match property {
            MAJOR_VERSION => major,
            MINOR_VERSION => minor,
            PATCH_LEVEL => patch,
            _ => return Err(Error::invalid("there is no such property")),
        })
    }
}
