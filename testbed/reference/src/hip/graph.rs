//! Graphs, and the user objects that live as long as they do.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use shimforge_rocm::hip::{self, *};

use super::objects;
use crate::error::{HipResult, require};
use crate::host::Ptr;
use crate::runtime::{Graph, Runtime, UserObject, fresh_id};

export! { hip -> hipError_t;
    fn hipGraphGetNodes(rt, graph: hipGraph_t, nodes: *mut hipGraphNode_t, count: *mut usize) {
        let mut len = find(rt, graph)?.nodes.len();
        if !nodes.is_null() {
            len = len.min(count.read()?);
            (0..len).try_for_each(|index| nodes.skip(index).write_address(fresh_id()))?;
        }
        Ok(count.write(len)?)
    }

    fn hipGraphInstantiate(rt, out: *mut hipGraphExec_t, graph: hipGraph_t,
        _node: *mut hipGraphNode_t, _log: *mut c_char, _log_len: usize) {
        instantiate(rt, out, graph)
    }

    fn hipGraphInstantiateWithFlags(rt, out: *mut hipGraphExec_t, graph: hipGraph_t, _flags: u64) {
        instantiate(rt, out, graph)
    }

    // As in HIP, and unlike in CUDA, the executable keeps the user objects that it had.
    fn hipGraphExecUpdate(rt, executable: hipGraphExec_t, graph: hipGraph_t,
        _node: *mut hipGraphNode_t, out: *mut hipGraphExecUpdateResult) {
        let nodes = find(rt, graph)?.nodes.clone();
        let executable = objects(rt).executables.get(executable).ok_or(hipErrorInvalidValue)?;
        if nodes.len() != executable.nodes.len() {
            out.write(hipGraphExecUpdateErrorTopologyChanged)?;
            return Err(hipErrorGraphExecUpdateFailure);
        }
        executable.nodes = nodes;
        Ok(out.write(hipGraphExecUpdateSuccess)?)
    }

    fn hipGraphLaunch(rt, executable: hipGraphExec_t, stream: hipStream_t) {
        let stream = rt.unchecked_stream(stream.address())?;
        let graph = objects(rt).executables.get(executable).ok_or(hipErrorInvalidValue)?.clone();
        graph.nodes.into_iter().try_for_each(|work| rt.submit_work(stream, work))?;
        if graph.objects.is_empty() {
            return Ok(());
        }
        // A launch keeps the objects alive until it has run.
        rt.submit(stream, Arc::new(move |_| {
            let _kept = &graph.objects;
            Ok(())
        }))
    }

    fn hipGraphDestroy(rt, graph: hipGraph_t) {
        objects(rt).graphs.remove(graph).map(drop).ok_or(hipErrorInvalidValue)
    }

    fn hipGraphExecDestroy(rt, executable: hipGraphExec_t) {
        objects(rt).executables.remove(executable).map(drop).ok_or(hipErrorInvalidValue)
    }

    fn hipUserObjectCreate(rt, out: *mut hipUserObject_t, data: *mut c_void,
        destructor: hipHostFn_t, count: u32, flags: u32) {
        require(count > 0 && flags == hipUserObjectNoDestructorSync.0 as u32, hipErrorInvalidValue)?;
        let (out, destructor) = (out.required()?, destructor.ok_or(hipErrorInvalidValue)?);
        let object = Arc::new(UserObject(destructor, data.address()));
        Ok(out.write_address(objects(rt).user_objects.add((object, count)))?)
    }

    fn hipUserObjectRelease(rt, object: hipUserObject_t, count: u32) { release(rt, object, count) }

    fn hipGraphRetainUserObject(rt, graph: hipGraph_t, object: hipUserObject_t, count: u32,
        flags: u32) {
        let retained = objects(rt).user_objects.get(object).ok_or(hipErrorInvalidValue)?.0.clone();
        find(rt, graph)?.objects.push(retained);
        if flags == hipGraphUserObjectMove.0 as u32 { release(rt, object, count) } else { Ok(()) }
    }
}

/// A finished graph, or one that is being captured.
fn find(rt: &mut Runtime, graph: Ptr<ihipGraph>) -> HipResult<&mut Graph> {
    let found = if objects(rt).graphs.get(graph).is_some() {
        objects(rt).graphs.get(graph)
    } else {
        rt.captures.graph(graph.address())
    };
    found.ok_or(hipErrorInvalidValue)
}

fn instantiate(rt: &mut Runtime, out: Ptr<hipGraphExec_t>, graph: Ptr<ihipGraph>) -> HipResult {
    let graph = objects(rt).graphs.get(graph).ok_or(hipErrorInvalidValue)?.clone();
    Ok(out.required()?.write_address(objects(rt).executables.add(graph))?)
}

/// Releases `count` of the caller's references.
fn release(rt: &mut Runtime, object: Ptr<hipUserObject>, count: u32) -> HipResult {
    let (_, held) = objects(rt).user_objects.get(object).ok_or(hipErrorInvalidValue)?;
    *held = held.checked_sub(count).ok_or(hipErrorInvalidValue)?;
    if *held == 0 {
        objects(rt).user_objects.remove(object);
    }
    Ok(())
}
