//! The fields of a script's declaration: those of its type, of its object, or of the object that it returns.

use tree_sitter::Node;

use super::outline::Reader;
use super::syntax::{field, parts};

/// Reads `node`, which is the body or the value of `owner`.
pub(super) fn read(reader: &mut Reader, owner: &str, node: Node) {
    within(reader, owner, node, &[]);
}

/// `locals` are the statements of the function that returns `node`.
fn within(reader: &mut Reader, owner: &str, node: Node, locals: &[Node]) {
    let read = |reader: &mut Reader, inner: Option<Node>, locals: &[Node]| {
        if let Some(inner) = inner {
            reader.descend(|reader| within(reader, owner, inner, locals));
        }
    };
    match node.kind() {
        "object" | "object_type" | "interface_body" => {
            for entry in parts(node) {
                read_entry(reader, owner, entry, locals);
            }
        }
        "intersection_type" | "union_type" => {
            for part in parts(node) {
                read(reader, Some(part), locals);
            }
        }
        "parenthesized_expression" | "as_expression" | "satisfies_expression" | "return_statement" => {
            read(reader, parts(node).first().copied(), locals);
        }
        "call_expression" if reader.text(node).starts_with("Object.freeze(") => {
            read(reader, field(node, "arguments").and_then(|all| parts(all).first().copied()), locals);
        }
        "arrow_function" | "function_expression" => read(reader, field(node, "body"), &[]),
        "statement_block" => {
            let statements = parts(node);
            for statement in statements.iter().filter(|statement| statement.kind() == "return_statement") {
                read(reader, Some(*statement), &statements);
            }
        }
        "identifier" => {
            let value = local(reader, node, locals).and_then(|variable| field(variable, "value"));
            read(reader, value, locals);
        }
        _ => {}
    }
}

fn read_entry(reader: &mut Reader, owner: &str, entry: Node, locals: &[Node]) {
    let name = reader.unquoted(field(entry, "key").or(field(entry, "name")).unwrap_or(entry));
    reader.declare_field(owner, name, entry);
    // In `return { load }`, the code of `load` stands further up.
    if let Some(declaration) = local(reader, field(entry, "value").unwrap_or(entry), locals) {
        reader.declare_field(owner, name, declaration);
    }
}

/// The function or the variable among `statements` that `word` names.
fn local<'tree>(reader: &Reader, word: Node, statements: &[Node<'tree>]) -> Option<Node<'tree>> {
    if !word.kind().ends_with("identifier") {
        return None;
    }
    let mut declarations = statements.iter().flat_map(|statement| match statement.kind() {
        "lexical_declaration" | "variable_declaration" => parts(*statement),
        _ => vec![*statement],
    });
    declarations.find(|one| field(*one, "name").is_some_and(|name| reader.text(name) == reader.text(word)))
}
