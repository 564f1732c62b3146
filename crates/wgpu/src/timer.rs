//! Measuring a stream's kernels with timestamp queries, where the device has them.

use std::time::Duration;

use forebay_core::Result;
use forebay_core::backend::{Region, Timing};
use wgpu::BufferUsages;

use crate::gpu::Gpu;
use crate::recorder::Recorder;

/// The most launches that are timed between two calls of `take_timings`. Later launches run untimed.
const MAX_TIMED: usize = 256;

#[derive(Default)]
pub(crate) struct Timer {
    pub(crate) tag: Option<usize>,
    /// The set with two timestamp queries for each launch, and the buffer that they are resolved into.
    queries: Option<(wgpu::QuerySet, wgpu::Buffer)>,
    timed: Vec<(usize, &'static str)>,
}

impl Timer {
    /// If the next launch is to be timed: the query set, and the index of the first of the launch's two
    /// queries.
    pub(crate) fn next(&mut self, gpu: &Gpu, what: &'static str) -> Result<Option<(wgpu::QuerySet, u32)>> {
        let can_time = |_: &usize| {
            self.timed.len() < MAX_TIMED && gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY)
        };
        let Some(tag) = self.tag.filter(can_time) else { return Ok(None) };
        if self.queries.is_none() {
            let options = wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2 * MAX_TIMED as u32,
            };
            let resolved =
                gpu.own_buffer(16 * MAX_TIMED, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
            self.queries =
                Some((gpu.checked("time a kernel", || gpu.device.create_query_set(&options))?, resolved));
        }
        self.timed.push((tag, what));
        Ok(self.queries.as_ref().map(|(queries, _)| (queries.clone(), 2 * self.timed.len() as u32 - 2)))
    }
}

impl Recorder {
    pub(crate) fn take_timings(&mut self) -> Result<Vec<Timing>> {
        let timed = std::mem::take(&mut self.timer.timed);
        let Some((queries, resolved)) = self.timer.queries.clone().filter(|_| !timed.is_empty()) else {
            return Ok(Vec::new());
        };
        self.encoder()?.resolve_query_set(&queries, 0..2 * timed.len() as u32, &resolved, 0);
        let mut ticks = vec![[0u64; 2]; timed.len()];
        let whole = Region { from: 0, to: 0, len: size_of_val(&ticks[..]) };
        let queued = self.download(&resolved, ticks.as_mut_ptr().expose_provenance(), &[whole]);
        // Wait even if queuing failed, so that nothing writes to `ticks` after it is freed.
        self.poll_submission(self.latest(), true).and(queued)?;
        let tick = f64::from(self.gpu.queue.get_timestamp_period()) / 1e9;
        let timing = |((tag, what), [start, end]): (_, [u64; 2])| Timing {
            tag,
            what,
            took: Duration::try_from_secs_f64(end.saturating_sub(start) as f64 * tick).unwrap_or_default(),
        };
        Ok(timed.into_iter().zip(ticks).map(timing).collect())
    }
}
