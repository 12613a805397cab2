//! The exports that run an RNN, and the checks that they share with their older forms.

use super::backward::Backward;
use super::forward::Forward;
use super::network::{RnnDesc, settings};
use super::problem::{Problem, States};
use super::sequences::{DataDesc, Sequences};
use crate::prelude::*;
use crate::tensor::address;

/// A buffer of the application's, and its size.
type Space = (DevicePtr, usize);

fn states([initial, last]: [DevicePtr; 2]) -> States {
    States { initial: initial.untyped().address(), last: last.untyped().address() }
}

impl Problem {
    fn described(handle: Handle, rnn: RnnDesc, x: DataDesc) -> Result<Self> {
        Self::new(handle, settings(rnn)?.network()?, x.get()?)
    }

    pub(super) fn ensure_output(&self, y: &Sequences) -> Result<()> {
        self.x.ensure_matches(y, self.net.directions * self.net.outputs)
    }

    pub(super) fn run_forward(
        &self,
        handle: Handle<impl Sized>,
        y_desc: &Sequences,
        [x, y]: [DevicePtr; 2],
        [h, c]: [[DevicePtr; 2]; 2],
        [weights, workspace]: [Space; 2],
        reserve: Option<Space>,
    ) -> Result<&'static str> {
        self.ensure_output(y_desc)?;
        let pass = Forward {
            weights: self.ensure_runnable(weights)?,
            x: address(x)?,
            y: address(y)?,
            h: states(h),
            c: states(c),
            fill: y_desc.fill(),
            reserve: reserve.map(|reserve| self.ensure_reserve(reserve)).transpose()?,
        };
        Call::run_with(handle, workspace, |call| self.forward(call, &pass))
    }

    pub(super) fn run_backward(
        &self,
        handle: Handle<impl Sized>,
        [dy, dx]: [DevicePtr; 2],
        [dh, dc]: [[DevicePtr; 2]; 2],
        [weights, workspace, reserve]: [Space; 3],
    ) -> Result<&'static str> {
        let pass = Backward {
            weights: self.ensure_runnable(weights)?,
            dy: address(dy)?,
            dx: address(dx)?,
            dh: states(dh),
            dc: states(dc),
            fill: self.x.fill(),
            reserve: self.ensure_reserve(reserve)?,
        };
        Call::run_with(handle, workspace, |call| self.backward(call, &pass))
    }

    pub(super) fn run_weight_gradients(
        &self,
        handle: Handle<impl Sized>,
        x: DevicePtr,
        [dw, workspace, reserve]: [Space; 3],
    ) -> Result<&'static str> {
        let addresses = [address(x)?, self.ensure_runnable(dw)?, self.ensure_reserve(reserve)?];
        Call::run_with(handle, workspace, |call| self.weight_gradients(call, addresses))
    }
}

fn is_training(mode: cudnnForwardMode_t) -> Result<bool> {
    ensure_valid(matches!(mode.0, 0 | 1), "there is no such forward mode")?;
    Ok(mode == CUDNN_FWD_MODE_TRAINING)
}

exports! {
    via "host"
    cudnnGetRNNTempSpaceSizes(
        handle: Handle, rnn: RnnDesc, mode: cudnnForwardMode_t, x: DataDesc, workspace: Out<usize>,
        reserve: Out<usize>,
    ) => {
        let (problem, training) = (Problem::described(handle, rnn, x)?, is_training(mode)?);
        write_optional(workspace, problem.workspace_bytes(training))?;
        write_optional(reserve, if training { problem.reserve_bytes() } else { 0 })
    };
}

// The lengths come from the descriptors, since PyTorch passes none on the device.
exports! {
    via "own"
    cudnnRNNForward(
        handle: Handle, rnn: RnnDesc, mode: cudnnForwardMode_t, _lengths: DevicePtr,
        x_desc: DataDesc, x: DevicePtr, y_desc: DataDesc, y: DevicePtr,
        h_desc: TensorDesc, hx: DevicePtr, hy: DevicePtr,
        c_desc: TensorDesc, cx: DevicePtr, cy: DevicePtr,
        weight_bytes: usize, weights: DevicePtr, workspace_bytes: usize, workspace: DevicePtr,
        reserve_bytes: usize, reserve: DevicePtr,
    ) => {
        let problem = Problem::described(handle, rnn, x_desc)?;
        problem.ensure_state(h_desc, problem.net.outputs, &[hx, hy])?;
        problem.ensure_cell_state(c_desc, &[cx, cy])?;
        let spaces = [(weights, weight_bytes), (workspace, workspace_bytes)];
        let reserve = is_training(mode)?.then_some((reserve, reserve_bytes));
        problem.run_forward(handle, &y_desc.get()?, [x, y], [[hx, hy], [cx, cy]], spaces, reserve)
    };
    cudnnRNNBackwardData_v8(
        handle: Handle, rnn: RnnDesc, _lengths: DevicePtr,
        y_desc: DataDesc, _y: DevicePtr, dy: DevicePtr, x_desc: DataDesc, dx: DevicePtr,
        h_desc: TensorDesc, hx: DevicePtr, dhy: DevicePtr, dhx: DevicePtr,
        c_desc: TensorDesc, cx: DevicePtr, dcy: DevicePtr, dcx: DevicePtr,
        weight_bytes: usize, weights: DevicePtr, workspace_bytes: usize, workspace: DevicePtr,
        reserve_bytes: usize, reserve: DevicePtr,
    ) => {
        let problem = Problem::described(handle, rnn, x_desc)?;
        problem.ensure_output(&y_desc.get()?)?;
        problem.ensure_state(h_desc, problem.net.outputs, &[hx, dhy, dhx])?;
        problem.ensure_cell_state(c_desc, &[cx, dcy, dcx])?;
        let spaces =
            [(weights, weight_bytes), (workspace, workspace_bytes), (reserve, reserve_bytes)];
        problem.run_backward(handle, [dy, dx], [[dhy, dhx], [dcy, dcx]], spaces)
    };
    cudnnRNNBackwardWeights_v8(
        handle: Handle, rnn: RnnDesc, mode: cudnnWgradMode_t, _lengths: DevicePtr,
        x_desc: DataDesc, x: DevicePtr, h_desc: TensorDesc, hx: DevicePtr,
        y_desc: DataDesc, _y: DevicePtr, weight_bytes: usize, dw: DevicePtr,
        workspace_bytes: usize, workspace: DevicePtr, reserve_bytes: usize, reserve: DevicePtr,
    ) => {
        let problem = Problem::described(handle, rnn, x_desc)?;
        ensure_supported(mode != CUDNN_WGRAD_MODE_SET, "gradients can only be added to dw")?;
        ensure_valid(mode == CUDNN_WGRAD_MODE_ADD, "there is no such gradient mode")?;
        problem.ensure_output(&y_desc.get()?)?;
        problem.ensure_state(h_desc, problem.net.outputs, &[hx])?;
        let spaces = [(dw, weight_bytes), (workspace, workspace_bytes), (reserve, reserve_bytes)];
        problem.run_weight_gradients(handle, x, spaces)
    };
}
