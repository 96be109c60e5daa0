//! Gathers the licences and notices of the crates that the programs are built from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::shell::{cargo, output};

const INTRODUCTION: &str = "The programs in libexec/ are built from the Rust standard library (MIT OR Apache-2.0, \
    copyright The Rust Project\nContributors) and from the crates below. The licence files of those crates follow the \
    list.";
/// How the names of such files start, in lower case.
const PAPERS: &[&str] = &["license", "licence", "unlicense", "copying", "copyright", "notice"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    license_file: Option<PathBuf>,
    authors: Vec<String>,
    repository: Option<String>,
    /// Missing for our own crates.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// The notices for `programs`, as they are built on this platform.
pub(crate) fn gather(programs: &[&str]) -> Result<String> {
    let mut tree = cargo(&["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--color=never"]);
    let tree = output(tree.args(programs.iter().flat_map(|program| ["--package", program])))?;
    let linked: BTreeSet<_> = tree.lines().map(|line| Vec::from_iter(line.split(' ').take(2)).join(" ")).collect();
    let host = output(&mut cargo(&["--version", "--verbose"]))?;
    let host = host.lines().find_map(|line| line.strip_prefix("host: ")).context("Cargo names no host")?;
    let metadata = output(&mut cargo(&["metadata", "--locked", "--format-version=1", "--filter-platform", host]))?;
    let Metadata { packages } = serde_json::from_str(&metadata).context("Cargo's metadata cannot be read")?;

    let mut notices = format!("{INTRODUCTION}\n\n");
    let mut texts = BTreeMap::<_, BTreeSet<_>>::new();
    for package in packages.iter().filter(|package| package.source.is_some()) {
        let title = format!("{} v{}", package.name, package.version);
        if !linked.contains(&title) {
            continue;
        }
        writeln!(notices, "{title}: {}", package.license.as_deref().unwrap_or("see its licence file"))?;
        let papers = papers(package).with_context(|| format!("The licence files of {title} cannot be read"))?;
        if papers.is_empty() {
            let origin = Vec::from_iter(package.authors.iter().chain(&package.repository).cloned()).join(", ");
            writeln!(notices, "    It ships no licence file, so the standard text applies. By: {origin}")?;
        }
        for text in papers {
            texts.entry(text).or_default().insert(title.clone());
        }
    }
    // Many crates have the same text, which is given once.
    let mut texts = Vec::from_iter(texts.into_iter().map(|(text, titles)| (Vec::from_iter(titles).join("\n"), text)));
    texts.sort();
    for (titles, text) in texts {
        write!(notices, "\n{0}\n{titles}\n{0}\n\n{text}\n", "=".repeat(80))?;
    }
    Ok(notices)
}

/// Subfolders are searched too, since a crate may bundle a C library under a licence of its own.
fn papers(package: &Package) -> Result<Vec<String>> {
    let folder = package.manifest_path.parent().context("it has no folder")?;
    let mut files = Vec::from_iter(package.license_file.iter().map(|file| folder.join(file)));
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() && is_paper(entry.path().strip_prefix(folder)?) {
            files.push(entry.into_path());
        }
    }
    let read = |file| Ok(String::from_utf8_lossy(&std::fs::read(file)?).replace('\r', "").trim_end().to_owned());
    files.into_iter().map(read).collect()
}

fn is_paper(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    let is_code = [".rs", ".c", ".h", ".py", ".sh", ".js", ".toml", ".yml"].iter().any(|ending| path.ends_with(ending));
    !is_code && path.split('/').any(|name| PAPERS.iter().any(|start| name.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use testkit::Expect;

    #[test]
    fn what_is_linked_has_its_notice_and_what_only_tests_use_has_none() {
        let notices = super::gather(&["nightshift", "nightshift-voice"]).unwrap();
        notices.has("\ntokio v").has("Tokio Contributors").has("\ncpal v").has("Apache License");
        // From a file deep in a crate that bundles C.
        notices.has("fiat-crypto");
        notices.lacks("\nproptest v").lacks("\nserde_derive v").lacks("\nhandoff v");
    }
}
