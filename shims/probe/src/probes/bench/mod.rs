//! Times the GEMMs or convolutions of real models, and checks each result against the CPU's.
//!
//! Times come from the host's clock, because HIP's event times are sometimes negative on Windows.

mod blas;
mod convolution;
mod gemm;
mod operand;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::json;
use shimforge_probe::device::Device;
use shimforge_probe::library::{Library, Unsupported};
use shimforge_probe::protocol::{self, Report};
use shimforge_protocol::{Timed, Timing};

use self::blas::Blas;
use self::operand::Type;
use super::{Probe, devices};
use crate::options::Options;

/// Calls are repeated for this long between waits, so that the wait is not what is timed.
const BATCH: Duration = Duration::from_millis(10);
const MAX_REPEATS: u32 = 1000;
/// A problem is left out if one call is expected to take longer. Windows resets a GPU that is busy
/// with one launch for 2 s.
const LONGEST_SECONDS: f64 = 0.4;

/// A problem with two inputs and one result.
trait Work {
    fn flops(&self) -> f64;
    /// The numbers of elements in the inputs and the result.
    fn elements(&self) -> [usize; 3];
    /// How many products each element of the result adds up.
    fn depth(&self) -> usize;
    /// An element of the result, from [`operand::value`].
    fn expected(&self, index: usize) -> f64;
    /// Describes the problem to the library. The addresses are those of [`Work::elements`].
    fn prepare(&self, ty: Type, addresses: [i64; 3]) -> Result<Call<'_>>;
    /// Makes the call once, and says which route ran it.
    fn route_of(&self, call: &Call) -> Result<String>;
}

type Call<'a> = Box<dyn Fn() -> Result<()> + 'a>;
type Suite<'a> = Vec<(String, Box<dyn Work + 'a>)>;

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let hip = options.path("--hip")?;
    let is_gemm = match options.text("--suite")?.as_deref() {
        Some("gemm") => true,
        Some("conv") => false,
        _ => bail!("--suite takes gemm or conv"),
    };
    let dnn = options.optional_path("--cudnn")?.filter(|_| !is_gemm);
    let blas = match dnn {
        Some(_) => None,
        None => Some([options.path("--cublas")?, options.path("--cublaslt")?]),
    };
    let types = Type::choose(&options.texts("--only")?)?;
    let runs = options.number("--runs")?.unwrap_or(3).max(1);
    let shrink = options.number("--shrink")?.unwrap_or(1).max(1);
    Ok(Box::new(move || {
        protocol::step("loading the libraries");
        let device = Device::hip(&hip)?;
        let memory = devices::describe(&Library::open(&hip)?, 0)?.memory;
        let blas = blas.map(|paths| Blas::open(&paths)).transpose()?;
        let dnn = dnn.map(|path| convolution::Dnn::open(&path)).transpose()?;
        let mut suite = match (&blas, &dnn) {
            (Some(blas), _) if is_gemm => gemm::suite(blas, shrink),
            (Some(blas), _) => convolution::as_gemms(blas, shrink),
            (None, dnn) => convolution::suite(dnn.as_ref().context("name a library")?, shrink),
        };
        suite.sort_by(|(_, a), (_, b)| a.flops().total_cmp(&b.flops()));
        // An emulated GPU is slow enough without repeats.
        let batch = if shrink > 1 { Duration::ZERO } else { BATCH };
        let timer = Timer { device: &device, memory, runs, batch };
        let timed = Vec::from_iter(types.into_iter().flat_map(|ty| timer.suite(&suite, ty)));
        Ok(Report { data: json!(timed), ..Report::pass(format!("{} problems", timed.len())) })
    }))
}

struct Timer<'a> {
    device: &'a Device,
    /// The GPU's, in bytes.
    memory: usize,
    runs: usize,
    batch: Duration,
}

impl Timer<'_> {
    /// The problems grow, so the speed of each predicts the time of the next.
    fn suite(&self, suite: &Suite, ty: Type) -> Vec<Timed> {
        let mut speed = f64::INFINITY;
        let timed = |(name, work): &(String, Box<dyn Work + '_>)| {
            let (name, flops) = (format!("{} {name}", ty.name), work.flops());
            protocol::step(&name);
            let bytes = work.elements().iter().sum::<usize>() * ty.size;
            let seconds = if self.batch.is_zero() { 0.0 } else { flops / speed };
            let timing = match obstacle(bytes, self.memory, seconds) {
                Some(reason) => Timing::Skipped { reason: reason.into() },
                None => self.measure(&**work, ty).unwrap_or_else(|error| {
                    let text = format!("{error:#}");
                    match error.is::<Unsupported>() {
                        true => Timing::Skipped { reason: text },
                        false => Timing::Wrong { detail: text },
                    }
                }),
            };
            if let Timing::Right { seconds, .. } = timing {
                speed = flops / seconds;
            }
            Timed { name, flops, timing }
        };
        suite.iter().map(timed).collect()
    }

    fn measure(&self, work: &dyn Work, ty: Type) -> Result<Timing> {
        let elements = work.elements();
        let [Ok(a), Ok(b), Ok(result)] = elements.map(|it| self.device.allocate(it * ty.size))
        else {
            // After a fault every call fails, and that is no lack of memory.
            self.device.synchronize()?;
            return Ok(Timing::Skipped { reason: "the GPU has too little free memory".into() });
        };
        a.write(&ty.input(0, elements[0]))?;
        b.write(&ty.input(1, elements[1]))?;
        let call = work.prepare(ty, [&a, &b, &result].map(|memory| memory.address()))?;
        // The first call also loads the kernel.
        let route = work.route_of(&call)?;
        self.device.synchronize()?;
        // NaN in every type, so that what is checked is the work of the timed calls.
        result.write(&vec![0xFF; elements[2] * ty.size])?;
        let seconds = self.time(&call)?;
        Ok(match ty.check(&result.read()?, work.depth(), |index| work.expected(index)) {
            Ok(()) => Timing::Right { route, seconds },
            Err(error) => Timing::Wrong { detail: format!("on {route}, {error}") },
        })
    }

    /// The median time of one call.
    fn time(&self, call: &Call) -> Result<f64> {
        let batch = |repeats: u32| {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| call())?;
            self.device.synchronize()?;
            anyhow::Ok(start.elapsed().as_secs_f64() / f64::from(repeats))
        };
        let filling = |seconds| ((self.batch.as_secs_f64() / seconds) as u32).clamp(1, MAX_REPEATS);
        let mut repeats = 1;
        if !self.batch.is_zero() {
            // These runs also raise the GPU's clock, which fell while the inputs were made.
            repeats = filling(batch(filling(batch(1)?))?);
        }
        let mut times = (0..self.runs).map(|_| batch(repeats)).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok(times[times.len() / 2])
    }
}

/// Why a problem of this size and expected time must not run on a GPU with this much memory.
fn obstacle(bytes: usize, memory: usize, seconds: f64) -> Option<&'static str> {
    if bytes > memory / 2 {
        return Some("it needs more than half of the GPU's memory");
    }
    (seconds > LONGEST_SECONDS).then_some("one call might outlast the GPU's watchdog")
}

#[cfg(test)]
#[test]
fn a_small_or_slow_gpu_is_spared() {
    assert_eq!(obstacle(200 << 20, 512 << 20, 0.3), None);
    assert!(obstacle(300 << 20, 512 << 20, 0.3).is_some_and(|why| why.contains("memory")));
    assert!(obstacle(200 << 20, 512 << 20, 0.5).is_some_and(|why| why.contains("watchdog")));
}
