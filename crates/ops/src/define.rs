//! Defining an operator's attributes once, for its constructor, its setters and its stored form.

/// Makes a struct whose `new` takes the fields in parentheses, or that is `Default` if there are none.
/// Those in braces have a default and a setter.
/// So do those in brackets, which a stored pipeline may leave out.
macro_rules! attributes {
    (@new $name:ident() $($option:ident: $default:expr,)*) => {
        impl Default for $name {
            fn default() -> Self {
                Self { $($option: $default,)* }
            }
        }
    };
    (@new $name:ident($($given:ident: $given_type:ty),+) $($option:ident: $default:expr,)*) => {
        impl $name {
            /// The operator, with the defaults of its other arguments.
            pub fn new($($given: impl Into<$given_type>),+) -> Self {
                Self { $($given: $given.into(),)+ $($option: $default,)* }
            }
        }
    };
    (
        $(#[$doc:meta])*
        $name:ident($($given:ident: $given_type:ty),*) {
            $($(#[$option_doc:meta])* $option:ident: $option_type:ty = $default:expr,)*
        }
        $([$(#[$spare_doc:meta])* $spare:ident: $spare_type:ty])*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $($given: $given_type,)*
            $($option: $option_type,)*
            $(#[serde(default)] $spare: $spare_type,)*
        }

        $crate::define::attributes!(@new $name($($given: $given_type),*) $($option: $default.into(),)* $($spare: Default::default(),)*);

        impl $name {
            $(
                $(#[$option_doc])*
                #[must_use]
                #[allow(clippy::needless_update)]
                pub fn $option(self, $option: impl Into<$option_type>) -> Self {
                    Self { $option: $option.into(), ..self }
                }
            )*

            $(
                $(#[$spare_doc])*
                #[must_use]
                pub fn $spare(self, $spare: $spare_type) -> Self {
                    Self { $spare, ..self }
                }
            )*
        }
    };
}
pub(crate) use attributes;
