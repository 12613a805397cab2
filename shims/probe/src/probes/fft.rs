//! cuFFT: a complex transform, against the defining sum.

use std::f64::consts::TAU;

use anyhow::Result;
use shimforge_probe::device::Device;
use shimforge_probe::library::{Library, by_mut};
use shimforge_probe::protocol::{self, Report};

use super::Probe;
use super::numbers::{download, expect_close, sample, upload};
use crate::options::Options;

/// `CUFFT_NOT_IMPLEMENTED` and `CUFFT_NOT_SUPPORTED`.
const REFUSALS: [i32; 2] = [14, 16];
const C2C: i64 = 0x29;
const FORWARD: i64 = -1;
const POINTS: usize = 60;

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let (cuda, cufft) = (options.path("--cuda")?, options.path("--cufft")?);
    Ok(Box::new(move || {
        protocol::step("loading the libraries");
        transform(&Device::cuda(&cuda)?, &Library::open(&cufft)?)
    }))
}

fn transform(device: &Device, cufft: &Library) -> Result<Report> {
    let signal = sample(2 * POINTS, 4);
    let mut want = vec![0.0; 2 * POINTS];
    for (k, sum) in want.chunks_mut(2).enumerate() {
        for (n, point) in signal.chunks(2).enumerate() {
            let (sin, cos) = (-TAU * (k * n) as f64 / POINTS as f64).sin_cos();
            let (re, im) = (f64::from(point[0]), f64::from(point[1]));
            sum[0] += re * cos - im * sin;
            sum[1] += re * sin + im * cos;
        }
    }

    let (input, output) = (upload(device, &signal)?, upload(device, &[f32::NAN; 2 * POINTS])?);
    let mut plan = 0_i32;
    // rocFFT builds its kernels when a plan is made.
    protocol::compiling("cufftPlan1d");
    // SAFETY: a plan is an int, and both buffers hold `POINTS` complex values.
    unsafe {
        cufft.check("cufftPlan1d", &[by_mut(&mut plan), POINTS as i64, C2C, 1], &REFUSALS)?;
        protocol::step("cufftExecC2C");
        let arguments = [plan.into(), input.address(), output.address(), FORWARD];
        cufft.check("cufftExecC2C", &arguments, &REFUSALS)?;
        device.synchronize()?;
        cufft.check("cufftDestroy", &[plan.into()], &REFUSALS)?;
    }
    expect_close("spectrum", &download(&output)?, &want, 1e-3)?;
    Ok(Report::pass(format!("{POINTS}-point complex transform")))
}
