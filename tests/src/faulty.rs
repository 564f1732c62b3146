//! A wrapper that makes one chosen call to a backend or a dataset fail.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use forebay::extend::Request;
use forebay::extend::Source;
use forebay::extend::backend::{Allocation, Backend, Event, Launch, Queue, Region};
use forebay::{Dataset, DeviceInfo, Error, Field, MemoryKind, Result, TensorList};
use parking_lot::Mutex;

/// The text of the injected error.
pub const INJECTED: &str = "an injected failure";

/// A kind of call, and how many calls of that kind come before it. Calls are counted by kind, because the
/// lanes' calls interleave differently in each run.
pub type Call = (&'static str, usize);

/// Counts the calls to everything that it wraps, and makes one of them fail.
#[derive(Default)]
pub struct Fault {
    at: Option<Call>,
    counts: Mutex<BTreeMap<&'static str, usize>>,
}

impl Fault {
    /// A fault that fails the call `at`. With `None`, calls are only counted.
    pub fn at(at: Option<Call>) -> Arc<Self> {
        Arc::new(Self { at, ..Self::default() })
    }

    /// The calls so far.
    pub fn calls(&self) -> Vec<Call> {
        self.counts.lock().iter().flat_map(|(&kind, &count)| (0..count).map(move |at| (kind, at))).collect()
    }

    /// Wraps a backend or a dataset, so that its calls are counted and may fail.
    pub fn wrap<T>(self: &Arc<Self>, inner: T) -> Faulty<T> {
        Faulty { fault: self.clone(), inner }
    }

    /// Counts a call, and fails if it is the chosen one.
    fn count_call(&self, kind: &'static str) -> Result<()> {
        let mut counts = self.counts.lock();
        let count = counts.entry(kind).or_default();
        *count += 1;
        if self.at == Some((kind, *count - 1)) { Err(Error::Device(INJECTED.into())) } else { Ok(()) }
    }
}

/// What [`Fault::wrap`] gives.
pub struct Faulty<T> {
    fault: Arc<Fault>,
    inner: T,
}

impl Backend for Faulty<Arc<dyn Backend>> {
    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        self.fault.count_call("allocation")?;
        self.inner.allocate(kind, bytes)
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        self.fault.count_call("stream")?;
        Ok(Box::new(self.fault.wrap(self.inner.queue()?)))
    }

    fn fence(&self) -> Result<Box<dyn Event>> {
        self.inner.fence()
    }

    fn max_binding(&self) -> usize {
        self.inner.max_binding()
    }
}

impl Queue for Faulty<Box<dyn Queue>> {
    unsafe fn copy(&mut self, from: &dyn Allocation, to: &dyn Allocation, regions: &[Region]) -> Result<()> {
        self.fault.count_call("copy")?;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.inner.copy(from, to, regions) }
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        self.fault.count_call("launch")?;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.inner.launch(launch) }
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        self.fault.count_call("event")?;
        self.inner.record()
    }

    fn wait(&mut self, event: &dyn Event) -> Result<()> {
        self.fault.count_call("wait")?;
        self.inner.wait(event)
    }
}

impl<T: Dataset> Source for Faulty<T> {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        // Fail after the read, so that the test also checks that the read's memory is freed.
        let lists = self.inner.read(request)?;
        request.samples.iter().try_for_each(|_| self.fault.count_call("read")).map(|()| lists)
    }
}

impl<T: Dataset> Dataset for Faulty<T> {
    fn len(&self) -> u64 {
        self.inner.len()
    }

    fn fields(&self) -> Vec<Field> {
        self.inner.fields()
    }

    /// An impure dataset is not prefetched past an epoch's end, so every call belongs to a requested batch.
    fn is_pure(&self) -> bool {
        false
    }
}
