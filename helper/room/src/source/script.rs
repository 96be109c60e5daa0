//! The declarations, imports and exports of JavaScript and TypeScript, as ES modules and as CommonJS.

use tree_sitter::Node;

use super::outline::{Grammar, Reader, Reference};
use super::script_fields;
use super::syntax::{Language, field, parts};
use crate::names::DEFAULT;

pub(super) static GRAMMAR: Grammar = Grammar {
    item,
    import,
    scopes: &["statement_block", "function_declaration", "function_expression", "arrow_function", "method_definition"],
    binders: &[
        ("variable_declarator", "name"),
        ("required_parameter", "pattern"),
        ("optional_parameter", "pattern"),
        ("arrow_function", "parameter"),
    ],
    labels: &[],
    titles: &[("method_definition", "name")],
};

fn item(reader: &mut Reader, node: Node) {
    match node.kind() {
        "export_statement" => export(reader, node),
        "assignment_expression" => assignment(reader, node),
        "expression_statement"
        | "statement_block"
        | "if_statement"
        | "else_clause"
        | "try_statement"
        | "catch_clause"
        | "finally_clause"
        | "ambient_declaration"
        | "parenthesized_expression"
        | "unary_expression" => reader.items(node),
        // A module that is wrapped in a function, to be called at once.
        "call_expression" if reader.text(node).starts_with('(') || reader.text(node).starts_with("function") => {
            for part in parts(node) {
                match field(part, "body") {
                    Some(body) => reader.items(body),
                    None => reader.items(part),
                };
            }
        }
        "function_expression" | "arrow_function" => {
            if let Some(body) = field(node, "body") {
                reader.items(body);
            }
        }
        _ if import(reader, node) => {}
        _ => drop(declaration(reader, node, node)),
    }
}

/// Declares what `node` names, and returns those names. `whole` is the statement around it.
fn declaration<'a>(reader: &mut Reader<'a>, node: Node, whole: Node) -> Vec<&'a str> {
    let node = if node.kind() == "ambient_declaration" { parts(node).pop().unwrap_or(node) } else { node };
    let kind = node.kind();
    if matches!(kind, "lexical_declaration" | "variable_declaration") {
        let mut all = Vec::new();
        for (index, variable) in parts(node).into_iter().enumerate() {
            let names = bound(reader, field(variable, "name"));
            let value = field(variable, "value");
            all.extend(&names);
            if import(reader, variable) {
                continue;
            }
            let start = if index == 0 { whole.start_byte() } else { variable.start_byte() };
            for name in &names {
                reader.declare_span(name, start..variable.end_byte());
            }
            match (&names[..], value) {
                ([name], Some(class)) if class.kind() == "class" => reader.members(name, field(class, "body")),
                // `var app = module.exports = {}`
                ([name], Some(value)) if targets(reader, value).0.contains(&"module.exports") => {
                    reader.link(DEFAULT, Reference::default().then([name]));
                }
                ([name], Some(value)) => script_fields::read(reader, name, value),
                _ => {}
            }
        }
        return all;
    }
    let is_named = ["declaration", "definition", "signature", "module", "class"].iter().any(|end| kind.ends_with(end));
    let Some(name) = field(node, "name").filter(|_| is_named).map(|name| reader.text(name)) else {
        return Vec::new();
    };
    reader.declare(name, whole);
    reader.extends(parts(node).into_iter().find(|part| part.kind() == "class_heritage"));
    if kind.contains("class") || kind.ends_with("module") {
        reader.members(name, field(node, "body"));
    } else if let Some(inner) = field(node, "body").or(field(node, "value")) {
        script_fields::read(reader, name, inner);
    }
    vec![name]
}

/// The variables of a pattern.
fn bound<'a>(reader: &Reader<'a>, pattern: Option<Node>) -> Vec<&'a str> {
    let mut open = Vec::from_iter(pattern);
    let mut names = Vec::new();
    while let Some(node) = open.pop() {
        match (node.kind(), field(node, "value").or(field(node, "left"))) {
            ("identifier" | "shorthand_property_identifier_pattern", _) => names.push(reader.text(node)),
            (_, Some(inner)) => open.push(inner),
            _ => open.extend(parts(node)),
        }
    }
    names
}

fn export(reader: &mut Reader, node: Node) {
    let source = field(node, "source");
    let from = source.map(|source| Reference::to_module(reader.unquoted(source)));
    let is_default = node.children(&mut node.walk()).any(|word| matches!(word.kind(), "default" | "="));
    let Some(what) = parts(node).into_iter().find(|part| part.kind() != "decorator" && Some(*part) != source) else {
        reader.outline.globs.extend(from);
        return;
    };
    match what.kind() {
        "export_clause" | "namespace_export" => {
            for entry in parts(what) {
                let name = field(entry, "name").map(|name| reader.unquoted(name));
                let public = field(entry, "alias").map(|alias| reader.unquoted(alias)).or(name);
                let public = public.unwrap_or(reader.text(entry));
                for part in [Some(entry), source].into_iter().flatten() {
                    reader.declare(public, part);
                }
                reader.link(public, from.clone().unwrap_or_default().then(name));
                reader.outline.exported.insert(public.to_owned());
            }
        }
        _ if is_default => exported_as(reader, DEFAULT, what, node),
        _ => {
            let names = declaration(reader, what, node);
            reader.outline.exported.extend(names.into_iter().map(str::to_owned));
        }
    }
}

