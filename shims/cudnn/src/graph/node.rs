//! One descriptor of the graph API: its attributes and, once it is finalised, their meaning.

use std::sync::Arc;

use super::attribute::{Kind, Name, Shape, Value, names_of};
use super::fusion::Fusion;
use super::operands::Pack;
use crate::prelude::*;
use crate::status::{ONCE_INVALID_VALUE, error};

#[derive(Clone)]
pub(crate) struct Node {
    pub kind: Kind,
    attributes: Vec<(Name, Value)>,
    content: Option<Content>,
}

/// What finalising works out, for later descriptors and for execution.
#[derive(Clone)]
pub(super) enum Content {
    /// The attributes say it all.
    Attributes,
    /// A graph that has an engine, or that engine, its configuration or its plan.
    Served(Arc<Fusion>),
    /// A graph that has none, and why.
    Declined(Error),
    Pack(Pack),
}

const MISSING: Error = Error::invalid("the descriptor lacks an attribute that it needs");

impl Node {
    pub(super) fn new(kind: Kind) -> Result<Self> {
        let exists = (0..=CUDNN_BACKEND_OPERATION_ROPE_BWD_DESCRIPTOR.0).contains(&kind.0);
        ensure_supported(exists, "there is no such kind of descriptor")?;
        Ok(Self { kind, attributes: Vec::new(), content: None })
    }

    pub(super) fn content(&self) -> Result<&Content> {
        let reason = "a descriptor is not finalised";
        self.content.as_ref().ok_or(error(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, reason))
    }

    pub(super) fn is_final(&self) -> bool {
        self.content.is_some()
    }

    pub(super) fn ensure_parts_are_final(&self) -> Result<()> {
        let mut parts = self.attributes.iter().flat_map(|(name, _)| self.nodes(*name));
        parts.try_for_each(|part| part.content().map(drop))
    }

    fn ensure_is(&self, kind: Kind) -> Result<()> {
        let reason = "a descriptor is of the wrong kind";
        ensure(self.kind == kind, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, reason)
    }

    pub(super) fn seal(&mut self, content: Content) {
        self.content = Some(content);
    }

    fn ensure_owns(&self, name: Name) -> Result<()> {
        let is_own = names_of(self.kind).is_none_or(|names| names.contains(&name.0));
        ensure_valid(is_own, "this kind of descriptor has no such attribute")?;
        let is_json = matches!(
            name,
            CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION
                | CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION
                | CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION
        );
        ensure_supported(!is_json, "plans cannot be serialised; build them again from their graphs")
    }

    pub(super) fn check_settable(
        &self,
        name: Name,
        ty: cudnnBackendAttributeType_t,
        count: i64,
    ) -> Result<()> {
        ensure(!self.is_final(), ONCE_INVALID_VALUE, "a finalised descriptor cannot change")?;
        self.ensure_owns(name)?;
        Shape::of(name).map_or(Ok(()), |shape| shape.check(name, ty, count))
    }

    pub(super) fn set(&mut self, name: Name, value: Value) -> Result<()> {
        if let (Some(Shape::Node(kind)), Value::Nodes(nodes)) = (Shape::of(name), &value) {
            nodes.iter().try_for_each(|node| node.ensure_is(kind))?;
        }
        self.attributes.retain(|(other, _)| *other != name);
        self.attributes.push((name, value));
        Ok(())
    }

    pub(super) fn find(&self, name: Name) -> Option<&Value> {
        self.attributes.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// The value for an application that asks for it as `ty`.
    pub(super) fn answer(&self, name: Name, ty: cudnnBackendAttributeType_t) -> Result<&Value> {
        ensure(self.is_final(), CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is not finalised")?;
        self.ensure_owns(name)?;
        let value = self.find(name).ok_or(Error::invalid("the attribute has not been set"))?;
        let reason = "the attribute has another type";
        ensure(value.ty() == ty, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, reason).map(|()| value)
    }

    pub(super) fn integers(&self, name: Name) -> Result<Vec<i64>> {
        Ok(self.find(name).ok_or(MISSING)?.bits().collect())
    }

    pub(super) fn integer(&self, name: Name) -> Result<i64> {
        self.find(name).and_then(|value| value.bits().next()).ok_or(MISSING)
    }

    pub(super) fn is_set(&self, flag: Name) -> bool {
        self.integer(flag).is_ok_and(|value| value != 0)
    }

    pub(super) fn real_or(&self, name: Name, default: f64) -> f64 {
        self.find(name).and_then(Value::real).unwrap_or(default)
    }

    pub(super) fn nodes(&self, name: Name) -> &[Arc<Self>] {
        if let Some(Value::Nodes(nodes)) = self.find(name) { nodes } else { &[] }
    }

    pub(super) fn node(&self, name: Name) -> Result<&Arc<Self>> {
        self.nodes(name).first().ok_or(MISSING)
    }
}
