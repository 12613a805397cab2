//! The tool's data model: the config, GPU targets, stacks, manifests, SDKs and shims.

pub mod cache;
pub mod catalogue;
pub mod clients;
pub mod config;
pub mod driver;
pub mod edit;
pub mod flags;
pub mod gfx;
pub mod hipblas;
pub mod layout;
pub mod libraries;
pub mod manifest;
pub mod python;
pub mod request;
pub mod routes;
pub mod sdk;
pub mod settings;
pub mod source;
