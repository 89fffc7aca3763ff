//! Standard input, for as many passes as a job needs.

use std::fs::File;
use std::io::{self, Read, Seek};

use bytes::Bytes;

pub struct Input {
    /// Without it there is only one pass.
    spool: Option<File>,
    whole: Option<Bytes>,
}

impl Input {
    pub fn new(mut spool: Option<File>) -> io::Result<Self> {
        spool.as_mut().map(|spool| io::copy(&mut io::stdin(), spool)).transpose()?;
        Ok(Self { spool, whole: None })
    }

    pub fn stream(&mut self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &mut self.spool {
            Some(spool) => {
                spool.rewind()?;
                Box::new(spool)
            }
            None => Box::new(io::stdin()),
        })
    }

    /// For formats that keep their index at the end.
    pub fn whole(&mut self) -> io::Result<Bytes> {
        if self.whole.is_none() {
            let mut bytes = Vec::new();
            self.stream()?.read_to_end(&mut bytes)?;
            self.whole = Some(bytes.into());
        }
        Ok(self.whole.clone().unwrap_or_default())
    }
}
