//! gzip and zstd. The decoders are fed and hold no reader, so one can wait between calls with no connection open.

use std::io;

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use holdall_store::budget::Share;
use zstd::stream::raw::{DParameter, Decoder, Operation, OutBuffer};

use crate::DECODED;

const CHUNK_BYTES: usize = 256 << 10;

/// 8 MiB, which serves every level up to 19, and 128 MiB.
const USUAL_WINDOW_LOG: u32 = 23;
const WIDEST_WINDOW_LOG: u32 = 27;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
}

impl Codec {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // Parallel compressors begin with a skippable frame.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

enum State {
    Gzip(Decompress),
    Zstd(Decoder<'static>),
}

pub struct Inflater {
    state: State,
    /// Whether the input may end here. Logs that were appended to have many members.
    pub between_members: bool,
    wide_window: Option<Share>,
}

/// The library gives only zstd's own words for it.
pub fn needs_wider_window(error: &io::Error) -> bool {
    error.to_string().contains("too much memory")
}

fn zstd_up_to(window_log: u32) -> io::Result<State> {
    let mut decoder = Decoder::new()?;
    decoder.set_parameter(DParameter::WindowLogMax(window_log))?;
    Ok(State::Zstd(decoder))
}

impl Inflater {
    pub fn new(codec: Codec) -> io::Result<Self> {
        let state = match codec {
            Codec::Gzip => State::Gzip(Decompress::new_gzip(15)),
            Codec::Zstd => zstd_up_to(USUAL_WINDOW_LOG)?,
        };
        Ok(Self { state, between_members: false, wide_window: None })
    }

    /// For zstd that was made with `--long` or `--ultra`.
    pub async fn wide() -> holdall_store::Result<Self> {
        let wide_window = Some(DECODED.claim(1 << WIDEST_WINDOW_LOG).await?);
        Ok(Self { state: zstd_up_to(WIDEST_WINDOW_LOG)?, between_members: false, wide_window })
    }

    pub fn is_wide(&self) -> bool {
        self.wide_window.is_some()
    }

    /// Takes from `input` what makes up to a chunk. Nothing comes out only if more must go in.
    pub fn inflate(&mut self, input: &mut Bytes) -> io::Result<Bytes> {
        let mut output = Vec::with_capacity(CHUNK_BYTES);
        while output.is_empty() && !(self.between_members && input.is_empty()) {
            let taken = match &mut self.state {
                // Tapes and block devices pad with zeros.
                State::Gzip(_) if self.between_members && input[0] == 0 => 1,
                State::Gzip(decoder) => {
                    if self.between_members {
                        *decoder = Decompress::new_gzip(15);
                    }
                    let before = decoder.total_in();
                    let status = decoder.decompress_vec(input, &mut output, FlushDecompress::None)?;
                    self.between_members = status == Status::StreamEnd;
                    (decoder.total_in() - before) as usize
                }
                State::Zstd(decoder) => {
                    let mut source = zstd::stream::raw::InBuffer::around(input);
                    self.between_members = decoder.run(&mut source, &mut OutBuffer::around(&mut output))? == 0;
                    source.pos()
                }
            };
            input.advance(taken);
            if taken == 0 || input.is_empty() {
                break;
            }
        }
        output.shrink_to_fit();
        Ok(output.into())
    }
}
