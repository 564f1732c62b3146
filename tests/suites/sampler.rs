//! The order of samples, and the keyed draws.

use forebay::LastBatch;
use forebay::extend::Rng;
use forebay::extend::random::key_of;
use forebay_data::Sampler;
use forebay_tests::harness::{On, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    CPU: an_epoch_is_a_permutation, shuffles_are_well_mixed, small_shuffles_are_uniform, order_and_draws_are_frozen;
}

fn order(len: u64, batch_size: usize, seed: u64, epoch: u64) -> Vec<u64> {
    let sampler = Sampler::new(len, batch_size, LastBatch::Partial, Some(seed)).unwrap();
    (0..sampler.steps()).flat_map(|step| sampler.batch(epoch, step)).map(|sample| sample.index).collect()
}

fn an_epoch_is_a_permutation(_: &On) {
    for_all(200, (1..3000u64, 1..70usize, any::<u64>(), any::<u64>()), |(len, batch_size, seed, epoch)| {
        let mut indices = order(len, batch_size, seed, epoch);
        assert_eq!(indices, order(len, 1, seed, epoch), "the order depends on the batch size");
        indices.sort_unstable();
        assert!(indices.into_iter().eq(0..len));
    });
}

fn shuffles_are_well_mixed(_: &On) {
    // 20 classes stored in order. A uniform shuffle puts fewer than 15 in a batch of 100 with a
    // probability below 1e-10.
    for batch in order(20_000, 100, 0, 0).chunks(100) {
        assert!(batch.iter().map(|index| index / 1000).collect::<std::collections::HashSet<_>>().len() >= 15);
    }
    assert_ne!(order(50, 7, 0, 0), order(50, 7, 0, 1));
    assert_ne!(order(50, 7, 1, 0), order(50, 7, 0, 1));
}

fn small_shuffles_are_uniform(_: &On) {
    let mut counts = std::collections::HashMap::<_, f64>::new();
    (0..24_000).for_each(|epoch| *counts.entry(order(4, 4, 7, epoch)).or_default() += 1.0);
    let chi_squared: f64 = counts.values().map(|count| (count - 1000.0).powi(2) / 1000.0).sum();
    // The 99.9th percentile with 23 degrees of freedom.
    assert!(counts.len() == 24 && chi_squared < 49.73, "{chi_squared}");
}

/// A resumed run depends on these never changing.
fn order_and_draws_are_frozen(_: &On) {
    assert_eq!(order(10, 10, 0, 0), [7, 4, 6, 5, 2, 9, 8, 3, 0, 1]);
    let imagenet = Sampler::new(1_281_167, 4, LastBatch::Drop, Some(42)).unwrap();
    assert_eq!(
        imagenet.batch(89, 300_000).iter().map(|sample| sample.index).collect::<Vec<_>>(),
        [816979, 1278129, 135460, 1045492]
    );
    let mut rng = Rng::new(42, 89, 1_200_000, key_of("random_resized_crop#0"));
    assert_eq!((rng.bits(), rng.unit(), rng.below(1000)), (13720305145549208342, 0.5026352305831285, 218));
}
