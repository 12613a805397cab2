//! cuSPARSE: a COO matrix times a dense one, which is the product that ZLUDA implements.

use anyhow::Result;
use shimforge_probe::device::Device;
use shimforge_probe::library::{Library, by_mut, by_ref};
use shimforge_probe::protocol::{self, Report};

use super::Probe;
use super::numbers::{download, expect_close, sample, upload, upload_words};
use crate::options::Options;

const STATUS_NOT_SUPPORTED: i32 = 10;
const INDEX_32I: i64 = 2;
const BASE_ZERO: i64 = 0;
const R_32F: i64 = 0;
const ORDER_COL: i64 = 1;
const NO_TRANSPOSE: i64 = 0;
const ALG_DEFAULT: i64 = 0;

const M: usize = 23;
const N: usize = 5;
const K: usize = 17;

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let (cuda, cusparse) = (options.path("--cuda")?, options.path("--cusparse")?);
    Ok(Box::new(move || {
        protocol::step("loading the libraries");
        multiply(&Device::cuda(&cuda)?, &Library::open(&cusparse)?)
    }))
}

fn multiply(device: &Device, cusparse: &Library) -> Result<Report> {
    let places: Vec<_> = (0..M * K).filter(|i| i % 7 < 2).map(|i| (i / K, i % K)).collect();
    let (values, b, c) = (sample(places.len(), 1), sample(K * N, 2), sample(M * N, 3));
    let (alpha, beta) = (1.5_f32, -0.5_f32);
    let mut want: Vec<f64> = c.iter().map(|&c| f64::from(beta * c)).collect();
    for (&(row, inner), &value) in places.iter().zip(&values) {
        for column in 0..N {
            want[column * M + row] += f64::from(alpha * value * b[column * K + inner]);
        }
    }

    let rows = upload_words(device, places.iter().map(|place| place.0 as u32))?;
    let columns = upload_words(device, places.iter().map(|place| place.1 as u32))?;
    let (values, b, c) = (upload(device, &values)?, upload(device, &b)?, upload(device, &c)?);
    let call = |name: &str, arguments: &[&[i64]]| {
        protocol::step(name);
        // SAFETY: each use below follows the function's prototype, over live allocations.
        unsafe { cusparse.check(name, &arguments.concat(), &[STATUS_NOT_SUPPORTED]) }
    };
    let create = |name, arguments: &[&[i64]]| {
        let mut object = 0_i64;
        call(name, &[&[by_mut(&mut object)], &arguments.concat()]).map(|()| object)
    };
    let [m, n, k, count] = [M, N, K, places.len()].map(|size| size as i64);
    let arrays = [rows.address(), columns.address(), values.address()];
    let handle = create("cusparseCreate", &[])?;
    let operands = [
        handle,
        NO_TRANSPOSE,
        NO_TRANSPOSE,
        by_ref(&alpha),
        create(
            "cusparseCreateConstCoo",
            &[&[m, k, count], &arrays, &[INDEX_32I, BASE_ZERO, R_32F]],
        )?,
        create("cusparseCreateConstDnMat", &[&[k, n, k, b.address(), R_32F, ORDER_COL]])?,
        by_ref(&beta),
        create("cusparseCreateDnMat", &[&[m, n, m, c.address(), R_32F, ORDER_COL]])?,
        R_32F,
        ALG_DEFAULT,
    ];
    let mut size = 0_usize;
    call("cusparseSpMM_bufferSize", &[&operands, &[by_mut(&mut size)]])?;
    let workspace = device.allocate(size.max(4))?;
    call("cusparseSpMM_preprocess", &[&operands, &[workspace.address()]])?;
    call("cusparseSpMM", &[&operands, &[workspace.address()]])?;
    device.synchronize()?;
    expect_close("C", &download(&c)?, &want, 1e-4)?;
    call("cusparseDestroy", &[&[handle]])?;
    Ok(Report::pass(format!("{M}x{K} COO matrix times {K}x{N}")))
}
