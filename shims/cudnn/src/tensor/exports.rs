//! The exports that set and read the descriptors of tensors and filters.

use crate::prelude::*;
use crate::tensor::MAX_RANK;

fn check_type(data_type: cudnnDataType_t) -> Result<()> {
    ensure_valid((0..=CUDNN_DATA_FP8_E5M3.0).contains(&data_type.0), "there is no such data type")
}

fn check_format(format: cudnnTensorFormat_t) -> Result<()> {
    ensure_supported(format != CUDNN_TENSOR_NCHW_VECT_C, "vectorised int8 is not implemented")?;
    ensure_valid(matches!(format, CUDNN_TENSOR_NCHW | CUDNN_TENSOR_NHWC), "there is no such format")
}

fn positive(values: &[i32]) -> Result<Vec<i64>> {
    ensure_valid(values.iter().all(|&it| it > 0), "a size is not positive")?;
    Ok(values.iter().copied().map(i64::from).collect())
}

/// Of a tensor. A filter has at least 3.
const fn least_rank(version: u16) -> i32 {
    if version == 8 { 3 } else { 2 }
}

/// # Safety
/// The API says that the array has `rank` elements.
unsafe fn read(rank: i32, least: i32, array: In<i32>) -> Result<Vec<i32>> {
    ensure_valid(rank >= least, "there are too few dimensions")?;
    ensure_supported(rank as usize <= MAX_RANK, "a tensor has at most 8 dimensions")?;
    // SAFETY: the caller promised it.
    unsafe { read_array(array, rank as usize) }
}

fn strided(data_type: cudnnDataType_t, sizes: &[i32], strides: &[i32]) -> Result<Tensor> {
    check_type(data_type)?;
    ensure_valid(!strides.contains(&0), "a stride is zero")?;
    let strides = Vec::from_iter(strides.iter().copied().map(i64::from));
    Ok(Tensor::new(data_type, &positive(sizes)?, &strides))
}

fn packed(
    data_type: cudnnDataType_t,
    format: cudnnTensorFormat_t,
    sizes: &[i32],
) -> Result<Tensor> {
    check_type(data_type)?;
    check_format(format)?;
    Ok(Tensor::packed(data_type, format, &positive(sizes)?))
}

/// The first `requested` values, as the API has them.
fn narrowed(values: &[i64], requested: i32) -> impl Iterator<Item = i32> {
    values.iter().take(requested.max(0) as usize).map(|&value| value as i32)
}

fn write_four(values: &[i64], outputs: [Out<i32>; 4]) -> Result<()> {
    let values = narrowed(values, 4).chain(std::iter::repeat(0));
    outputs.into_iter().zip(values).try_for_each(|(output, value)| output.write(value))
}

exports! {
    via "host"
    cudnnSetTensor4dDescriptor(
        tensor: TensorDesc, format: cudnnTensorFormat_t, data_type: cudnnDataType_t,
        n: i32, c: i32, h: i32, w: i32,
    ) => tensor.set(|| packed(data_type, format, &[n, c, h, w]));
    cudnnSetTensor4dDescriptorEx(
        tensor: TensorDesc, data_type: cudnnDataType_t, n: i32, c: i32, h: i32, w: i32,
        n_stride: i32, c_stride: i32, h_stride: i32, w_stride: i32,
    ) => tensor.set(|| {
        strided(data_type, &[n, c, h, w], &[n_stride, c_stride, h_stride, w_stride])
    });
    cudnnSetTensorNdDescriptor(
        tensor: TensorDesc, data_type: cudnnDataType_t, rank: i32, sizes: In<i32>, strides: In<i32>,
    ) => tensor.set(|| {
        // SAFETY: both arrays have `rank` elements.
        let read = |array| unsafe { read(rank, least_rank(VERSION), array) };
        strided(data_type, &read(sizes)?, &read(strides)?)
    });
    cudnnSetTensorNdDescriptorEx(
        tensor: TensorDesc, format: cudnnTensorFormat_t, data_type: cudnnDataType_t, rank: i32,
        sizes: In<i32>,
    ) => tensor.set(|| {
        // SAFETY: the array has `rank` elements.
        packed(data_type, format, &unsafe { read(rank, least_rank(VERSION), sizes) }?)
    });
    cudnnGetTensor4dDescriptor(
        tensor: TensorDesc, data_type: Out<cudnnDataType_t>,
        n: Out<i32>, c: Out<i32>, h: Out<i32>, w: Out<i32>,
        n_stride: Out<i32>, c_stride: Out<i32>, h_stride: Out<i32>, w_stride: Out<i32>,
    ) => {
        let tensor = tensor.get()?;
        data_type.write(tensor.data_type)?;
        write_four(tensor.sizes(), [n, c, h, w])?;
        write_four(tensor.strides(), [n_stride, c_stride, h_stride, w_stride])
    };
    cudnnGetTensorNdDescriptor(
        tensor: TensorDesc, requested: i32, data_type: Out<cudnnDataType_t>, rank: Out<i32>,
        sizes: Out<i32>, strides: Out<i32>,
    ) => {
        let tensor = tensor.get()?;
        data_type.write(tensor.data_type)?;
        rank.write(tensor.rank() as i32)?;
        // SAFETY: both arrays have `requested` elements.
        unsafe {
            write_array(sizes, narrowed(tensor.sizes(), requested))?;
            write_array(strides, narrowed(tensor.strides(), requested))
        }
    };
    cudnnGetTensorSizeInBytes(tensor: TensorDesc, size: Out<usize>) =>
        size.write(tensor.get()?.span_in_bytes() as usize);

    cudnnSetFilter4dDescriptor(
        filter: FilterDesc, data_type: cudnnDataType_t, format: cudnnTensorFormat_t,
        k: i32, c: i32, h: i32, w: i32,
    ) => filter.set(|| Ok(Filter { tensor: packed(data_type, format, &[k, c, h, w])?, format }));
    cudnnSetFilterNdDescriptor(
        filter: FilterDesc, data_type: cudnnDataType_t, format: cudnnTensorFormat_t, rank: i32,
        sizes: In<i32>,
    ) => filter.set(|| {
        // SAFETY: the array has `rank` elements.
        Ok(Filter { tensor: packed(data_type, format, &unsafe { read(rank, 3, sizes) }?)?, format })
    });
    cudnnGetFilter4dDescriptor(
        filter: FilterDesc, data_type: Out<cudnnDataType_t>, format: Out<cudnnTensorFormat_t>,
        k: Out<i32>, c: Out<i32>, h: Out<i32>, w: Out<i32>,
    ) => {
        let filter = filter.get()?;
        data_type.write(filter.tensor.data_type)?;
        format.write(filter.format)?;
        write_four(filter.tensor.sizes(), [k, c, h, w])
    };
    cudnnGetFilterNdDescriptor(
        filter: FilterDesc, requested: i32, data_type: Out<cudnnDataType_t>,
        format: Out<cudnnTensorFormat_t>, rank: Out<i32>, sizes: Out<i32>,
    ) => {
        let filter = filter.get()?;
        data_type.write(filter.tensor.data_type)?;
        format.write(filter.format)?;
        rank.write(filter.tensor.rank() as i32)?;
        let mut padded = filter.tensor.sizes().to_vec();
        padded.resize(MAX_RANK, 0);
        // SAFETY: the array has `requested` elements.
        unsafe { write_array(sizes, narrowed(&padded, requested)) }
    };
    cudnnGetFilterSizeInBytes(filter: FilterDesc, size: Out<usize>) =>
        size.write(filter.get()?.tensor.span_in_bytes() as usize);
}
