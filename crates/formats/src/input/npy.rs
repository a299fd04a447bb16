//! NumPy's .npy files of plain numbers.

use std::io;

use npyz::{DType, NpyFile, Order, TypeChar};

use crate::Problem;

/// NumPy's own bound. Its header is a Python literal, which is parsed by recursion.
const MAX_HEADER: usize = 10_000;

/// An array of any integer or floating type, row after row.
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// Reads an array of at most `limit` numbers in one or two dimensions.
pub fn read(bytes: &[u8], limit: usize) -> Result<Array, Problem> {
    let invalid =
        |why: &str| Problem::Invalid(format!("the .npy file {why}: save it again with numpy.save"));
    if !has_plain_header(bytes) {
        return Err(invalid("is not an array of plain numbers in one or two dimensions"));
    }
    let file = NpyFile::new(bytes).map_err(|_| invalid("has a damaged header"))?;
    let shape: Vec<usize> = file.shape().iter().map(|length| *length as usize).collect();
    crate::limits::check(shape.iter().product(), limit, "numbers in an array")?;
    let is_by_column = file.order() == Order::Fortran;
    let values = numbers(file).ok_or_else(|| invalid("holds neither integers nor floats"))?;
    let mut values = values.map_err(|_| invalid("is cut short"))?;
    if let (true, &[rows, columns]) = (is_by_column, shape.as_slice()) {
        values = (0..values.len()).map(|at| values[at % columns * rows + at / columns]).collect();
    }
    Ok(Array { shape, values })
}

/// Whether the header is short and flat, and its lengths too small to overflow a product.
fn has_plain_header(bytes: &[u8]) -> bool {
    let (start, length) = match bytes.get(6..12) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return false,
    };
    let header = bytes[start..].get(..length as usize).filter(|it| it.len() <= MAX_HEADER);
    let flat = super::pattern!(
        r#"^\{(\s*['"]\w+['"]\s*:\s*(['"][<>|=]?[a-zA-Z][0-9]{0,2}['"]|True|False|\(\s*([0-9]{1,9}\s*,?\s*)?(,\s*[0-9]{1,9}\s*,?\s*)?\))\s*,?){3}\s*\}\s*$"#
    );
    header.and_then(|header| str::from_utf8(header).ok()).is_some_and(|it| flat.is_match(it))
}

fn numbers(file: NpyFile<&[u8]>) -> Option<io::Result<Vec<f64>>> {
    macro_rules! widened {
        ($number:ty) => {
            Some(file.data::<$number>().ok()?.map(|it| it.map(|number| number as f64)).collect())
        };
    }
    let DType::Plain(kind) = file.dtype() else { return None };
    match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => Some(file.data::<f64>().ok()?.collect()),
        (TypeChar::Float, 4) => widened!(f32),
        (TypeChar::Int, 8) => widened!(i64),
        (TypeChar::Int, 4) => widened!(i32),
        (TypeChar::Int, 2) => widened!(i16),
        (TypeChar::Int, 1) => widened!(i8),
        (TypeChar::Uint, 8) => widened!(u64),
        (TypeChar::Uint, 4) => widened!(u32),
        (TypeChar::Uint, 2) => widened!(u16),
        (TypeChar::Uint, 1) => widened!(u8),
        _ => None,
    }
}
