//! The text of a PDF.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, PlainTextOutput, output_doc_page};

use crate::{Fault, Result};

/// Returns the number of pages.
pub fn write_pages(bytes: &[u8], output: &mut impl Write) -> Result<usize> {
    let unreadable = |cause: String| Fault::new(format!("the PDF {cause}"), "Store a whole copy with no password.");
    let mut document = Document::load_mem(bytes).map_err(|error| unreadable(format!("does not open: {error}")))?;
    // Many are encrypted with an empty password, only to forbid printing.
    if document.is_encrypted() && document.decrypt("").is_err() {
        return Err(unreadable("needs a password".into()));
    }
    let pages: Vec<_> = document.get_pages().into_keys().map(|number| page_text(&document, number)).collect();
    if pages.is_empty() {
        return Err(unreadable("has no pages that can be read".into()));
    }
    serde_json::to_writer(output, &pages).map_err(io::Error::from)?;
    Ok(pages.len())
}

/// The extractor panics on fonts that it does not know, which should cost only that page.
fn page_text(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let extract = || output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(extract)).ok()?.ok()?;
    Some(text.trim().into())
}
