//! Python's declarations and imports.

use tree_sitter::Node;

use super::outline::{Grammar, Reader, Reference};
use super::syntax::{field, parts};

pub(super) static GRAMMAR: Grammar = Grammar {
    item,
    import,
    scopes: &["function_definition", "lambda"],
    binders: &[
        ("parameters", ""),
        ("lambda_parameters", ""),
        ("typed_parameter", ""),
        ("default_parameter", "name"),
        ("typed_default_parameter", "name"),
        ("assignment", "left"),
        ("for_statement", "left"),
    ],
    labels: &[("keyword_argument", "name")],
    titles: &[("function_definition", "name")],
};

fn item(reader: &mut Reader, node: Node) {
    match node.kind() {
        "function_definition" | "class_definition" | "decorated_definition" => {
            let definition = field(node, "definition").unwrap_or(node);
            let name = field(definition, "name").map(|name| reader.text(name)).unwrap_or_default();
            reader.declare(name, node);
            reader.extends(field(definition, "superclasses"));
            reader.members(name, field(definition, "body").filter(|_| definition.kind() == "class_definition"));
        }
        "assignment" | "augmented_assignment" | "type_alias_statement" => {
            let chained = std::iter::successors(Some(node), |one| field(*one, "right"));
            for left in chained.take_while(|one| one.kind() == node.kind()).filter_map(|one| field(one, "left")) {
                let is_list = matches!(left.kind(), "pattern_list" | "tuple_pattern");
                for target in if is_list { parts(left) } else { vec![left] } {
                    // `TABLE[key] = value` is a part of `TABLE`.
                    reader.declare(reader.text(target).split('[').next().unwrap_or_default(), node);
                }
            }
        }
        "expression_statement"
        | "block"
        | "if_statement"
        | "elif_clause"
        | "else_clause"
        | "try_statement"
        | "except_clause"
        | "finally_clause"
        | "with_statement"
        | "match_statement"
        | "case_clause" => {
            reader.items(node);
        }
        // What a package imports at its top, it passes on.
        _ if import(reader, node) && reader.path.file_stem().is_some_and(|stem| stem == "__init__") => {
            for (module, (name, _, local)) in field(node, "module_name").iter().cycle().zip(imported(reader, node)) {
                reader.declare(local, *module);
                reader.declare(local, name);
            }
        }
        _ => {}
    }
}

fn import(reader: &mut Reader, node: Node) -> bool {
    if !matches!(node.kind(), "import_statement" | "import_from_statement") {
        return false;
    }
    let from = field(node, "module_name").map(|module| Reference::to_module(reader.text(module)));
    for (_, name, local) in imported(reader, node) {
        match &from {
            Some(module) => reader.link(local, module.then([name])),
            None if name != local => reader.link(local, Reference::to_module(name)),
            // `import a.b` gives the name `a`.
            None => reader.link(crate::names::owner(name), Reference::to_module(crate::names::owner(name))),
        }
    }
    reader.outline.globs.extend(from.filter(|_| parts(node).iter().any(|part| part.kind() == "wildcard_import")));
    true
}

/// Each entry of an import, with the name that it takes and the name that it gives.
fn imported<'a, 'tree>(reader: &Reader<'a>, node: Node<'tree>) -> Vec<(Node<'tree>, &'a str, &'a str)> {
    let part = |entry, name| reader.text(field(entry, name).unwrap_or(entry));
    let read = |entry| (entry, part(entry, "name"), part(entry, "alias"));
    node.children_by_field_name("name", &mut node.walk()).map(read).collect()
}
