//! Corrects a container's word on which pictures are shown, and in what order, by the pictures' own headers.

use super::bitstream::Traits;
use super::container::Sample;
use super::file::Fault;

/// A stream that reorders pictures is taken to do so within this many packets.
const REORDER_PROBE: usize = 32;
/// Two frames are crowded if they are this many times closer than is usual in their video.
const CROWDING: i64 = 8;

/// Deals the times out again in the order of the pictures, where they may be in another.
///
/// That takes a pass over the file, so it needs one of two signs. A raw stream that was copied into a
/// container has times in the order of decoding, even if it has B-frames. And where videos were joined, the
/// writer squeezed overlapping times together.
pub(super) fn restore_order(
    samples: &mut [Sample],
    inspect: &mut impl FnMut(&Sample) -> Result<Traits, Fault>,
) -> Result<(), Fault> {
    let mut times = Vec::from_iter(samples.iter().map(|sample| sample.time));
    let follow_decoding = times.is_sorted();
    times.sort_unstable();
    let is_crowded = is_crowded(&times);
    if !follow_decoding && !is_crowded {
        return Ok(());
    }
    // For each packet: the first of its group, at which the count of pictures was last reset, and the count.
    let (mut places, mut highest) = (Vec::<(usize, i64)>::new(), None);
    let (mut is_spliced, mut has_open_entry) = (false, false);
    for (at, sample) in samples.iter().enumerate() {
        if at == REORDER_PROBE && !is_crowded && places.is_sorted() {
            return Ok(());
        }
        let (traits, (group, count)) = (inspect(sample)?, places.last().copied().unwrap_or_default());
        let (low, period) = traits.order.map_or((count, 1), |(low, bits)| (low.into(), 1 << bits));
        // Only the count's low bits are stored. It is the number with those bits that is nearest to the last.
        let nearest = count + (low - count + period / 2).rem_euclid(period) - period / 2;
        let place = if traits.is_closed || at == 0 { (at, low) } else { (group, nearest) };
        is_spliced |= traits.is_entry && highest >= Some(place);
        has_open_entry |= traits.is_entry && place.0 != at;
        highest = highest.max(Some(place));
        places.push(place);
    }
    let mut order = Vec::from_iter(0..samples.len());
    order.sort_by_key(|&at| places[at]);
    // A splice may also make the count jump forward.
    let pairs = order.windows(2).map(|pair| [places[pair[0]], places[pair[1]]]);
    let steps = pairs.filter(|[before, after]| before.0 == after.0).map(|[before, after]| after.1 - before.1);
    let has_jump = steps.clone().max() > steps.min().map(|least| 2 * least.max(1));
    if is_spliced || (is_crowded && has_open_entry && has_jump) {
        return Err("it was joined at an open group of pictures, so their order is lost; convert it".into());
    }
    let ties = times.chunk_by(|a, b| a == b).flat_map(|equal| 0..equal.len());
    for ((at, &time), tie) in order.into_iter().zip(&times).zip(ties) {
        (samples[at].time, samples[at].tie) = (time, tie.try_into().unwrap_or(u16::MAX));
    }
    Ok(())
}

fn is_crowded(sorted_times: &[i64]) -> bool {
    let mut gaps = Vec::from_iter(sorted_times.windows(2).map(|pair| pair[1] - pair[0]));
    gaps.sort_unstable();
    // Most of a joined video's times may be squeezed, so the usual gap is one of the longer ones.
    gaps.first().is_some_and(|&least| least <= gaps[gaps.len() * 9 / 10] / CROWDING)
}

/// A video that was cut at an open group of pictures starts with some that refer to what was cut off.
pub(super) fn hide_leading(
    samples: &mut [Sample],
    inspect: &mut impl FnMut(&Sample) -> Result<Traits, Fault>,
) -> Result<(), Fault> {
    let (first, is_open) = (samples[0].place(), !inspect(&samples[0])?.is_closed);
    for sample in samples[1..].iter_mut().take_while(|sample| sample.place() < first && is_open) {
        sample.has_picture &= inspect(sample)?.is_decodable_leading;
    }
    Ok(())
}
