use holdall_store::content_type::{self, BINARY};
use holdall_store::{ByteRange, Code, Error, ObjectRef, Prefix, ReadOptions, Result};
use sha2::{Digest, Sha256};

use super::mode::{MODE, Mode};
use super::{Effect, REF, Tool};
use crate::answer::Answer;
use crate::arguments::{Arguments, Kind, optional};
use crate::{Session, base64};

pub const TOOL: Tool = Tool {
    name: "store_write",
    title: "Write an object",
    description: "Stores text that you compose, and returns its reference. Do not retype a file that already exists, \
        least of all as base64, which gets corrupted: use store_copy for a stored or local file, and store_link with \
        method PUT for one in a sandbox. The ref `results/` stores it for a day under a new name.",
    parameters: &[
        REF,
        optional("text", Kind::Text, "The content, stored as UTF-8."),
        optional(
            "base64",
            Kind::Text,
            "Instead of text, for small binary content that a program made. Give sha256 too.",
        ),
        MODE,
        optional("content_type", Kind::Name, "Detected if left out."),
        optional("if_match", Kind::Name, "Write only if the object still has this etag."),
        optional("sha256", Kind::Name, "Refuse the write unless the content has this SHA-256, in hex."),
        optional("ttl", Kind::Duration, "Delete the object after this long: seconds, or such as 2h or 7d."),
        optional("metadata", Kind::Pairs, "Names and values to keep with a new or replaced object."),
    ],
    effect: Effect::Writes,
    run: |session, arguments| Box::pin(write(session, arguments)),
};

const PASS_IT_ON: &str = "Nothing was stored. Do not retype files: pass a reference or a file:// path to store_copy, \
    or get an upload link from store_link with `method: \"PUT\"`.";

async fn write(session: &Session, mut arguments: Arguments) -> Result<Answer> {
    let to = session.store.resolve_prefix(&arguments.given("ref")).await?;
    let if_match = arguments.text("if_match").map(|etag| etag.trim_matches('"').to_owned());
    let mode = Mode::of(&mut arguments, if_match.is_some());
    let mut options = mode.options();
    (options.content_type, options.ttl) = (arguments.text("content_type"), arguments.duration("ttl"));
    options.attributes.metadata = arguments.pairs("metadata").unwrap_or_default();
    if mode == Mode::Create && if_match.is_some() {
        return Err(Error::invalid("`if_match` needs an object that exists, and mode create needs one that does not")
            .with_hint("Leave out one of the two."));
    }
    if mode == Mode::Append && !options.attributes.metadata.is_empty() {
        return Err(Error::invalid("an append keeps the object's metadata").with_hint("Leave out `metadata`."));
    }
    options.condition.if_match = if_match;

    if options.content_type.as_ref().is_some_and(|given| !given.contains('/')) {
        return Err(Error::invalid("`content_type` is not a media type")
            .with_hint("Write it as in application/json, or leave it out to have it detected."));
    }

    let mut utf16 = None;
    let bytes = match (arguments.text("text"), arguments.text("base64")) {
        (Some(text), encoded) if encoded.as_ref().is_none_or(String::is_empty) => {
            // Control characters would otherwise make it binary, and so unreadable.
            let detected = content_type::detect(&to.key, text.as_bytes());
            options.detected_type = Some(if detected == BINARY { "text/plain" } else { detected });
            utf16 = if mode == Mode::Append { as_utf16_of(session, &to, &text).await? } else { None };
            text.into_bytes()
        }
        (text, Some(encoded)) if text.as_ref().is_none_or(String::is_empty) => base64::decode(encoded)
            .map_err(|error| Error::invalid(format!("`base64` does not decode: {error}")).with_hint(PASS_IT_ON))?,
        _ => {
            return Err(Error::invalid("store_write needs exactly one of `text` and `base64`")
                .with_hint("Put the content in `text`. An empty string makes an empty object."));
        }
    };
    if let Some(expected) = arguments.text("sha256") {
        check_sha256(&bytes, &expected)?;
    }
    let (object, info) = session
        .store
        .save(&session.caller, to, utf16.unwrap_or(bytes).into(), options)
        .await
        .map_err(|error| mode.explain(error))?;
    Ok(Answer::about(&object, &info))
}

/// `text` in the object's charset, if that is UTF-16. Appending UTF-8 to it would garble everything after.
async fn as_utf16_of(session: &Session, to: &Prefix, text: &str) -> Result<Option<Vec<u8>>> {
    let object = &ObjectRef::new(&to.bucket, &to.key)?;
    let start = ReadOptions { version: None, range: Some(ByteRange::Span { start: 0, end: 2 }) };
    let mark = match session.store.get(&session.caller, object, start).await {
        Ok(found) => found.body.bytes().await?,
        // The append creates the object, or fails in its own words.
        Err(error) if error.code.status() < 500 => return Ok(None),
        Err(error) => return Err(error),
    };
    Ok(match mark[..] {
        [0xFF, 0xFE] => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        [0xFE, 0xFF] => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        _ => None,
    })
}

fn check_sha256(bytes: &[u8], expected: &str) -> Result<()> {
    let Some(expected) = hex::decode(expected.trim()).ok().filter(|digest| digest.len() == 32) else {
        return Err(
            Error::invalid("`sha256` is not 64 hexadecimal digits").with_hint("Give it as sha256sum prints it.")
        );
    };
    if Sha256::digest(bytes)[..] != expected {
        // The digest that it does have stays out of the message, or a model would send that and store the damage.
        let message =
            format!("the {} bytes that arrived do not have that SHA-256, so they were miscopied", bytes.len());
        return Err(Error::new(Code::BadDigest, message).with_hint(PASS_IT_ON));
    }
    Ok(())
}
