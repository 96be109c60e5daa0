//! The names that a source file takes from other files.
//!
//! The room is asked with the imports and the file's bare words, which costs little. Only if another chat has changed one
//! of those is the whole file parsed and are the imports followed, to see whether it is the same name.

mod modules;
mod trail;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::modules::Modules;
use self::trail::{Follower, Trail};
use crate::api::{Holder, MAX_ITEMS};
use crate::names::{ANY, DEFAULT, owner, veiled};
use crate::source::{Language, Mentions, Outline, Reference, Source};

/// How much of a request's address the names may fill.
const MAX_LIST: usize = 6_000;
/// Through how many declarations a value is followed, as from a factory to a builder to what that builds.
const MAX_HANDOVERS: usize = 3;
/// A shorter name, such as `toString`, is that of many types' members.
const TELLING_LENGTH: usize = 9;

#[derive(Default)]
pub(crate) struct Imports {
    root: PathBuf,
    path: PathBuf,
    /// In a first look, the whole file. The outline then has only its imports, and the mentions are guessed.
    text: String,
    outline: Outline,
    mentions: Mentions,
    /// What may lead out of the file, the imports first. Each has every name that it goes by on the way.
    references: Vec<(Reference, BTreeSet<String>)>,
}

impl Imports {
    /// A first look at `text`, which is the file at `path` in the checkout at `root`.
    pub(crate) fn read(root: &Path, path: &str, text: String) -> Self {
        let source = Source::parse_imports(path.as_ref(), &text);
        Self { text, ..Self::default() }.with(root, path.as_ref(), source)
    }

    fn with(mut self, root: &Path, path: &Path, source: Option<Source>) -> Self {
        if let (Some(source), Some(language)) = (source, Language::of(path)) {
            (self.outline, self.mentions) = source.into_mentions(path);
            self.root = root.to_owned();
            self.path = path.to_owned();
            self.mentions.guess(&self.text);
            self.references = self.outward(language);
        }
        self
    }

    fn outward(&self, language: Language) -> Vec<(Reference, BTreeSet<String>)> {
        let outline = &self.outline;
        let own = BTreeSet::from_iter(self.outline.names());
        let may_lead_out = |chain: &&Reference| match (&chain.module, &chain.path[..], language) {
            (Some(_), ..) | (_, _, Language::Go) | (_, [_, _, ..], Language::Rust) => true,
            (_, [name, rest @ ..], _) if outline.links_of(name).next().is_some() => !rest.is_empty(),
            (_, [name, ..], Language::Python | Language::Rust) => !outline.globs.is_empty() && !own.contains(&**name),
            _ => false,
        };
        // In `const { name } = module`, any word may be one of the module's.
        let unpacks = |name: &String| language == Language::Script && self.text.contains(&format!("}} = {name}"));
        let takes_any = outline.links.iter().any(|(name, _)| unpacks(name));
        let mut follower = self.follower(language, true);
        let name = |reference: &Reference| {
            let mut trail = Trail::new();
            if reference.module.is_some() || reference.path.len() > 1 || language == Language::Python {
                follower.follow(&self.path, reference, &mut trail);
            }
            (reference.clone(), trail.into_iter().map(|(_, name)| name).chain(reference.path.clone()).collect())
        };
        let links = outline.links.iter().map(|(_, target)| target);
        links.chain(self.mentions.chains.iter().filter(|chain| takes_any || may_lead_out(chain))).map(name).collect()
    }

