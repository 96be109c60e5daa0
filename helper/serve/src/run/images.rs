//! Previews of the images that Codex makes.

use std::io::Cursor;
use std::path::Path;

use anyhow::{bail, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use image::{DynamicImage, ImageError, ImageFormat, ImageReader};
use protocol::{Detail, Preview};

const MAX_FILE: u64 = 64 << 20;
const MAX_SIDE: u32 = 8_192;
/// The host draws 2 MiB of images at once. Even pure noise of this many pixels stays under that, in base64.
const PIXELS: u32 = 330_000;
const MAX_PREVIEWS: usize = 4;
/// The most terminal cells that a preview takes. A cell is twice as tall as it is wide.
const COLUMNS: u32 = 48;
const ROWS: u32 = 16;

pub(super) async fn with_previews(mut detail: Detail, has_graphics: bool) -> Detail {
    if detail.images.is_empty() {
        return detail;
    }
    let without = detail.clone();
    let draw = move || {
        let share = PIXELS / detail.images.len().min(MAX_PREVIEWS) as u32;
        for card in detail.images.iter_mut().take(MAX_PREVIEWS) {
            match read(Path::new(&card.path)).and_then(|image| Ok((preview(&image, share, has_graphics)?, image))) {
                Ok((preview, image)) => {
                    card.preview = Some(preview);
                    card.caption = format!("{} × {}", image.width(), image.height());
                }
                Err(error) => card.caption = format!("No preview: {error}"),
            }
        }
        detail
    };
    tokio::task::spawn_blocking(draw).await.unwrap_or(without)
}

fn read(path: &Path) -> anyhow::Result<DynamicImage> {
    let Some(file) = path.metadata().ok().filter(|file| file.is_file()) else { bail!("the file is no longer there.") };
    ensure!(file.len() <= MAX_FILE, "the file is larger than {} MiB. Open it in a viewer.", MAX_FILE >> 20);
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    let mut limits = image::Limits::default();
    limits.max_image_width = Some(MAX_SIDE);
    limits.max_image_height = Some(MAX_SIDE);
    reader.limits(limits);
    match reader.decode() {
        Ok(image) => Ok(image),
        Err(ImageError::Limits(_)) => bail!("the image is larger than {MAX_SIDE} pixels a side. Open it in a viewer."),
        Err(_) => bail!("the file is damaged, or is no image. Ask for it again."),
    }
}

fn preview(image: &DynamicImage, pixels: u32, has_graphics: bool) -> anyhow::Result<Preview> {
    let side = pixels.isqrt().min(image.width().max(image.height()));
    let small = DynamicImage::from(image.thumbnail(side, side).into_rgba8());
    let mut png = Cursor::new(Vec::new());
    small.write_to(&mut png, ImageFormat::Png)?;

    let tiny = small.resize(COLUMNS, 2 * ROWS, image::imageops::FilterType::Triangle).into_rgb8();
    let columns = tiny.width();
    let rows = tiny.height().div_ceil(2);
    let colour = |x, y: u32| {
        let [red, green, blue] = tiny.get_pixel(x, y.min(tiny.height() - 1)).0;
        u32::from_be_bytes([0, red, green, blue])
    };
    let cells = (0..rows)
        .flat_map(|row| (0..columns).flat_map(move |x| [u32::from('▀'), colour(x, 2 * row), colour(x, 2 * row + 1)]));
    let cells = (!has_graphics).then(|| BASE64_STANDARD.encode(cells.flat_map(u32::to_le_bytes).collect::<Vec<_>>()));
    Ok(Preview { png: BASE64_STANDARD.encode(png.into_inner()), cells, columns, rows })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_noise_fits_the_hosts_limit() {
        let mut seed = 1_u32;
        let noise = image::RgbaImage::from_fn(574, 574, |_, _| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            image::Rgba((seed ^ seed >> 15).to_le_bytes())
        });
        let preview = preview(&noise.into(), PIXELS, false).unwrap();
        assert!(preview.png.len() + preview.cells.unwrap().len() < 2 << 20);
    }

    #[test]
    fn a_sliver_still_has_a_preview() {
        let preview = preview(&DynamicImage::new_rgb8(4_000, 1), PIXELS, false).unwrap();
        assert_eq!((preview.columns, preview.rows), (COLUMNS, 1));
    }
}