/// Reads `value`, which other files know as `public`.
fn exported_as(reader: &mut Reader, public: &str, value: Node, whole: Node) {
    reader.outline.exported.insert(public.to_owned());
    if let [own] = declaration(reader, value, whole)[..] {
        reader.link(public, Reference::default().then([own]));
        return;
    }
    reader.declare(public, whole);
    reader.members(public, field(value, "body").filter(|_| value.kind() == "class"));
    script_fields::read(reader, public, value);
    // In `export default memo(View)`, it is the view that others use.
    let wrapped = field(value, "arguments").filter(|_| public == DEFAULT).and_then(|all| parts(all).into_iter().next());
    if let Some(target) = reference(reader, value).or_else(|| reference(reader, wrapped?)) {
        reader.link(public, target);
    }
}

/// Each `a` and `b` of `a = b = value`, and the value.
fn targets<'a, 'tree>(reader: &Reader<'a>, mut node: Node<'tree>) -> (Vec<&'a str>, Node<'tree>) {
    let mut targets = Vec::new();
    while let ("assignment_expression", Some(left), Some(right)) =
        (node.kind(), field(node, "left"), field(node, "right"))
    {
        targets.push(reader.text(left));
        node = right;
    }
    (targets, node)
}

fn assignment(reader: &mut Reader, node: Node) {
    let (targets, value) = targets(reader, node);
    for target in targets {
        let parts: Vec<_> = target.trim_start_matches("module.").split('.').filter(|p| *p != "prototype").collect();
        match parts[..] {
            ["exports"] if value.kind() == "object" => exported_object(reader, value),
            ["exports"] => {
                exported_as(reader, DEFAULT, value, node);
                reader.outline.globs.extend(required(reader, value).map(Reference::to_module));
            }
            ["exports", name] => exported_as(reader, name, value, node),
            ["exports", owner, member, ..] | [owner, member, ..] => reader.declare(&format!("{owner}.{member}"), node),
            _ => reader.declare(&parts.concat(), node),
        }
    }
}

fn exported_object(reader: &mut Reader, object: Node) {
    for entry in parts(object) {
        if entry.kind() == "spread_element" {
            reader.outline.globs.extend(parts(entry).pop().and_then(|spread| reference(reader, spread)));
            continue;
        }
        let name = reader.unquoted(field(entry, "key").or(field(entry, "name")).unwrap_or(entry));
        exported_as(reader, name, field(entry, "value").unwrap_or(entry), entry);
    }
}

/// Reads an `import`, or a variable that is given what `require` returns.
fn import(reader: &mut Reader, node: Node) -> bool {
    match node.kind() {
        "import_statement" => {
            let clause = parts(node).into_iter().next();
            let source = field(node, "source").or_else(|| field(clause?, "source"));
            let module = Reference::to_module(source.map_or("", |source| reader.unquoted(source)));
            for part in clause.map(parts).unwrap_or_default() {
                match part.kind() {
                    "identifier" => reader.link(reader.text(part), module.then([DEFAULT])),
                    "namespace_import" => {
                        for n in &bound(reader, Some(part)) {
                            reader.link(n, module.clone());
                        }
                    }
                    _ => {
                        for entry in parts(part) {
                            taken(reader, entry, &module, ["name", "alias"]);
                        }
                    }
                }
            }
            true
        }
        "variable_declarator" => {
            let (Some(name), Some(value)) = (field(node, "name"), field(node, "value")) else {
                return false;
            };
            let is_imported = |target: &Reference| {
                let is_linked = |head: &String| reader.outline.links_of(head).next().is_some();
                target.module.is_some()
                    || (name.kind() == "object_pattern" && target.path.first().is_some_and(is_linked))
            };
            let Some(target) = reference(reader, value).filter(is_imported) else {
                return false;
            };
            match name.kind() {
                "identifier" => reader.link(reader.text(name), target),
                _ => {
                    for entry in parts(name) {
                        taken(reader, entry, &target, ["key", "value"]);
                    }
                }
            }
            true
        }
        _ => false,
    }
}

/// Links one entry of `{ a, b as c }`, or of `{ a, b: c }`.
fn taken(reader: &mut Reader, entry: Node, from: &Reference, [name, local]: [&str; 2]) {
    let name = field(entry, name).or(field(entry, "left")).unwrap_or(entry);
    reader.link(reader.text(field(entry, local).unwrap_or(name)), from.then([reader.unquoted(name)]));
}

/// What `a.b` or `require('a').b` stands for.
fn reference(reader: &Reader, mut node: Node) -> Option<Reference> {
    let mut path = Vec::new();
    loop {
        if let Some(module) = required(reader, node) {
            return Some(Reference::to_module(module).then(path.iter().rev()));
        }
        match node.kind() {
            "identifier" => return Some(Reference::default().then([reader.text(node)]).then(path.iter().rev())),
            "member_expression" => {
                path.push(reader.text(field(node, "property")?));
                node = field(node, "object")?;
            }
            "await_expression" | "parenthesized_expression" => node = parts(node).pop()?,
            _ => return None,
        }
    }
}

/// The module of `require('a')` or `import('a')`.
pub(super) fn required<'a>(reader: &Reader<'a>, node: Node) -> Option<&'a str> {
    if reader.language != Language::Script || node.kind() != "call_expression" {
        return None;
    }
    field(node, "function").filter(|function| matches!(reader.text(*function), "require" | "import"))?;
    let argument = parts(field(node, "arguments")?).into_iter().next()?;
    (argument.kind() == "string").then(|| reader.unquoted(argument))
}
