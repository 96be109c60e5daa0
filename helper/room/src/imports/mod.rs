//! The names that a source file takes from other files.
//!
//! The room is asked with bare names, which costs little. Only if another chat has changed one of them are the imports
//! followed, to see whether it is the same one.

mod modules;
mod trail;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::modules::Modules;
use self::trail::{Follower, Trail};
use crate::api::Holder;
use crate::names::{DEFAULT, owner};
use crate::source::{Language, Mentions, Outline, Reference, Source};

/// How much of a request's address the names may fill.
const MAX_LIST: usize = 6_000;

#[derive(Default)]
pub(crate) struct Imports {
    root: PathBuf,
    path: PathBuf,
    outline: Outline,
    mentions: Mentions,
    /// What may lead out of the file, the imports first. Each has every name that it goes by on the way.
    references: Vec<(Reference, BTreeSet<String>)>,
}

impl Imports {
    /// `source` is the file at `path` in the checkout at `root`.
    pub fn read(root: &Path, path: &str, source: Option<Source>) -> Self {
        let (Some(source), Some(language)) = (source, Language::of(path)) else {
            return Self::default();
        };
        let (outline, mentions) = source.into_mentions(path.as_ref());
        let (root, path) = (root.to_owned(), PathBuf::from(path));
        let mut imports = Self { root, path, outline, mentions, references: Vec::new() };
        imports.references = imports.outward(language);
        imports
    }

    fn outward(&self, language: Language) -> Vec<(Reference, BTreeSet<String>)> {
        let (outline, own) = (&self.outline, BTreeSet::from_iter(self.outline.names()));
        let may_lead_out = |chain: &&Reference| match (&chain.module, &chain.path[..], language) {
            (Some(_), ..) | (_, _, Language::Go) | (_, [_, _, ..], Language::Rust) => true,
            (_, [name, rest @ ..], _) if outline.links_of(name).next().is_some() => !rest.is_empty(),
            (_, [name, ..], Language::Python | Language::Rust) => !outline.globs.is_empty() && !own.contains(&**name),
            _ => false,
        };
        let mut follower = self.follower(language, true);
        let name = |reference: &Reference| {
            let mut trail = Trail::new();
            follower.follow(&self.path, reference, &mut trail);
            (reference.clone(), trail.into_iter().map(|(_, name)| name).chain(reference.path.clone()).collect())
        };
        let links = outline.links.iter().map(|(_, target)| target);
        links.chain(self.mentions.chains.iter().filter(may_lead_out)).map(name).collect()
    }

    fn follower(&self, language: Language, is_hasty: bool) -> Follower<'_> {
        let modules = Modules { root: &self.root, edited: &self.path };
        Follower::new(modules, language, &self.path, self.outline.clone(), is_hasty)
    }

    /// The names to ask the room about, between commas.
    pub fn list(&self) -> String {
        let is_script = Language::of(&self.path) == Some(Language::Script) && !self.references.is_empty();
        let named = self.references.iter().flat_map(|(_, names)| names).chain(&self.mentions.macros);
        let all = is_script.then_some(DEFAULT).into_iter().chain(named.map(String::as_str));
        let (mut seen, mut length) = (BTreeSet::new(), 0);
        let fits = |name: &&str| {
            length += if name.is_ascii() { name.len() } else { 3 * name.len() } + 3;
            length < MAX_LIST
        };
        all.filter(|name| seen.insert(*name)).take_while(fits).collect::<Vec<_>>().join(",")
    }

    /// Leaves each of `holders`, which have edited other files, with the names that this file takes from there.
    pub fn narrow(&self, holders: &[Holder]) -> Vec<Holder> {
        let Some(language) = Language::of(&self.path).filter(|_| !holders.is_empty()) else {
            return Vec::new();
        };
        let (mut follower, mut narrowed) = (self.follower(language, false), Vec::new());
        for holder in holders.iter().filter(|holder| Language::of(&holder.file_path) == Some(language)) {
            follower.turn_to(holder.file_path.as_ref());
            let symbols = self.taken(&mut follower, &holder.symbols);
            narrowed.extend((!symbols.is_empty()).then(|| Holder { symbols, ..holder.clone() }));
        }
        narrowed
    }

    fn taken(&self, follower: &mut Follower, changed: &BTreeSet<String>) -> BTreeSet<String> {
        let file = follower.modules.edited;
        let is_test = |file: &Path| file.to_string_lossy().ends_with("_test.go");
        if is_test(file) && !is_test(&self.path) {
            return BTreeSet::new();
        }
        let (owners, mut trail) = (BTreeSet::from_iter(changed.iter().map(|name| owner(name))), Trail::new());
        for (reference, names) in &self.references {
            if owners.contains(DEFAULT) || names.iter().any(|name| owners.contains(&**name)) {
                follower.follow(&self.path, reference, &mut trail);
            }
        }
        let is_taken = |name: &&String| match name.split_once('.') {
            None if self.mentions.macros.contains(*name) && !trail.iter().any(|(_, known)| known == *name) => {
                follower.modules.crate_root(file) == follower.modules.crate_root(&self.path)
            }
            // Go has one version of a declaration for each platform.
            None if follower.home(file) == follower.home(&self.path)
                && self.outline.names().any(|own| own == *name) =>
            {
                false
            }
            None => trail.contains(&(follower.home(file), (*name).clone())),
            Some((owner, member)) => {
                // Rust lets a type's members stand in another file.
                let mut homes = Trail::from([(follower.home(file), owner.to_owned())]);
                follower.follow(file, &Reference::default().then([owner]), &mut homes);
                self.uses(member) && homes.iter().any(|home| home.1 == owner && trail.contains(home))
            }
        };
        changed.iter().filter(is_taken).cloned().collect()
    }

    /// Whether the file may call or override `member`. A constructor or an operator is called without its name.
    fn uses(&self, member: &str) -> bool {
        let is_overridden = || self.outline.names().any(|own| own.split_once('.').is_some_and(|own| own.1 == member));
        member == "constructor" || member.starts_with("__") || self.mentions.members.contains(member) || is_overridden()
    }
}

#[cfg(test)]
mod tests;
