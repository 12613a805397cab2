//! The outcome of a call: the route that did its work, or an error.

pub use shimforge_common::status::{Error, ErrorKind, Result};
use shimforge_common::status::{HOST_ROUTE, RouteName};
pub(crate) use shimforge_common::status::{ensure_supported, ensure_valid};

pub type Outcome = Result<Route>;

/// The code that did a call's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// Nothing ran on the device.
    Host,
    Hip,
    Hipblaslt,
    Rocblas,
    /// rocBLAS, with our kernels before or after it.
    RocblasAndOwn,
    Rocsolver,
    Own,
}

impl Route {
    /// The routes of a GEMM, best first.
    pub(crate) const GEMM: [Self; 3] = [Self::Hipblaslt, Self::Rocblas, Self::Own];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Host => HOST_ROUTE,
            Self::Hip => "hip",
            Self::Hipblaslt => "hipblaslt",
            Self::Rocblas => "rocblas",
            Self::RocblasAndOwn => "rocblas+own",
            Self::Rocsolver => "rocsolver",
            Self::Own => "own",
        }
    }

    pub(crate) fn of_gemm(name: &str) -> Option<Self> {
        Self::GEMM.into_iter().find(|route| name.eq_ignore_ascii_case(route.name()))
    }
}

impl RouteName for Route {
    fn route_name(self) -> &'static str {
        self.name()
    }
}
