//! PyTorch's rules for the type and the shape of a result.

use forebay_core::{DType, Spec};

use crate::kernels::strided::Scalar;

/// An operand as type promotion sees it: an array, or a plain number.
#[derive(Clone, Copy)]
pub(super) enum OperandType<'a> {
    Array(&'a Spec),
    Number(Scalar),
}

/// Ranks a dtype's category: booleans are 0, integers 1 and floats 2.
fn category(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

fn is_signed(dtype: DType) -> bool {
    !matches!(dtype, DType::U8 | DType::U16 | DType::U32)
}

/// Whether `number` is in the range of `dtype`.
pub(super) fn can_hold(dtype: DType, number: i64) -> bool {
    let above = i128::from(number) >> (8 * dtype.size() - usize::from(is_signed(dtype)));
    dtype.is_float() || above == 0 || (above == -1 && is_signed(dtype))
}

/// The dtype of the higher category. Within one category, the smallest dtype that holds the values of both.
pub(super) fn promote_types(a: DType, b: DType) -> DType {
    let contains = |wide: DType, narrow: DType| {
        wide == narrow || (wide.size() > narrow.size() && (is_signed(wide) || !is_signed(narrow)))
    };
    if category(a) != category(b) {
        return if category(a) > category(b) { a } else { b };
    }
    let mut candidates = DType::ALL.iter().copied().filter(|&dtype| category(dtype) == category(a));
    candidates.find(|&dtype| contains(dtype, a) && contains(dtype, b)).unwrap_or(a)
}

/// The dtype of a result. Arrays with axes decide it. Arrays without axes, and after them plain numbers,
/// count only if they are of a higher category.
pub(super) fn result_type(operands: &[OperandType<'_>]) -> DType {
    let mut ranks = [None; 3];
    for operand in operands {
        let (rank, dtype) = match *operand {
            OperandType::Array(spec) => (usize::from(spec.ndim == 0), spec.dtype),
            OperandType::Number(Scalar::Bool(_)) => (2, DType::Bool),
            OperandType::Number(Scalar::Int(_)) => (2, DType::I64),
            OperandType::Number(Scalar::Float(_)) => (2, DType::F32),
        };
        ranks[rank] = Some(ranks[rank].map_or(dtype, |other| promote_types(other, dtype)));
    }
    let strongest_first = ranks.into_iter().flatten();
    strongest_first
        .reduce(|strong, weak| if category(weak) > category(strong) { weak } else { strong })
        .unwrap_or(DType::F32)
}

/// The type of a broadcast result of `dtype`. It has the layout and memory order of the input with most axes.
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
