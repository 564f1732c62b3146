//! `normalize`, as a table of the result for each channel and level.

use forebay_core::sync::Mutex;
use forebay_core::{DType, Spec};
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::kernels::resample::OutputFormat;
use crate::op::arg::{self, Arg, Args};
use crate::program::OutputTable;

/// torchvision's `ToTensor` and then `Normalize`: `uint8` HWC becomes floating-point CHW, and THWC becomes
/// TCHW.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    mean: Arg,
    std: Arg,
    #[serde(with = "crate::op::as_text")]
    dtype: DType,
    channels_last: bool,
    /// What takes the place of `level / 255`: 256 values for all channels, or for each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    levels: Vec<f32>,
}

/// The validated mean and standard deviation of one sample.
#[derive(PartialEq)]
struct Moments {
    mean: Vec<f64>,
    std: Vec<f64>,
}

/// The table that was built last in a batch, with the moments and the channels that it is for. Samples nearly
/// always agree on those, and then share one table, which is uploaded once.
#[derive(Default)]
pub(super) struct TableCache(Mutex<Option<(Moments, usize, OutputTable)>>);

impl Normalize {
    pub(crate) const NAME: &str = "normalize";

    /// Gives `(level / 255 - mean) / std`. Each is one number, or one for each channel.
    pub fn new(mean: impl Into<Arg>, std: impl Into<Arg>) -> Self {
        Self {
            mean: mean.into(),
            std: std.into(),
            dtype: DType::F32,
            channels_last: false,
            levels: Vec::new(),
        }
    }

    /// Rounds the `f32` result to [`DType::F16`] or [`DType::BF16`].
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Stores channels innermost. As in PyTorch, that changes the strides and not the shape.
    #[must_use]
    pub fn channels_last(self, channels_last: bool) -> Self {
        Self { channels_last, ..self }
    }

    /// How many inputs its arguments take.
    pub(super) fn arguments(&self) -> usize {
        arg::count_inputs([&self.mean, &self.std])
    }

    /// Checks the operator, given the types of its input and its arguments, and gives the type of its output.
    pub(super) fn check(&self, image: &Spec, arguments: &[&Spec]) -> Result<Spec, String> {
        arg::check(arguments, |args| self.moments(args))?;
        if !matches!(self.dtype, DType::F32 | DType::F16 | DType::BF16) {
            return Err(format!("dtype must be float32, float16 or bfloat16, not {}", self.dtype));
        }
        if !self.levels.len().is_multiple_of(256) {
            return Err("levels must have 256 values for each channel".into());
        }
        if self.channels_last && image.ndim == 4 {
            return Err(
                "channels_last is for images; permute the clip, or convert the batch in your framework"
                    .into(),
            );
        }
        let mut spec =
            Spec::new(self.dtype, image.ndim).with_layout(if image.ndim == 4 { "TCHW" } else { "CHW" });
        spec.channels_last = self.channels_last;
        Ok(spec)
    }

    pub(super) fn format(&self) -> OutputFormat {
        OutputFormat { element_size: self.dtype.size() as u32, planar: (!self.channels_last).into() }
    }

    /// The table for one sample, whose image has `channels`.
    pub(super) fn table(
        &self,
        args: Args<'_>,
        channels: usize,
        cache: &TableCache,
    ) -> Result<OutputTable, String> {
        let moments = self.moments(args)?;
        let mut last = cache.0.lock();
        if let Some((.., table)) = last.as_ref().filter(|last| last.0 == moments && last.1 == channels) {
            return Ok(table.clone());
        }
        let table = self.build_table(&moments, channels)?;
        *last = Some((moments, channels, table.clone()));
        Ok(table)
    }

    fn moments(&self, args: Args<'_>) -> Result<Moments, String> {
        let (mean, std) = (args.numbers("mean", &self.mean)?, args.numbers("std", &self.std)?);
        if mean.iter().any(|&mean| mean > 1.0) {
            return Err(format!(
                "mean {mean:?} looks like it is in 0-255 units, but pixels are scaled to 0-1 first. Divide mean and std by 255"
            ));
        }
        if std.iter().any(|&std| std as f32 == 0.0) {
            return Err(format!("std must not be zero, but is {std:?}"));
        }
        Ok(Moments { mean, std })
    }

    /// Repeats torchvision's `f32` operations one by
    /// one: a single multiply-add would differ in the last bit.
    fn build_table(&self, Moments { mean, std }: &Moments, channels: usize) -> Result<OutputTable, String> {
        for (name, values) in [("mean", mean), ("std", std)] {
            if values.len() != 1 && values.len() != channels {
                return Err(format!(
                    "{name} has {} values, but the image has {channels} channel(s)",
                    values.len()
                ));
            }
        }
        if self.levels.len() > 256 && self.levels.len() != 256 * channels {
            return Err(format!(
                "it is for {} channels, but the image has {channels}",
                self.levels.len() / 256
            ));
        }
        let element = |channel: usize, level: u8| {
            let (mean, std) = (mean[channel % mean.len()] as f32, std[channel % std.len()] as f32);
            let given = self.levels.get((channel * 256 + usize::from(level)) % self.levels.len().max(1));
            let value = (given.copied().unwrap_or(f32::from(level) / 255.0) - mean) / std;
            match self.dtype {
                DType::F16 => f16::from_f32(value).to_bits().into(),
                DType::BF16 => bf16::from_f32(value).to_bits().into(),
                _ => value.to_bits(),
            }
        };
        Ok((0..channels).flat_map(|channel| (0..=255).map(move |level| element(channel, level))).collect())
    }
}
