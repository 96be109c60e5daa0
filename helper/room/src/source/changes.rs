//! The names whose code differs between two versions of a file. Comments, docstrings and layout are not code.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;

use tree_sitter::{InputEdit, Node, Point};

use super::outline::Declaration;
use super::syntax::{Language, is_comment};
use super::{Source, excerpt};
use crate::names::owner;

/// The names that differ between the texts `old` and `new` of the file at `path`, each also as it is exported.
pub(crate) fn changed_names(path: &Path, old: &str, new: &str) -> BTreeSet<String> {
    let Some(language) = Language::of(path).filter(|_| old != new) else {
        return BTreeSet::new();
    };
    let (start, old_end, new_end) = difference(old, new);
    let pieces = excerpt::pieces(language, new);
    let from = pieces.iter().map(|piece| piece.start).rfind(|at| *at < start).unwrap_or(0);
    let to = pieces.iter().map(|piece| piece.end).find(|at| *at > new_end).unwrap_or(new.len());
    let exports = |within: Range<usize>| -> String {
        let pieces = pieces.iter().filter(|piece| within.contains(&piece.start)).map(|piece| &new[piece.clone()]);
        pieces.filter(|piece| excerpt::exports(language, piece)).collect()
    };
    let head = exports(0..from);
    let tail = exports(to..new.len());
    let [then, now] = [&old[from..old_end + (to - new_end)], &new[from..to]].map(|part| [&head, part, &tail].concat());

    let compare = |old: &str, new: &str| Source::parse(path, new)?.changed_since(path, old);
    match compare(&then, &now) {
        Some((_, false)) if now.len() < new.len() => compare(old, new),
        compared => compared,
    }
    .map(|(names, _)| names)
    .unwrap_or_default()
}

/// The byte at which the two part, and where each meets the other again.
fn difference(old: &str, new: &str) -> (usize, usize, usize) {
    let old = old.as_bytes();
    let new = new.as_bytes();
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tail = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    (start, old.len() - tail, new.len() - tail)
}

impl Source {
    /// The names that have changed since the text was `old`, and whether both texts parse without a mistake.
    fn changed_since(&self, path: &Path, old: &str) -> Option<(BTreeSet<String>, bool)> {
        let before = old.as_bytes();
        let after = self.text.as_bytes();
        let (start, old_end, new_end) = difference(old, &self.text);

        // The edit is taken back on a copy of the tree, so that only its surroundings are parsed again.
        let mut tree = self.tree.clone();
        tree.edit(&InputEdit {
            start_byte: start,
            old_end_byte: new_end,
            new_end_byte: old_end,
            start_position: point(after, start),
            old_end_position: point(after, new_end),
            new_end_position: point(before, old_end),
        });
        let earlier = Self::reparse(path, old, Some(&tree))?;
        let suspects: BTreeSet<_> = earlier.names_at(start..old_end).chain(self.names_at(start..new_end)).collect();
        let then = earlier.prints(&suspects);
        let now = self.prints(&suspects);
        let mut changed: BTreeSet<_> = suspects.into_iter().filter(|name| then.get(name) != now.get(name)).collect();
        // Nobody uses a new field yet. And who holds a value of a renamed type need not care.
        let owners = changed.iter().copied().filter(|name| now.contains_key(name)).collect();
        let fields_now = self.field_prints(&owners);
        let fields_then = earlier.field_prints(&owners).into_iter();
        changed.extend(fields_then.filter(|(name, print)| fields_now.get(name) != Some(print)).map(|(name, _)| name));
        let names = changed
            .into_iter()
            .flat_map(|name| earlier.aliases(name).chain(self.aliases(name)).chain([name.to_owned()]));
        Some((names.collect(), earlier.is_sound() && self.is_sound()))
    }

    fn names_at(&self, bytes: Range<usize>) -> impl Iterator<Item = &str> {
        let touches = move |one: &&Declaration| one.span.start <= bytes.end && bytes.start <= one.span.end;
        self.outline.declarations.iter().filter(touches).map(|one| &*one.name)
    }

