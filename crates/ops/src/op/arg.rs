//! Numeric arguments, which are either fixed or come from the graph for each sample.

use forebay_core::{HostSamples, Input, Result, Role, Spec};
use serde::{Deserialize, Serialize};

/// One number or a few, each either fixed or taken from one of the operator's inputs.
///
/// Numbers and arrays of numbers convert into it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Arg(Vec<Term>);

/// A stored pipeline may have `null` for no numbers.
impl<'de> Deserialize<'de> for Arg {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(|terms| Self(terms.unwrap_or_default()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, or {{\"input\": N}}")]
enum Term {
    Fixed(f64),
    Input { input: u8 },
}

impl Arg {
    /// The elements of one of the operator's arguments, counted from 0 after its data inputs.
    pub fn input(argument: u8) -> Self {
        Self(vec![Term::Input { input: argument }])
    }

    /// No numbers at all, for an argument that is left out.
    pub(crate) const NONE: Self = Self(Vec::new());

    pub(crate) fn is_zero(&self) -> bool {
        self.0.iter().all(|term| *term == Term::Fixed(0.0))
    }

    /// `None` if the argument was left out.
    pub(crate) fn given(&self) -> Option<&Self> {
        (!self.0.is_empty()).then_some(self)
    }

    /// How many fixed numbers and inputs the argument is made of.
    pub(crate) fn terms(&self) -> usize {
        self.0.len()
    }

    /// How many argument inputs the operator needs for this one: the highest that is named, plus one.
    fn inputs(&self) -> usize {
        let needed = |term: &Term| match term {
            Term::Fixed(_) => 0,
            Term::Input { input } => usize::from(*input) + 1,
        };
        self.0.iter().map(needed).max().unwrap_or(0)
    }
}

macro_rules! fixed_from {
    ($($number:ty),*) => {
        $(impl From<$number> for Arg {
            fn from(number: $number) -> Self {
                Self(vec![Term::Fixed(number as f64)])
            }
        })*
    };
}

fixed_from!(f32, f64, i32, i64, u32, usize);

impl<T: Into<Arg>, const N: usize> From<[T; N]> for Arg {
    fn from(parts: [T; N]) -> Self {
        Vec::from(parts).into()
    }
}

impl<T: Into<Arg>> From<Vec<T>> for Arg {
    fn from(parts: Vec<T>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.into().0).collect())
    }
}

/// How many argument inputs an operator with these attributes takes.
pub(crate) fn count_inputs<'a>(args: impl IntoIterator<Item = &'a Arg>) -> usize {
    args.into_iter().map(Arg::inputs).max().unwrap_or(0)
}

/// Checks the types of an operator's argument inputs.
pub(crate) fn check_inputs(specs: &[&Spec]) -> Result<(), String> {
    match specs.iter().find(|spec| !spec.is_numeric() || spec.ndim > 1) {
        Some(spec) => Err(format!("an argument must be a number or a vector of numbers, not {spec}")),
        None => Ok(()),
    }
}

/// Checks an operator's arguments while the graph is built. If all are fixed, `read` checks their values.
/// Otherwise only the types of the inputs are known yet.
pub(crate) fn check<T>(
    specs: &[&Spec],
    read: impl FnOnce(Args<'_>) -> Result<T, String>,
) -> Result<(), String> {
    if specs.is_empty() { read(Args::FIXED).map(drop) } else { check_inputs(specs) }
}

/// The roles of an operator's inputs: `first`, then those that `args` need.
pub(crate) fn roles<'a>(
    first: impl IntoIterator<Item = Role>,
    args: impl IntoIterator<Item = &'a Arg>,
) -> impl Iterator<Item = Role> {
    first.into_iter().chain(std::iter::repeat_n(Role::Argument, count_inputs(args)))
}

/// The host memory of an operator's argument inputs, for [`Args`].
pub(crate) fn read_inputs(inputs: &[Input]) -> Result<Vec<HostSamples<'_>>> {
    inputs.iter().map(|input| input.samples()?.host()).collect()
}

/// Reads the values that an operator's [`Arg`]s have for the sample in `row`. Each method's error names the
/// argument and says what it should be.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a> {
    pub(crate) inputs: &'a [HostSamples<'a>],
    pub(crate) row: usize,
}

impl<'a> Args<'a> {
    /// For an operator all of whose arguments are fixed.
    pub(crate) const FIXED: Self = Self { inputs: &[], row: 0 };

