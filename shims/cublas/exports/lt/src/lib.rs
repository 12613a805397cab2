//! The exports of cuBLASLt 11, 12 and 13. The macros are in `shimforge_common::ffi`.

use std::ffi::c_char;
use std::sync::atomic::{AtomicU32, Ordering};

use shimforge_common::{exports, infallible_exports, versioned_exports};
use shimforge_cublas::api::{Cublas, Status, describe};
use shimforge_cublas::cuda::{self, *};
use shimforge_cublas::loggers;
use shimforge_cublas::lt::algorithm::{self, Heuristic};
use shimforge_cublas::lt::attributes::{
    ALGORITHM, EMULATION, LAYOUT, MATMUL, PREFERENCE, TRANSFORM,
};
use shimforge_cublas::lt::handle::{self, LtHandle};
use shimforge_cublas::lt::{attributes, matmul, transform};
use shimforge_cublas::pointer::{DevicePtr, Out, Ptr, Stream, Text};
use shimforge_cublas::types::{ComputeType, DataType};
use shimforge_cublas::version::Version;

shimforge_common::library!(bindings: cuda, api: Cublas, versions: [11, 12, 13]);

versioned_exports! {
    via "host"
    cublasLtGetVersion() -> usize { Version::of(VERSION).number() as usize }
    cublasLtGetCudartVersion() -> usize { Version::of(VERSION).cudart() }
}

infallible_exports! {
    via "host"
    cublasLtGetStatusName(status: Status) -> *const c_char { describe(status)[0].as_ptr() }
    cublasLtGetStatusString(status: Status) -> *const c_char { describe(status)[1].as_ptr() }
    // The shim computes nothing on the CPU, so the mask only has to be remembered.
    cublasLtDisableCpuInstructionsSetMask(mask: u32) -> u32 {
        static MASK: AtomicU32 = AtomicU32::new(0);
        MASK.swap(mask, Ordering::Relaxed)
    }
}

exports! {
    via "host"
    cublasLtCreate(handle: Out<LtHandle>) => handle::create(handle);
    // SAFETY: cuBLASLt forbids destroying a handle during another call on it.
    cublasLtDestroy(handle: LtHandle) => unsafe { handle::destroy(handle) };
    cublasLtHeuristicsCacheGetCapacity(capacity: Out<usize>) =>
        capacity.write(algorithm::cache_capacity());
    cublasLtHeuristicsCacheSetCapacity(capacity: usize) => algorithm::set_cache_capacity(capacity);
    cublasLtLoggerSetCallback(callback: cublasLtLoggerCallback_t) =>
        loggers::set_lt_callback(callback);
    cublasLtLoggerSetFile(file: Ptr) => loggers::set_lt_stream(file);
    cublasLtLoggerOpenFile(path: Text) => loggers::open_lt_file(path);
    cublasLtLoggerSetLevel(level: i32) => loggers::set_lt_level(level);
    cublasLtLoggerSetMask(mask: i32) => loggers::set_lt_mask(mask);
    cublasLtLoggerForceDisable() => loggers::disable_lt();
}

exports! {
    via "hipblaslt rocblas own"
    cublasLtMatmul(
        handle: LtHandle, descriptor: Ptr, alpha: Ptr, a: Ptr, a_layout: Ptr, b: Ptr, b_layout: Ptr,
        beta: Ptr, c: Ptr, c_layout: Ptr, d: Ptr, d_layout: Ptr,
        algo: Ptr, workspace: DevicePtr, bytes: usize, stream: Stream,
    ) => {
        let (scalars, layouts) = ([alpha, beta], [a_layout, b_layout, c_layout, d_layout]);
        let workspace = (workspace, bytes);
        matmul::run(handle, descriptor, scalars, [a, b, c, d], layouts, algo, workspace, stream)
    };
}

exports! {
    via "own"
    cublasLtMatrixTransform(
        handle: LtHandle, descriptor: Ptr, alpha: Ptr, a: Ptr, a_layout: Ptr,
        beta: Ptr, b: Ptr, b_layout: Ptr, c: Ptr, c_layout: Ptr, stream: Stream,
    ) => {
        let matrices = [(a, a_layout), (b, b_layout), (c, c_layout)];
        transform::run(handle, descriptor, [alpha, beta], matrices, stream)
    };
}

exports! {
    via "host"
    cublasLtMatmulAlgoGetHeuristic(
        handle: LtHandle, descriptor: Ptr, a: Ptr, b: Ptr, c: Ptr, d: Ptr,
        preference: Ptr, wanted: i32, results: Out<Heuristic>, count: Out<i32>,
    ) => algorithm::heuristics(
        handle, descriptor, [a, b, c, d], preference, wanted, results, count,
    );
    cublasLtMatmulAlgoCheck(
        handle: LtHandle, descriptor: Ptr, a: Ptr, b: Ptr, c: Ptr, d: Ptr,
        algo: Ptr, result: Out<Heuristic>,
    ) => algorithm::check(handle, descriptor, [a, b, c, d], algo, result);
    cublasLtMatmulAlgoGetHeuristicForStream(
        handle: LtHandle, descriptor: Ptr, a: Ptr, b: Ptr, c: Ptr, d: Ptr,
        preference: Ptr, wanted: i32, results: Out<Heuristic>, count: Out<i32>, stream: Stream,
    ) => algorithm::heuristics(
        handle, descriptor, [a, b, c, d], preference, wanted, results, count,
    );
    cublasLtMatmulAlgoCheckForStream(
        handle: LtHandle, descriptor: Ptr, a: Ptr, b: Ptr, c: Ptr, d: Ptr,
        algo: Ptr, result: Out<Heuristic>, stream: Stream,
    ) => algorithm::check(handle, descriptor, [a, b, c, d], algo, result);
    cublasLtMatmulAlgoGetIds(
        handle: LtHandle, compute: ComputeType, scale: DataType,
        a: DataType, b: DataType, c: DataType, d: DataType,
        wanted: i32, ids: Out<i32>, count: Out<i32>,
    ) => algorithm::ids(handle, compute, scale, [a, b, c, d], wanted, ids, count);
    cublasLtMatmulAlgoInit(
        handle: LtHandle, compute: ComputeType, scale: DataType,
        a: DataType, b: DataType, c: DataType, d: DataType, id: i32, algo: Ptr,
    ) => algorithm::initialise(handle, compute, scale, [a, b, c, d], id, algo);
}

