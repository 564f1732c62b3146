//! Operators with one output and one implementation for the CPU and the GPU.

use std::any::Any;
use std::sync::Arc;

use forebay_core::{Context, Input, Operator, Result, Schema, Spec, Stream, TensorList};

use super::exec::Exec;

/// An operator with one output, whose host code is the same on the CPU and on the GPU. Its serialized
/// fields are its stored attributes. The methods are those of [`Operator`].
pub(crate) trait SimpleOperator: serde::Serialize + Send + Sync + 'static {
    /// Every name that the type goes by. Most have one; `Binary` has one for each function.
    const NAMES: &[&str];

    fn name(&self) -> &'static str {
        Self::NAMES[0]
    }

    fn schema(&self) -> Schema;
    fn check(&self, inputs: &[&Spec]) -> Result<Spec, String>;
    fn run(&self, exec: &mut Exec<'_>, inputs: &[Input]) -> Result<TensorList>;
}

/// Makes a [`SimpleOperator`] an [`Operator`].
pub(crate) fn simple(operator: impl SimpleOperator) -> Arc<dyn Operator> {
    Arc::new(Adapter(operator))
}

/// The `T` that [`simple`] made this operator from, if any.
pub(crate) fn as_simple<T: SimpleOperator>(operator: &dyn Operator) -> Option<&T> {
    (operator as &dyn Any).downcast_ref::<Adapter<T>>().map(|adapter| &adapter.0)
}

struct Adapter<T>(T);

impl<T: SimpleOperator> Operator for Adapter<T> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema(&self) -> Schema {
        self.0.schema()
    }

    fn check(&self, inputs: &[&Spec]) -> Result<Vec<Spec>, String> {
        Ok(vec![self.0.check(inputs)?])
    }

    fn attributes(&self) -> Option<String> {
        serde_json::to_string(&self.0).ok()
    }

    fn run_host(&self, context: &Context<'_>, inputs: &[Input]) -> Result<Vec<TensorList>> {
        Ok(vec![self.0.run(&mut Exec { context, stream: None }, inputs)?])
    }

    fn run_gpu(
        &self,
        context: &Context<'_>,
        inputs: &[Input],
        stream: &mut Stream,
    ) -> Result<Vec<TensorList>> {
        Ok(vec![self.0.run(&mut Exec { context, stream: Some(stream) }, inputs)?])
    }
}
