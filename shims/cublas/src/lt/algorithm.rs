//! Algorithms and heuristics.
//!
//! An algorithm names only the route to try first, so one that was saved, or made for another
//! problem or GPU, still works. Id 0 leaves the choice to the shim, and ids 1 to 3 are the
//! routes. Any higher id is like 0, for programs that ask for one of NVIDIA's by number.

use std::sync::atomic::Ordering;

use super::attributes::{ALGORITHM, PREFERENCE};
use super::descriptor;
use super::handle::{LtHandle, pool_of};
use super::operation::{Matmul, check_types};
use crate::context::Context;
use crate::cuda::*;
use crate::gemm::problem::{Epilogue, Extras, Gemm, placeholder};
use crate::gemm::{self, CACHE_CAPACITY};
use crate::pointer::{Out, Ptr};
use crate::session::Session;
use crate::status::{Error, Result, Route, ensure_valid};
use crate::types::{ComputeType, DataType, Type};
use crate::version::Version;

pub type Heuristic = cublasLtMatmulHeuristicResult_t;

const IDS: i32 = 1 + Route::GEMM.len() as i32;

fn route_of(id: i32) -> Option<Route> {
    Route::GEMM.get(id.wrapping_sub(1) as usize).copied()
}

fn id(algorithm: Ptr) -> Result<i32> {
    Ok(ALGORITHM.open(algorithm)?.word(CUBLASLT_ALGO_CONFIG_ID.0))
}

pub(super) fn route(algorithm: Ptr) -> Result<Option<Route>> {
    id(algorithm).map(route_of)
}

fn write_with_id(algorithm: Ptr, id: i32) -> Result<()> {
    let values = [(CUBLASLT_ALGO_CONFIG_ID.0, id.into())];
    ALGORITHM.initialise(algorithm, size_of::<cublasLtMatmulAlgo_t>(), &values)
}

fn with_id(id: i32) -> Result<cublasLtMatmulAlgo_t> {
    let mut algorithm = cublasLtMatmulAlgo_t { data: [0; 8] };
    // SAFETY: `write_with_id` writes one algorithm, and does not keep the pointer.
    write_with_id(unsafe { Ptr::of_mut(&mut algorithm) }, id)?;
    Ok(algorithm)
}

/// No algorithm needs a workspace: a route that wants one takes ours if the caller gives none.
fn result(algo: cublasLtMatmulAlgo_t) -> Heuristic {
    let state = CUBLAS_STATUS_SUCCESS;
    Heuristic { algo, workspaceSize: 0, state, wavesCount: 1.0, reserved: [0; 4] }
}

/// The route that the matmul would take with this algorithm.
fn predict_route(session: &mut Session, matmul: &Matmul, id: i32) -> Result<Route> {
    let or_placeholder = |pointer: Ptr| if pointer.is_null() { placeholder() } else { pointer };
    let Extras { bias, aux, .. } = matmul.extras;
    let extras = Extras { bias: or_placeholder(bias), aux: or_placeholder(aux), ..matmul.extras };
    let mut problem = matmul.orient(Gemm::unbound(matmul.problem)).problem;
    // hipBLASLt needs C in D's type, which an FP8 result cannot give it. It is served if beta is 0.
    if problem.d.ty.is_fp8() {
        problem.c = problem.d;
    }
    gemm::predict_route(session, problem, &extras, route_of(id))
}

/// The shim's own choice comes first, then each other route that serves the problem.
pub fn heuristics(
    handle: LtHandle,
    descriptor: Ptr,
    layouts: [Ptr; 4],
    preference: Ptr,
    requested: i32,
    results: Out<Heuristic>,
    count: Out<i32>,
) -> Result<()> {
    handle.ensure_live_anywhere()?;
    ensure_valid(
        requested > 0 && !results.is_null(),
        "no result is requested, or the array is null",
    )?;
    let preference = PREFERENCE.open(preference)?;
    count.write(0)?;
    let matmul = Matmul::read(descriptor, layouts)?;
    let pool = pool_of(handle)?;
    let session = &mut Session::new(&pool, Context::default())?;
    // The matmul usually brings this much, and then finds its plan made.
    session.workspace_limit =
        preference.integer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES.0) as usize;

    let limited =
        preference.word(CUBLASLT_MATMUL_PREF_SEARCH_MODE.0) == CUBLASLT_SEARCH_LIMITED_BY_ALGO_ID.0;
    // SAFETY: the application promised at least one result, and a result starts with its algorithm.
    let given = unsafe { Ptr::new(results.untyped()) };
    let first = if limited { id(given).unwrap_or(0) } else { 0 };
    let best = predict_route(session, &matmul, first)?;
    results.write(result(with_id(first)?))?;
    let mut found = 1;
    for id in (1..IDS).filter(|&id| !limited && route_of(id) != Some(best)) {
        if found < requested
            && let Ok(route) = predict_route(session, &matmul, id)
            && route_of(id) == Some(route)
        {
            // SAFETY: the array has `requested` elements.
            unsafe { results.write_at(found as usize, result(with_id(id)?)) }?;
            found += 1;
        }
    }
    count.write(found)
}

