//! Compares a buffer with its recording.

use half::{bf16, f16};

use super::by_value::Value;
use super::case::Element;

/// The first element of `got` that does not match `want`, as its index and both values.
pub(super) fn first_difference(
    element: Element,
    got: &[u8],
    want: &[u8],
    tolerance: f64,
) -> Option<(usize, String, String)> {
    if got == want {
        return None;
    }
    match (decode(element, got), decode(element, want)) {
        (Values::Floats(got), Values::Floats(want)) => {
            let finite = want.iter().filter(|w| w.is_finite());
            let slack = tolerance * finite.fold(1.0, |most: f64, w| most.max(w.abs()));
            let matches =
                |g: f64, w: f64| g == w || (g - w).abs() <= slack || (g.is_nan() && w.is_nan());
            let index = got.iter().zip(&want).position(|(&g, &w)| !matches(g, w))?;
            Some((index, got[index].to_string(), want[index].to_string()))
        }
        (Values::Integers(got), Values::Integers(want)) => {
            let index = got.iter().zip(&want).position(|(g, w)| g != w)?;
            Some((index, got[index].to_string(), want[index].to_string()))
        }
        _ => unreachable!("one element type decodes one way"),
    }
}

/// Whether a function's result matches its recording, by the rule for buffers.
pub(super) fn same_value(got: &Value, want: &Value, tolerance: f64) -> bool {
    let bytes = |v: &Value| v.parts().into_iter().flat_map(f64::to_le_bytes).collect::<Vec<_>>();
    match (got, want) {
        (Value::Text(got), Value::Text(want)) => got == want,
        (Value::I32(got), Value::I32(want)) => got == want,
        _ => first_difference(Element::F64, &bytes(got), &bytes(want), tolerance).is_none(),
    }
}

enum Values {
    Floats(Vec<f64>),
    Integers(Vec<i64>),
}

/// Complex numbers count as two elements.
fn decode(element: Element, bytes: &[u8]) -> Values {
    fn each<const N: usize, T>(bytes: &[u8], convert: fn([u8; N]) -> T) -> Vec<T> {
        bytes.as_chunks().0.iter().copied().map(convert).collect()
    }
    use Values::{Floats, Integers};
    match element {
        Element::F16 => Floats(each(bytes, |b| f16::from_le_bytes(b).into())),
        Element::Bf16 => Floats(each(bytes, |b| bf16::from_le_bytes(b).into())),
        Element::F32 | Element::C32 => Floats(each(bytes, |b| f32::from_le_bytes(b).into())),
        Element::F64 | Element::C64 => Floats(each(bytes, f64::from_le_bytes)),
        Element::I8 => Integers(each(bytes, |b| i8::from_le_bytes(b).into())),
        Element::U8 => Integers(each(bytes, |b| u8::from_le_bytes(b).into())),
        Element::I32 => Integers(each(bytes, |b| i32::from_le_bytes(b).into())),
        Element::U32 => Integers(each(bytes, |b| u32::from_le_bytes(b).into())),
        Element::I64 | Element::Ptr => Integers(each(bytes, i64::from_le_bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differs_at(got: &[f32], want: &[f32]) -> Option<usize> {
        let bytes = |v: &[f32]| v.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>();
        first_difference(Element::F32, &bytes(got), &bytes(want), 0.01).map(|found| found.0)
    }

    #[test]
    fn slack_grows_with_the_largest_finite_value() {
        assert_eq!(differs_at(&[0.5, 100.0], &[0.0, 100.0]), None);
        assert_eq!(differs_at(&[0.5, 1.0], &[0.0, 1.0]), Some(0));
        assert_eq!(differs_at(&[f32::INFINITY, 0.5], &[f32::INFINITY, 0.0]), Some(1));
    }

    #[test]
    fn nan_matches_only_nan() {
        assert_eq!(differs_at(&[-f32::NAN], &[f32::NAN]), None);
        assert_eq!(differs_at(&[f32::NAN], &[1.0]), Some(0));
        assert_eq!(differs_at(&[1.0], &[f32::NAN]), Some(0));
    }

    #[test]
    fn integers_have_no_slack() {
        let found = first_difference(Element::I8, &[1, 0xff], &[1, 0xfe], 100.0);
        assert_eq!(found, Some((1, "-1".into(), "-2".into())));
    }
}
