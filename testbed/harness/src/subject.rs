//! The shim that a test is about.

use std::sync::OnceLock;

use shimforge_catalogue::{Catalogue, Shim};
use shimforge_testkit::checkout;

pub trait Subject: Clone {
    /// The shim's folder under `shims/`.
    const NAME: &str;
    /// Environment variables for every replay.
    const REPLAY_VARIABLES: &[(&str, &str)] = &[];

    /// Its `shim.toml`.
    fn shim() -> &'static Shim {
        static CATALOGUE: OnceLock<Catalogue> = OnceLock::new();
        let catalogue = CATALOGUE.get_or_init(|| Catalogue::read(checkout()).unwrap());
        catalogue.get(Self::NAME).unwrap_or_else(|| panic!("shims/{} has no shim.toml", Self::NAME))
    }
}
