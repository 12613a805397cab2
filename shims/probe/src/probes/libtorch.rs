//! One operator of LibTorch, against plain loops on the CPU.
//!
//! It goes through the stable C interface that LibTorch 2.2 and newer export for AOTInductor, so
//! it needs no C++ compiler and fits any build.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use shimforge_probe::library::{Library, Unsupported, by_mut, by_ref};
use shimforge_probe::protocol::{self, Report};

use super::Probe;
use super::numbers::{expect_close, sample};
use crate::options::Options;

/// cuDNN may use TF32, which keeps 10 bits of each input. A wrong kernel is off by about 1.
const TOLERANCE: f64 = 5e-3;

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let (folder, on_cpu) = (options.path("--lib")?, options.flag("--cpu"));
    let name = options.text("--op")?.unwrap_or_default();
    let operator = match name.as_str() {
        "matmul" => matmul,
        "linear" => linear,
        "convolution" => convolution,
        "attention" => attention,
        _ => bail!("--op takes matmul, linear, convolution or attention"),
    };
    Ok(Box::new(move || {
        protocol::compiling("loading LibTorch");
        let torch = Torch::open(&folder, on_cpu)?;
        protocol::compiling(&name);
        let (result, shape, want) = operator(&torch)?;
        expect_close(&name, &torch.read(result, &shape)?, &want, TOLERANCE)?;
        Ok(Report::pass(format!("{} values match the CPU", want.len())))
    }))
}

/// A tensor handle. None is freed, since the process ends after one operator.
type Tensor = i64;
/// The result, its shape, and the values that it should hold.
type Computed = Result<(Tensor, Vec<usize>, Vec<f64>)>;

struct Torch {
    library: Library,
    float32: i64,
    cpu: i64,
    device: i64,
}

