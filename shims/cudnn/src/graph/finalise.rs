//! `cudnnBackendFinalize`: checks a descriptor, and adds the attributes that follow from it.

use std::sync::Arc;

use shimforge_common::gpu::Gpu;
use shimforge_common::own_kernels::OwnKernels;
use shimforge_common::report;
use shimforge_common::status::ErrorKind;

use super::attribute::{Name, Value};
use super::fusion::Fusion;
use super::node::{Content, Node};
use super::operands::{Convolving, Operand, Pack, windows};
use crate::prelude::*;
use crate::status::ONCE_INVALID_VALUE;

pub(super) fn finalise(node: &mut Node) -> Result<()> {
    // A client may finalise a configuration that the heuristics gave it.
    if node.is_final() {
        let is_configuration = node.kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
        return ensure(is_configuration, ONCE_INVALID_VALUE, "it is finalised already");
    }
    node.ensure_parts_are_final()?;
    let content = match node.kind {
        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR => graph(node)?,
        CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR => heuristics(node).map(|()| Content::Attributes)?,
        CUDNN_BACKEND_ENGINE_DESCRIPTOR => Content::Served(engine(node)?),
        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR => Content::Served(configuration(node)?),
        CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR => Content::Served(plan(node)?),
        CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR => Content::Pack(Pack::read(node)?),
        _ => part(node).map(|()| Content::Attributes)?,
    };
    node.seal(content);
    Ok(())
}

/// Checks a part of a graph. One that is valid and that no engine serves must still finalise.
fn part(node: &mut Node) -> Result<()> {
    if let Some(operation) = Convolving::read(node) {
        let operation = operation?;
        let checked = operation.problem(operation.direction.result(operation.operands).tensor);
        return checked.err().filter(|it| it.kind != ErrorKind::Unsupported).map_or(Ok(()), Err);
    }
    match node.kind {
        CUDNN_BACKEND_TENSOR_DESCRIPTOR => {
            default(node, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &[0])?;
            default(node, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &[-1])?;
            Operand::read(node)?;
            default(node, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, &[0])?;
            default(node, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, &[0])?;
            default(node, CUDNN_ATTR_TENSOR_VECTOR_COUNT, CUDNN_TYPE_INT64, &[1])?;
            default(node, CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, CUDNN_TYPE_INT64, &[-1])
        }
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR => {
            let zeros = vec![0; node.integers(CUDNN_ATTR_CONVOLUTION_DILATIONS)?.len()];
            default(node, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &[0])?;
            default(node, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &[0])?;
            default(node, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, &zeros)?;
            default(node, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, &zeros)?;
            windows(node).map(drop)
        }
        CUDNN_BACKEND_POINTWISE_DESCRIPTOR => node.integer(CUDNN_ATTR_POINTWISE_MODE).map(drop),
        CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR => {
            node.node(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).map(drop)
        }
        _ => Ok(()),
    }
}

fn default(
    node: &mut Node,
    name: Name,
    ty: cudnnBackendAttributeType_t,
    values: &[i64],
) -> Result<()> {
    if node.find(name).is_some() { Ok(()) } else { node.set(name, Value::integers(ty, values)) }
}

fn set_empty_lists(node: &mut Node, names: [Name; 2]) -> Result<()> {
    names.into_iter().try_for_each(|name| node.set(name, Value::Nodes(Vec::new())))
}

fn graph(node: &mut Node) -> Result<Content> {
    let operations = node.nodes(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    ensure_valid(!operations.is_empty(), "the graph has no operations")?;
    // The GPU decides only how much workspace is asked for. A plan runs on any handle's.
    let target = &OwnKernels::of(Gpu::current()?).target;
    let fusion = Fusion::recognise(operations, target);
    let count = [fusion.is_ok().into()];
    default(node, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, CUDNN_TYPE_INT64, &count)?;
    Ok(fusion.map_or_else(Content::Declined, |fusion| Content::Served(Arc::new(fusion))))
}

/// What serves the graph, engine or configuration in this attribute.
fn fusion_in(node: &Node, name: Name) -> Result<Arc<Fusion>> {
    match node.node(name)?.content()? {
        Content::Served(fusion) => Ok(fusion.clone()),
        Content::Declined(why) => Err(Error::unsupported(why.reason)),
        _ => Err(Error::invalid("a descriptor is of the wrong kind")),
    }
}

fn heuristics(node: &mut Node) -> Result<()> {
    let graph = node.node(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)?.clone();
    let mut results = Vec::new();
    if let Content::Declined(why) = graph.content()? {
        report::warn(&format!("cuDNN has no engine for a graph: {why}"));
    } else {
        let mut engine = Node::new(CUDNN_BACKEND_ENGINE_DESCRIPTOR)?;
        engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, Value::Nodes(vec![graph]))?;
        engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, Value::integers(CUDNN_TYPE_INT64, &[0]))?;
        finalise(&mut engine)?;
        let mut configuration = Node::new(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)?;
        configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, Value::Nodes(vec![Arc::new(engine)]))?;
        finalise(&mut configuration)?;
        results.push(Arc::new(configuration));
    }
    node.set(CUDNN_ATTR_ENGINEHEUR_RESULTS, Value::Nodes(results))
}

fn engine(node: &mut Node) -> Result<Arc<Fusion>> {
    let fusion = fusion_in(node, CUDNN_ATTR_ENGINE_OPERATION_GRAPH)?;
    let index = node.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)?;
    ensure_supported(index == 0, "the graph has no engine with this index")?;
    // Inputs are never rounded, and sums have a fixed order, so no other note applies.
    let notes = fusion.uses_matrix_unit.then_some(CUDNN_NUMERICAL_NOTE_TENSOR_CORE.0.into());
    default(node, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.as_slice())?;
    default(node, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, &[])?;
    set_empty_lists(node, [CUDNN_ATTR_ENGINE_KNOB_INFO, CUDNN_ATTR_ENGINE_LAYOUT_INFO])?;
    Ok(fusion)
}

/// The most shared memory that a convolution's kernel uses, rounded up.
const SHARED_BYTES: i64 = 20 << 10;

fn configuration(node: &mut Node) -> Result<Arc<Fusion>> {
    let fusion = fusion_in(node, CUDNN_ATTR_ENGINECFG_ENGINE)?;
    let has_no_knobs = node.nodes(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES).is_empty();
    ensure_supported(has_no_knobs, "the engine has no knobs")?;
    set_empty_lists(
        node,
        [CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_ATTR_ENGINECFG_INTERMEDIATE_INFO],
    )?;
    default(
        node,
        CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
        CUDNN_TYPE_INT64,
        &[fusion.workspace as i64],
    )?;
    default(node, CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, CUDNN_TYPE_INT32, &[SHARED_BYTES])?;
    Ok(fusion)
}

fn plan(node: &mut Node) -> Result<Arc<Fusion>> {
    let fusion = fusion_in(node, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)?;
    let workspace = [fusion.workspace as i64];
    default(node, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace)?;
    default(node, CUDNN_ATTR_EXECUTION_PLAN_COMPUTED_INTERMEDIATE_UIDS, CUDNN_TYPE_INT64, &[])?;
    default(node, CUDNN_ATTR_EXECUTION_PLAN_RUN_ONLY_INTERMEDIATE_UIDS, CUDNN_TYPE_INT64, &[])?;
    Ok(fusion)
}
