//! PyTorch's rules for the type and the shape of a result.

use forebay_core::{DType, Spec};

use crate::kernels::elementwise::Scalar;

/// What takes part in promotion: an array, or a bare number.
#[derive(Clone, Copy)]
pub(super) enum Typed<'a> {
    Array(&'a Spec),
    Number(Scalar),
}

/// Booleans, integers, floats.
fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

fn is_signed(dtype: DType) -> bool {
    !matches!(dtype, DType::U8 | DType::U16 | DType::U32)
}

/// Whether `number` is in the range of `dtype`.
pub(super) fn holds(dtype: DType, number: i64) -> bool {
    let above = i128::from(number) >> (8 * dtype.size() - usize::from(is_signed(dtype)));
    dtype.is_float() || above == 0 || (above == -1 && is_signed(dtype))
}

/// The smallest type of the higher kind that holds both.
pub(super) fn join(a: DType, b: DType) -> DType {
    let holds = |wide: DType, narrow: DType| {
        wide == narrow || (wide.size() > narrow.size() && (is_signed(wide) || !is_signed(narrow)))
    };
    if kind(a) != kind(b) {
        return if kind(a) > kind(b) { a } else { b };
    }
    let mut candidates = DType::ALL.iter().copied().filter(|&dtype| kind(dtype) == kind(a));
    candidates.find(|&dtype| holds(dtype, a) && holds(dtype, b)).unwrap_or(a)
}

/// Arrays with axes decide the type. Arrays without, and then bare numbers, count only where they
/// are of a higher kind.
pub(super) fn result_type(operands: &[Typed<'_>]) -> DType {
    let mut ranks = [None; 3];
    for operand in operands {
        let (rank, dtype) = match *operand {
            Typed::Array(spec) => (usize::from(spec.ndim == 0), spec.dtype),
            Typed::Number(Scalar::Bool(_)) => (2, DType::Bool),
            Typed::Number(Scalar::Int(_)) => (2, DType::I64),
            Typed::Number(Scalar::Float(_)) => (2, DType::F32),
        };
        ranks[rank] = Some(ranks[rank].map_or(dtype, |other| join(other, dtype)));
    }
    let strongest_first = ranks.into_iter().flatten();
    strongest_first
        .reduce(|strong, weak| if kind(weak) > kind(strong) { weak } else { strong })
        .unwrap_or(DType::F32)
}

/// A result of `dtype` with the axes, and their order in memory, of the input that has most.
pub(super) fn broadcast_spec(inputs: &[&Spec], dtype: DType) -> Spec {
    let widest = inputs.iter().rev().max_by_key(|spec| (spec.ndim, spec.layout.is_some()));
    let mut spec = widest.map_or(Spec::new(dtype, 0), |&spec| spec.clone());
    spec.dtype = dtype;
    spec
}

pub(super) fn broadcast_shape<'a>(
    shapes: impl Iterator<Item = &'a [usize]> + Clone,
    ndim: usize,
) -> Result<Vec<usize>, String> {
    let mut result = vec![1; ndim];
    for shape in shapes.clone() {
        for (len, &own) in result.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, own)| **own != 1) {
            if *len != 1 && *len != own {
                let shapes: Vec<_> = shapes.map(|shape| format!("{shape:?}")).collect();
                return Err(format!("the shapes {} do not broadcast", shapes.join(" and ")));
            }
            *len = own;
        }
    }
    Ok(result)
}