impl Torch {
    fn open(folder: &Path, on_cpu: bool) -> Result<Self> {
        let file = |name| folder.join(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"));
        let library = Library::open(&file("torch_cpu"))?;
        if !on_cpu {
            let cuda = file("torch_cuda");
            ensure!(cuda.is_file(), Unsupported("this LibTorch was built without CUDA".into()));
            // Loading it registers the CUDA kernels with the library above.
            Library::open(&cuda)?;
        }
        // SAFETY: these functions take nothing and return a constant.
        let constant = |name| unsafe { library.call(name, &[]) }.map(i64::from);
        let float32 = constant("aoti_torch_dtype_float32")?;
        let cpu = constant("aoti_torch_device_type_cpu")?;
        let device = if on_cpu { cpu } else { constant("aoti_torch_device_type_cuda")? };
        Ok(Self { library, float32, cpu, device })
    }

    /// Calls a function whose last argument receives a handle or a pointer.
    ///
    /// # Safety
    /// `arguments` must be valid for the function.
    unsafe fn make(&self, name: &str, arguments: &[i64]) -> Result<i64> {
        let mut made = 0_i64;
        // SAFETY: the caller vouches for the leading arguments.
        unsafe { self.library.check(name, &[arguments, &[by_mut(&mut made)]].concat(), &[]) }?;
        Ok(made)
    }

    fn empty(&self, shape: &[usize], device: i64) -> Result<Tensor> {
        let strides: Vec<usize> =
            (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        let arguments =
            [shape.len() as i64, by_ref(shape), by_ref(&*strides), self.float32, device, 0];
        // SAFETY: both arrays hold one 64-bit value for each dimension.
        unsafe { self.make("aoti_torch_empty_strided", &arguments) }
    }

    /// A contiguous tensor on the CPU, and its values.
    fn on_host(&self, shape: &[usize]) -> Result<(Tensor, *mut f32)> {
        let tensor = self.empty(shape, self.cpu)?;
        // SAFETY: the handle is live.
        let data = unsafe { self.make("aoti_torch_get_data_ptr", &[tensor]) }?;
        Ok((tensor, std::ptr::with_exposed_provenance_mut(data as usize)))
    }

    /// A tensor of sample values on the device, and those values.
    fn input(&self, shape: &[usize], seed: u32) -> Result<(Tensor, Vec<f64>)> {
        let values = sample(shape.iter().product(), seed);
        let ((host, data), tensor) = (self.on_host(shape)?, self.empty(shape, self.device)?);
        // SAFETY: `data` has room for the shape's values, and both handles are live.
        unsafe {
            data.copy_from_nonoverlapping(values.as_ptr(), values.len());
            self.library.check("aoti_torch_tensor_copy_", &[host, tensor], &[])?;
        }
        Ok((tensor, values.into_iter().map(f64::from).collect()))
    }

    fn read(&self, tensor: Tensor, shape: &[usize]) -> Result<Vec<f32>> {
        let (host, data) = self.on_host(shape)?;
        // SAFETY: both handles are live, and the copy fills all of `data` before it returns.
        unsafe {
            self.library.check("aoti_torch_tensor_copy_", &[tensor, host], &[])?;
            Ok(std::slice::from_raw_parts(data, shape.iter().product()).to_vec())
        }
    }
}

const M: usize = 37;
const N: usize = 48;
const K: usize = 40;

fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    (0..M * N).map(|i| (0..K).map(|k| a[i / N * K + k] * b[k * N + i % N]).sum()).collect()
}

fn matmul(torch: &Torch) -> Computed {
    let ((left, a), (right, b)) = (torch.input(&[M, K], 1)?, torch.input(&[K, N], 2)?);
    let out = torch.empty(&[M, N], torch.device)?;
    // SAFETY: the function takes three live handles.
    unsafe { torch.library.check("aoti_torch_mm_out", &[out, left, right], &[]) }?;
    Ok((out, vec![M, N], product(&a, &b)))
}

/// A GEMM with a bias vector, for which torch uses cuBLASLt.
fn linear(torch: &Torch) -> Computed {
    type Addmm = unsafe extern "C" fn(Tensor, Tensor, Tensor, Tensor, f32, f32) -> i32;
    let ((left, a), (right, b)) = (torch.input(&[M, K], 1)?, torch.input(&[K, N], 2)?);
    let ((bias, offsets), out) = (torch.input(&[N], 3)?, torch.empty(&[M, N], torch.device)?);
    let address = torch.library.address("aoti_torch_addmm_out")?;
    // SAFETY: that is the function's prototype, and the handles are live.
    let status = unsafe {
        std::mem::transmute::<*const (), Addmm>(address)(out, bias, left, right, 1.0, 1.0)
    };
    ensure!(status == 0, "aoti_torch_addmm_out returned {status}");
    let want = product(&a, &b).into_iter().enumerate().map(|(i, sum)| sum + offsets[i % N]);
    Ok((out, vec![M, N], want.collect()))
}

fn convolution(torch: &Torch) -> Computed {
    let (inputs, outputs, side, window) = (3, 8, 12, 3);
    let (image, x) = torch.input(&[1, inputs, side, side], 4)?;
    let (weight, w) = torch.input(&[outputs, inputs, window, window], 5)?;
    let (ones, zeros) = ([1_i64; 2], [0_i64; 2]);
    let (one, zero) = (by_ref(&ones), by_ref(&zeros));
    // No bias, stride 1, no padding, dilation 1, not transposed, no output padding, one group.
    let arguments = [image, weight, 0, one, 2, zero, 2, one, 2, 0, zero, 2, 1];
    // SAFETY: each array has the two values that its length says.
    let out = unsafe { torch.make("aoti_torch_convolution", &arguments) }?;
    let (edge, taps) = (side - window + 1, inputs * window * window);
    let at = |i: usize| {
        let (filter, row, column) = (i / (edge * edge), i / edge % edge, i % edge);
        let term = |tap: usize| {
            let (channel, dy, dx) = (tap / (window * window), tap / window % window, tap % window);
            w[filter * taps + tap] * x[(channel * side + row + dy) * side + column + dx]
        };
        (0..taps).map(term).sum()
    };
    Ok((out, vec![1, outputs, edge, edge], (0..outputs * edge * edge).map(at).collect()))
}

/// The memory-efficient kernel, which torch picks for f32 and which is known to go wrong.
fn attention(torch: &Torch) -> Computed {
    const NAME: &str = "aoti_torch__scaled_dot_product_efficient_attention";
    type Out = *mut Tensor;
    #[rustfmt::skip]
    type Attention = unsafe extern "C" fn(
        Tensor, Tensor, Tensor, Tensor, i32, f64, i32, *mut f64, Out, Out, Out, Out,
    ) -> i32;
    ensure!(torch.device != torch.cpu, Unsupported("this kernel exists only for CUDA".into()));
    let (heads, length, width) = (2, 24, 32);
    let shape = vec![1, heads, length, width];
    let ((query, q), (key, k)) = (torch.input(&shape, 6)?, torch.input(&shape, 7)?);
    let (value, v) = torch.input(&shape, 8)?;
    let address = torch.library.address(NAME)?;
    let mut results = [0; 4];
    let [r0, r1, r2, r3] = results.each_mut();
    // SAFETY: that is the function's prototype. The bias and the scale are optional.
    let status = unsafe {
        let function = std::mem::transmute::<*const (), Attention>(address);
        function(query, key, value, 0, 0, 0.0, 0, std::ptr::null_mut(), r0, r1, r2, r3)
    };
    ensure!(status == 0, "{NAME} returned {status}");

    let mut want = Vec::new();
    for (row, q) in q.chunks(width).enumerate() {
        let head = row / length * length * width..(row / length + 1) * length * width;
        let score = |k: &[f64]| q.iter().zip(k).map(|(q, k)| q * k).sum::<f64>();
        let weights: Vec<f64> = k[head.clone()]
            .chunks(width)
            .map(|k| (score(k) / (width as f64).sqrt()).exp())
            .collect();
        let (total, values) = (weights.iter().sum::<f64>(), v[head].chunks(width));
        let mix = |d| values.clone().zip(&weights).map(|(v, w): (&[f64], _)| v[d] * w).sum::<f64>();
        want.extend((0..width).map(|d: usize| mix(d) / total));
    }
    Ok((results[0], shape, want))
}
