//! The structure of JSON, merged across all its records.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Instant;

use jaq_json::Val;
use serde_json::{Value, json};

use super::{Records, cell};
use crate::{Result, clip, fitting};

const TYPES: [&str; 6] = ["object", "array", "string", "number", "boolean", "null"];

/// An object with more keys than this is a map. The others are merged under `[]`, as jq reaches them.
const MAX_KEYS: usize = 100;

#[derive(Default)]
struct Node {
    counts: [u64; TYPES.len()],
    fields: Vec<(Val, Node)>,
    items: Option<Box<Node>>,
}

impl Node {
    fn add(&mut self, value: &Val) {
        let kind = match value {
            Val::Obj(fields) => {
                for (position, (key, value)) in fields.iter().enumerate() {
                    self.field(position, key).add(value);
                }
                0
            }
            Val::Arr(items) => {
                items.iter().for_each(|item| self.items.get_or_insert_default().add(item));
                1
            }
            Val::TStr(_) | Val::BStr(_) => 2,
            Val::Num(_) => 3,
            Val::Bool(_) => 4,
            Val::Null => 5,
        };
        self.counts[kind] += 1;
    }

    fn field(&mut self, likely: usize, key: &Val) -> &mut Self {
        let is_at = |at: &usize| self.fields.get(*at).is_some_and(|(known, _)| known == key);
        match std::iter::once(likely).chain(0..self.fields.len()).find(is_at) {
            Some(at) => &mut self.fields[at].1,
            None if self.fields.len() < MAX_KEYS => &mut self.fields.push_mut((key.clone(), Self::default())).1,
            None => self.items.get_or_insert_default(),
        }
    }

    /// Each jq path with how often it had each type, shallow ones first.
    fn paths(&self, root: &str) -> Vec<Value> {
        let (mut paths, mut queue) = (Vec::new(), VecDeque::from([(root.to_owned(), self)]));
        while let Some((path, node)) = queue.pop_front() {
            let stem = if path == "." { "" } else { &path };
            for (key, field) in &node.fields {
                let key = cell(key);
                let plain = key.text().starts_with(|c: char| !c.is_ascii_digit())
                    && key.text().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                queue.push_back((format!("{stem}.{}", if plain { key.text().into() } else { key.json() }), field));
            }
            queue.extend(node.items.as_deref().map(|items| (format!("{path}[]"), items)));
            let mut entry = json!({"path": clip(&path, 200)});
            for (name, count) in TYPES.into_iter().zip(node.counts).filter(|(_, count)| *count > 0) {
                entry[name] = count.into();
            }
            paths.push(entry);
        }
        paths
    }
}

pub fn shape(input: impl Read, deadline: Instant, mut room: usize) -> Result<Value> {
    let (mut records, mut root, mut count, mut complete) = (Records::new(input, true), Node::default(), 0_u64, true);
    for record in &mut records {
        root.add(&record?);
        count += 1;
        if count.is_multiple_of(64) && Instant::now() > deadline {
            complete = false;
            break;
        }
    }
    let paths = root.paths(if records.was_array { ".[]" } else { "." });
    let (total, shown) = (paths.len(), fitting(paths, &mut room));
    let kind = if records.was_array || count == 1 { "json" } else { "json_lines" };
    let mut shape = json!({"kind": kind, "records": count, "structure": shown, "complete": complete});
    if shown.len() < total {
        shape["paths_left_out"] = (total - shown.len()).into();
    }
    Ok(shape)
}
