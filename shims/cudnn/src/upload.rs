//! Short arrays that the application has on the host, and kernels need on the device.

use crate::prelude::*;

kernel_args! {
    "upload";
    ---
    /// It is a little under the 4 KiB that a kernel's parameters can take.
    struct Upload {
        to: u64,
        count: u64,
        words: [[i32; 32]; 28],
    }
}

kernels! {
    UPLOAD: Upload, 256 = c"upload_words";
}

/// The words travel as kernel parameters. A copy would have to wait for the stream before the
/// array is freed, and a captured one would read it again at each replay.
pub(crate) fn upload(call: &mut Call, words: &[i32]) -> Result<u64> {
    let address = call.take(size_of_val(words) as u64)?;
    let mut args = Upload { to: address, ..Upload::default() };
    for chunk in words.chunks(args.words.as_flattened().len()) {
        args.count = chunk.len() as u64;
        args.words.as_flattened_mut()[..chunk.len()].copy_from_slice(chunk);
        call.launch(UPLOAD[0], 1, args)?;
        args.to += size_of_val(chunk) as u64;
    }
    Ok(address)
}
