//! The stretches of a file that were fetched last, and the choice of what to fetch next.
//!
//! Each fetch is a call of the host, and perhaps a request to a server. A search in an index makes
//! many small reads in a few places, so whole blocks are fetched and kept. A reader that goes
//! straight on gets twice as much each time, so it needs few fetches and wastes at most about as
//! much as it has read.

use std::collections::VecDeque;
use std::ops::Range;

/// The unit of a fetch. Fetching less would take nearly as long.
pub const BLOCK_BYTES: u64 = 8 * 1024;

/// The most bytes in one fetch, beside which the cost of the call is small.
const MAX_FETCH_BYTES: u64 = 512 * 1024;

/// The most bytes that are kept. It leaves room for an index's blocks beside the largest fetch.
const MAX_KEPT_BYTES: usize = 768 * 1024;

struct Stretch {
    start: u64,
    data: Vec<u8>,
}

impl Stretch {
    fn positions(&self) -> Range<u64> {
        self.start..self.start + self.data.len() as u64
    }
}

/// The stretches that are kept, with the most recently used last.
#[derive(Default)]
pub struct Buffer(VecDeque<Stretch>);

impl Buffer {
    /// Returns whether the byte at `position` is kept, and if so marks it as just used.
    pub fn touch(&mut self, position: u64) -> bool {
        let holds_it = |stretch: &Stretch| stretch.positions().contains(&position);
        let Some(index) = self.0.iter().rposition(holds_it) else {
            return false;
        };
        let stretch = self.0.remove(index);
        self.0.extend(stretch);
        true
    }

    /// Returns the bytes from `position` on, which must have just been touched or inserted.
    pub fn bytes_at(&self, position: u64) -> &[u8] {
        let stretch = self.0.back().expect("the position is kept");
        &stretch.data[(position - stretch.start) as usize..]
    }

    /// Returns what to fetch for a read of `wanted` bytes at `position`, which is not kept and is
    /// less than `size`.
    pub fn plan_fetch(&self, position: u64, wanted: usize, size: u64) -> Range<u64> {
        let start = position - position % BLOCK_BYTES;
        let previous = self.0.iter().rev().find(|it| it.positions().end == start);
        let read_ahead = previous.map_or(0, |previous| 2 * previous.data.len() as u64);

        let needed = (position - start + wanted as u64).min(MAX_FETCH_BYTES);
        let length = needed.max(read_ahead).next_multiple_of(BLOCK_BYTES);
        let length = length.clamp(BLOCK_BYTES, MAX_FETCH_BYTES);
        start..start.saturating_add(length).min(size)
    }

    /// Keeps a stretch that was fetched, and drops the least recently used to make room.
    pub fn insert(&mut self, start: u64, data: Vec<u8>) {
        // A reader that went straight on is unlikely to come back, and would push out the index.
        self.0.retain(|stretch| {
            stretch.positions().end != start || stretch.data.len() as u64 <= BLOCK_BYTES
        });
        self.0.push_back(Stretch { start, data });

        while self.0.iter().map(|it| it.data.len()).sum::<usize>() > MAX_KEPT_BYTES {
            self.0.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// Makes reads of 16 bytes in a file of 1 GiB, and returns the length of each fetch.
    fn fetches(positions: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let mut buffer = Buffer::default();
        let mut lengths = Vec::new();
        for position in positions {
            if !buffer.touch(position) {
                let Range { start, end } = buffer.plan_fetch(position, 16, GIB);
                lengths.push(end - start);
                buffer.insert(start, vec![0; (end - start) as usize]);
            }
            assert!(!buffer.bytes_at(position).is_empty());
        }
        lengths
    }

    #[test]
    fn a_small_read_fetches_one_block() {
        assert_eq!(fetches([GIB / 2 + 5]), [BLOCK_BYTES]);
    }

    #[test]
    fn a_second_search_of_an_index_fetches_nothing() {
        let probes = || (15..30).map(|power| 1 << power);
        assert_eq!(fetches(probes().chain(probes())), fetches(probes()));
    }

    #[test]
    fn reading_on_takes_few_fetches_and_wastes_little() {
        for length in [10_000, 100_000, 5_000_000] {
            let lengths = fetches((0..length).step_by(16));
            assert!(lengths.len() as u64 <= 7 + length / MAX_FETCH_BYTES);
            assert!(lengths.iter().sum::<u64>() <= 2 * length + BLOCK_BYTES);
        }
    }

    #[test]
    fn reading_on_does_not_push_out_the_index() {
        let scan = || (0..5_000_000).step_by(4096);
        let index = [GIB - 16];
        let with_index = fetches(index.into_iter().chain(scan()).chain(index));
        assert_eq!(with_index.len(), fetches(scan()).len() + 1);
    }

    #[test]
    fn only_so_much_is_kept() {
        let scattered = (0..1000).map(|index| index * 1_000_000);
        assert_eq!(fetches(scattered.chain([0])).len(), 1001);
    }

    #[test]
    fn a_fetch_ends_with_the_file() {
        let planned = Buffer::default().plan_fetch(u64::MAX - 2, usize::MAX >> 1, u64::MAX);
        assert_eq!(planned.end, u64::MAX);
    }
}
