//! Reads one value of a settings file, as people write it.

use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context as _, anyhow, bail};
use handoff::text::line;
use strum::VariantNames;
use toml_edit::Item;

/// The valid words, led by the one that `typed` was probably meant to be.
pub fn choices(typed: &str, valid: &[&str]) -> String {
    let close = valid
        .iter()
        .filter(|word| strsim::osa_distance(typed, word) <= 2)
        .min_by_key(|word| strsim::osa_distance(typed, word));
    format!(
        "{}Choose from: {}",
        close.map(|word| format!("Did you mean `{word}`? ")).unwrap_or_default(),
        valid.join(", ")
    )
}

/// A file that does not exist is an empty one.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    match store::read_text(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        text => text.map_err(|error| anyhow!("{} cannot be read: {error}", path.display())),
    }
}

pub(crate) fn canonical(key: &str) -> String {
    key.to_lowercase().replace('-', "_")
}

pub(crate) fn scalar(item: &Item) -> Option<String> {
    let number = || item.as_integer().map(|n| n.to_string()).or(item.as_float().map(|n| n.to_string()));
    item.as_str().map(str::to_owned).or_else(number).or(item.as_bool().map(|on| on.to_string()))
}

pub(crate) fn names(item: &Item) -> anyhow::Result<Vec<String>> {
    let names =
        item.as_array().and_then(|list| list.iter().map(|name| Some(name.as_str()?.trim().to_owned())).collect());
    names.context("it takes a list of names, such as [\"github\", \"linear\"]")
}

/// A program and its arguments: a list, or one text that is split as a shell would. No shell runs it.
pub(crate) fn program(item: &Item) -> anyhow::Result<Vec<String>> {
    let words = match item.as_str() {
        Some(text) => shlex::split(text),
        None => item.as_array().and_then(|list| list.iter().map(|word| Some(word.as_str()?.to_owned())).collect()),
    };
    words
        .filter(|words| words.first().is_some_and(|program| !program.is_empty()))
        .context("it takes a program and its arguments, such as [\"program\", \"argument\"]")
}

pub(crate) fn word<T: FromStr + VariantNames>(value: &str) -> anyhow::Result<T> {
    value.parse().map_err(|_| anyhow!("`{}` is not valid. {}", line(value, 40), choices(value, T::VARIANTS)))
}

pub(crate) fn switch(value: &str) -> anyhow::Result<bool> {
    match value.to_lowercase().as_str() {
        "true" | "on" | "yes" => Ok(true),
        "false" | "off" | "no" => Ok(false),
        _ => bail!("`{}` is not valid. Choose from: true, false (or on, off)", line(value, 40)),
    }
}

pub(crate) fn number(value: &str, range: RangeInclusive<u64>) -> anyhow::Result<u64> {
    let number = value.replace('_', "").parse().ok().filter(|number| range.contains(number));
    number.with_context(|| {
        format!("`{}` is not a whole number from {} to {}", line(value, 40), range.start(), range.end())
    })
}

pub(crate) const KEYS: &[&str] = &[
    "version",
    "enabled",
    "context",
    "mode",
    "engine",
    "model",
    "effort",
    "messages",
    "budget",
    "reserve",
    "credits",
    "strip",
    "tools",
    "approval_timeout",
    "silence_timeout",
    "retry_timeout",
    "fallback_after",
    "codex",
    "microphone",
    "speaker",
    "voice_model",
    "jobs",
    "job_timeout",
    "gate",
    "actions",
    "network",
    "commits",
    "readable",
    "mcp",
    "resume",
    "outages",
    "use_plan",
    "review_night",
    "keep_awake",
    "notify",
    "verify",
    "allow",
    "fallback",
];

pub(crate) fn is_setting(key: &str) -> bool {
    KEYS.contains(&key)
}