    /// Any count of finite numbers.
    pub(crate) fn numbers(self, name: &str, arg: &Arg) -> Result<Vec<f64>, String> {
        let mut numbers = Vec::new();
        for term in &arg.0 {
            match *term {
                Term::Fixed(number) => numbers.push(number),
                Term::Input { input } => numbers.extend(self.inputs[usize::from(input)].numbers(self.row)),
            }
        }
        match numbers.iter().find(|number| !number.is_finite()) {
            Some(number) => Err(format!("{name} must be finite, not {number}")),
            None => Ok(numbers),
        }
    }

    /// The bytes of the one input that `arg` names.
    pub(crate) fn bytes(self, name: &str, arg: &Arg) -> Result<&'a [u8], String> {
        match arg.0[..] {
            [Term::Input { input }] => Ok(self.inputs[usize::from(input)].get(self.row)),
            _ => Err(format!("{name} must be one value from the graph")),
        }
    }

    /// `N` numbers.
    pub(crate) fn exactly<const N: usize>(self, name: &str, arg: &Arg) -> Result<[f64; N], String> {
        let what = if N == 1 { "one number".into() } else { format!("{N} numbers") };
        self.numbers(name, arg)?
            .try_into()
            .map_err(|numbers| format!("{name} must be {what}, not {numbers:?}"))
    }

    /// An array's shape, with lengths of at least `shortest`. Each term must be one number, so that the
    /// rank is known while the graph is built.
    pub(crate) fn shape(self, name: &str, arg: &Arg, shortest: i64) -> Result<Vec<i64>, String> {
        let numbers = self.numbers(name, arg)?;
        if numbers.len() != arg.terms() {
            return Err(format!("each length in {name} must be one number, but they make {numbers:?}"));
        }
        numbers.into_iter().map(|number| whole(name, number, shortest..=i32::MAX.into())).collect()
    }

    /// One number within `range`.
    pub(crate) fn within(
        self,
        name: &str,
        arg: &Arg,
        range: std::ops::RangeInclusive<f64>,
    ) -> Result<f64, String> {
        let [number] = self.exactly(name, arg)?;
        inside(name, number, range)
    }

    /// A low and a high bound within `range`. One number stands for the pair that `around` gives.
    pub(crate) fn bounds(
        self,
        name: &str,
        arg: &Arg,
        range: std::ops::RangeInclusive<f64>,
        around: impl FnOnce(f64) -> [f64; 2],
    ) -> Result<[f64; 2], String> {
        let [low, high] = match self.numbers(name, arg)?[..] {
            [number] => around(inside(name, number, 0.0..=f64::MAX)?),
            [low, high] if low <= high => [low, high],
            ref numbers => {
                return Err(format!("{name} must be one number, or a low and a high one, not {numbers:?}"));
            }
        };
        Ok([inside(name, low, range.clone())?, inside(name, high, range)?])
    }

    /// Levels from 0 to 255: one for all channels, or one for each.
    pub(crate) fn levels(self, name: &str, arg: &Arg) -> Result<Vec<u8>, String> {
        let levels = self.numbers(name, arg)?;
        if levels.len() > 4 {
            return Err(format!("{name} must be one level, or one for each channel, not {levels:?}"));
        }
        levels.into_iter().map(|level| inside(name, level, 0.0..=255.0).map(|level| level as u8)).collect()
    }

    /// One number from 0 to 1.
    pub(crate) fn probability(self, name: &str, arg: &Arg) -> Result<f64, String> {
        let [p] = self.exactly(name, arg)?;
        if (0.0..=1.0).contains(&p) { Ok(p) } else { Err(format!("{name} must be between 0 and 1, not {p}")) }
    }

    /// One whole number within `range`.
    pub(crate) fn integer(
        self,
        name: &str,
        arg: &Arg,
        range: std::ops::RangeInclusive<i64>,
    ) -> Result<i64, String> {
        let [number] = self.exactly(name, arg)?;
        whole(name, number, range)
    }
}

fn inside(name: &str, number: f64, range: std::ops::RangeInclusive<f64>) -> Result<f64, String> {
    match range.clone().into_inner() {
        _ if range.contains(&number) => Ok(number),
        (low, f64::MAX) => Err(format!("{name} must be at least {low}, not {number}")),
        (low, high) => Err(format!("{name} must be from {low} to {high}, not {number}")),
    }
}

/// `number` as an integer within `range`.
pub(crate) fn whole(name: &str, number: f64, range: std::ops::RangeInclusive<i64>) -> Result<i64, String> {
    if number.fract() == 0.0 && range.contains(&(number as i64)) {
        return Ok(number as i64);
    }
    Err(format!("{name} must be a whole number from {} to {}, not {number}", range.start(), range.end()))
}
