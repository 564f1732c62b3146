//! The order of samples, and the keyed draws.

use forebay::LastBatch;
use forebay::extend::Rng;
use forebay::internal::Blocks;
use forebay::internal::random::key_of;
use forebay_data::{Order, Sampler, Sharding, Weights};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    CPU: an_epoch_is_a_permutation, shuffles_are_well_mixed, small_shuffles_are_uniform, order_and_draws_are_frozen,
        ranks_take_equal_steps_and_share_the_epoch, weights_decide_how_often, the_order_by_blocks_is_a_permutation,
        ranks_keep_to_their_blocks_and_read_them_ahead, the_order_by_blocks_is_frozen;
}

fn order(len: u64, batch_size: usize, seed: u64, epoch: u64) -> Vec<u64> {
    let sampler = alone(len, Order::Shuffled, batch_size);
    (0..len)
        .step_by(batch_size)
        .flat_map(|at| sampler.epoch(seed, epoch).batch(at))
        .map(|sample| sample.index)
        .collect()
}

fn alone(len: u64, order: Order, batch_size: usize) -> Sampler {
    Sampler::new(
        len,
        order,
        None,
        Sharding { batch_size, rank: 0, world_size: 1, last_batch: LastBatch::Partial },
    )
    .unwrap()
}

fn ranks_take_equal_steps_and_share_the_epoch(_: &TestBackend) {
    let policies = prop::sample::select(vec![LastBatch::Partial, LastBatch::Drop, LastBatch::Pad]);
    for_all(
        1500,
        (1..120u64, 1..9usize, 1..7usize, policies),
        |(len, batch_size, world_size, last_batch)| {
            let stride = (batch_size * world_size) as u64;
            let ranks = (0..world_size).map(|rank| {
                Sampler::new(
                    len,
                    Order::Shuffled,
                    None,
                    Sharding { batch_size, rank, world_size, last_batch },
                )
            });
            let Ok(ranks) = ranks.collect::<forebay::Result<Vec<_>>>() else {
                return assert!(last_batch == LastBatch::Drop && len < stride);
            };
            let kept = if last_batch == LastBatch::Drop { len - len % stride } else { len };
            assert!(ranks.iter().all(|rank| rank.steps() == kept.div_ceil(stride)));
            assert_eq!(ranks.iter().map(Sampler::samples).sum::<u64>(), kept);

            let mut seen = Vec::new();
            for position in (0..kept).step_by(stride as usize) {
                let batches = Vec::from_iter(ranks.iter().map(|rank| rank.epoch(3, 1).batch(position)));
                let valid = Vec::from_iter(
                    batches.iter().map(|batch| batch.iter().filter(|sample| sample.valid).count()),
                );
                assert!(valid.iter().max().unwrap() - valid.iter().min().unwrap() <= 1, "{valid:?}");
                for (batch, valid) in batches.iter().zip(valid) {
                    assert_eq!(
                        batch.len(),
                        if last_batch == LastBatch::Partial { valid.max(1) } else { batch_size }
                    );
                }
                let samples = batches.concat();
                assert_eq!(
                    std::collections::HashSet::<_>::from_iter(samples.iter().map(|sample| sample.position))
                        .len(),
                    samples.len()
                );
                seen.extend(samples.iter().filter(|sample| sample.valid).map(|sample| sample.index));
            }
            assert_eq!(seen, order(len, 1, 3, 1)[..kept as usize]);
        },
    );
}

fn weights_decide_how_often(_: &TestBackend) {
    let weights = [0.0, 1.0, 1.0, 0.0, 1.0, 5.0, 2.0, 0.0];
    let sampler = alone(8, Order::Weighted(Weights::new(weights).unwrap()), 8);
    let mut counts = [0.0f64; 8];
    for epoch in 0..5000 {
        sampler.epoch(1, epoch).batch(0).iter().for_each(|sample| counts[sample.index as usize] += 1.0);
        assert!(weights[sampler.epoch(1, epoch).stand_in(0, 0, 0) as usize] > 0.0);
    }
    let terms = counts.iter().zip(weights).filter(|(count, _)| **count > 0.0);
    let chi_squared: f64 =
        terms.map(|(count, weight)| (count - 4000.0 * weight).powi(2) / (4000.0 * weight)).sum();
    // The 99.9th percentile with 4 degrees of freedom.
    assert!(chi_squared < 18.47, "{counts:?}");
}

fn an_epoch_is_a_permutation(_: &TestBackend) {
    for_all(200, (1..3000u64, 1..70usize, any::<u64>(), any::<u64>()), |(len, batch_size, seed, epoch)| {
        let mut indices = order(len, batch_size, seed, epoch);
        assert_eq!(indices, order(len, 1, seed, epoch), "the order depends on the batch size");
        indices.sort_unstable();
        assert!(indices.into_iter().eq(0..len));
    });
}

fn shuffles_are_well_mixed(_: &TestBackend) {
    // 20 classes stored in order. A uniform shuffle puts fewer than 15 in a batch of 100 with a
    // probability below 1e-10.
    for batch in order(20_000, 100, 0, 0).chunks(100) {
        assert!(batch.iter().map(|index| index / 1000).collect::<std::collections::HashSet<_>>().len() >= 15);
    }
    assert_ne!(order(50, 7, 0, 0), order(50, 7, 0, 1));
    assert_ne!(order(50, 7, 1, 0), order(50, 7, 0, 1));
}

