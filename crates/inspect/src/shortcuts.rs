//! What one scan leaves in memory, so that the next need not start from the top.

use std::collections::{BTreeMap, VecDeque};

use blake3::Hash;
use parking_lot::Mutex;

use crate::source::Source;
use crate::stream::Progress;

const OBJECTS_WITH_LANDMARKS: usize = 64;
const LANDMARKS_PER_OBJECT: u64 = 4096;
const LEAST_SPACING: u64 = 1 << 20;
const PAUSED_DECODERS: usize = 4;

/// An offset, and the line that it lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landmark {
    pub offset: u64,
    pub line: u64,
}

/// The most recently used come last.
#[derive(Default)]
pub struct Shortcuts {
    landmarks: Mutex<VecDeque<(Hash, BTreeMap<u64, Landmark>)>>,
    paused: Mutex<VecDeque<(Hash, Progress)>>,
}

impl Shortcuts {
    /// Keeps `to` if a scan has entered a new stretch of the content since the offset `from`.
    pub fn passed(&self, source: &Source, from: u64, to: Landmark) {
        let spacing = (source.info.size / LANDMARKS_PER_OBJECT).max(LEAST_SPACING);
        if from / spacing == to.offset / spacing {
            return;
        }
        let (identity, mut all) = (source.identity(), self.landmarks.lock());
        let known = all.iter().rposition(|(known, _)| *known == identity).and_then(|index| all.remove(index));
        let (_, mut landmarks) = known.unwrap_or((identity, BTreeMap::new()));
        landmarks.insert(to.offset / spacing, to);
        push_bounded(&mut all, (identity, landmarks), OBJECTS_WITH_LANDMARKS);
    }

    /// The last known place that lies before `line`.
    pub fn before(&self, source: &Source, line: u64) -> Option<Landmark> {
        let (identity, all) = (source.identity(), self.landmarks.lock());
        let (_, landmarks) = all.iter().find(|(known, _)| *known == identity)?;
        landmarks.values().rfind(|landmark| landmark.line < line).copied()
    }

    pub fn pause(&self, source: &Source, progress: Progress) {
        push_bounded(&mut self.paused.lock(), (source.identity(), progress), PAUSED_DECODERS);
    }

    /// The decoder that is nearest to `offset` and not past it.
    pub fn take_paused(&self, source: &Source, offset: u64) -> Option<Progress> {
        let (identity, mut all) = (source.identity(), self.paused.lock());
        let usable = all.iter().enumerate().filter(|(_, (known, paused))| *known == identity && paused.start <= offset);
        let (index, _) = usable.max_by_key(|(_, (_, paused))| paused.end)?;
        all.remove(index).map(|(_, progress)| progress)
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}