pub fn check(
    handle: LtHandle,
    descriptor: Ptr,
    layouts: [Ptr; 4],
    algorithm: Ptr,
    verdict: Out<Heuristic>,
) -> Result<()> {
    handle.ensure_live_anywhere()?;
    let matmul = Matmul::read(descriptor, layouts)?;
    let pool = pool_of(handle)?;
    predict_route(&mut Session::new(&pool, Context::default())?, &matmul, id(algorithm)?)?;
    verdict.write(result(cublasLtMatmulAlgo_t { data: algorithm.read_host(0)? }))
}

fn check_data_types(compute: ComputeType, scale: DataType, types: [DataType; 4]) -> Result<()> {
    let [a, b, c, d] = types.map(Type::parse);
    check_types(compute, scale, [a?, b?, c?, d?]).map(drop)
}

pub fn ids(
    handle: LtHandle,
    compute: ComputeType,
    scale: DataType,
    types: [DataType; 4],
    requested: i32,
    ids: Out<i32>,
    count: Out<i32>,
) -> Result<()> {
    handle.ensure_live_anywhere()?;
    ensure_valid(requested > 0, "no id is requested")?;
    let found =
        if check_data_types(compute, scale, types).is_ok() { requested.min(IDS) } else { 0 };
    // SAFETY: the array has `requested` elements.
    (0..found).try_for_each(|id| unsafe { ids.write_at(id as usize, id) })?;
    count.write(found)
}

pub fn initialise(
    handle: LtHandle,
    compute: ComputeType,
    scale: DataType,
    types: [DataType; 4],
    id: i32,
    algorithm: Ptr,
) -> Result<()> {
    handle.ensure_live_anywhere()?;
    ensure_valid(id >= 0 && !algorithm.is_null(), "the id is negative, or the algorithm null")?;
    check_data_types(compute, scale, types).map_err(|error| Error::unsupported(error.reason))?;
    write_with_id(algorithm, id)
}

pub fn configure(
    version: Version,
    algorithm: Ptr,
    attribute: i32,
    from: Ptr,
    bytes: usize,
) -> Result<()> {
    ensure_valid(attribute != CUBLASLT_ALGO_CONFIG_ID.0, "an algorithm's id cannot be changed")?;
    ALGORITHM.set(version, algorithm, attribute, from, bytes)
}

/// Every algorithm can do the same, because each falls back on the other routes.
pub fn capability(
    version: Version,
    algorithm: Ptr,
    attribute: cublasLtMatmulAlgoCapAttributes_t,
    to: Ptr,
    bytes: usize,
    written: Out<usize>,
) -> Result<()> {
    /// `CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA` and `_ACCUMULATOR_32F`, which are macros.
    const NUMERICS: u64 = 0x01 | 0x02 << 8;
    id(algorithm)?;
    let word: i32 = match attribute {
        CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS => {
            return descriptor::write_attribute(&NUMERICS.to_le_bytes(), to, bytes, written);
        }
        // There are no tiles or stages to choose from.
        CUBLASLT_ALGO_CAP_TILE_IDS | CUBLASLT_ALGO_CAP_STAGES_IDS => return written.write(0),
        CUBLASLT_ALGO_CAP_STRIDED_BATCH_SUPPORT
        | CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT
        | CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES
        | CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES
        | CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES
        | CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES => 1,
        CUBLASLT_ALGO_CAP_POINTER_ARRAY_BATCH_SUPPORT if version > Version::V11 => 1,
        CUBLASLT_ALGO_CAP_POINTER_MODE_MASK => {
            2 * CUBLASLT_POINTER_MODE_MASK_ALPHA_DEVICE_VECTOR_BETA_HOST.0 - 1
        }
        CUBLASLT_ALGO_CAP_EPILOGUE_MASK => Epilogue::ALL.iter().fold(0, |mask, one| mask | one.0),
        // The rest are features that we lack, and these are each version's gaps and end.
        cublasLtMatmulAlgoCapAttributes_t(other) => match (version, other) {
            (Version::V11, 0..=19) | (Version::V12, 0..=7 | 10..=22) => 0,
            (Version::V13, 0..=7 | 10..=19 | 21..=23) => 0,
            _ => return Err(Error::invalid("there is no such capability")),
        },
    };
    descriptor::write_attribute(&word.to_le_bytes(), to, bytes, written)
}

pub fn cache_capacity() -> usize {
    CACHE_CAPACITY.load(Ordering::Relaxed)
}

pub fn set_cache_capacity(capacity: usize) -> Result<()> {
    CACHE_CAPACITY.store(capacity, Ordering::Relaxed);
    Ok(())
}
