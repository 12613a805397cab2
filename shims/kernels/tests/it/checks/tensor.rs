//! A batch of matrices, on the host and on the device, with poison in every gap.

use half::{bf16, f16};
use num_complex::Complex64;
use shimforge_kernels::{Matrix, Type, Vector};

use super::Gpu;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub row_major: bool,
    /// The leading dimension is rounded up to a multiple of this.
    pub ld_multiple: u64,
    /// Elements between neighbours along the contiguous direction. Only vectors may be negative.
    pub increment: i64,
    /// Elements before the first, which spoil the allocation's alignment.
    pub offset: u64,
    /// Whether the batch is reached through an array of pointers.
    pub indirect: bool,
}

impl Layout {
    pub(crate) const DENSE: Self =
        Self { row_major: false, ld_multiple: 1, increment: 1, offset: 0, indirect: false };
    pub(crate) const ALIGNED: Self = Self { ld_multiple: 16, ..Self::DENSE };
    pub(crate) const SKEWED: Self = Self { ld_multiple: 7, offset: 1, ..Self::DENSE };

    pub(crate) const fn by_rows(self, row_major: bool) -> Self {
        Self { row_major, ..self }
    }

    pub(crate) const fn spaced(increment: i64) -> Self {
        Self { increment, ..Self::DENSE }
    }
}

/// Shapes and indices are `[row, column, member]`.
#[derive(Clone)]
pub(crate) struct Tensor {
    pub element: Type,
    pub shape: [u64; 3],
    pub ld: u64,
    pub batch_stride: u64,
    layout: Layout,
    bytes: Vec<u8>,
    allocation: u64,
    table: u64,
}

impl Tensor {
    pub(crate) fn new(element: Type, shape: [u64; 3], layout: Layout) -> Self {
        let [rows, columns, batch] = shape.map(|size| size.max(1));
        let (inner, outer) = if layout.row_major { (columns, rows) } else { (rows, columns) };
        let line = (inner - 1) * layout.increment.unsigned_abs() + 1;
        let ld = line.next_multiple_of(layout.ld_multiple);
        let batch_stride = ld * outer + if layout.ld_multiple > 1 { ld } else { 0 };
        let elements = layout.offset + (batch - 1) * batch_stride + (outer - 1) * ld + line;
        let bytes = vec![0xff; (elements * element.size()) as usize];
        Self { element, shape, ld, batch_stride, layout, bytes, allocation: 0, table: 0 }
    }

    fn byte_range(&self, [row, column, member]: [u64; 3]) -> std::ops::Range<usize> {
        let layout = &self.layout;
        let (inner, outer) = if layout.row_major { (column, row) } else { (row, column) };
        let inner = if layout.increment < 0 { self.shape[0] - 1 - inner } else { inner };
        // Pointer arrays run backwards, so that treating one as a stride fails.
        let member = if layout.indirect { self.shape[2] - 1 - member } else { member };
        let within = inner * layout.increment.unsigned_abs() + outer * self.ld;
        let start = (layout.offset + member * self.batch_stride + within) * self.element.size();
        start as usize..(start + self.element.size()) as usize
    }

    pub(crate) fn for_each_index(&self, mut visit: impl FnMut([u64; 3])) {
        for member in 0..self.shape[2] {
            for column in 0..self.shape[1] {
                (0..self.shape[0]).for_each(|row| visit([row, column, member]));
            }
        }
    }

    pub(crate) fn fill(&mut self, mut value: impl FnMut([u64; 3]) -> Complex64) {
        let mut bytes = std::mem::take(&mut self.bytes);
        self.for_each_index(|at| encode(self.element, value(at), &mut bytes[self.byte_range(at)]));
        self.bytes = bytes;
    }

    /// Copies the host's contents to a new allocation on the device.
    pub(crate) fn upload(mut self, gpu: &mut dyn Gpu) -> Self {
        self.allocation = gpu.upload(self.bytes.clone());
        if self.layout.indirect {
            let step = self.batch_stride * self.element.size();
            let pointers = (0..self.shape[2]).rev().map(|member| self.address() + member * step);
            self.table = gpu.upload(pointers.flat_map(u64::to_le_bytes).collect());
        }
        self
    }

    pub(crate) fn address(&self) -> u64 {
        self.allocation + self.layout.offset * self.element.size()
    }

    pub(crate) fn matrix(&self) -> Matrix {
        let Layout { increment, indirect, row_major, .. } = self.layout;
        let address = if indirect { self.table } else { self.address() };
        let matrix = Matrix::with_strides(address, self.element, increment, self.ld as i64);
        let matrix = if row_major { matrix.transposed() } else { matrix };
        if indirect { matrix.indirect() } else { matrix.strided(self.batch_stride as i64) }
    }

