//! Changes one entry of the user's settings, and keeps the rest of the file and its comments.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Value};

use crate::grant::Grant;
use crate::values::{canonical, read_text};

pub fn save(path: &Path, key: &str, value: &str) -> anyhow::Result<()> {
    write(path, key, value.parse().ok().filter(|_| key != "model").unwrap_or_else(|| value.into()))
}

/// Writes the check of the project in `folder`, or removes it.
pub fn save_check(path: &Path, folder: &Path, command: Option<&str>) -> anyhow::Result<()> {
    write_for(path, "verify", folder, command.map(Value::from))
}

pub fn save_grants(path: &Path, repository: &Path, grants: &[Grant]) -> anyhow::Result<()> {
    let list = (!grants.is_empty()).then(|| grants.iter().map(Grant::to_string).collect());
    write_for(path, "allow", repository, list)
}

fn write_for(path: &Path, table: &str, folder: &Path, value: Option<Value>) -> anyhow::Result<()> {
    let folder = folder.to_string_lossy();
    edit(path, table, |item| {
        let Some(table) = item.or_insert(toml_edit::table()).as_table_like_mut() else { return };
        match value {
            Some(value) => table.insert(&folder, Item::Value(value)),
            None => table.remove(&folder),
        };
    })
}

pub fn save_list(path: &Path, key: &str, names: &[String]) -> anyhow::Result<()> {
    write(path, key, names.iter().collect())
}

fn write(path: &Path, key: &str, mut value: Value) -> anyhow::Result<()> {
    edit(path, key, |item| {
        *value.decor_mut() = item.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *item = Item::Value(value);
    })
}

fn edit(path: &Path, key: &str, change: impl FnOnce(&mut Item)) -> anyhow::Result<()> {
    let text = read_text(path)?;
    let mut document: DocumentMut = if text.is_empty() { "version = 1\n" } else { &text }.parse()?;
    let written = document.iter().map(|(written, _)| written.to_owned()).find(|written| canonical(written) == key);
    change(&mut document[written.as_deref().unwrap_or(key)]);
    // The file may be a link into a dotfiles repository.
    Ok(store::write(&path.canonicalize().unwrap_or_else(|_| path.to_owned()), document.to_string().as_bytes())?)
}
