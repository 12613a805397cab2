//! Describes a GEMM whose matrices have no gaps, for cuBLAS and cuBLASLt.

use anyhow::Result;
use shimforge_probe::library::{Library, by_mut, by_ref};

pub(super) const NOT_SUPPORTED: [i32; 1] = [15];

/// Those of A and B. An operation is 0, or 1 to transpose.
pub(super) fn leading_dimensions(ops: [i64; 2], [m, n, k]: [i64; 3]) -> [i64; 2] {
    [[m, k][ops[0] as usize], [k, n][ops[1] as usize]]
}

/// cuBLASLt's descriptors of the matmul, A, B and C. The types are CUDA's numbers for those of A
/// and B, of C, of the scalars and of the arithmetic.
pub(super) fn describe(
    lt: &Library,
    [input, output, scale, compute]: [i64; 4],
    ops: [i64; 2],
    sizes @ [m, n, k]: [i64; 3],
    bias: Option<i64>,
) -> Result<[i64; 4]> {
    let check = |name, arguments: &[&[i64]]| {
        // SAFETY: each use follows the function's prototype, and none follows a device pointer.
        unsafe { lt.check(name, &arguments.concat(), &NOT_SUPPORTED) }
    };
    let create = |name, arguments: &[i64]| {
        let mut object = 0_i64;
        check(name, &[&[by_mut(&mut object)], arguments]).map(|()| object)
    };
    let layout =
        |ty, rows, columns| create("cublasLtMatrixLayoutCreate", &[ty, rows, columns, rows]);
    let [lda, ldb] = leading_dimensions(ops, sizes);
    let matmul = create("cublasLtMatmulDescCreate", &[compute, scale])?;
    // TRANSA, TRANSB, and then EPILOGUE and BIAS_POINTER.
    let attributes = [(3, ops[0], 4), (4, ops[1], 4), (7, 4, 4), (8, bias.unwrap_or(0), 8)];
    for (attribute, value, bytes) in &attributes[..if bias.is_some() { 4 } else { 2 }] {
        check("cublasLtMatmulDescSetAttribute", &[&[matmul, *attribute, by_ref(value), *bytes]])?;
    }
    let (a, b) = (layout(input, lda, m + k - lda)?, layout(input, ldb, k + n - ldb)?);
    Ok([matmul, a, b, layout(output, m, n)?])
}
