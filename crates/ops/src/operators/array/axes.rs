//! Checks on the types and axes of arrays, which several operators share.

use forebay_core::Spec;

pub(super) fn numeric(spec: &Spec) -> Result<&Spec, String> {
    if spec.is_numeric() { Ok(spec) } else { Err(format!("it takes numbers, not {spec}")) }
}

/// The axis that `dim` names among `ndim` axes. A negative `dim` counts from the end.
pub(super) fn axis(dim: i64, ndim: usize) -> Result<usize, String> {
    let axis = if dim < 0 { dim + ndim as i64 } else { dim };
    let valid = (0..ndim as i64).contains(&axis);
    valid
        .then_some(axis as usize)
        .ok_or_else(|| format!("there is no dim {dim} among the {ndim} of one sample"))
}

/// The axes of the height, width and channels of an image or a clip. Without a layout, floats have their
/// channels before the height, and other dtypes last.
pub(super) fn image_axes(spec: &Spec) -> Result<[usize; 3], String> {
    let axes = match spec.layout.as_deref() {
        _ if !matches!(spec.ndim, 3 | 4) || !spec.is_numeric() => {
            return Err(format!("it takes an image, not {spec}"));
        }
        Some("HWC" | "THWC") => [0, 1, 2],
        Some("CHW" | "TCHW") => [1, 2, 0],
        Some("CTHW") => return Ok([2, 3, 0]),
        None if spec.dtype.is_float() => [1, 2, 0],
        None => [0, 1, 2],
        Some(_) => return Err(format!("it takes an HWC or a CHW image, or a clip of those, not {spec}")),
    };
    Ok(axes.map(|axis| axis + spec.ndim - 3))
}

/// The type of an array that has only these axes of `spec`. The axes keep their letters in the layout.
pub(super) fn with_axes(spec: &Spec, axes: &[usize]) -> Spec {
    let mut picked = Spec::new(spec.dtype, axes.len());
    let letters =
        spec.layout.as_ref().filter(|_| !axes.is_empty()).map(|layout| layout.chars().collect::<Vec<_>>());
    picked.layout = letters.map(|letters| axes.iter().map(|&axis| letters[axis]).collect());
    picked
}
