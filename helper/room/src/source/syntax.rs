//! The languages, and the ways through a syntax tree that they share.

use std::path::Path;

use tree_sitter::Node;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Language {
    /// JavaScript and TypeScript.
    Script,
    Python,
    Rust,
    Go,
}

/// A kind of node, and a field of it. With no field, any child that has none.
pub(super) type Place = (&'static str, &'static str);

/// The named children, without comments.
pub(super) fn parts(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| !is_comment(*child)).collect()
}

pub(super) fn field<'tree>(node: Node<'tree>, name: &str) -> Option<Node<'tree>> {
    node.child_by_field_name(name)
}

pub(super) fn is_comment(node: Node) -> bool {
    node.is_extra() && node.kind().ends_with("comment")
}

impl Language {
    pub(crate) fn of(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()? {
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Some(Self::Script),
            "py" | "pyi" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }
}
