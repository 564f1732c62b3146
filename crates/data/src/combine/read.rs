//! Reads a batch from several datasets, and puts its samples back in order.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use forebay_core::{Dataset, Error, MemoryKind, Request, Result, SampleId, TensorList, TensorListMut};

use super::combination::{Combination, Part};
use crate::storage::url_in;

/// The most remote datasets that one batch waits for at once.
const MAX_THREADS: usize = 256;

/// The samples that a batch takes from one dataset, with their indices in that dataset.
struct SubBatch<'a> {
    dataset: &'a dyn Dataset,
    samples: Vec<SampleId>,
}

impl SubBatch<'_> {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let mut request = *request;
        request.samples = &self.samples;
        self.dataset.read(&request)
    }

    fn is_remote(&self) -> bool {
        let mut paths = self.samples.iter().filter_map(|sample| self.dataset.path(sample.index));
        self.dataset.costly_blocks().is_some()
            || paths.any(|path| url_in(path.as_os_str().as_encoded_bytes()).is_some())
    }
}

pub(super) fn read(combination: &Combination, request: &Request<'_>) -> Result<Vec<TensorList>> {
    let (mut sub_batches, mut sub_batch_numbers) = (Vec::<SubBatch<'_>>::new(), HashMap::new());
    let (mut origins, mut choices) = (Vec::new(), Vec::new());
    for sample in request.samples {
        let (part, index) = combination
            .find(sample.index)
            .ok_or_else(|| Error::Internal(format!("there is no sample {}", sample.index)))?;
        let choice = *sub_batch_numbers.entry(part.dataset.address()).or_insert_with(|| {
            sub_batches.push(SubBatch { dataset: &*part.dataset, samples: Vec::new() });
            sub_batches.len() - 1
        });
        sub_batches[choice].samples.push(sample.with_index(index));
        origins.push((part, sample.with_index(index)));
        choices.push(choice);
    }
    let read = read_sub_batches(&sub_batches, request)?;
    let field = |(at, &(name, kind)): (usize, &(&str, MemoryKind))| {
        let list = merge(&Vec::from_iter(read.iter().map(|lists| &lists[at])), &choices);
        let is_label = combination.classes.as_ref().is_some_and(|classes| classes.field == name);
        if is_label && origins.iter().any(|(part, _)| part.new_labels.is_some()) {
            return relabel(&list, &origins, request, kind);
        }
        Ok(list)
    };
    request.fields.iter().enumerate().map(field).collect()
}

/// Reads local datasets one after another from this thread, and each spreads its work over the reader
/// threads. Meanwhile each remote dataset waits on a thread of its own. If those waited on the reader
/// threads, a few slow servers would hold up every other batch.
fn read_sub_batches(sub_batches: &[SubBatch<'_>], request: &Request<'_>) -> Result<Vec<Vec<TensorList>>> {
    let (remote, local): (Vec<usize>, Vec<usize>) =
        (0..sub_batches.len()).partition(|&at| sub_batches.len() > 1 && sub_batches[at].is_remote());
    let read = |&at: &usize| (at, sub_batches[at].read(request));
    let next = AtomicUsize::new(0);
    let read_remote =
        || Vec::from_iter(std::iter::from_fn(|| remote.get(next.fetch_add(1, Ordering::Relaxed))).map(read));
    let mut results = thread::scope(|scope| {
        // If a thread cannot be started, the others and this one do its work.
        let start = |_| thread::Builder::new().name("fb-remote".into()).spawn_scoped(scope, read_remote).ok();
        let threads = Vec::from_iter((0..remote.len().min(MAX_THREADS)).map_while(start));
        let mut results = Vec::from_iter(local.iter().map(read));
        results.extend(read_remote());
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_unstable_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, lists)| lists).collect()
}

/// Interleaves `lists`: row `i` of the result is the next unused row of `lists[choices[i]]`.
fn merge(lists: &[&TensorList], choices: &[usize]) -> TensorList {
    if let [only] = lists {
        return (*only).clone();
    }
    let mut spec = lists[0].spec().clone();
    spec.layout = spec.layout.filter(|_| lists.iter().all(|list| list.spec() == lists[0].spec()));
    TensorList::merge(spec, lists, choices)
}

/// Converts the labels that the parts returned into the combination's labels.
fn relabel(
    labels: &TensorList,
    origins: &[(&Part, SampleId)],
    request: &Request<'_>,
    kind: MemoryKind,
) -> Result<TensorList> {
    let relabel_one = |(bytes, &(part, sample)): (&[u8], &(&Part, SampleId))| -> Result<i64> {
        let label: i64 = bytemuck::pod_read_unaligned(bytes);
        let Some(new_labels) = &part.new_labels else { return Ok(label) };
        if let Some(&new) = usize::try_from(label).ok().and_then(|label| new_labels.get(label)) {
            return Ok(new);
        }
        let reason =
            format!("its label {label} is none of the {} classes that it was joined with", new_labels.len());
        request.reject(part.dataset.sample_error(sample, reason)).map(|()| 0)
    };
    let labels = labels.host()?.iter().zip(origins).map(relabel_one).collect::<Result<Vec<_>>>()?;
    TensorListMut::from_scalars(request.memory, kind, labels.into_iter())
}
