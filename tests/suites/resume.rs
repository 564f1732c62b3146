//! Saving a loader's state, and going on from it.

use std::sync::Arc;

use forebay::ops::Random;
use forebay::{Array, Arrays, Device, Epoch, LastBatch, Loader, LoaderBuilder};
use forebay_tests::fixtures::numbers;
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: any_job_resumes_as_any_other;
    CPU: set_epoch_keeps_a_loaded_position, a_dropped_remainder_ends_a_resumed_epoch, foreign_states_are_refused,
        the_state_follows_the_iterator_that_delivered_last, the_state_waits_for_prefetched_batches;
}

fn builder(len: usize, batch_size: usize) -> LoaderBuilder {
    let dataset = Arrays::new([("x", Array::new(&[len], vec![0u8; len]).unwrap())]).unwrap();
    Loader::builder(dataset, batch_size).device(Device::Cpu).threads(1).shuffle(true)
}

fn drawing(builder: LoaderBuilder) -> Loader {
    let loader = builder.build(|sample| {
        Ok([
            ("index", sample.field("index")?),
            ("valid", sample.field("valid")?),
            ("draw", sample.apply(Random::uniform(0, 1), &[])?),
        ])
    });
    loader.unwrap()
}

/// The index and the random value of each valid sample in the next `steps` of all ranks, over epochs.
fn take(ranks: &[Loader], steps: usize) -> Vec<(f64, f64)> {
    let mut ranks =
        Vec::from_iter(ranks.iter().map(|rank| std::iter::repeat_with(|| rank.epoch()).flatten()));
    let mut samples = Vec::new();
    for _ in 0..steps {
        for batch in ranks.iter_mut().map(|batches| batches.next().unwrap().unwrap()) {
            let [index, valid, draw] = ["index", "valid", "draw"].map(|name| numbers(&batch, name));
            samples
                .extend((0..batch.len()).filter(|&row| valid[row] == 1.0).map(|row| (index[row], draw[row])));
        }
    }
    samples
}

fn any_job_resumes_as_any_other(on: &TestBackend) {
    let shape = || (1..6usize, 1..4usize, prop::sample::select(vec![LastBatch::Partial, LastBatch::Pad]));
    let cases = (1..30usize, shape(), shape(), any::<prop::sample::Index>(), any::<u64>(), any::<bool>());
    for_all(if on.is_gpu() { 10 } else { 150 }, cases, |(len, before, after, stop, seed, weighted)| {
        let job = |(batch_size, world_size, last_batch), seed| {
            let rank = |rank| {
                let builder = builder(len, batch_size)
                    .device(on.device())
                    .rank(rank, world_size)
                    .last_batch(last_batch)
                    .seed(seed);
                drawing(if weighted {
                    builder.weights(Vec::from_iter((1..=len).map(|at| at as f64)))
                } else {
                    builder
                })
            };
            Vec::from_iter((0..world_size).map(rank))
        };
        let expected = take(&job((len, 1, LastBatch::Partial), seed), 4);

        let first = job(before, seed);
        let mut seen = take(&first, stop.index(2 * first[0].steps() as usize + 1));
        let state = first[0].save_state().unwrap();
        assert!(first.iter().all(|rank| rank.save_state().unwrap() == state));
        let second = job(after, !seed);
        second.iter().for_each(|rank| rank.load_state(&state).unwrap());
        seen.extend(take(&second, second[0].steps() as usize + 1));
        assert_eq!(seen, expected[..seen.len()]);
    });
}

fn set_epoch_keeps_a_loaded_position(_: &TestBackend) {
    let loader = [drawing(builder(10, 2))];
    let epochs = take(&loader, 15);
    loader[0].set_epoch(1).unwrap();
    take(&loader, 3);
    let state = loader[0].save_state().unwrap();
    for (epoch, expected) in [(1, &epochs[16..20]), (2, &epochs[20..]), (0, &epochs[..10])] {
        loader[0].load_state(&state).unwrap();
        assert_eq!(loader[0].save_state().unwrap(), state);
        loader[0].set_epoch(epoch).unwrap();
        assert_eq!(take(&loader, expected.len() / 2), expected);
    }
}

fn a_dropped_remainder_ends_a_resumed_epoch(_: &TestBackend) {
    let small = [drawing(builder(10, 2))];
    take(&small, 4);
    let large = [drawing(builder(10, 4).last_batch(LastBatch::Drop))];
    large[0].load_state(&small[0].save_state().unwrap()).unwrap();
    assert_eq!(large[0].epoch().count(), 0);
    assert_eq!(take(&large, 2), take(&small, 4));
}

/// The epoch and the position of the saved state.
fn place(loader: &Loader) -> [u64; 2] {
    let state: serde_json::Value = serde_json::from_str(&loader.save_state().unwrap()).unwrap();
    ["epoch", "position"].map(|key| state[key].as_u64().unwrap())
}

fn the_state_follows_the_iterator_that_delivered_last(_: &TestBackend) {
    let loader = drawing(builder(6, 2));
    let mut epochs = [loader.epoch(), loader.epoch()];
    // After its last batch, an iterator leaves the state at the first epoch that none has begun.
    for (which, expected) in [(0, [0, 2]), (1, [1, 2]), (1, [1, 4]), (0, [0, 4]), (0, [2, 0])] {
        epochs[which].next().unwrap().unwrap();
        assert_eq!(place(&loader), expected);
    }
}

fn the_state_waits_for_prefetched_batches(_: &TestBackend) {
    let loader = Arc::new(drawing(builder(20, 2)));
    let inner = forebay::prefetch(Epoch::new(loader.clone()), 3).unwrap();
    let outer = forebay::prefetch(inner, 2).unwrap();
    for (taken, batch) in (1..10).zip(outer) {
        batch.unwrap();
        assert_eq!(place(&loader), [0, 2 * taken]);
    }
}

fn foreign_states_are_refused(_: &TestBackend) {
    let loader = [drawing(builder(10, 2))];
    take(&loader, 1);
    let state = loader[0].save_state().unwrap();
    let refusal = |builder, state: &str| drawing(builder).load_state(state).unwrap_err().to_string();
    assert!(refusal(builder(11, 2), &state).contains("a dataset of 10 samples, and this one has 11"));
    assert!(refusal(builder(10, 2).shuffle(false), &state).contains("within a shuffled epoch"));
    for (from, to, cause) in [
        ("\"version\":3", "\"version\":4", "upgrade Forebay"),
        ("\"position\":2", "\"position\":10", "past the dataset's end"),
        ("\"epoch\":0,", "", "missing field `epoch`"),
        ("forebay.loader", "other", "not a loader's state"),
    ] {
        assert!(refusal(builder(10, 2), &state.replace(from, to)).contains(cause), "{cause}");
    }
}