    fn follower(&self, language: Language, is_hasty: bool) -> Follower<'_> {
        let modules = Modules { root: &self.root, edited: &self.path };
        Follower::new(modules, language, &self.path, self.outline.clone(), is_hasty)
    }

    /// The names to ask the room about, between commas. If they are too many, the first stands for all.
    pub(crate) fn list(&self) -> String {
        let is_script = Language::of(&self.path) == Some(Language::Script) && !self.references.is_empty();
        // The links come first among the references, so that an import is given plainly.
        let is_imported = |index: usize, reference: &Reference| {
            index < self.outline.links.len()
                || reference.module.is_some()
                || reference.path.first().is_some_and(|head| self.outline.links_of(head).next().is_some())
        };
        let named = self.references.iter().enumerate().flat_map(|(index, (reference, names))| {
            let is_plain = is_imported(index, reference);
            names.iter().map(move |name| if is_plain { name.clone() } else { veiled(name) })
        });
        let members = self.mentions.members.iter().map(|member| veiled(&format!(".{member}")));
        let words = self.mentions.macros.iter().map(|name| veiled(name)).chain(members);
        let mut seen = BTreeSet::new();
        let mut length = 0;
        let all = is_script.then(|| DEFAULT.to_owned()).into_iter().chain(named).chain(words);
        let mut names: Vec<_> = all.filter(|name| seen.insert(name.clone())).collect();
        let fits = |name: &&String| {
            length += if name.is_ascii() { name.len() } else { 3 * name.len() } + 3;
            length < MAX_LIST
        };
        names.truncate(names.iter().take(MAX_ITEMS - 1).take_while(fits).count());
        Vec::from_iter((names.len() < seen.len()).then(|| ANY.to_owned()).into_iter().chain(names)).join(",")
    }

    /// Leaves each of `holders`, which have edited other files, with the names that this file takes from there.
    pub(crate) fn narrow(&self, holders: &[Holder]) -> Vec<Holder> {
        let Some(language) = Language::of(&self.path).filter(|_| !holders.is_empty()) else {
            return Vec::new();
        };
        let whole = OnceCell::new();
        let mut follower = self.follower(language, false);
        let mut narrowed = Vec::new();
        for holder in holders.iter().filter(|holder| Language::of(&holder.file_path) == Some(language)) {
            follower.turn_to(holder.file_path.as_ref());
            let symbols = if self.lists_all(&mut follower, &holder.symbols) {
                holder.symbols.clone()
            } else {
                let whole = whole.get_or_init(|| {
                    let whole = Self::default().with(&self.root, &self.path, Source::parse(&self.path, &self.text));
                    follower.know(&self.path, whole.outline.clone());
                    whole
                });
                whole.taken(&mut follower, &holder.symbols)
            };
            if !symbols.is_empty() {
                narrowed.push(Holder { symbols, ..holder.clone() });
            }
        }
        narrowed
    }

    /// Whether the imports themselves name all of `changed`, so that the rest of the file has no say.
    fn lists_all(&self, follower: &mut Follower, changed: &BTreeSet<String>) -> bool {
        let home = follower.home(follower.modules.edited);
        let mut trail = Trail::new();
        for (_, target) in self.outline.links.iter().filter(|(_, to)| to.path.iter().any(|name| changed.contains(name)))
        {
            follower.follow(&self.path, target, &mut trail);
        }
        changed.iter().all(|name| trail.contains(&(home.clone(), name.clone())))
    }

    fn taken(&self, follower: &mut Follower, changed: &BTreeSet<String>) -> BTreeSet<String> {
        let file = follower.modules.edited;
        let is_test = |file: &Path| file.to_string_lossy().ends_with("_test.go");
        if is_test(file) && !is_test(&self.path) {
            return BTreeSet::new();
        }
        let owners = BTreeSet::from_iter(changed.iter().map(|name| owner(name)));
        let mut trail = Trail::new();
        let is_called = |name: &String| name.split_once('.').is_some_and(|own| self.mentions.members.contains(own.1));
        let needs_all = owners.contains(DEFAULT) || changed.iter().any(is_called);
        for (reference, names) in &self.references {
            if needs_all || names.iter().any(|name| owners.contains(&**name)) {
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
                match homes.iter().any(|home| home.1 == owner && trail.contains(home)) {
                    true => self.uses(owner, member),
                    false if !self.mentions.members.contains(member) => false,
                    // Many types have a field of one name, so the way to it must show.
                    false if changed.contains(owner) && !follower.declares(file, name) => {
                        self.is_handed(follower, owner, &trail, Some(&self.mentions.members))
                    }
                    false => self.is_telling(member) || self.is_handed(follower, owner, &trail, None),
                }
            }
        };
        changed.iter().filter(is_taken).cloned().collect()
    }

    /// Whether the file may call or override `member`. A constructor or an operator is called without its name.
    fn uses(&self, owner: &str, member: &str) -> bool {
        let has_own = |of: Option<&str>| {
            let mut members = self.outline.names().filter_map(|own| own.split_once('.'));
            members.any(|own| of.map_or(own.1 == member, |owner| own.0 == owner))
        };
        let is_the_owner = |name: &String| {
            let is_alias = self.outline.links_of(name).any(|to| to.path.last().is_some_and(|last| last == owner));
            name == owner || is_alias || (name == "Self" && has_own(Some(owner)))
        };
        let mut steps = self.mentions.chains.iter().flat_map(|chain| chain.path.windows(2));
        member == "constructor"
            || member.starts_with("__")
            || self.mentions.members.contains(member)
            || (self.outline.bases.contains(owner) && has_own(None))
            || steps.any(|step| step[1] == member && is_the_owner(&step[0]))
    }

    /// Whether the file may hold an `owner` without naming that type: something that it does use may hand one out.
    /// This stands in for type inference. With `fields`, a value is followed only through those.
    fn is_handed(
        &self,
        follower: &mut Follower,
        owner: &str,
        trail: &Trail,
        fields: Option<&BTreeSet<String>>,
    ) -> bool {
        let mut level = trail.clone();
        let mut seen = trail.clone();
        for _ in 0..MAX_HANDOVERS {
            let mut next = Trail::new();
            for home in BTreeSet::from_iter(level.iter().map(|(home, _)| home)) {
                let is_used = |name: &str| match name.split_once('.') {
                    Some((other, member)) => other != owner && self.mentions.members.contains(member),
                    None => level.contains(&(home.clone(), name.to_owned())),
                };
                if follower.hands_out(home, owner, &is_used, fields, &mut next) {
                    return true;
                }
            }
            level = next.into_iter().filter(|place| seen.insert(place.clone())).collect();
        }
        false
    }

    /// Whether `member` says by itself whose it is. Without written types, a parameter's type shows in no other way.
    fn is_telling(&self, member: &str) -> bool {
        let words = member.trim_matches('_');
        let is_compound = words.contains('_') || words.chars().skip(1).any(char::is_uppercase);
        let is_own = self.outline.names().any(|own| own.split_once('.').is_some_and(|own| own.1 == member));
        let has_loose_types = matches!(Language::of(&self.path), Some(Language::Script | Language::Python));
        has_loose_types && is_compound && words.len() >= TELLING_LENGTH && !is_own
    }
}

#[cfg(test)]
mod tests;
