//! Versions, handles and options.

use shimforge_common::handle::Handle as Object;
use shimforge_common::pointer::Stream;
use shimforge_common::status::{Error, ensure_valid};
use shimforge_common::versioned_exports;

use super::prelude::*;
use crate::cuda::*;
use crate::handle::{Gesvdj, Hint, Jacobi, Params, State, Syevj};

/// The newest release of each version whose exports are listed.
const fn release(version: u16) -> [i32; 3] {
    if version == 11 { [11, 7, 5] } else { [12, 4, 2] }
}

versioned_exports! {
    via "host"
    cusolverGetProperty(property: libraryPropertyType, value: Out<i32>) => {
        let part = release(VERSION).get(property.0 as usize).copied();
        value.write(part.ok_or(Error::invalid("there is no such property"))?)
    };
    cusolverGetVersion(version: Out<i32>) => {
        let [major, minor, patch] = release(VERSION);
        version.write(major * 1000 + minor * 100 + patch)
    };
}

exports! {
    via "host"
    cusolverDnCreate(handle: Out<Handle>) => Handle::create(handle, State::new);
    // SAFETY: this call borrows nothing from the handle, and the API forbids a concurrent one.
    cusolverDnDestroy(handle: Handle) => unsafe { handle.destroy() };
    cusolverDnSetStream(handle: Handle, stream: Stream) =>
        handle.state().map(|state| state.set_stream(stream));
    cusolverDnGetStream(handle: Handle, stream: Out<Stream>) =>
        stream.write(handle.state()?.stream());
    cusolverDnSetDeterministicMode(handle: Handle, mode: cusolverDeterministicMode_t) =>
        handle.state()?.set_hint(Hint::Deterministic, mode.0);
    cusolverDnGetDeterministicMode(handle: Handle, mode: Out<i32>) =>
        mode.write(handle.state()?.hint(Hint::Deterministic));
    cusolverDnSetMathMode(handle: Handle, mode: cusolverMathMode_t) =>
        handle.state()?.set_hint(Hint::Math, mode.0);
    cusolverDnGetMathMode(handle: Handle, mode: Out<i32>) =>
        mode.write(handle.state()?.hint(Hint::Math));
    cusolverDnSetEmulationStrategy(handle: Handle, strategy: cudaEmulationStrategy_t) =>
        handle.state()?.set_hint(Hint::Emulation, strategy.0);
    cusolverDnGetEmulationStrategy(handle: Handle, strategy: Out<i32>) =>
        strategy.write(handle.state()?.hint(Hint::Emulation));

    cusolverDnCreateParams(params: Out<Object<Params>>) => Object::create(params, || Ok(Params));
    // SAFETY: as for a handle.
    cusolverDnDestroyParams(params: Object<Params>) => unsafe { params.destroy_unless_null() };
    cusolverDnSetAdvOptions(
        params: Object<Params>, function: cusolverDnFunction_t, algorithm: cusolverAlgMode_t,
    ) => {
        params.state()?;
        let is_known = matches!([function.0, algorithm.0], [0 | 1, 0..=2] | [2, 0]);
        ensure_valid(is_known, "that function has no such algorithm")
    };

    cusolverDnCreateSyevjInfo(options: Out<Syevj>) =>
        Syevj::create(options, || Ok(Jacobi::default()));
    // SAFETY: as for a handle.
    cusolverDnDestroySyevjInfo(options: Syevj) => unsafe { options.destroy_unless_null() };
    cusolverDnXsyevjSetTolerance(options: Syevj, tolerance: f64) => options.state().map(drop);
    cusolverDnXsyevjSetMaxSweeps(options: Syevj, sweeps: i32) => options.state().map(drop);
    cusolverDnXsyevjSetSortEig(options: Syevj, sort: i32) => options.state().map(drop);
    cusolverDnXsyevjGetResidual(handle: Handle, options: Syevj, residual: Out<f64>) =>
        options.state()?.report(handle, residual);
    cusolverDnXsyevjGetSweeps(handle: Handle, options: Syevj, sweeps: Out<i32>) =>
        options.state()?.report(handle, sweeps);

    cusolverDnCreateGesvdjInfo(options: Out<Gesvdj>) =>
        Gesvdj::create(options, || Ok(Jacobi::default()));
    // SAFETY: as for a handle.
    cusolverDnDestroyGesvdjInfo(options: Gesvdj) => unsafe { options.destroy_unless_null() };
    cusolverDnXgesvdjSetTolerance(options: Gesvdj, tolerance: f64) => options.state().map(drop);
    cusolverDnXgesvdjSetMaxSweeps(options: Gesvdj, sweeps: i32) => options.state().map(drop);
    cusolverDnXgesvdjSetSortEig(options: Gesvdj, sort: i32) => options.state().map(drop);
    cusolverDnXgesvdjGetResidual(handle: Handle, options: Gesvdj, residual: Out<f64>) =>
        options.state()?.report(handle, residual);
    cusolverDnXgesvdjGetSweeps(handle: Handle, options: Gesvdj, sweeps: Out<i32>) =>
        options.state()?.report(handle, sweeps);
}