    pub(crate) fn vector(&self) -> Vector {
        let Layout { increment, indirect, .. } = self.layout;
        let address = if indirect { self.table } else { self.address() };
        let vector = Vector::new(address, self.element, increment);
        if indirect { vector.indirect() } else { vector.strided(self.batch_stride as i64) }
    }

    /// The host's copy of an element.
    pub(crate) fn get(&self, index: [u64; 3]) -> Complex64 {
        decode(self.element, &self.bytes[self.byte_range(index)])
    }

    /// What the device holds now. It panics if a gap was written.
    pub(crate) fn fetch(&self, gpu: &mut dyn Gpu, what: &str) -> Self {
        let fetched = Self { bytes: gpu.download(self.allocation), ..self.clone() };
        let mut gaps = fetched.bytes.clone();
        self.for_each_index(|index| gaps[self.byte_range(index)].fill(0xff));
        assert!(gaps == vec![0xff; gaps.len()], "{what}: a gap between elements was written");
        fetched
    }

    /// `model` gives an element's exact value, and the error allowed before it is rounded.
    pub(crate) fn expect(
        &self,
        gpu: &mut dyn Gpu,
        what: &str,
        mut model: impl FnMut([u64; 3]) -> (Complex64, f64),
    ) {
        let fetched = self.fetch(gpu, what);
        self.for_each_index(|index| {
            let (mut want, error) = model(index);
            let rounding = match self.element {
                Type::I8 => {
                    want.re = want.re.clamp(-128.0, 127.0);
                    0.5
                }
                Type::I32 => 0.0,
                Type::F16 => epsilon(Type::F16) * want.re.abs().max(f16::MIN_POSITIVE.to_f64()),
                element => epsilon(element) * want.l1_norm(),
            };
            let got = fetched.get(index);
            let close = (got - want).l1_norm() <= error + rounding;
            assert!(close, "{what}: {index:?} is {got}, expected {want} ± {:e}", error + rounding);
        });
    }
}

/// The relative error of rounding to nearest.
pub(crate) fn epsilon(element: Type) -> f64 {
    match element {
        Type::F16 => 1.0 / 2048.0,
        Type::BF16 => 1.0 / 256.0,
        Type::F64 | Type::C64 => f64::EPSILON / 2.0,
        Type::I32 => 0.0,
        Type::F32 | Type::C32 | Type::I8 | Type::C8 => f64::from(f32::EPSILON) / 2.0,
    }
}

/// The type in which a result of this type is scaled.
pub(crate) fn scale_type(element: Type) -> Type {
    if element.size() < 4 { Type::F32 } else { element }
}

/// The type of each half of a complex type.
pub(crate) fn part(element: Type) -> Option<Type> {
    match element {
        Type::C8 => Some(Type::I8),
        Type::C32 => Some(Type::F32),
        Type::C64 => Some(Type::F64),
        _ => None,
    }
}

fn encode(element: Type, value: Complex64, into: &mut [u8]) {
    if let Some(part) = part(element) {
        let (re, im) = into.split_at_mut(part.size() as usize);
        encode(part, value.re.into(), re);
        return encode(part, value.im.into(), im);
    }
    match element {
        Type::F16 => into.copy_from_slice(&f16::from_f64(value.re).to_le_bytes()),
        Type::BF16 => into.copy_from_slice(&bf16::from_f64(value.re).to_le_bytes()),
        Type::F32 => into.copy_from_slice(&(value.re as f32).to_le_bytes()),
        Type::I8 => into[0] = value.re.floor() as i8 as u8,
        Type::I32 => into.copy_from_slice(&(value.re as i32).to_le_bytes()),
        _ => into.copy_from_slice(&value.re.to_le_bytes()),
    }
}

fn decode(element: Type, bytes: &[u8]) -> Complex64 {
    if let Some(part) = part(element) {
        let (re, im) = bytes.split_at(part.size() as usize);
        return Complex64::new(decode(part, re).re, decode(part, im).re);
    }
    let re = match (element, bytes) {
        (Type::I8, &[a]) => f64::from(a as i8),
        (Type::F16, &[a, b]) => f16::from_le_bytes([a, b]).to_f64(),
        (Type::BF16, &[a, b]) => bf16::from_le_bytes([a, b]).to_f64(),
        (Type::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
        (Type::I32, &[a, b, c, d]) => i32::from_le_bytes([a, b, c, d]).into(),
        _ => f64::from_le_bytes(bytes.try_into().expect("an f64 has 8 bytes")),
    };
    Complex64::new(re, 0.0)
}
