//! Seeded random operations, checked against a plain map. `HOLDALL_TEST_SEEDS` sets how many runs there are.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use holdall_store::*;

use super::fixture::*;

const KEYS: [&str; 9] = ["a", "a/b", "a//b", "a/b/c", "ab", "dir/", "..", "é/x", "é"];
/// Those that a service which keeps keys as paths can hold too.
const PLAIN_KEYS: [&str; 9] = ["a.txt", "a/b.txt", "a/b/c", "a/c d", "ab", "dir/e", "z+", "é/x", "é.txt"];
const SIZES: [usize; 8] = [0, 1, 100, INLINE_LIMIT - 1, INLINE_LIMIT, INLINE_LIMIT + 1, 2 * INLINE_LIMIT, 300_000];

struct Expected {
    bytes: Bytes,
    /// In hours of the test's clock.
    expires: Option<u64>,
}

struct Run {
    f: Fixture,
    keys: [&'static str; 9],
    rng: Rng,
    hour: u64,
    map: BTreeMap<String, Expected>,
    /// Every version that `files` was given and that has no ttl.
    versions: Vec<(String, Option<String>, Bytes)>,
}

on_every_backend!(agrees_with_a_map);

async fn agrees_with_a_map(f: Fixture) {
    let seeds =
        std::env::var("HOLDALL_TEST_SEEDS").map_or(if f.is_local { 6 } else { 1 }, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let keys = if f.is_local { KEYS } else { PLAIN_KEYS };
        let mut run =
            Run { f: f.clone(), keys, rng: Rng::with_seed(seed), hour: 0, map: BTreeMap::new(), versions: Vec::new() };
        for _ in 0..400 {
            run.step().await;
        }
        run.check_everything().await;
        for name in ["files", "plain"].iter().flat_map(|bucket| keys.map(|key| format!("{bucket}/{key}"))) {
            f.delete(&name, DeleteTarget::Everything).await;
        }
        f.store.sweep().await.unwrap();
        assert!(f.store.list_versions(&f.me, "files", ListOptions::default()).await.unwrap().is_empty());
        f.assert_nothing_is_left_on_disk();
    }
}

impl Run {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn name(&mut self) -> String {
        format!("{}/{}", self.pick(&["files", "plain"]), self.pick(&self.keys.clone()))
    }

    async fn step(&mut self) {
        let name = self.name();
        match self.rng.u8(..20) {
            0..8 => self.write(name).await,
            8..10 => self.copy(name).await,
            10..12 => self.delete(name).await,
            12..16 => self.read(&name).await,
            16..18 => self.list().await,
            18 => self.f.store.sweep().await.unwrap(),
            _ => {
                self.f.config.clock.advance(HOUR);
                self.hour += 1;
                self.map.retain(|_, expected| expected.expires.is_none_or(|expires| expires > self.hour));
            }
        }
    }

    async fn write(&mut self, name: String) {
        // Few seeds, so that equal bytes are common.
        let bytes = random(self.rng.u64(..2), self.pick(&SIZES));
        let body =
            if self.rng.bool() { bytes.clone().into() } else { trickle(&bytes, self.pick(&[1000, INLINE_LIMIT])) };
        let (append, create, brief) = (self.rng.bool(), self.rng.u8(..6) == 0, self.rng.u8(..6) == 0);
        let (append, brief) = (append && self.f.is_local, brief && self.f.is_local);
        let condition = if create { Condition::absent() } else { Condition::default() };
        let options = WriteOptions { append, condition, ttl: brief.then_some(HOUR), ..Default::default() };
        let written = self.f.write(&name, body, options).await;
        if create && self.map.contains_key(&name) {
            return assert_eq!(code(written), Some(Code::PreconditionFailed));
        }
        let kept = self.map.get(&name).filter(|_| append);
        let expires = brief.then_some(self.hour + 1).or(kept.and_then(|kept| kept.expires));
        let bytes = [kept.map_or(&[][..], |kept| &kept.bytes), &bytes].concat().into();
        self.stored(name, written.unwrap(), Expected { bytes, expires });
    }