fn small_shuffles_are_uniform(_: &TestBackend) {
    let mut counts = std::collections::HashMap::<_, f64>::new();
    (0..24_000).for_each(|epoch| *counts.entry(order(4, 4, 7, epoch)).or_default() += 1.0);
    let chi_squared: f64 = counts.values().map(|count| (count - 1000.0).powi(2) / 1000.0).sum();
    // The 99.9th percentile with 23 degrees of freedom.
    assert!(counts.len() == 24 && chi_squared < 49.73, "{chi_squared}");
}

/// A resumed run depends on these never changing.
fn order_and_draws_are_frozen(_: &TestBackend) {
    assert_eq!(order(10, 10, 0, 0), [7, 4, 6, 5, 2, 9, 8, 3, 0, 1]);
    let imagenet = alone(1_281_167, Order::Shuffled, 4);
    assert_eq!(
        imagenet.epoch(42, 89).batch(1_200_000).iter().map(|sample| sample.index).collect::<Vec<_>>(),
        [816979, 1278129, 135460, 1045492]
    );
    let mut rng = Rng::new(42, 89, 1_200_000, key_of("random_resized_crop#0"));
    assert_eq!((rng.bits(), rng.unit(), rng.below(1000)), (13720305145549208342, 0.5026352305831285, 218));
}

fn by_blocks(sizes: &[u64], window: u64, sharding: Sharding) -> Sampler {
    let ends = Vec::from_iter(sizes.iter().scan(0, |end, size| {
        *end += size;
        Some(*end)
    }));
    let blocks = Blocks { ends, members: None, window, first_window: window / 16 };
    Sampler::new(sizes.iter().sum(), Order::ByBlocks(blocks), None, sharding).unwrap()
}

fn rank_of(rank: usize, world_size: usize, batch_size: usize) -> Sharding {
    Sharding { batch_size, rank, world_size, last_batch: LastBatch::Pad }
}

fn the_order_by_blocks_is_a_permutation(_: &TestBackend) {
    let sizes = prop::collection::vec(prop_oneof![0..4u64, 0..90u64], 1..80);
    for_all(300, (sizes, 1..200u64, 1..7usize, any::<u64>()), |(mut sizes, window, world_size, seed)| {
        sizes[0] += 1;
        let (len, mut seen) = (sizes.iter().sum::<u64>(), Vec::new());
        for rank in 0..world_size {
            let order = by_blocks(&sizes, window, rank_of(rank, world_size, 5)).epoch(seed, 1);
            for position in (0..len).step_by(5 * world_size) {
                let batch = order.batch(position);
                assert!(
                    batch.iter().all(
                        |sample| sample.index < len && order.stand_in(position, sample.position, 0) < len
                    )
                );
                seen.extend(
                    batch.iter().filter(|sample| sample.valid).map(|sample| (sample.position, sample.index)),
                );
            }
        }
        seen.sort_unstable();
        let alone = by_blocks(&sizes, window, rank_of(0, 1, len as usize)).epoch(seed, 1).batch(0);
        assert!(seen.iter().copied().eq(alone.iter().map(|sample| (sample.position, sample.index))));
        seen.sort_unstable_by_key(|&(_, index)| index);
        assert!(seen.into_iter().map(|(_, index)| index).eq(0..len));
    });
}

/// 2,000 blocks of 100 samples, which hold 100 classes in order.
fn ranks_keep_to_their_blocks_and_read_them_ahead(_: &TestBackend) {
    use std::collections::{HashMap, HashSet};
    let (mut fetched, mut classes) = (0, Vec::new());
    for rank in 0..8 {
        let order = by_blocks(&[100; 2000], 600, rank_of(rank, 8, 64)).epoch(0, 0);
        let (mut asked, mut used) = (HashSet::new(), HashMap::new());
        for (step, position) in (0..200_000).step_by(512).enumerate() {
            let batch = order.batch(position);
            for block in batch.iter().map(|sample| sample.index / 100) {
                assert!(
                    asked.contains(&block) || step < 10 || used.contains_key(&block),
                    "{block} in step {step}"
                );
                used.entry(block).or_insert(step..step).end = step;
            }
            asked.extend(order.upcoming(position).iter().map(|index| index / 100));
            classes.push(HashSet::<u64>::from_iter(batch.iter().map(|sample| sample.index / 2000)).len());
        }
        // The rank has 16 streams, whose windows each touch at most 8 blocks.
        assert!((0..391).all(|step| used.values().filter(|steps| steps.contains(&step)).count() <= 16 * 8));
        fetched += asked.union(&used.into_keys().collect()).count();
    }
    assert!(fetched < 2000 + 8, "{fetched}");
    // A full shuffle puts 47 classes into a batch of 64 on average.
    assert!(classes.iter().sum::<usize>() > 30 * classes.len(), "{classes:?}");
}

/// A resumed run depends on this never changing.
fn the_order_by_blocks_is_frozen(_: &TestBackend) {
    let sizes = Vec::from_iter((0..100_000).map(|shard| 9000 + shard % 2000));
    let order = by_blocks(&sizes, 512, rank_of(1, 3, 2)).epoch(42, 7);
    let indices = [0, 6000, 900_000_000]
        .map(|position| Vec::from_iter(order.batch(position).iter().map(|sample| sample.index)));
    assert_eq!(indices, [[411867246, 941635035], [6467205, 749773071], [768124458, 104207316]]);
}
