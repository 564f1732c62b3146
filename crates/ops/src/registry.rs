//! Operators by name, for front ends and stored graphs.

use std::sync::Arc;

use forebay_core::{Error, Operator, Result, Rewrite};

use crate::image::{FuseImageSteps, Step};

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

/// Builds the operator called `name` from its attributes, a JSON object.
pub fn operator(name: &str, attributes: &str) -> Result<Arc<dyn Operator>> {
    let invalid = |error: serde_json::Error| Error::Graph(format!("{name}: {error}"));
    let attributes: serde_json::Value = serde_json::from_str(attributes).map_err(invalid)?;
    let step: Step = serde_json::from_value(serde_json::json!({ name: attributes })).map_err(invalid)?;
    Ok(step.into_operator())
}

/// The rewrites that the planner should try.
pub fn rewrites() -> Vec<Arc<dyn Rewrite>> {
    vec![Arc::new(FuseImageSteps)]
}

/// Stores a [`DType`](forebay_core::DType) as its name.
pub(crate) mod dtype_name {
    use forebay_core::DType;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(dtype.name())
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<DType, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