    fn aliases<'a>(&'a self, name: &'a str) -> impl Iterator<Item = String> {
        let (top, member) = name.split_at(owner(name).len());
        let links = self.outline.links.iter().filter(move |(_, to)| to.module.is_none() && to.path == [top]);
        links.map(move |(alias, _)| format!("{alias}{member}"))
    }

    /// A digest of the code of each of `names`. That of a type leaves out its members.
    fn prints(&self, names: &BTreeSet<&str>) -> BTreeMap<&str, u64> {
        let all = &self.outline.declarations;
        let mut prints = BTreeMap::<&str, DefaultHasher>::new();
        for (index, one) in all.iter().enumerate().filter(|(_, one)| names.contains(&*one.name)) {
            let within = all[index + 1..].iter().take_while(|next| one.span.contains(&next.span.start));
            let members = within.filter(|next| next.name != one.name && owner(&next.name) == one.name);
            let print = prints.entry(&one.name).or_default();
            let mut at = one.span.start;
            for member in members {
                self.print(at..member.span.start, print);
                at = member.span.end;
            }
            self.print(at..one.span.end, print);
        }
        prints.into_iter().map(|(name, print)| (name, print.finish())).collect()
    }

    fn field_prints(&self, owners: &BTreeSet<&str>) -> BTreeMap<&str, u64> {
        let mut prints = BTreeMap::<&str, DefaultHasher>::new();
        for one in self.outline.fields.iter().filter(|one| owners.contains(owner(&one.name))) {
            self.print(one.span.clone(), prints.entry(&one.name).or_default());
        }
        prints.into_iter().map(|(name, print)| (name, print.finish())).collect()
    }

    fn print(&self, bytes: Range<usize>, print: &mut DefaultHasher) {
        let root = self.tree.root_node();
        let mut cursor = root.descendant_for_byte_range(bytes.start, bytes.end).unwrap_or(root).walk();
        let mut blocks = Vec::new();
        loop {
            let node = cursor.node();
            if node.start_byte() >= bytes.end {
                return;
            }
            let is_code = node.end_byte() > bytes.start && !is_comment(node) && !self.is_docstring(node);
            if is_code && self.language == Language::Python && node.kind() == "block" {
                blocks.push(node.end_byte());
            }
            if is_code && !is_literal(node) && cursor.goto_first_child() {
                continue;
            }
            let token = self.text.get(node.byte_range()).filter(|token| is_code && !matches!(*token, "" | "," | ";"));
            if let Some(token) = token {
                // Python's indentation is code.
                blocks.retain(|end| *end > node.start_byte());
                (token, blocks.len()).hash(print);
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return;
                }
            }
        }
    }

    fn is_docstring(&self, node: Node) -> bool {
        self.language == Language::Python
            && node.kind() == "expression_statement"
            && node.child_count() == 1
            && node.child(0).is_some_and(|child| child.kind() == "string")
    }
}

/// A literal's children do not cover all of its text.
fn is_literal(node: Node) -> bool {
    let kind = node.kind();
    kind.ends_with("string") || kind.ends_with("string_literal") || kind == "template_literal_type"
}