versioned_exports! {
    via "host"
    cublasLtGetProperty(property: libraryPropertyType, value: Out<i32>) =>
        Version::of(VERSION).property(property, value);
    cublasLtMatmulAlgoCapGetAttribute(
        algo: Ptr, id: cublasLtMatmulAlgoCapAttributes_t,
        to: Ptr, bytes: usize, written: Out<usize>,
    ) => algorithm::capability(Version::of(VERSION), algo, id, to, bytes, written);
    cublasLtMatmulAlgoConfigSetAttribute(
        algo: Ptr, id: cublasLtMatmulAlgoConfigAttributes_t, from: Ptr, bytes: usize,
    ) => algorithm::configure(Version::of(VERSION), algo, id.0, from, bytes);
    cublasLtMatmulAlgoConfigGetAttribute(
        algo: Ptr, id: cublasLtMatmulAlgoConfigAttributes_t,
        to: Ptr, bytes: usize, written: Out<usize>,
    ) => ALGORITHM.get(Version::of(VERSION), algo, id.0, to, bytes, written);
}

/// Defines the two ways to make a descriptor, from the attributes that `$values` starts it with.
macro_rules! constructors {
    (via $routes:literal $(
        $create:ident $init:ident ($($parameter:ident: $ty:ty),* $(,)?)
            => $kind:ident, $values:expr;
    )*) => {$(
        exports! {
            via $routes
            $create(result: Out<Ptr> $(, $parameter: $ty)*) => $kind.create(result, &$values);
            $init(memory: Ptr, bytes: usize $(, $parameter: $ty)*) =>
                $kind.initialise(memory, bytes, &$values);
        }
    )*};
}

constructors! {
    via "host"
    cublasLtMatmulDescCreate cublasLtMatmulDescInit_internal(
        compute: ComputeType, scale: DataType,
    ) => MATMUL, attributes::of_matmul(compute, scale);
    cublasLtMatrixLayoutCreate cublasLtMatrixLayoutInit_internal(
        ty: DataType, rows: u64, columns: u64, ld: i64,
    ) => LAYOUT, attributes::of_layout(ty, rows, columns, ld);
    cublasLtGroupedMatrixLayoutCreate cublasLtGroupedMatrixLayoutInit_internal(
        ty: DataType, groups: i32, rows: Ptr, columns: Ptr, ld: Ptr,
    ) => LAYOUT, attributes::of_grouped_layout(ty, groups, rows, columns, ld);
    cublasLtMatrixTransformDescCreate cublasLtMatrixTransformDescInit_internal(scale: DataType) =>
        TRANSFORM, [(CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE.0, scale.0.into())];
    cublasLtMatmulPreferenceCreate cublasLtMatmulPreferenceInit_internal() => PREFERENCE, [];
    cublasLtEmulationDescCreate cublasLtEmulationDescInit_internal() => EMULATION, [];
}

/// Defines the functions that every kind of descriptor has. `$id` is the enum of its attributes.
macro_rules! descriptors {
    (via $routes:literal $($kind:ident, $id:ty: $destroy:ident $set:ident $get:ident;)*) => {$(
        exports! {
            via $routes
            $destroy(descriptor: Ptr) => $kind.destroy(descriptor);
        }
        versioned_exports! {
            via $routes
            $set(descriptor: Ptr, id: $id, from: Ptr, bytes: usize) =>
                $kind.set(Version::of(VERSION), descriptor, id.0, from, bytes);
            $get(descriptor: Ptr, id: $id, to: Ptr, bytes: usize, written: Out<usize>) =>
                $kind.get(Version::of(VERSION), descriptor, id.0, to, bytes, written);
        }
    )*};
}

descriptors! {
    via "host"
    MATMUL, cublasLtMatmulDescAttributes_t: cublasLtMatmulDescDestroy
        cublasLtMatmulDescSetAttribute cublasLtMatmulDescGetAttribute;
    LAYOUT, cublasLtMatrixLayoutAttribute_t: cublasLtMatrixLayoutDestroy
        cublasLtMatrixLayoutSetAttribute cublasLtMatrixLayoutGetAttribute;
    TRANSFORM, cublasLtMatrixTransformDescAttributes_t: cublasLtMatrixTransformDescDestroy
        cublasLtMatrixTransformDescSetAttribute cublasLtMatrixTransformDescGetAttribute;
    PREFERENCE, cublasLtMatmulPreferenceAttributes_t: cublasLtMatmulPreferenceDestroy
        cublasLtMatmulPreferenceSetAttribute cublasLtMatmulPreferenceGetAttribute;
    EMULATION, cublasLtEmulationDescAttributes_t: cublasLtEmulationDescDestroy
        cublasLtEmulationDescSetAttribute cublasLtEmulationDescGetAttribute;
}
