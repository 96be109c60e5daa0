//! What each fallback has used today, in all chats.
//!
//! Each process has a file of its own for each day and fallback. So nobody waits for a lock, and a crash loses nothing.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use config::fallback::Fallback;
use jiff::ZonedDateTime;
use parking_lot::Mutex;
use standin::Tokens;

pub(crate) struct Spending {
    folder: PathBuf,
    own_name: String,
    /// What this process has used, by its file.
    own: Mutex<HashMap<PathBuf, Tokens>>,
}

impl Spending {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, own_name: format!("{}.json", uuid::Uuid::new_v4()), own: Mutex::default() }
    }

    pub(crate) fn add(&self, fallback: &Fallback, tokens: Tokens) {
        if let Err(error) = self.save(fallback, tokens) {
            tracing::warn!(%error, "what a fallback has used is not stored");
        }
    }

    /// As [`Self::today`], and fails if more could not be counted.
    pub(crate) fn ready_for_more(&self, fallback: &Fallback) -> anyhow::Result<Tokens> {
        self.save(fallback, Tokens::default())?;
        self.today(fallback)
    }

    pub(crate) fn today(&self, fallback: &Fallback) -> anyhow::Result<Tokens> {
        let mut sum = Tokens::default();
        for file in self.folder_of(fallback).read_dir().into_iter().flatten() {
            let file = file?.path();
            if file.extension().is_some_and(|extension| extension == "json") {
                sum += store::load(&file).map_err(|_| anyhow!("{} cannot be read", file.display()))?;
            }
        }
        Ok(sum)
    }

    fn save(&self, fallback: &Fallback, more: Tokens) -> anyhow::Result<()> {
        let file = self.folder_of(fallback).join(&self.own_name);
        let mut own = self.own.lock();
        let total = own.entry(file.clone()).or_default();
        *total += more;
        store::save(&file, total).with_context(|| format!("{} cannot be written", file.display()))
    }

    fn folder_of(&self, fallback: &Fallback) -> PathBuf {
        let url = fallback.server.as_ref().map(|server| server.url.as_str());
        let identity = serde_json::json!([fallback.provider, url, fallback.model, fallback.key()]);
        self.folder.join(ZonedDateTime::now().date().to_string()).join(store::name(&identity.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_add_up_and_a_count_that_cannot_be_read_is_no_zero() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| Spending::new(folder.path().to_owned()));
        let [entry, other] = ["a", "b"].map(|model| Fallback { model: model.into(), ..Fallback::default() });
        let tokens = Tokens { input: 10, cached: 4, output: 1 };
        for spending in &[&ours, &ours, &theirs] {
            spending.add(&entry, tokens);
        }
        assert_eq!(ours.today(&entry).unwrap(), Tokens { input: 30, cached: 12, output: 3 });
        assert_eq!(ours.today(&other).unwrap(), Tokens::default());

        std::fs::write(theirs.folder_of(&entry).join(&theirs.own_name), "{").unwrap();
        assert!(ours.ready_for_more(&entry).is_err());
    }
}
