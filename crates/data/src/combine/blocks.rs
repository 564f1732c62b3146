//! The blocks of a subset or a concatenation, which are those of its parts.

use std::collections::HashMap;

use forebay_core::{Blocked, Blocks, Result};

use super::combination::Combination;

impl Blocked for Combination {
    /// A sample of a part without blocks is a block of its own.
    fn blocks(&self) -> Blocks {
        let mut of_dataset = HashMap::new();
        for part in &self.parts {
            of_dataset
                .entry(part.dataset.address())
                .or_insert_with(|| part.dataset.blocked().map(Blocked::blocks));
        }
        let of_part = |part: usize| of_dataset[&self.parts[part].dataset.address()].as_ref();
        let mut blocks =
            Blocks { ends: Vec::new(), members: None, window: self.len(), first_window: self.len() };
        for own in of_dataset.values().flatten() {
            blocks.window = blocks.window.min(own.window);
            blocks.first_window = blocks.first_window.min(own.first_window);
        }
        let is_plain = |part: usize| of_part(part).is_none_or(|own| own.members.is_none());
        if self.spans.iter().all(|span| span.selection.is_none() && is_plain(span.first_part)) {
            // This needs no list of samples, of which there may be billions.
            let mut start = 0;
            for span in &self.spans {
                match of_part(span.first_part) {
                    Some(own) => blocks.ends.extend(own.ends.iter().map(|end| start + end)),
                    None => blocks.ends.extend(start + 1..=span.end),
                }
                start = span.end;
            }
            return blocks;
        }

        // For the datasets whose blocks are not in order: where each sample lies among the members of the blocks.
        let places_in = |members: &Vec<u64>| {
            let mut places = vec![0; members.len()];
            (0..).zip(members).for_each(|(place, &index)| places[index as usize] = place);
            places
        };
        let places: HashMap<usize, Vec<u64>> = of_dataset
            .iter()
            .filter_map(|(&address, own)| Some((address, places_in(own.as_ref()?.members.as_ref()?))))
            .collect();
        let mut samples = Vec::from_iter((0..self.len()).map(|index| {
            let (part, own) = self.locate(index);
            let place =
                places.get(&self.parts[part].dataset.address()).map_or(own, |places| places[own as usize]);
            (part, place, index)
        }));
        samples.sort_unstable();
        let block_of = |&(part, place, _): &(usize, u64, u64)| {
            (part, of_part(part).map_or(place, |own| own.ends.partition_point(|&end| end <= place) as u64))
        };
        for block in samples.chunk_by(|a, b| block_of(a) == block_of(b)) {
            blocks.ends.push(blocks.ends.last().unwrap_or(&0) + block.len() as u64);
        }
        // A window of a sparse subset has fewer samples, so that it spans no more blocks.
        let stored: u64 = of_dataset.values().flatten().filter_map(|own| own.ends.last()).sum();
        let thinned = |window: u64| {
            (u128::from(window) * u128::from(self.len().min(stored)) / u128::from(stored.max(1))) as u64
        };
        Blocks {
            members: Some(samples.into_iter().map(|(.., index)| index).collect()),
            window: thinned(blocks.window).max(1),
            first_window: thinned(blocks.first_window).max(1),
            ends: blocks.ends,
        }
    }

    fn is_costly(&self) -> bool {
        self.has_costly_blocks
    }

    fn outline(&self) -> u64 {
        self.fingerprint(|dataset| dataset.blocked().map_or_else(|| dataset.fingerprint(), Blocked::outline))
    }

    fn read_ahead(&self, indices: &[u64], fields: &[&str]) {
        let mut by_dataset = HashMap::new();
        for (part, index) in indices.iter().filter_map(|&index| self.find(index)) {
            by_dataset.entry(part.dataset.address()).or_insert((part, Vec::new())).1.push(index);
        }
        for (part, indices) in by_dataset.values() {
            if let Some(blocked) = part.dataset.costly_blocks() {
                blocked.read_ahead(indices, fields);
            }
        }
    }

    fn index_all(&self) -> Result<()> {
        self.parts.iter().filter_map(|part| part.dataset.blocked()).try_for_each(Blocked::index_all)
    }
}
