//! A fixed array.

use forebay_core::{DType, Element, Input, Placement, Result, Schema, Shapes, Spec, TensorList};
use serde::{Deserialize, Serialize};

use crate::op::{Exec, SimpleOperator};

/// The same array for every sample. It takes no inputs, and is made on the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constant {
    #[serde(with = "crate::op::as_text")]
    dtype: DType,
    shape: Vec<usize>,
    /// Little-endian, in C order.
    #[serde(with = "hex")]
    data: Vec<u8>,
}

impl Constant {
    /// An array of `shape`, with its elements in C order.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, elements: &[T]) -> Self {
        Self { dtype: T::DTYPE, shape: shape.into(), data: bytemuck::cast_slice(elements).to_vec() }
    }
}

impl SimpleOperator for Constant {
    const NAMES: &[&str] = &["constant"];

    fn schema(&self) -> Schema {
        Schema::new(Placement::Host, [])
    }

    fn check(&self, _: &[&Spec]) -> Result<Spec, String> {
        let bytes = self
            .shape
            .iter()
            .try_fold(self.dtype.size(), |bytes, &len| bytes.checked_mul(len).filter(|_| len < 1 << 31));
        if bytes != Some(self.data.len()) {
            return Err(format!(
                "{} bytes are no {} array of shape {:?}",
                self.data.len(),
                self.dtype,
                self.shape
            ));
        }
        Ok(Spec::new(self.dtype, self.shape.len()))
    }

    fn run(&self, exec: &mut Exec<'_>, _: &[Input]) -> Result<TensorList> {
        let mut output = exec.output(Shapes::uniform(exec.context.rows(), &self.shape))?;
        output.samples_mut()?.into_iter().for_each(|sample| sample.copy_from_slice(&self.data));
        Ok(output.finish())
    }
}
