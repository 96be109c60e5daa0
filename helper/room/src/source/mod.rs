//! Source files, parsed with tree-sitter: what each declares, imports and mentions.

mod changes;
mod excerpt;
mod go;
mod mentions;
mod outline;
mod python;
mod rust;
mod script;
mod script_fields;
mod syntax;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

pub(crate) use self::changes::changed_names;
pub(crate) use self::mentions::Mentions;
use self::outline::{Grammar, Reader};
pub(crate) use self::outline::{Outline, Reference};
pub(crate) use self::syntax::Language;

/// For one file. Recovering from errors can take a parser far longer than a hook has.
const PATIENCE: Duration = Duration::from_millis(400);

impl Language {
    fn grammar(self) -> &'static Grammar {
        match self {
            Self::Script => &script::GRAMMAR,
            Self::Python => &python::GRAMMAR,
            Self::Rust => &rust::GRAMMAR,
            Self::Go => &go::GRAMMAR,
        }
    }
}

pub(crate) struct Source {
    language: Language,
    text: String,
    tree: Tree,
    pub outline: Outline,
}

impl Source {
    /// None for a file in another language.
    pub(crate) fn parse(path: &Path, text: &str) -> Option<Self> {
        Self::reparse(path, text, None)
    }

    /// Only the statements that have imports, if they stand on their own.
    pub(crate) fn parse_imports(path: &Path, text: &str) -> Option<Self> {
        let language = Language::of(path)?;
        let pieces = excerpt::pieces(language, text).into_iter().map(|piece| &text[piece]);
        let part: String = pieces.filter(|piece| excerpt::imports(language, piece)).collect();
        let source = Self::parse(path, &part)?;
        if source.is_sound() || part.len() == text.len() { Some(source) } else { Self::parse(path, text) }
    }

    fn is_sound(&self) -> bool {
        !self.tree.root_node().has_error()
    }

    /// `similar` is the tree of another version, edited to fit this one.
    fn reparse(path: &Path, text: &str, similar: Option<&Tree>) -> Option<Self> {
        let language = Language::of(path)?;
        let tree = tree(path, text, None, similar)?;
        let mut reader = Reader::new(path, language, language.grammar(), text);
        reader.items(tree.root_node());
        Some(Self { language, outline: reader.outline, text: text.to_owned(), tree })
    }
}

/// The syntax of `text`, or of the part `within`.
fn tree(path: &Path, text: &str, within: Option<tree_sitter::Range>, similar: Option<&Tree>) -> Option<Tree> {
    let grammar = match (Language::of(path)?, path.extension()?.to_str()?) {
        (Language::Script, "ts" | "mts" | "cts") => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        // TSX takes in JavaScript and JSX, which spares the program a grammar.
        (Language::Script, _) => tree_sitter_typescript::LANGUAGE_TSX,
        (Language::Python, _) => tree_sitter_python::LANGUAGE,
        (Language::Rust, _) => tree_sitter_rust::LANGUAGE,
        (Language::Go, _) => tree_sitter_go::LANGUAGE,
    };
    let mut parser = Parser::new();
    let began = Instant::now();
    let mut in_time =
        |_: &ParseState| if began.elapsed() < PATIENCE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    let is_ready =
        parser.set_language(&grammar.into()).is_ok() && parser.set_included_ranges(within.as_slice()).is_ok();
    let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
    let options = ParseOptions::new().progress_callback(&mut in_time);
    let tree = is_ready.then(|| parser.parse_with_options(&mut read, similar, Some(options))).flatten();
    if tree.is_none() {
        tracing::warn!(path = %path.display(), "the file was not parsed in time, so it gives no names");
    }
    tree
}
