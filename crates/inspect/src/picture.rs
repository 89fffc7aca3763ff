//! Images as MCP clients accept them. One that a client rejects can end a whole conversation.

use std::io::Cursor;

use bytes::Bytes;
use holdall_store::{Error, Result};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, Rgb, RgbImage};
use tokio::sync::Semaphore;

/// The largest file that is worth decoding.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

const MAX_DECODED_BYTES: u64 = 400 << 20;

/// The strictest limits among clients: 2,000 pixels once a conversation has many images, and 1 MB for a whole result.
const MAX_SIDE: u32 = 2000;
const MAX_SENT_BYTES: usize = 700_000;

/// Bounds the memory of all decoding together.
static DECODERS: Semaphore = Semaphore::const_new(2);

pub struct Picture {
    pub bytes: Bytes,
    pub content_type: &'static str,
    /// Of the original.
    pub width: u32,
    pub height: u32,
    /// The size of `bytes` in pixels, if they are not the original.
    pub scaled_to: Option<(u32, u32)>,
}

/// The format, by the bytes, if it is one that clients show.
pub fn format_of(head: &[u8]) -> Option<ImageFormat> {
    image::guess_format(head).ok().filter(ImageFormat::reading_enabled)
}

pub async fn for_model(bytes: Bytes, format: ImageFormat) -> Result<Picture> {
    let permit = DECODERS.acquire().await.map_err(Error::internal)?;
    let fitted = tokio::task::spawn_blocking(move || (fit(bytes, format), permit).0).await?;
    fitted.map_err(|error| Error::invalid(format!("the image does not decode: {error}")))
}

fn fit(bytes: Bytes, format: ImageFormat) -> ImageResult<Picture> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    // Even one that is small enough is decoded, to be sure that it is whole.
    let mut image = DynamicImage::from_decoder(decoder)?;
    let (width, height) = (image.width(), image.height());
    if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_SENT_BYTES {
        return Ok(Picture { bytes, content_type: format.to_mime_type(), width, height, scaled_to: None });
    }
    let mut side = width.max(height).min(MAX_SIDE);
    loop {
        if side < image.width().max(image.height()) {
            image = image.thumbnail(side, side);
        }
        // The new file has no EXIF data to turn it upright.
        let mut upright = image.clone();
        upright.apply_orientation(orientation);
        if let Some((bytes, format)) = encode(&upright, format)? {
            let scaled_to = Some((upright.width(), upright.height()));
            return Ok(Picture { bytes: bytes.into(), content_type: format.to_mime_type(), width, height, scaled_to });
        }
        side = side * 3 / 4;
    }
}

/// PNG keeps the text of a screenshot sharp, so it is tried first unless the original was lossy anyway.
fn encode(image: &DynamicImage, original: ImageFormat) -> ImageResult<Option<(Vec<u8>, ImageFormat)>> {
    let mut bytes = Vec::new();
    if original != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_SENT_BYTES {
            return Ok(Some((bytes, ImageFormat::Png)));
        }
        bytes.clear();
    }
    JpegEncoder::new_with_quality(&mut bytes, 80).encode_image(&on_white(image))?;
    Ok((bytes.len() <= MAX_SENT_BYTES).then_some((bytes, ImageFormat::Jpeg)))
}

/// JPEG has no transparency, and dropping it would leave black lines on black.
fn on_white(image: &DynamicImage) -> RgbImage {
    let image = image.to_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|channel| ((channel * alpha + 255 * (255 - alpha)) / 255) as u8))
    })
}
