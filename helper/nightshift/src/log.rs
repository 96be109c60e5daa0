//! The log: one private file for all of the user's chats, with no chat text or key in it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use config::Environment;
use handoff::text::{line, printable};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;

/// In bytes. A fuller log becomes the earlier one, so the two take at most twice this.
const MAX_SIZE: u64 = 1 << 20;
const MAX_LINE: usize = 2_000;

pub(crate) fn start(environment: &Environment) {
    let file = environment.log();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::INFO).with_writer(move || Entry(file.clone()));
    // Libraries log what passes through them, which may be the chat.
    let is_ours = |target: &str| {
        !["rmcp", "hyper", "h2", "reqwest", "rustls", "tungstenite"].iter().any(|name| target.starts_with(name))
    };
    let subscriber =
        subscriber.log_internal_errors(false).finish().with(filter_fn(move |event| is_ours(event.target())));
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        let show = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            tracing::error!(place = panic.location().map(ToString::to_string), "a panic");
            show(panic);
        }));
    }
}

/// `nightshift logs`.
pub(crate) fn print(environment: &Environment) -> anyhow::Result<()> {
    let file = environment.log();
    let mut stdout = io::stdout().lock();
    writeln!(
        stdout,
        "Nightshift {} on {}-{}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::OS,
        std::env::consts::ARCH
    )?;
    for file in [earlier(&file), file].iter().filter(|file| file.exists()) {
        let text = std::fs::read(file).with_context(|| format!("{} cannot be read", file.display()))?;
        let text = printable(&String::from_utf8_lossy(&text));
        let home = environment.home.to_str().filter(|home| home.len() > 1);
        write!(stdout, "{}", home.map_or(text.clone(), |home| text.replace(home, "~")))?;
    }
    Ok(())
}

/// Writes one event. The file is opened each time, since any of the user's processes may have moved it aside.
struct Entry(PathBuf);

impl Write for Entry {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.metadata().is_ok_and(|file| file.len() > MAX_SIZE) {
            std::fs::rename(&self.0, earlier(&self.0))?;
        }
        self.0.parent().map_or(Ok(()), store::private_folder)?;
        let text = line(&handoff::mask::secrets(&String::from_utf8_lossy(bytes)), MAX_LINE);
        let mut file = File::options().create(true).append(true).mode(0o600).open(&self.0)?;
        file.write_all(format!("[{}] {text}\n", std::process::id()).as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn earlier(log: &Path) -> PathBuf {
    log.with_extension("earlier.log")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stays_small_and_holds_no_key() {
        let folder = tempfile::tempdir().unwrap();
        let mut entry = Entry(folder.path().join("log"));
        let key = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
        for _ in 0..3_000 {
            entry.write_all(format!("failed with {key}\n{}", "word ".repeat(200)).as_bytes()).unwrap();
        }
        let texts = [entry.0.clone(), earlier(&entry.0)].map(|file| std::fs::read_to_string(file).unwrap());
        assert!(texts.iter().all(|text| text.len() as u64 <= MAX_SIZE + 2_000 && !text.contains(&key)));
    }
}
