//! What `forebay bench` prints.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use forebay::{DeviceInfo, Stats};

pub struct Report<'a> {
    pub info: DeviceInfo,
    pub files: u64,
    /// Where the files are, unless they were generated.
    pub dir: Option<&'a Path>,
    pub batch_size: usize,
    pub first_batch: Duration,
    /// In images per second.
    pub rate: f64,
    pub stats: Stats,
}

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { info, files, dir, batch_size, first_batch, rate, stats } = self;
        writeln!(out, "device       {} ({})", info.id, info.description)?;
        writeln!(
            out,
            "files        {files} {}",
            dir.map_or("generated".into(), |dir| format!("in {}", dir.display()))
        )?;
        writeln!(out, "first batch  {:.2} s", first_batch.as_secs_f64())?;
        writeln!(
            out,
            "decoded      {} on the GPU, {} on the CPU",
            stats.decoded_on_gpu, stats.decoded_on_cpu
        )?;
        let [device, pinned, pageable] =
            [stats.device, stats.pinned, stats.pageable].map(|usage| usage.reserved >> 20);
        writeln!(out, "memory       {device} MiB device, {pinned} MiB pinned, {pageable} MiB pageable")?;
        writeln!(out, "throughput   {rate:.0} images/s in batches of {batch_size}")?;

        writeln!(out, "\nMilliseconds for each batch, several of which overlap:\n    host    wait     GPU")?;
        for step in &stats.operators {
            let each = |sum: Duration| sum.as_secs_f64() * 1e3 / step.batches as f64;
            writeln!(
                out,
                "{:8.3}{:8.3}{:8.3}  {}",
                each(step.host),
                each(step.wait),
                each(step.gpu()),
                step.name
            )?;
            for (kernel, took) in &step.kernels {
                writeln!(out, "{:24.3}    {kernel}", each(*took))?;
            }
        }
        writeln!(out, "\n{}", stats.bottleneck)
    }

    pub fn write_json(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let report = serde_json::json!({
            "device": self.info.id,
            "description": self.info.description,
            "files": self.files,
            "batch_size": self.batch_size,
            "first_batch_seconds": self.first_batch.as_secs_f64(),
            "images_per_second": self.rate,
            "stats": serde_json::from_str::<serde_json::Value>(&self.stats.to_json())?,
        });
        Ok(writeln!(out, "{report:#}")?)
    }
}
