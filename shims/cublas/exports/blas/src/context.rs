//! Handles and their state, versions, statuses and the logger.

use std::ffi::c_char;

use shimforge_common::pointer::RawPtr;
use shimforge_cublas::api::describe;
use shimforge_cublas::handle::{Hint, State};
use shimforge_cublas::loggers;
use shimforge_cublas::version::Version;

use crate::prelude::*;

exports! {
    via "host"
    cublasCreate_v2(handle: Out<Handle>) => Handle::create(handle, State::new);
    // SAFETY: cuBLAS forbids destroying a handle during another call on it.
    cublasDestroy_v2(handle: Handle) => unsafe { handle.destroy() };
    cublasSetStream_v2(handle: Handle, stream: Stream) => handle.state()?.set_stream(stream);
    cublasGetStream_v2(handle: Handle, stream: Out<Stream>) =>
        stream.write(handle.state()?.stream());
    cublasSetWorkspace_v2(handle: Handle, workspace: DevicePtr, bytes: usize) =>
        handle.state()?.set_workspace(workspace, bytes);
    cublasSetPointerMode_v2(handle: Handle, mode: cublasPointerMode_t) =>
        handle.state()?.set_pointer_mode(mode);
    cublasGetPointerMode_v2(handle: Handle, mode: Out<cublasPointerMode_t>) =>
        mode.write(handle.state()?.pointer_mode());
    cublasSetAtomicsMode(handle: Handle, mode: cublasAtomicsMode_t) =>
        handle.state()?.set_atomics_mode(mode);
    cublasGetAtomicsMode(handle: Handle, mode: Out<cublasAtomicsMode_t>) =>
        mode.write(handle.state()?.atomics_mode());
    cublasGetMathMode(handle: Handle, mode: Out<i32>) =>
        mode.write(handle.state()?.hint(Hint::MathMode));
    cublasSetFixedPointEmulationMantissaBitCountPointer(handle: Handle, pointer: RawPtr) =>
        handle.state()?.set_mantissa_bit_count_pointer(pointer);
    cublasGetFixedPointEmulationMantissaBitCountPointer(handle: Handle, pointer: Out<RawPtr>) =>
        pointer.write(handle.state()?.mantissa_bit_count_pointer());
    cublasLoggerConfigure(on: i32, stdout: i32, stderr: i32, file: Text) =>
        loggers::configure(on, stdout, stderr, file);
    cublasSetLoggerCallback(callback: cublasLogCallback) => loggers::set_callback(callback);
    cublasGetLoggerCallback(callback: Out<cublasLogCallback>) =>
        callback.write(loggers::callback());
}

/// Defines the setter and the getter of a [`Hint`]. An enum's number is its field `0`.
macro_rules! hints {
    (via $routes:literal $($hint:ident: $ty:ident $(.$field:tt)? => $set:ident $get:ident;)*) => {$(
        exports! {
            via $routes
            $set(handle: Handle, value: $ty) =>
                handle.state()?.set_hint(Hint::$hint, value$(.$field)?);
            $get(handle: Handle, value: Out<i32>) =>
                value.write(handle.state()?.hint(Hint::$hint));
        }
    )*};
}

hints! {
    via "host"
    SmCountTarget: i32 => cublasSetSmCountTarget cublasGetSmCountTarget;
    EmulationStrategy: cublasEmulationStrategy_t.0 =>
        cublasSetEmulationStrategy cublasGetEmulationStrategy;
    SpecialValues: cudaEmulationSpecialValuesSupport.0 =>
        cublasSetEmulationSpecialValuesSupport cublasGetEmulationSpecialValuesSupport;
    MantissaControl: cudaEmulationMantissaControl.0 =>
        cublasSetFixedPointEmulationMantissaControl cublasGetFixedPointEmulationMantissaControl;
    MaxMantissaBits: i32 =>
        cublasSetFixedPointEmulationMaxMantissaBitCount
        cublasGetFixedPointEmulationMaxMantissaBitCount;
    MantissaBitOffset: i32 =>
        cublasSetFixedPointEmulationMantissaBitOffset cublasGetFixedPointEmulationMantissaBitOffset;
    EnvironmentMode: i32 => cublasSetEnvironmentMode cublasGetEnvironmentMode;
}

versioned_exports! {
    via "host"
    // cuBLAS answers this one without looking at the handle.
    cublasGetVersion_v2(handle: Handle, version: Out<i32>) =>
        version.write(Version::of(VERSION).number());
    cublasGetVersion(version: Out<i32>) =>
        version.write(Version::of(VERSION).number());
    cublasGetProperty(property: libraryPropertyType, value: Out<i32>) =>
        Version::of(VERSION).property(property, value);
    cublasSetMathMode(handle: Handle, mode: cublasMath_t) =>
        handle.state()?.set_math_mode(Version::of(VERSION), mode);
}

versioned_exports! {
    via "host"
    cublasGetCudartVersion() -> usize { Version::of(VERSION).cudart() }
}

infallible_exports! {
    via "host"
    cublasGetStatusName(status: Status) -> *const c_char { describe(status)[0].as_ptr() }
    cublasGetStatusString(status: Status) -> *const c_char { describe(status)[1].as_ptr() }
}
