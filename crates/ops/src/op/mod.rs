//! What every operator is built from.

pub(crate) mod arg;
pub(crate) mod as_text;
pub(crate) mod declare;
mod exec;
mod simple;
pub(crate) mod workers;

use std::sync::Arc;

use forebay_core::Operator;

pub(crate) use self::exec::{Exec, MAX_SAMPLE};
pub(crate) use self::simple::{SimpleOperator, as_simple, simple};

/// A description of an operator, such as [`Resize`](crate::Resize), or an operator itself.
pub trait IntoOperator {
    /// The operator to add to a graph.
    fn into_operator(self) -> Arc<dyn Operator>;
}

impl<T: Operator> IntoOperator for T {
    fn into_operator(self) -> Arc<dyn Operator> {
        Arc::new(self)
    }
}