fn point(text: &[u8], at: usize) -> Point {
    let row = text[..at].iter().filter(|byte| **byte == b'\n').count();
    Point { row, column: text[..at].iter().rev().take_while(|byte| **byte != b'\n').count() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case replaces a text in `source`, and lists the names that change by that.
    #[track_caller]
    fn check(path: &str, source: &str, cases: &[(&str, &str, &str)]) {
        for (old, new, expected) in cases {
            assert!(source.contains(old), "{old}");
            let changed = changed_names(path.as_ref(), source, &source.replacen(old, new, 1));
            assert_eq!(Vec::from_iter(changed).join(" "), *expected, "{old}");
        }
    }

    #[test]
    fn typescript() {
        let source = "import { a } from './a'
/** Loads. */
export default async function* load(id: string) {
  const inner = `one ${id}` // Why.
}
export const enum Kind { A }
export abstract class Store<T> extends Base {
  private static count = 0;
  @memo get(key) { return <T>key }
  async #flush() {}
}
const hidden = 1, { other } = make()
export { hidden as shown }
export { passed } from './b'
describe('x', () => { const no = 1 })";
        let cases = [
            ("one $", "one  $", "default load"),
            ("Loads.", "Reads.", ""),
            (" // Why.", ";\n\n/* How. */", ""),
            ("{ A }", "{ A, B }", "Kind"),
            ("Base", "Root", "Store"),
            ("= 0;", "= 0;\n  size = 1;", "Store.size"),
            ("@memo", "@cached", "Store.get"),
            ("#flush() {}", "#flush() { go() }", "Store.flush"),
            ("hidden = 1", "hidden = 2", "hidden shown"),
            ("make()", "made()", "other"),
            ("'./b'", "'./c'", "passed"),
            ("no = 1", "no = 2", ""),
            ("{ a }", "{ a, b }", ""),
        ];
        check("a.ts", source, &cases);
    }

    #[test]
    fn fields() {
        let source = "export interface Options { host: string; port?: number }
export type Limits = Base & { most: 1 }
export function createStore() {
  const hidden = 2
  function load() { return 3 }
  const wipe = () => 4
  return { load, reset: wipe, save() { return 5 }, ...rest }
}
export const createLog = () => ({ level: 6 })
export function createPool() { const pool = { size: 7 }; return Object.freeze(pool) }";
        let cases = [
            ("host: string", "host: URL", "Options Options.host"),
            ("; port?: number", "", "Options Options.port"),
            ("host: string", "host: string; user: string", "Options"),
            ("interface Options", "interface Choices", "Choices Options"),
            ("1", "11", "Limits Limits.most"),
            ("2", "22", "createStore"),
            ("3", "33", "createStore createStore.load"),
            ("4", "44", "createStore createStore.reset"),
            ("5", "55", "createStore createStore.save"),
            ("6", "66", "createLog createLog.level"),
            ("7", "77", "createPool createPool.size"),
        ];
        check("a.ts", source, &cases);
    }

    #[test]
    fn commonjs() {
        let source = "const { b } = require('b')
function View() { return <p>1</p> }
View.prototype.draw = function () { return 2 }
if (fast) { exports.größe = () => 3 }
;(function () { function wrapped() { return 4 } })()
module.exports = { View, open() { return 5 }, shut: wrapped }";
        let cases = [
            ("1", "11", "View"),
            ("2", "22", "View.draw"),
            ("3", "33", "größe"),
            ("4", "44", "shut wrapped"),
            ("5", "55", "open"),
            ("{ View, ", "{ ", "View"),
            ("{ b }", "{ b, c }", ""),
        ];
        check("a.js", source, &cases);
    }

    #[test]
    fn python() {
        let source = "from a import b
LIMIT: int = 3
@cache
async def load():
    \"\"\"Loads.\"\"\"
    if ready:
        first()
    second()  # Why.
class Store(Base):
    'Stores.'
    size = 1
    def save(self):
        return 'x = 1'
try:
    from c import fast
except ImportError:
    def fast(): return 4
";
        let cases = [
            ("= 3", "= 33", "LIMIT"),
            ("@cache", "@other", "load"),
            ("Loads.", "Reads.\n\n    More.", ""),
            ("# Why.", "# How.\n    # And when.", ""),
            ("    second", "        second", "load"),
            ("    'Stores.'\n", "", ""),
            ("size = 1", "size = 2", "Store.size"),
            ("x = 1", "x  = 1", "Store.save"),
            ("return 4", "return 44", "fast"),
            ("import b", "import b, d", ""),
            ("def save(self):", "def save(self:", "Store Store.save"),
        ];
        check("a.py", source, &cases);
        check("__init__.py", "from .a import b, c\n", &[("b, ", "", "b")]);
    }

    #[test]
    fn rust() {
        let source = "use a::b;
pub use c::{d, e};
/// Sizes.
pub(crate) const fn size() -> u8 { 1 }
macro_rules! twice { () => { 2 + 2 } }
#[derive(Debug)]
pub struct Store<T> { items: Vec<T> }
impl<T: Into<u8>> fmt::Display for &crate::Store<T> {
    pub async fn save(&self) where T: Sized { 3 }
}
cfg_net! { pub fn dial() { 4 } pub fn hang_up() {} }
lazy_static! { static ref TABLE: Vec<u8> = vec![5]; static ref OTHER: u8 = 0; }
mod inner { pub const LIMIT: u8 = 6; }";
        let cases = [
            ("{ 1 }", "{ 11 }", "size"),
            ("Sizes.", "Counts.", ""),
            ("2 + 2", "2 * 2", "twice"),
            ("Debug", "Clone", "Store"),
            ("Vec<T>", "Box<T>", "Store Store.items"),
            ("{ 3 }", "{ 33 }", "Store.save"),
            ("{ 4 }", "{ 44 }", "dial"),
            ("[5]", "[55]", "TABLE"),
            ("= 6", "= 66", "LIMIT"),
            ("d, e", "d", "e"),
            ("a::b", "a::z", ""),
        ];
        check("a.rs", source, &cases);
    }

    #[test]
    fn go() {
        let source = "package main
import \"fmt\"
const (
\tLimit = 1
\tOther, Third = 2, 0
)
// Store stores.
type Store[T any] struct { items []T }
func (s *Store[T]) Save() error { return 3 }
func Load() {}
";
        let cases = [
            ("= 1", "= 11", "Limit"),
            ("= 2", "= 22", "Other Third"),
            ("stores.", "keeps.", ""),
            ("items", "things", "Store Store.items"),
            ("return 3", "return 33", "Store.Save"),
            ("Load", "Read", "Load Read"),
        ];
        check("a.go", source, &cases);
    }

    #[test]
    fn deep_nesting_does_not_exhaust_the_stack() {
        for (path, open, close) in [("a.js", "if (a) {", "}"), ("a.rs", "m! {", "}"), ("a.rs", "use a::{", "}")] {
            let text = open.repeat(2_000) + &close.repeat(2_000);
            assert_eq!(changed_names(path.as_ref(), "", &text), BTreeSet::new());
        }
    }
}
