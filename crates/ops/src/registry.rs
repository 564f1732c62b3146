//! Operators by name, for front ends and stored graphs.

use std::any::Any;
use std::sync::Arc;

use forebay_core::{
    Context, Error, Input, Operator, Result, Rewrite, Schema, Spec, Stream, TensorList, unknown_name,
};
use serde::de::DeserializeOwned;

use crate::annotations::*;
use crate::general::*;
use crate::image::{FuseImageSteps, Step};
use crate::strided::On;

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

/// Makes a [`General`] an operator.
struct Adapter<T>(T);

/// The description of an operator, if it is a `T`.
pub(crate) fn general<T: General>(operator: &dyn Operator) -> Option<&T> {
    (operator as &dyn Any).downcast_ref::<Adapter<T>>().map(|adapter| &adapter.0)
}

impl<T: General> Operator for Adapter<T> {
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
        Ok(vec![self.0.run(&mut On { context, stream: None }, inputs)?])
    }

    fn run_gpu(
        &self,
        context: &Context<'_>,
        inputs: &[Input],
        stream: &mut Stream,
    ) -> Result<Vec<TensorList>> {
        Ok(vec![self.0.run(&mut On { context, stream: Some(stream) }, inputs)?])
    }
}

/// Builds an operator from its name and its attributes.
type Build = fn(&str, &str) -> serde_json::Result<Arc<dyn Operator>>;

fn from_attributes<T: DeserializeOwned + IntoOperator>(
    _: &str,
    attributes: &str,
) -> serde_json::Result<Arc<dyn Operator>> {
    serde_json::from_str(attributes).map(T::into_operator)
}

macro_rules! general_operators {
    ($($operator:ident: $names:expr,)*) => {
        $(impl IntoOperator for $operator {
            fn into_operator(self) -> Arc<dyn Operator> {
                Arc::new(Adapter(self))
            }
        })*

        const OPERATORS: &[(&[&str], Build)] =
            &[(Step::NAMES, Step::build), $(($names, from_attributes::<$operator>),)*];
    };
}

general_operators! {
    Along: &["along"],
    Annotate: &["annotate"],
    Binary: BinaryOp::NAMES,
    Cast: &["astype"],
    Cat: &["cat"],
    Constant: &["constant"],
    Contiguous: &["contiguous"],
    CutMix: &["cutmix"],
    Index: &["index"],
    KeepBoxes: &["keep_boxes"],
    SameSize: &["same_size"],
    MixLabels: &["mix_labels"],
    MixUp: &["mixup"],
    OneHot: &["one_hot"],
    PeekImageShape: &["peek_image_shape"],
    Permute: &["permute"],
    Random: Random::NAMES,
    RandomErasing: &["random_erasing"],
    RandomIouCrop: &["random_iou_crop"],
    Reduce: ReduceOp::NAMES,
    Reshape: &["reshape"],
    SanitizeBoundingBoxes: &["sanitize_bounding_boxes"],
    Shape: &["shape"],
    Squeeze: &["squeeze"],
    Stack: &["stack"],
    Take: &["take"],
    Unary: UnaryOp::NAMES,
    Unsqueeze: &["unsqueeze"],
    Where: &["where"],
}

/// The names that [`operator`] takes.
#[doc(hidden)]
pub fn operator_names<'a>() -> impl Iterator<Item = &'a str> {
    OPERATORS.iter().flat_map(|(names, _)| *names).copied()
}

/// Builds the operator called `name` from its attributes, a JSON object.
#[doc(hidden)]
pub fn operator(name: &str, attributes: &str) -> Result<Arc<dyn Operator>> {
    let Some((_, build)) = OPERATORS.iter().find(|(names, _)| names.contains(&name)) else {
        return Err(Error::Graph(unknown_name("operator", name, operator_names())));
    };
    match build(name, attributes) {
        Ok(operator) if operator.name() == name => Ok(operator),
        Ok(operator) => Err(Error::Graph(format!("{name}: the attributes are those of {}", operator.name()))),
        Err(error) => Err(Error::Graph(format!("{name}: the attributes are wrong: {error}"))),
    }
}

/// The rewrites that the planner should try.
#[doc(hidden)]
pub fn rewrites() -> Vec<Arc<dyn Rewrite>> {
    vec![Arc::new(FuseImageSteps)]
}

/// Stores a value as the text that it prints and parses.
pub(crate) mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>, T: FromStr<Err: Display>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
