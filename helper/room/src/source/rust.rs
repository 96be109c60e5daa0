//! Rust's declarations and imports.

use tree_sitter::{Node, Range};

use super::outline::{Grammar, Reader, Reference};
use super::syntax::{field, is_comment, parts};
use crate::names::is_letter;

pub(super) static GRAMMAR: Grammar = Grammar {
    item,
    import,
    scopes: &["function_item", "block", "closure_expression"],
    binders: &[("parameter", "pattern"), ("let_declaration", "pattern"), ("closure_parameters", "")],
    labels: &[],
    titles: &[("function_item", "name"), ("function_signature_item", "name"), ("enum_variant", "name")],
};

fn item(reader: &mut Reader, node: Node) {
    let name = field(node, "name").map(|name| reader.text(name)).unwrap_or_default();
    let body = field(node, "body");
    match node.kind() {
        "function_item"
        | "function_signature_item"
        | "enum_item"
        | "union_item"
        | "type_item"
        | "associated_type"
        | "const_item"
        | "static_item"
        | "macro_definition" => reader.declare(name, node),
        "struct_item" => {
            reader.declare(name, node);
            reader.declare_fields(name, body);
        }
        "trait_item" | "impl_item" => {
            let name = field(node, "type").map_or(name, |kind| type_name(reader.text(kind)));
            // A bare `impl` says nothing of its type, so adding one changes only its members.
            if node.kind() == "trait_item" || field(node, "trait").is_some() {
                reader.declare(name, node);
            }
            reader.extends(field(node, "trait"));
            reader.members(name, body);
        }
        "mod_item" => module(reader, node, name),
        "foreign_mod_item" => {
            if let Some(body) = body {
                reader.items(body);
            }
        }
        "expression_statement" => reader.items(node),
        "macro_invocation" => {
            if let Some(tokens) = parts(node).pop() {
                within_macro(reader, tokens);
            }
        }
        "use_declaration" => {
            let is_public = parts(node).first().is_some_and(|first| first.kind() == "visibility_modifier");
            if let Some(tree) = field(node, "argument") {
                used(reader, tree, &Reference::default(), is_public);
            }
        }
        _ => {}
    }
}

fn module(reader: &mut Reader, node: Node, name: &str) {
    if let Some(body) = field(node, "body") {
        reader.link(name, Reference::default().then(["self"]));
        reader.modules += 1;
        reader.items(body);
        reader.modules -= 1;
        return;
    }
    reader.declare(name, node);
    let attributes = reader.attributes.clone().and_then(|span| reader.source.get(span)).unwrap_or_default();
    if let Some(file) = attributes.split_once("path = \"").and_then(|(_, rest)| rest.split('"').next()) {
        reader.link(name, Reference::to_module(file));
    }
}

/// `Store`, of `&'a mut crate::Store<T>`.
fn type_name(text: &str) -> &str {
    text.split('<').next().and_then(|path| path.rsplit(|c| !is_letter(c)).find(|word| !word.is_empty())).unwrap_or("")
}

/// Many macros take ordinary items. Of the others, as of `lazy_static!`, the keywords tell what they declare.
fn within_macro(reader: &mut Reader, tokens: Node) {
    let all: Vec<_> = tokens.children(&mut tokens.walk()).filter(|token| !is_comment(*token)).collect();
    let [open, inner @ .., close] = &all[..] else {
        return;
    };
    let source = reader.source;
    let text = |token: &Node| source.get(token.byte_range()).unwrap_or_default();
    let is_keyword = |word| matches!(word, "fn" | "struct" | "enum" | "trait" | "type" | "const" | "static");
    let starts_an_item = |word| is_keyword(word) || matches!(word, "use" | "mod" | "impl" | "macro_rules");
    if !inner.iter().map(text).any(|word| starts_an_item(word) || word.starts_with('{')) {
        return;
    }
    let start_byte = open.end_byte();
    let start_point = open.end_position();
    let range = Range { start_byte, start_point, end_byte: close.start_byte(), end_point: close.start_position() };
    let is_plain = inner.iter().map(text).any(starts_an_item);
    let tree = is_plain.then(|| super::tree(reader.path, source, Some(range), None)).flatten();
    if let Some(tree) = tree.filter(|tree| !tree.root_node().has_error()) {
        reader.items(tree.root_node());
        return;
    }
    for item in inner.split_inclusive(|token| text(token) == ";" || text(token).starts_with('{')) {
        let mut words = item.iter().map(text).skip_while(|word| !is_keyword(word));
        match (words.find(|word| !is_keyword(word) && !matches!(*word, "ref" | "mut")), item) {
            (Some(name), [first, .., last]) => reader.declare_span(name, first.start_byte()..last.end_byte()),
            // A branch of `cfg_if!`.
            (None, [first, .., branch]) if matches!(text(first), "if" | "else") => {
                reader.descend(|reader| within_macro(reader, *branch));
            }
            _ => {}
        }
    }
}

fn import(reader: &mut Reader, node: Node) -> bool {
    let tree = (node.kind() == "use_declaration").then(|| field(node, "argument")).flatten();
    tree.inspect(|tree| used(reader, *tree, &Reference::default(), false)).is_some()
}

/// Reads the tree of a `use`. A public one declares what it passes on.
fn used(reader: &mut Reader, node: Node, prefix: &Reference, is_public: bool) {
    let segments = |path: Option<Node>| {
        prefix.then(path.map_or("", |path| reader.text(path)).split("::").map(str::trim).filter(|s| !s.is_empty()))
    };
    match node.kind() {
        "use_list" | "scoped_use_list" => {
            let prefix = segments(field(node, "path"));
            let entries = parts(field(node, "list").unwrap_or(node));
            reader.descend(|reader| entries.iter().for_each(|entry| used(reader, *entry, &prefix, is_public)));
        }
        "use_wildcard" => {
            let glob = in_file(segments(parts(node).pop()), reader.modules);
            reader.outline.globs.extend(Some(glob).filter(|glob| glob.path != ["self"]));
        }
        kind => {
            let mut target = segments(if kind == "use_as_clause" { field(node, "path") } else { Some(node) });
            target.path.pop_if(|last| last == "self");
            let alias = field(node, "alias").map(|alias| reader.text(alias).to_owned());
            let name = alias.or(target.path.last().cloned()).unwrap_or_default();
            if is_public {
                reader.declare_span(&name, node.byte_range());
            }
            reader.link(&name, in_file(target, reader.modules));
        }
    }
}

/// `reference` as it reads from the top of the file, if it stands within so many inline `modules`.
pub(super) fn in_file(mut reference: Reference, modules: usize) -> Reference {
    for part in reference.path.iter_mut().take(modules).take_while(|part| *part == "super") {
        "self".clone_into(part);
    }
    reference
}
