//! A number of any element type.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

/// A complex number. `num_complex` would not do: there, an infinite real times a real has a NaN
/// imaginary part, which the next multiplication would carry into a real result.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Value {
    pub re: f64,
    pub im: f64,
}

impl Value {
    pub(crate) const ZERO: Self = Self::real(0.0);
    pub(crate) const ONE: Self = Self::real(1.0);

    pub(crate) const fn real(re: f64) -> Self {
        Self { re, im: 0.0 }
    }

    pub(crate) fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    pub(crate) fn real_part(self) -> Self {
        Self::real(self.re)
    }

    pub(crate) fn conj(self) -> Self {
        Self { re: self.re, im: 0.0 - self.im }
    }

    pub(crate) fn conj_if(self, condition: bool) -> Self {
        if condition { self.conj() } else { self }
    }

    pub(crate) fn abs(self) -> f64 {
        self.re.hypot(self.im)
    }

    /// |re| + |im|, which BLAS uses in place of the modulus for sums and pivots.
    pub(crate) fn abs1(self) -> f64 {
        self.re.abs() + self.im.abs()
    }

    pub(crate) fn abs_squared(self) -> f64 {
        self.re * self.re + self.im * self.im
    }

    /// `self * other`, except that zero times NaN is zero: BLAS does not read an operand whose
    /// factor is zero.
    pub(crate) fn scales(self, other: Self) -> Self {
        if self.is_zero() { Self::ZERO } else { self * other }
    }
}

impl Add for Value {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Value {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Neg for Value {
    type Output = Self;

    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl Mul for Value {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        if self.im == 0.0 && other.im == 0.0 {
            return Self::real(self.re * other.re);
        }
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

impl Div for Value {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        if other.im == 0.0 {
            let im = if self.im == 0.0 { 0.0 } else { self.im / other.re };
            return Self { re: self.re / other.re, im };
        }
        // Dividing by the modulus twice keeps its square from overflowing.
        let modulus = Self::real(other.abs());
        self / modulus * (other.conj() / modulus)
    }
}

impl AddAssign for Value {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Value {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
