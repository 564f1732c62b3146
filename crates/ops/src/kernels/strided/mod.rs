//! What the kernels [`elementwise`](super::elementwise) and [`reduce`](super::reduce) share.
//!
//! All operators on arrays lower to those two kernels. A [`Sweep`] says which elements a kernel visits. Its
//! operands are strided, so broadcasting, slicing and permuting need no kernels of their own.
//!
//! The kernels compute in `i64`, `f32` or `f64`, which is called the compute type. They convert each element
//! as they load and store it, so one kernel serves all dtypes. WGSL computes 64-bit values in pairs of words,
//! so that no dtype depends on an adapter's features.

mod compute;
pub(super) mod elements;
mod limits;
mod scalar;
mod sweep;

pub(super) use self::compute::ComputeType;
pub(crate) use self::compute::Function;
pub(super) use self::limits::checked_chunks;
pub use self::scalar::Scalar;
pub(super) use self::sweep::OUTPUT;
pub(crate) use self::sweep::{Strided, Sweep};

/// The WGSL that both kernels share.
pub(super) static WGSL: &str = concat!(include_str!("compute.wgsl"), include_str!("sweep.wgsl"));

#[cfg(test)]
mod tests {
    use bytemuck::Contiguous;
    use forebay_core::DType;

    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        let source = [include_str!("compute.cuh"), include_str!("sweep.cuh")].concat();
        assert_mirrored::<sweep::Addressing>(&source);
        assert_mirrored::<Sweep>(&source);
        let squeezed: String = source.split_whitespace().collect();
        let functions = (0..).map_while(Function::from_integer).map(|function| format!("{function:?},"));
        assert!(squeezed.contains(&format!("enumFunction{{{}}}", functions.collect::<String>())));
        assert!(squeezed.contains(&format!(
            "enumDType{{{}",
            DType::ALL.iter().map(|dtype| format!("{dtype:?},")).collect::<String>()
        )));
    }
}
