//! The names that a file's code uses, apart from its own local variables.

use std::collections::BTreeSet;
use std::path::Path;

use tree_sitter::Node;

use super::outline::{Outline, Reader, Reference};
use super::syntax::{Language, Place, field, is_comment, parts};
use super::{Source, script};
use crate::names::is_letter;

/// The longest chain that is kept whole.
const MAX_CHAIN: usize = 8;
/// In characters.
const MAX_PATTERN: usize = 500;

#[derive(Default)]
pub(crate) struct Mentions {
    /// Each `a`, `a.b.c` and `a::b::c`.
    pub chains: BTreeSet<Reference>,
    /// The words that may name a member of any type, as `b` does in `a().b`.
    pub members: BTreeSet<String>,
    /// Rust's macros, which need no import.
    pub macros: BTreeSet<String>,
}

impl Mentions {
    /// Adds all that `text` may mention, by its words alone.
    pub(crate) fn guess(&mut self, text: &str) {
        self.members.extend(unpacked(text).map(str::to_owned));
        let text = text.replace("?.", ".").replace("!.", ".");
        for run in text.split(|c| !is_letter(c) && !matches!(c, '.' | ':' | '!')).filter(|run| !run.is_empty()) {
            let is_word = |word: &&str| word.starts_with(|c: char| is_letter(c) && !c.is_numeric());
            let words = Vec::from_iter(run.split(['.', ':', '!']).filter(is_word).take(MAX_CHAIN));
            self.members.extend(words.iter().skip(usize::from(!run.starts_with('.'))).map(|word| (*word).to_owned()));
            self.macros.extend(words.last().filter(|_| run.ends_with('!')).map(|word| (*word).to_owned()));
            if !words.is_empty() {
                self.chains.insert(Reference::default().then(words));
            }
        }
    }
}

/// The words of each pattern such as `{ a, b: { c } } =`, or `{ a }: Type`.
fn unpacked(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.match_indices("} = ").chain(text.match_indices("}: ")).map(|(at, _)| at);
    let patterns = ends.filter_map(|end| {
        let mut depth = 1;
        let mut before = text[..end].char_indices().rev().take(MAX_PATTERN);
        let (start, _) = before.find(|(_, c)| {
            depth += i32::from(*c == '}') - i32::from(*c == '{');
            depth == 0
        })?;
        Some(&text[start..end])
    });
    patterns.flat_map(|pattern| pattern.split(|c| !is_letter(c))).filter(|word| !word.is_empty())
}

struct Walk<'a, 'tree> {
    reader: Reader<'a>,
    mentions: Mentions,
    /// The nodes around the present one, each with how many locals there were when it began, if it is a scope.
    around: Vec<(Node<'tree>, &'tree str, Option<usize>)>,
    /// Each with the byte from which it holds.
    locals: Vec<(&'a str, usize)>,
    chain: Option<Reference>,
    previous: &'a str,
}

impl Source {
    /// The outline has gained the imports that stand within functions.
    pub(crate) fn into_mentions(self, path: &Path) -> (Outline, Mentions) {
        let mut reader = Reader::new(path, self.language, self.language.grammar(), &self.text);
        reader.outline = self.outline;
        let around = Vec::new();
        let locals = Vec::new();
        let mut walk = Walk { reader, mentions: Mentions::default(), around, locals, chain: None, previous: "" };
        let mut cursor = self.tree.walk();
        loop {
            let node = cursor.node();
            if walk.visit(node, || cursor.field_name().unwrap_or_default()) && cursor.goto_first_child() {
                walk.enter(node);
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    walk.end_chain();
                    return (walk.reader.outline, walk.mentions);
                }
                walk.leave();
            }
        }
    }
}

impl<'a, 'tree> Walk<'a, 'tree> {
    fn enter(&mut self, node: Node<'tree>) {
        let kind = node.kind();
        let is_scope = self.reader.grammar.scopes.contains(&kind);
        self.reader.modules += usize::from(kind == "mod_item");
        self.around.push((node, kind, is_scope.then_some(self.locals.len())));
    }

    fn leave(&mut self) {
        if let Some((_, kind, locals)) = self.around.pop() {
            self.reader.modules -= usize::from(kind == "mod_item");
            self.locals.truncate(locals.unwrap_or(usize::MAX));
        }
    }

