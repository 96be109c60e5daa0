//! Images and documents as content blocks, within the sizes that the API takes.

use std::io::Cursor;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::{ImageFormat, ImageReader};
use serde_json::{Value, json};

/// A request with many images is refused if one of them has a longer side, in pixels.
const MAX_SIDE: u32 = 2_000;
/// The bytes that make 5 MB in Base64.
const MAX_BYTES: usize = 3_750_000;

pub(crate) fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

/// A user's message: its images, then its words.
pub(crate) async fn prompt(words: String, images: Vec<PathBuf>) -> Vec<Value> {
    let mut blocks = Vec::new();
    for path in images {
        blocks.push(match tokio::fs::read(&path).await {
            Ok(bytes) => image(bytes).await,
            Err(error) => left_out(error),
        });
    }
    if !words.trim().is_empty() {
        blocks.push(text(words));
    }
    blocks
}

pub(crate) async fn from_data_url(url: &str) -> Value {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((kind @ "application/pdf", data)) => block("document", kind, data),
        Some((_, data)) => match BASE64_STANDARD.decode(data) {
            Ok(bytes) => image(bytes).await,
            Err(error) => left_out(error),
        },
        None => left_out("it is not inline"),
    }
}

async fn image(bytes: Vec<u8>) -> Value {
    match tokio::task::spawn_blocking(|| fitted(bytes)).await {
        Ok(Ok((format, bytes))) => block("image", format.to_mime_type(), &BASE64_STANDARD.encode(bytes)),
        Ok(Err(error)) => left_out(error),
        Err(error) => left_out(error),
    }
}

/// The format is read from the bytes, since the API refuses an image that is named wrongly.
fn fitted(bytes: Vec<u8>) -> image::ImageResult<(ImageFormat, Vec<u8>)> {
    let format = image::guess_format(&bytes)?;
    let reader = || ImageReader::with_format(Cursor::new(&bytes), format);
    let (width, height) = if format == ImageFormat::Gif { (0, 0) } else { reader().into_dimensions()? };
    if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_BYTES {
        return Ok((format, bytes));
    }
    let side = width.max(height).min(MAX_SIDE);
    let mut smaller = Cursor::new(Vec::new());
    reader().decode()?.thumbnail(side, side).into_rgb8().write_to(&mut smaller, ImageFormat::Jpeg)?;
    Ok((ImageFormat::Jpeg, smaller.into_inner()))
}

fn block(kind: &str, media_type: &str, data: &str) -> Value {
    json!({"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}})
}

fn left_out(cause: impl std::fmt::Display) -> Value {
    tracing::warn!(%cause, "an image is left out");
    text(format!("[An image is left out here: {cause}]"))
}
