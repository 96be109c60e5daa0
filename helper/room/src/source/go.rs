//! Go's declarations and imports.

use tree_sitter::Node;

use super::outline::{Grammar, Reader, Reference};
use super::syntax::{field, parts};
use crate::names::is_letter;

pub(super) static GRAMMAR: Grammar = Grammar {
    item,
    // All of them stand at the top, where `item` has read them.
    import: |_, node| matches!(node.kind(), "import_declaration" | "package_clause"),
    scopes: &[
        "function_declaration",
        "method_declaration",
        "method_elem",
        "func_literal",
        "function_type",
        "block",
        "if_statement",
        "for_statement",
        "expression_switch_statement",
        "type_switch_statement",
        "expression_case",
        "type_case",
    ],
    binders: &[
        ("parameter_declaration", "name"),
        ("variadic_parameter_declaration", "name"),
        ("var_spec", "name"),
        ("const_spec", "name"),
        ("short_var_declaration", "left"),
        ("range_clause", "left"),
        ("type_switch_statement", "alias"),
    ],
    labels: &[("keyed_element", "key")],
    titles: &[("method_declaration", "name"), ("field_declaration", "name")],
};

fn item(reader: &mut Reader, node: Node) {
    let names: Vec<_> = node.children_by_field_name("name", &mut node.walk()).map(|name| reader.text(name)).collect();
    match node.kind() {
        "import_declaration" | "import_spec_list" | "const_declaration" | "var_declaration" | "var_spec_list"
        | "type_declaration" => reader.items(node),
        "function_declaration" | "const_spec" | "var_spec" | "type_alias" => {
            for name in &names {
                reader.declare(name, node);
            }
        }
        "type_spec" => {
            reader.declare(&names.concat(), node);
            let list = field(node, "type").and_then(|kind| match kind.kind() {
                "struct_type" => parts(kind).pop(),
                "interface_type" => Some(kind),
                _ => None,
            });
            reader.declare_fields(&names.concat(), list);
        }
        "method_declaration" => {
            let receiver = field(node, "receiver").and_then(|list| field(*parts(list).first()?, "type"));
            let owner = receiver.and_then(|kind| reader.text(kind).split(|c| !is_letter(c)).find(|w| !w.is_empty()));
            reader.declare(&format!("{}.{}", owner.unwrap_or_default(), names.concat()), node);
        }
        "import_spec" => {
            let path = field(node, "path").map(|path| reader.unquoted(path)).unwrap_or_default();
            match names[..] {
                ["."] => drop(reader.outline.globs.insert(Reference::to_module(path))),
                [name] => reader.link(name, Reference::to_module(path)),
                _ => {
                    for name in package_names(path) {
                        reader.link(name, Reference::to_module(path));
                    }
                }
            }
        }
        _ => {}
    }
}

/// What the package at `path` may call itself, as with `yaml.v3`, `go-cmp` and `chi/v5`.
fn package_names(path: &str) -> impl Iterator<Item = &str> {
    let is_version = |part: &&str| part.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let mut folders = path.rsplit('/');
    let last = folders.next();
    last.into_iter().chain(last.filter(is_version).and(folders.next())).flat_map(|name| name.split(['-', '.']))
}