    /// Returns whether the node's children are still to be read.
    fn visit<'f>(&mut self, node: Node<'tree>, role: impl Fn() -> &'f str) -> bool {
        let grammar = self.reader.grammar;
        let text = self.reader.text(node);
        if !node.is_named() {
            self.punctuation(text);
            return false;
        }
        if is_comment(node) {
            return false;
        }
        if (grammar.import)(&mut self.reader, node) {
            // `const { a } = imported` may as well take a field of a value.
            self.mentions.members.extend(unpacked(text).map(str::to_owned));
            return false;
        }
        let parent = self.around.last().map_or("", |(_, kind, _)| kind);
        let stands_in = |places: &[Place]| places.iter().any(|(kind, place)| *kind == parent && *place == role());
        if stands_in(grammar.titles) || (stands_in(grammar.binders) && self.bind(node)) {
            return false;
        }
        if stands_in(grammar.labels) && text.chars().all(is_letter) && !self.is_key_of_a_map() {
            self.mentions.members.insert(text.to_owned());
            return false;
        }
        if let Some(module) = script::required(&self.reader, node) {
            self.end_chain();
            self.chain = Some(Reference::to_module(module));
            self.previous = "";
            return false;
        }
        if node.child_count() == 0 {
            self.word(node, text);
        }
        true
    }

    /// Go spells a struct's field and a map's key alike.
    fn is_key_of_a_map(&self) -> bool {
        let literal = self.around.iter().rev().nth(2).filter(|(_, kind, _)| *kind == "composite_literal");
        let kind = literal.and_then(|(literal, ..)| field(*literal, "type")).map(|kind| kind.kind());
        matches!(kind, Some("map_type" | "array_type" | "slice_type" | "implicit_length_array_type"))
    }

    /// Returns whether `node` was nothing but new local variables.
    fn bind(&mut self, node: Node) -> bool {
        let is_list = matches!(node.kind(), "expression_list" | "pattern_list" | "tuple_pattern");
        let names = if is_list { parts(node) } else { vec![node] };
        if !names.iter().all(|name| name.kind() == "identifier") {
            return false;
        }
        if let Some((parent, ..)) = self.around.last().filter(|_| self.around.iter().any(|one| one.2.is_some())) {
            // In `url := url.Parse(text)`, the second is still the package.
            let ends = ["right", "value", "type"].map(|part| field(*parent, part).map_or(0, |part| part.end_byte()));
            let from = ends.into_iter().max().unwrap_or_default();
            self.locals.extend(names.iter().map(|name| (self.reader.text(*name), from)));
        }
        true
    }

    fn punctuation(&mut self, text: &'a str) {
        let is_rust = self.reader.language == Language::Rust;
        if let Some(name) = self.chain.as_ref().and_then(|chain| chain.path.last()).filter(|_| is_rust && text == "!") {
            self.mentions.macros.insert(name.clone());
        }
        if !matches!((is_rust, text), (true, "::") | (false, "." | "?.")) {
            self.end_chain();
        }
        self.previous = text;
    }

    fn word(&mut self, node: Node, text: &'a str) {
        let kind = node.kind();
        let previous = std::mem::replace(&mut self.previous, text);
        if matches!(previous, "." | "?." | "::") {
            if self.may_be_a_member(previous, text) {
                self.mentions.members.insert(text.to_owned());
            }
            for c in self.chain.iter_mut().filter(|chain| chain.path.len() < MAX_CHAIN) {
                c.path.push(text.into());
            }
            return;
        }
        self.end_chain();
        let is_path = self.reader.source.get(node.end_byte()..).is_some_and(|rest| rest.starts_with("::"));
        let is_local = || self.locals.iter().any(|(name, from)| *name == text && *from <= node.start_byte());
        match kind {
            "field_identifier" | "shorthand_field_identifier" | "shorthand_property_identifier_pattern" => {
                self.mentions.members.insert(text.to_owned());
            }
            // The `a` of `const { a: b } = c`.
            "property_identifier" if self.around.last().is_some_and(|(_, parent, _)| *parent == "pair_pattern") => {
                self.mentions.members.insert(text.to_owned());
            }
            "identifier" | "type_identifier" | "package_identifier" | "shorthand_property_identifier"
                if !is_path && !is_local() =>
            {
                self.chain = Some(Reference::default().then([text]));
            }
            _ if is_path => self.chain = Some(Reference::default().then([text])),
            _ => {}
        }
    }

    /// Whether `word` may be a member of any type. It is not where the chain before it says whose it is.
    fn may_be_a_member(&self, separator: &str, word: &str) -> bool {
        let outline = &self.reader.outline;
        match self.chain.as_ref().map(|chain| &chain.path[..]) {
            Some(_) if separator == "::" => false,
            Some([head]) if head == "self" => !outline.names().any(|own| own.split('.').nth(1) == Some(word)),
            // CommonJS imports an object as it does a module.
            Some([head]) if self.reader.language != Language::Script => {
                !outline.links_of(head).any(|target| target.path.is_empty())
            }
            _ => true,
        }
    }

    fn end_chain(&mut self) {
        self.mentions.chains.extend(self.chain.take().map(|chain| super::rust::in_file(chain, self.reader.modules)));
    }
}
