//! The settings as they hold in this chat.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::bail;
use config::Settings;
use parking_lot::Mutex;

pub(crate) struct ChatSettings {
    file: PathBuf,
    /// None while the file is faulty.
    read: Mutex<Option<Settings>>,
    /// The file's date and size when it was read.
    stamp: Mutex<Option<(SystemTime, u64)>>,
    /// Whether Codex is off in this project, as of the last look.
    is_off: Mutex<bool>,
}

impl ChatSettings {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self { file, read: Mutex::default(), stamp: Mutex::default(), is_off: Mutex::default() }
    }

    /// The file is read again when it has changed. What the strip picks stays this chat's own, since other chats save theirs.
    pub(crate) fn get(&self) -> anyhow::Result<Settings> {
        let mut read = self.read.lock();
        let stamp = self.file.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        let has_changed = std::mem::replace(&mut *self.stamp.lock(), stamp) != stamp;
        let settings = match read.take() {
            Some(settings) if !has_changed => settings,
            Some(Settings { mode, model, effort, tools, .. }) => {
                Settings { mode, model, effort, tools, ..Settings::read(&self.file)? }
            }
            None => Settings::read(&self.file)?,
        };
        platform::withhold(settings.key_variables());
        Ok(read.insert(settings).clone())
    }

    /// What was last read, without looking at the file.
    pub(crate) fn known(&self) -> Option<Settings> {
        self.read.lock().clone()
    }

    pub(crate) fn set(&self, settings: Settings) {
        *self.read.lock() = Some(settings);
    }

    pub(crate) fn is_off(&self) -> bool {
        *self.is_off.lock()
    }

    /// The settings for a run of Codex, or why there must be none. A faulty file may have been meant to restrict.
    pub(crate) fn for_run(&self, project: &Path) -> anyhow::Result<Settings> {
        let settings = self.get().and_then(|settings| settings.within(project));
        *self.is_off.lock() = !settings.as_ref().is_ok_and(|settings| settings.enabled);
        match settings {
            Ok(settings) if settings.enabled => Ok(settings),
            Ok(_) => bail!(
                "Codex is switched off here by `enabled = false`, in .nightshift.toml or your settings. Remove that line to use it."
            ),
            Err(error) => bail!("Codex is held back by a mistake in {error}. Correct it."),
        }
    }
}