    async fn copy(&mut self, to: String) {
        let (from, source_version, bytes) = if self.versions.is_empty() || self.rng.bool() {
            let from = self.name();
            let bytes = self.map.get(&from).map(|source| source.bytes.clone());
            (from, None, bytes)
        } else {
            let (from, version, bytes) = self.versions[self.rng.usize(..self.versions.len())].clone();
            (from, version, Some(bytes))
        };
        let copied = self.f.copy(&from, &to, CopyOptions { source_version, ..Default::default() }).await;
        match bytes {
            Some(bytes) => self.stored(to, copied.unwrap().info, Expected { bytes, expires: None }),
            None => assert_eq!(code(copied), Some(Code::NoSuchKey)),
        }
    }

    fn stored(&mut self, name: String, info: ObjectInfo, expected: Expected) {
        assert_eq!(info.size, expected.bytes.len() as u64);
        if info.version.is_some() && expected.expires.is_none() {
            self.versions.push((name.clone(), info.version, expected.bytes.clone()));
        }
        self.map.insert(name, expected);
    }

    async fn delete(&mut self, name: String) {
        let existed = self.map.remove(&name).is_some();
        if self.rng.bool() {
            assert_eq!(self.f.delete(&name, DeleteTarget::Current).await.existed, existed);
        } else {
            self.f.delete(&name, DeleteTarget::Everything).await;
            self.versions.retain(|(versioned, ..)| *versioned != name);
        }
    }

    async fn read(&mut self, name: &str) {
        let Some(Expected { bytes, .. }) = self.map.get(name) else {
            return assert_eq!(code(self.f.get(name).await), Some(Code::NoSuchKey));
        };
        assert!(self.f.get(name).await.unwrap() == bytes, "{name}");
        if !bytes.is_empty() {
            let start = self.rng.usize(..bytes.len());
            let end = self.rng.usize(start + 1..=bytes.len());
            assert!(self.f.read(name, span(start, end)).await.unwrap() == bytes[start..end], "{name} {start}..{end}");
        }
    }

    async fn list(&mut self) {
        let (bucket, prefix) = (self.pick(&["files", "plain"]), self.pick(&["", "a", "a/", "é"]));
        let delimiter = self.pick(&[None, Some("/"), Some(if self.f.is_local { "b/" } else { "/" })]);
        let keys = self.map.keys().filter_map(|name| name.strip_prefix(&format!("{bucket}/{prefix}")));
        let shown = |rest: &str| match delimiter.and_then(|delimiter| rest.split_once(delimiter)) {
            Some((folder, _)) => format!("{prefix}{folder}{}", delimiter.unwrap()),
            None => format!("{prefix}{rest}"),
        };
        let expected = Vec::from_iter(keys.map(shown).collect::<BTreeSet<_>>());
        let options = ListOptions {
            delimiter: delimiter.map(String::from),
            limit: self.rng.usize(1..5),
            ..ListOptions::under(prefix)
        };
        let mut listed = self.f.list(&self.f.me, bucket, options).await.unwrap();
        // MinIO and SeaweedFS may go on showing a folder whose objects have been deleted.
        listed.retain(|name| self.f.is_local || !name.ends_with('/') || expected.contains(name));
        assert_eq!(listed, expected);
    }

    async fn check_everything(&mut self) {
        self.f.store.sweep().await.unwrap();
        for (name, version, bytes) in &self.versions {
            assert!(self.f.get_version(name, version).await.unwrap() == bytes, "{name} {version:?}");
        }
        for name in self.map.keys().cloned().collect::<Vec<_>>() {
            self.read(&name).await;
        }
        let mut replayed = BTreeSet::new();
        for (kind, name) in self.f.changes().await {
            let consistent = match kind {
                ChangeKind::Created => replayed.insert(name),
                ChangeKind::Modified => replayed.contains(&name),
                ChangeKind::Deleted => replayed.remove(&name),
            };
            assert!(consistent);
        }
        assert!(!self.f.is_local || replayed.iter().eq(self.map.keys()));
    }
}
