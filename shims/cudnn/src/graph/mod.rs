//! The graph API.
//!
//! Every kind of descriptor can be built, so that a client reaches the heuristics. Those offer one
//! engine for a graph that `fusion` recognises, and none for any other.

mod attribute;
mod finalise;
mod fusion;
mod node;
mod operands;

use std::sync::Arc;

use shimforge_common::handle_kind;

use self::attribute::Value;
use self::node::{Content, Node};
use crate::descriptor::{CAPACITY, Described};
use crate::prelude::*;
use crate::status::error;

/// A descriptor keeps the finalised state of those that it was given, and outlives their handles.
type Backend<'call> = shimforge_common::handle::Handle<'call, Described<Arc<Node>>>;

handle_kind!(
    Described<Arc<Node>> as cudnnBackendDescriptor_t,
    refusal:
        error(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a descriptor is null, destroyed or not ours"),
    capacity: CAPACITY,
);

/// For the functions that have no finer status for a descriptor that is not live.
fn get(descriptor: Backend) -> Result<Arc<Node>> {
    descriptor.get().map_err(|error| Error::invalid(error.reason))
}

/// # Safety
/// `array` is null, or has `count` elements of type `ty`.
unsafe fn read(ty: cudnnBackendAttributeType_t, count: i64, array: RawPtr) -> Result<Value> {
    let count = attribute::checked_count(count)?;
    ensure_valid(!array.is_null() || count == 0, "the array of elements is null")?;
    if ty != CUDNN_TYPE_BACKEND_DESCRIPTOR {
        // SAFETY: the caller promised these bytes.
        let bytes = (0..count * attribute::size_of_type(ty)).map(|at| unsafe { array.read(at) });
        return Ok(Value::Plain(ty, bytes.collect::<Result<_>>()?));
    }
    // SAFETY: the caller promised each element.
    let nodes = (0..count).map(|index| unsafe { array.read::<Backend>(index) }?.get());
    nodes.collect::<Result<_>>().map(Value::Nodes)
}

/// Writes at most `requested` elements, and gives the count that the API reports.
///
/// # Safety
/// `array` is null, or has room for `requested` elements of the value's type.
unsafe fn write(value: &Value, requested: i64, array: RawPtr) -> Result<usize> {
    if requested == 0 || array.is_null() {
        return Ok(value.count());
    }
    ensure_valid(requested > 0, "the number of elements is negative")?;
    let count = value.count().min(requested as usize);
    match value {
        Value::Plain(ty, bytes) => {
            // SAFETY: the caller promised the room.
            unsafe { array.write_bytes(&bytes[..count * attribute::size_of_type(*ty)]) }?;
        }
        // The application creates the descriptors, and they receive the contents.
        Value::Nodes(nodes) => {
            for (index, node) in nodes[..count].iter().enumerate() {
                // SAFETY: the caller promised each element.
                unsafe { array.read::<Backend>(index) }?.update(|to| {
                    ensure_valid(to.kind == node.kind, "a descriptor is of the wrong kind")?;
                    *to = node.clone();
                    Ok(())
                })?;
            }
        }
    }
    Ok(count)
}

exports! {
    via "host"
    cudnnBackendCreateDescriptor(kind: cudnnBackendDescriptorType_t, descriptor: Out<Backend>) =>
        Backend::create(descriptor, || Ok(Described::new(Arc::new(Node::new(kind)?))));
    // SAFETY: this call borrows nothing from it, and the API forbids a concurrent one.
    cudnnBackendDestroyDescriptor(descriptor: Backend) => unsafe { descriptor.destroy() };
    cudnnBackendSetAttribute(
        descriptor: Backend, name: cudnnBackendAttributeName_t, ty: cudnnBackendAttributeType_t,
        count: i64, array: RawPtr,
    ) => {
        descriptor.get()?.check_settable(name, ty, count)?;
        // SAFETY: the application promised `count` elements of this type.
        let value = unsafe { read(ty, count, array) }?;
        descriptor.update(|node| Arc::make_mut(node).set(name, value))
    };
    cudnnBackendGetAttribute(
        descriptor: Backend, name: cudnnBackendAttributeName_t, ty: cudnnBackendAttributeType_t,
        requested: i64, count: Out<i64>, array: RawPtr,
    ) => {
        let node = get(descriptor)?;
        // SAFETY: the application promised room for `requested` elements of type `ty`, which is the
        // value's.
        let written = unsafe { write(node.answer(name, ty)?, requested, array) }?;
        if count.is_null() { Ok(()) } else { count.write(written as i64) }
    };
    cudnnBackendFinalize(descriptor: Backend) =>
        descriptor.update(|node| finalise::finalise(Arc::make_mut(node)));
}

exports! {
    via "own"
    cudnnBackendExecute(handle: Handle, plan: Backend, pack: Backend) => {
        handle.state()?;
        let (plan, pack) = (get(plan)?, get(pack)?);
        let is_plan = plan.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
        let (true, Content::Served(fusion), Content::Pack(pack)) =
            (is_plan, plan.content()?, pack.content()?)
        else {
            let reason = "these are not a plan and a variant pack";
            return Err(error(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, reason));
        };
        // SAFETY: the application promised that the pack's workspace is on the device.
        let workspace = unsafe { RawPtr(pack.workspace as usize).assume_device() };
        Call::run_with(handle, (workspace, fusion.workspace), |call| fusion.run(call, pack))
    };
}
