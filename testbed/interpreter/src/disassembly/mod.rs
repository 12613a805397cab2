//! Machine code as text. LLVM is the decoder, in the process or through a listing.

mod listing;
mod llvm;

pub use self::listing::Listing;
pub use self::llvm::Llvm;
use crate::CodeObject;
use crate::fault::Result;

/// A source of instructions in LLVM's assembly syntax.
pub trait Disassembler: Send + Sync {
    /// The text of the instruction at `address`, and its length in bytes.
    fn instruction(&self, object: &CodeObject, address: u64, wave64: bool)
    -> Result<(String, u64)>;
}

/// One instruction.
pub(crate) struct Line {
    pub text: String,
    pub address: u64,
    /// The address of the instruction after it.
    pub next: u64,
    /// The low 16 bits of the encoding: a branch's distance, or a swizzle's pattern.
    pub immediate: u16,
}

impl Line {
    pub(crate) fn mnemonic(&self) -> &str {
        self.text.split_once(' ').map_or(&self.text, |(mnemonic, _)| mnemonic)
    }

    pub(crate) fn branch_target(&self) -> Option<u64> {
        let mnemonic = self.mnemonic();
        let distance = || 4 + 4 * i64::from(self.immediate as i16);
        (mnemonic == "s_branch" || mnemonic.starts_with("s_cbranch_"))
            .then(|| self.address.wrapping_add_signed(distance()))
    }
}
