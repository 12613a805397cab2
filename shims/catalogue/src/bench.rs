//! `[bench]`: a group of `bench` that times the shim on a GPU.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bench {
    /// The group's name, which is also that of the probe's suite.
    pub name: String,
    /// The routes to time beside the default, by the shim's `ROUTE` variable.
    #[serde(default)]
    pub routes: Vec<String>,
    /// The shim whose `peer_route` runs the same suite, for the ratio. The default is this one.
    pub peer_shim: Option<String>,
    pub peer_route: String,
    /// What the peer is, to follow "beside".
    pub peer_title: String,
    /// The least ratio of the default's speed to the peer's that meets the goal.
    pub goal: f64,
    /// Whether the shim keeps winners, so that `tune` runs this suite.
    #[serde(default)]
    pub tunes: bool,
}
