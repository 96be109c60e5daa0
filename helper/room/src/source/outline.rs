//! What a file declares, and which of its names lead elsewhere.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use tree_sitter::Node;

use super::syntax::{Language, Place, parts};
use crate::names::is_letter;

/// How deep declarations may stand within conditions, modules and macros.
const MAX_DEPTH: usize = 24;

/// A name, as code spells the way to it.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Reference {
    /// As an import has it. With none, the path starts in the file itself.
    pub module: Option<String>,
    pub path: Vec<String>,
}

impl Reference {
    pub(crate) fn to_module(module: &str) -> Self {
        Self { module: Some(module.to_owned()), path: Vec::new() }
    }

    pub(crate) fn then<T: AsRef<str>>(&self, more: impl IntoIterator<Item = T>) -> Self {
        let more = more.into_iter().map(|part| part.as_ref().to_owned());
        Self { module: self.module.clone(), path: self.path.iter().cloned().chain(more).collect() }
    }
}

/// One piece of a name's code. A name may have several, as a type has with its `impl` blocks.
#[derive(Clone)]
pub(super) struct Declaration {
    pub name: String,
    pub span: Range<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Outline {
    pub(super) declarations: Vec<Declaration>,
    /// Each as `Owner.field`. Unlike a member's, its code is its owner's too.
    pub(super) fields: Vec<Declaration>,
    /// Each name that stands for another: an import, or an export under a new name.
    pub links: BTreeSet<(String, Reference)>,
    /// The modules whose every name is taken in, or passed on.
    pub globs: BTreeSet<Reference>,
    /// In a script, the names that other files can import.
    pub exported: BTreeSet<String>,
    /// The classes that its own extend, and the traits that it implements.
    pub bases: BTreeSet<String>,
}

impl Outline {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.declarations.iter().map(|declaration| &*declaration.name)
    }

    /// Each declaration's name and code. `text` is the file's.
    pub(crate) fn code<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.declarations.iter().filter_map(|one| Some((&*one.name, text.get(one.span.clone())?)))
    }

    /// The code of the fields of `owner` that are not among `used`. `text` is the file's.
    pub(crate) fn unused_fields<'a>(&self, owner: &str, used: &BTreeSet<String>, text: &'a str) -> Vec<&'a str> {
        let is_unused =
            |one: &&Declaration| one.name.split_once('.').is_some_and(|own| own.0 == owner && !used.contains(own.1));
        self.fields.iter().filter(is_unused).filter_map(|one| text.get(one.span.clone())).collect()
    }

    pub(crate) fn links_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Reference> {
        let from = self.links.range((name.to_owned(), Reference::default())..);
        from.take_while(move |(local, _)| local == name).map(|(_, target)| target)
    }
}

/// Gathers an outline, for each language's own rules.
pub(super) struct Reader<'a> {
    pub grammar: &'static Grammar,
    pub path: &'a Path,
    pub language: Language,
    pub source: &'a str,
    pub outline: Outline,
    /// The type whose members are being read.
    pub owner: Option<String>,
    /// How many of Rust's inline modules lie around the node. Their items count as the file's.
    pub modules: usize,
    /// The attributes and decorators that stand before the node.
    pub attributes: Option<Range<usize>>,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(path: &'a Path, language: Language, grammar: &'static Grammar, source: &'a str) -> Self {
        let outline = Outline::default();
        Self { path, language, grammar, source, outline, owner: None, modules: 0, attributes: None, depth: 0 }
    }

    pub(super) fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    pub(super) fn unquoted(&self, node: Node) -> &'a str {
        self.text(node).trim_matches(['"', '\'', '`'])
    }

    /// Every recursion goes through here, so that no nesting can exhaust the stack.
    pub(super) fn descend(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth < MAX_DEPTH {
            self.depth += 1;
            read(self);
            self.depth -= 1;
        }
    }

    /// Reads the children of `parent` as if they stood where it does.
    pub(super) fn items(&mut self, parent: Node) {
        self.attributes = None;
        for node in parts(parent) {
            if matches!(node.kind(), "attribute_item" | "decorator") {
                self.attributes.get_or_insert(node.byte_range()).end = node.end_byte();
                continue;
            }
            let item = self.grammar.item;
            self.descend(|reader| if node.is_error() { reader.items(node) } else { item(reader, node) });
            self.attributes = None;
        }
    }

    /// Reads `body` as the members of `owner`. A member's own members are just its code.
    pub(super) fn members(&mut self, owner: &str, body: Option<Node>) {
        if let Some(body) = body.filter(|_| self.owner.is_none()) {
            self.owner = Some(owner.to_owned());
            self.items(body);
            self.owner = None;
        }
    }

    /// Gives `node`, with its attributes, to `name`.
    pub(super) fn declare(&mut self, name: &str, node: Node) {
        let start = self.attributes.as_ref().map_or(node.start_byte(), |attributes| attributes.start);
        self.declare_span(name, start..node.end_byte());
    }

    pub(super) fn declare_span(&mut self, name: &str, span: Range<usize>) {
        let name = name.trim_start_matches("r#").replace('#', "");
        if name != "_" && !name.is_empty() && name.chars().all(|c| c == '.' || is_letter(c)) {
            let name = self.owner.as_ref().map_or(name.clone(), |owner| format!("{owner}.{name}"));
            self.outline.declarations.push(Declaration { name, span });
        }
    }

    /// Takes each name in `list` for a field of `owner`.
    pub(super) fn declare_fields(&mut self, owner: &str, list: Option<Node>) {
        for entry in list.map(parts).unwrap_or_default() {
            for name in entry.children_by_field_name("name", &mut entry.walk()) {
                self.declare_field(owner, self.text(name), entry);
            }
        }
    }

    pub(super) fn declare_field(&mut self, owner: &str, name: &str, node: Node) {
        if self.owner.is_none() && !name.is_empty() && name.chars().all(is_letter) {
            self.outline.fields.push(Declaration { name: format!("{owner}.{name}"), span: node.byte_range() });
        }
    }

    pub(super) fn extends(&mut self, bases: Option<Node>) {
        let words = bases.map_or("", |bases| self.text(bases)).split(|c| !is_letter(c));
        self.outline.bases.extend(words.map(str::to_owned));
    }

    pub(super) fn link(&mut self, name: &str, target: Reference) {
        if target.module.is_some() || target.path != [name] {
            self.outline.links.insert((name.to_owned(), target));
        }
    }
}

/// What differs between the languages.
pub(super) struct Grammar {
    /// Reads a node that stands at the top of a file.
    pub item: fn(&mut Reader, Node),
    /// Reads a node if it is an import, and says whether it was.
    pub import: fn(&mut Reader, Node) -> bool,
    /// The nodes with which a local variable ends.
    pub scopes: &'static [&'static str],
    /// Where an identifier makes a local variable.
    pub binders: &'static [Place],
    /// Where an identifier names a part of something else, such as an argument.
    pub labels: &'static [Place],
    /// Where an identifier only gives a member its name.
    pub titles: &'static [Place],
}
