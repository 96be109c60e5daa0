//! Placeholders that stand for secrets in all that a model reads, and turn back into them in all that it writes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use super::{MASK, compile, find, replace, settled, value};

/// With its letters a placeholder reads as a variable's name, which no rule masks and no shell or format escapes.
pub const PLACEHOLDER_PREFIX: &str = "MASKED_SECRET_";
const LETTERS: usize = 10;
/// Past this many, the secrets are forgotten. A placeholder that is needed again is found again.
const MAX_KNOWN: usize = 4_096;

/// It also matches one that a cut has shortened, so that such a one is refused.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{PLACEHOLDER_PREFIX}[A-P]{{3,{LETTERS}}}")));
/// What a listing puts before a line: indentation, or a number as the Read tool, `cat -n` and `grep -n` write it.
static MARGIN: LazyLock<Regex> = LazyLock::new(|| compile(r"^\s*(?:(?:[\w./-]+:)?\d+(?:\t|→|:))?\s*"));
static ARMOUR: LazyLock<Regex> = LazyLock::new(|| compile(r"^-----(?:BEGIN|END) [A-Z0-9 ]+-----$"));

/// The secrets that one chat has met. They are held in memory only.
pub struct Secrets {
    salt: String,
    /// Each secret by its placeholder.
    known: Mutex<HashMap<String, String>>,
    keys: Mutex<Keys>,
}

/// The values that are secret whatever they look like: the project's own, and the fallbacks' keys.
#[derive(Default)]
struct Keys {
    values: HashSet<String>,
    /// Built when it is next needed.
    finder: Option<AhoCorasick>,
}

impl Keys {
    fn find(&mut self, text: &str) -> Vec<Range<usize>> {
        if self.finder.is_none() {
            self.finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.values).ok();
        }
        match &self.finder {
            Some(finder) => finder.find_iter(text).map(|found| found.range()).collect(),
            // There are too many to search for, so nothing is let through.
            None => std::iter::once(0..text.len()).collect(),
        }
    }
}

impl Secrets {
    /// One `salt` gives a secret one placeholder. Whoever lacks it cannot test a guess against that placeholder.
    pub fn new(salt: &str) -> Self {
        Self { salt: salt.to_owned(), known: Mutex::default(), keys: Mutex::default() }
    }

    /// `text` with a placeholder for each secret in it.
    pub fn hide(&self, text: &str) -> String {
        let pass = |text: &str| replace(text, find(text), |found| self.hide_lines(found));
        let keys = self.keys().find(text);
        let hidden = settled(&replace(text, keys, |key| self.placeholder_for(key.to_owned())), pass);
        // A secret that is printed by itself has no name or place to be known by.
        let known = self.known();
        let recurring = known.iter().filter(|(_, secret)| is_distinctive(secret) && hidden.contains(secret.as_str()));
        let mut recurring: Vec<_> = recurring.collect();
        recurring.sort_by_key(|(_, secret)| (std::cmp::Reverse(secret.len()), *secret));
        recurring.into_iter().fold(hidden, |text, (placeholder, secret)| text.replace(secret, placeholder))
    }

    /// `text` with `[masked]` for each secret, for what is stored or told to Claude.
    pub fn mask(&self, text: &str) -> String {
        let hidden = self.hide(text);
        replace(&hidden, placeholders(&hidden).collect(), |_| MASK.to_owned())
    }

    /// Has `key` hidden wherever it stands. A short one is a local server's dummy, such as `ollama`.
    pub fn learn(&self, key: &str) {
        let mut keys = self.keys();
        if key.len() >= 8 && !keys.values.contains(key) {
            keys.values.insert(key.to_owned());
            keys.finder = None;
            self.placeholder_for(key.to_owned());
        }
    }

    fn keys(&self) -> MutexGuard<'_, Keys> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The secret that `placeholder` stands for, if this has met it.
    pub fn secret(&self, placeholder: &str) -> Option<String> {
        self.known().get(placeholder).cloned()
    }

    /// `text` with the secrets back in it. A placeholder that is not known stays.
    pub fn reveal(&self, text: &str) -> String {
        replace(text, placeholders(text).collect(), |found| self.secret(found).unwrap_or_else(|| found.to_owned()))
    }

    /// Each line of a secret gets its own placeholder, so that a listing's line numbers never become part of one.
    fn hide_lines(&self, found: &str) -> String {
        let has_lines = found.contains('\n');
        let hide_line = |(at, line): (usize, &str)| {
            let margin = MARGIN.find(line.as_bytes()).filter(|_| at > 0).map_or(0, |margin| margin.end());
            let (margin, rest) = line.split_at(margin);
            let (secret, ending) = rest.split_at(rest.trim_end_matches(['\r', '\n']).len());
            let is_placeholder = placeholders(secret).next() == Some(0..secret.len());
            if secret.is_empty() || is_placeholder || (has_lines && ARMOUR.is_match(secret.as_bytes())) {
                line.to_owned()
            } else {
                format!("{margin}{}{ending}", self.placeholder_for(self.reveal(secret)))
            }
        };
        found.split_inclusive('\n').enumerate().map(hide_line).collect()
    }

    fn placeholder_for(&self, secret: String) -> String {
        let digest = Sha256::new_with_prefix(&self.salt).chain_update(&secret).finalize();
        let letters = digest.iter().take(LETTERS).map(|byte| char::from(b'A' + byte % 16));
        let placeholder: String = PLACEHOLDER_PREFIX.chars().chain(letters).collect();
        let mut known = self.known();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        // A colour code inside a secret is the terminal's, so the secret itself has not been seen.
        if !secret.contains('\x1b') {
            known.insert(placeholder.clone(), secret);
        }
        placeholder
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where the placeholders stand in `text`.
pub fn placeholders(text: &str) -> impl Iterator<Item = Range<usize>> {
    PLACEHOLDER.find_iter(text.as_bytes()).map(|found| found.range())
}

/// Whether `secret` is unlikely to recur as an ordinary word, as the password `postgres` would.
fn is_distinctive(secret: &str) -> bool {
    secret.len() >= 8 && (secret.len() >= 20 || value::is_mixed(secret.as_bytes()))
}
