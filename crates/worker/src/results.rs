//! The page of a query's answer that is shown. Pages are cut from one text, so they rejoin exactly.

use crate::{Answered, Wanted};

pub struct Results {
    wanted: Wanted,
    page: String,
    lines: usize,
    more: bool,
    pub rows: u64,
}

impl Results {
    pub fn new(wanted: Wanted) -> Self {
        Self { wanted, page: String::new(), lines: 0, more: false, rows: 0 }
    }

    /// Adds a row's text, which is only made while there is room for it.
    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.more {
            return;
        }
        let text = text();
        let skipped = self.wanted.skip.min(text.len() as u64);
        self.wanted.skip -= skipped;
        for line in text[text.floor_char_boundary(skipped as usize)..].split_inclusive('\n') {
            self.more = self.lines == self.wanted.max_lines || self.page.len() + line.len() > self.wanted.max_bytes;
            if self.more {
                // A page ends with a line, unless a long one would leave it mostly empty.
                if self.lines < self.wanted.max_lines && self.page.len() < self.wanted.max_bytes / 2 {
                    self.page += &line[..line.floor_char_boundary(self.wanted.max_bytes - self.page.len())];
                }
                return;
            }
            self.page += line;
            self.lines += 1;
        }
    }

    /// Whether the rest of the answer is of no use.
    pub fn has_enough(&self) -> bool {
        self.more && self.wanted.save.is_none()
    }

    pub fn finish(self, notes: Vec<String>) -> Answered {
        Answered { rows: (!self.has_enough()).then_some(self.rows), page: self.page, more: self.more, notes }
    }
}
