//! Declaring an operator once, for Rust, for stored pipelines and for Python.

use super::arg::Arg;

// These are all `Arg` to Rust. The name tells `cargo xtask operators` what the Python parameter takes.

/// One number.
pub(crate) type Number = Arg;
/// One number or several.
pub(crate) type Numbers = Arg;
/// As [`Numbers`], where Python's `None` stands for no numbers.
pub(crate) type OptionalNumbers = Arg;
/// Points, which Python may give as pairs, or `None`.
pub(crate) type Points = Arg;
/// A level, or one for each channel. In Python it may be a dict that also sets the field `mask_fill`.
pub(crate) type Fill = Arg;

/// What [`operator!`] implements.
pub(crate) trait Declared: serde::Serialize + serde::de::DeserializeOwned {
    /// The name in Python, in plans and in stored pipelines.
    const NAME: &str;

    /// The fields that are [`Arg`]s, and so may come from the graph.
    fn args(&self) -> Vec<&Arg>;
}

/// Declares an operator's name, documentation, fields and defaults:
///
/// ```text
/// operator! {
///     /// Inverts the levels from `threshold` up.
///     #[python(key)]
///     Solarize = solarize(threshold: Number) {
///         /// The probability that a sample is changed.
///         #[python(keyword)]
///         p: Number = 1.0,
///     }
/// }
/// ```
///
/// The fields in parentheses are the parameters of `new`; without any, the struct is `Default`. Each field
/// in braces has a setter, and a stored pipeline may leave it out.
///
/// A field's type is one of the aliases above, `bool`, `Interpolation`, or an enum that is declared beside the
/// operator and that serde writes in lower case. A default is a number, a ratio, an array of those, a bool, a
/// variant, or `Arg::NONE` for an argument that is left out.
///
/// `#[python(..)]` shapes the Python function that `cargo xtask operators` generates:
///
/// | On | Word | Effect |
/// |---|---|---|
/// | the operator | `key` | Adds the parameter `key`. Every operator that draws has it |
/// | | `antialias` | Adds torchvision's parameter `antialias` |
/// | | `by_hand` | No function is generated |
/// | a field | `keyword` | The parameter is keyword-only |
/// | | `none` | Its default is written `None`, as in torchvision |
/// | | `hidden` | It has no parameter |
macro_rules! operator {
    (@new $name:ident() $($option:ident: $default:expr,)*) => {
        impl Default for $name {
            fn default() -> Self {
                Self { $($option: $default.into(),)* }
            }
        }
    };
    (@new $name:ident($($given:ident: $given_type:ty),+) $($option:ident: $default:expr,)*) => {
        impl $name {
            /// The operator, with the defaults of its other arguments.
            #[allow(dead_code, reason = "private operators are only built from their attributes")]
            pub fn new($($given: impl Into<$given_type>),+) -> Self {
                Self { $($given: $given.into(),)+ $($option: $default.into(),)* }
            }
        }
    };
    (
        $(#[doc = $doc:literal])+
        $(#[python($($_operator_word:ident),+)])?
        $name:ident = $function:ident($($given:ident: $given_type:ty),*) {
            $(
                $(#[doc = $option_doc:literal])+
                $(#[python($($_field_word:ident),+)])?
                $option:ident: $option_type:ty = $default:expr,
            )*
        }
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, serde::Serialize)]
        #[non_exhaustive]
        pub struct $name {
            $($given: $given_type,)*
            $($option: $option_type,)*
        }

        $crate::op::declare::operator!(@new $name($($given: $given_type),*) $($option: $default,)*);

        impl $name {
            $(
                $(#[doc = $option_doc])+
                #[doc = concat!("\n\nThe default is `", stringify!($default), "`.")]
                #[must_use]
                pub fn $option(mut self, $option: impl Into<$option_type>) -> Self {
                    self.$option = $option.into();
                    self
                }
            )*
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                #[serde(deny_unknown_fields)]
                struct Attributes {
                    $($given: $given_type,)*
                    $($option: Option<$option_type>,)*
                }
                let Attributes { $($given,)* $($option,)* } = Attributes::deserialize(deserializer)?;
                Ok(Self { $($given,)* $($option: $option.unwrap_or_else(|| $default.into()),)* })
            }
        }

        impl $crate::op::declare::Declared for $name {
            const NAME: &str = stringify!($function);

            fn args(&self) -> Vec<&$crate::op::arg::Arg> {
                let fields: &[&dyn std::any::Any] = &[$(&self.$given,)* $(&self.$option,)*];
                fields.iter().filter_map(|&field| field.downcast_ref()).collect()
            }
        }
    };
}
pub(crate) use operator;
