//! The files and images that go with a prompt.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use handoff::mask::Hide;
use handoff::text::clip;
use handoff::transcript::Image;
use sha2::{Digest, Sha256};

use super::task::Prepared;

const MAX_MENTIONS: usize = 20;
/// In bytes. A larger file is left for Codex to read in parts.
const MAX_MENTIONED: u64 = 256 << 10;
const MENTION_KEPT: usize = 40_000;

/// Adds the text files that `request` mentions to `prompt`, and returns the images that it mentions.
pub(super) fn attach(run: &Prepared, request: &str, prompt: &mut String, hide: Hide) -> Vec<PathBuf> {
    if mentions(request).next().is_none() {
        return Vec::new();
    }
    // A job's copy lacks the files that Git ignores.
    let situation = run.situation.in_copy(None);
    let Ok(watched) = crate::policy::permit::watched(&situation) else { return Vec::new() };
    let mut images = Vec::new();
    for name in mentions(request).take(MAX_MENTIONS) {
        let path = situation.folder().join(name);
        let Some(file) = path.metadata().ok().filter(|file| file.is_file() && watched.rules.may_read(&path)) else {
            continue;
        };
        if image::ImageFormat::from_path(&path).is_ok() {
            images.push(path);
        } else if file.len() <= MAX_MENTIONED
            && let Ok(bytes) = std::fs::read(&path)
        {
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            if !text.contains('\0') {
                *prompt += &format!(
                    "\n\nMentioned file {name}:\n{}",
                    handoff::replay::inert(&clip(&hide(&text), MENTION_KEPT))
                );
            }
        }
    }
    images
}

/// The paths in `@path`, `@path#L1-5` and `@"a path"`.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts_word =
        |at: usize| text[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(');
    text.match_indices('@').filter(move |(at, _)| starts_word(*at)).filter_map(|(at, _)| {
        let rest = &text[at + 1..];
        match rest.strip_prefix('"') {
            Some(quoted) => Some(quoted.split_once('"')?.0),
            None => Some(
                rest.split(|c: char| c.is_whitespace() || c == '#')
                    .next()?
                    .trim_end_matches(['.', ',', ';', ':', '!', '?', ')']),
            ),
        }
    })
}

/// Codex takes images only as files.
pub(super) fn save_images(run: &Prepared, images: &[Image]) -> std::io::Result<Vec<PathBuf>> {
    let save = |image: &Image| {
        let extension =
            image::ImageFormat::from_mime_type(&image.media_type).and_then(|format| format.extensions_str().first());
        let name = Path::new(&format!("pasted-{:.16x}", Sha256::digest(&image.data)))
            .with_extension(extension.unwrap_or(&"png"));
        let path = run.situation.record.scratch.join(name);
        store::write(&path, &BASE64_STANDARD.decode(&image.data).map_err(std::io::Error::other)?).map(|()| path)
    };
    images.iter().map(save).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn mentions_are_found_as_people_type_them() {
        let text = "@a.rs, then (@src/b.rs#L3-9) and @\"my notes.md\". Mail me@example.com about @é.txt?";
        assert_eq!(super::mentions(text).collect::<Vec<_>>(), ["a.rs", "src/b.rs", "my notes.md", "é.txt"]);
    }
}
