//! Which declaration each line of a source file belongs to.
//!
//! It goes by keywords and indentation, since it must read a patch's fragments and files that do not yet parse.
//! A name is that of a top-level declaration, or `Owner.member` for what stands directly within a type.

use std::collections::BTreeSet;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Language {
    /// JavaScript and TypeScript.
    Script,
    Python,
    Rust,
    Go,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match Path::new(path).extension()?.to_str()? {
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Some(Self::Script),
            "py" | "pyi" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }

    /// The words that may lead a declaration, those that make one, and those that make one with members.
    fn keywords(self) -> [&'static str; 3] {
        match self {
            Self::Script => [
                "export default declare abstract async public private protected static readonly override get set",
                "function const let var type enum interface",
                "class namespace",
            ],
            Self::Python => ["async", "def type", "class"],
            Self::Rust => [
                "pub async unsafe extern default mut",
                "fn struct enum union type const static macro_rules",
                "trait mod",
            ],
            Self::Go => ["", "func type var const", ""],
        }
    }
}

pub(crate) fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The top-level part of a name, which is what other files import.
pub(crate) fn owner(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// Those of `theirs` that meet one of `ours`. A type meets its members, and two members do not meet.
pub(crate) fn shared<'a>(
    theirs: impl IntoIterator<Item = &'a String>,
    ours: impl IntoIterator<Item = &'a String> + Copy,
) -> Vec<String> {
    let meets = |a: &str, b: &str| a == b || a.split('.').any(|part| part == b) || b.split('.').any(|part| part == a);
    theirs.into_iter().filter(|name| ours.into_iter().any(|own| meets(name, own))).cloned().collect()
}

/// The names that the lines at `places`, which are in order, belong to.
pub(crate) fn of_lines(language: Option<Language>, lines: &[&str], places: &[usize]) -> BTreeSet<String> {
    let (Some(&first), Some(&last)) = (places.first(), places.last()) else {
        return BTreeSet::new();
    };
    let starts_afresh = |line: &&str| line.starts_with(is_letter) && word(line).0 != "where";
    let start = lines[..=first].iter().rposition(starts_afresh).unwrap_or(0);
    let mut names = outline(language, &lines[start..=last]);
    places.iter().filter_map(|place| names[place - start].take()).collect()
}

/// The name that each line belongs to.
fn outline(language: Option<Language>, lines: &[&str]) -> Vec<Option<String>> {
    let Some(language) = language else {
        return vec![None; lines.len()];
    };
    let (mut top, mut member, mut member_depth) = (None::<Declaration>, None::<String>, None);
    let name = |line: &&str| {
        let code = line.trim_start();
        let depth = line.len() - code.len();
        if code.is_empty() || ["//", "/*", "* ", "*/", "# "].iter().any(|comment| code.starts_with(comment)) {
            return None;
        }
        let continues = code.starts_with([')', ']', '}', '{', '>']) || word(code).0 == "where";
        if depth == 0 && continues {
            member = None;
        } else if depth == 0 {
            (top, member, member_depth) = (declaration(language, code, false), None, None);
        } else if !continues
            && top.as_ref().is_some_and(|top| top.has_members)
            && depth <= *member_depth.get_or_insert(depth)
        {
            member = declaration(language, code, true).map(|member| member.name);
        }
        let parts = [top.as_ref().map(|top| &*top.name), member.as_deref()];
        Some(parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("."))
            .filter(|name| !name.is_empty())
    };
    lines.iter().map(name).collect()
}

struct Declaration {
    name: String,
    has_members: bool,
}

fn declaration(language: Language, code: &str, is_member: bool) -> Option<Declaration> {
    let [modifiers, plain, containers] = language.keywords();
    let is = |words: &str, word: &str| !word.is_empty() && words.split(' ').any(|known| known == word);
    let declared = |name: &str, has_members| Some(Declaration { name: name.to_owned(), has_members });
    let (mut code, mut has_members, mut has_keyword) = (code, false, false);
    loop {
        let (first, rest) = word(code);
        let next = rest.trim_start_matches([' ', '\t', '*', '!', '#']);
        match (language, first) {
            (Language::Rust, "impl") => return declared(implemented(rest), true),
            (Language::Rust, "pub") if rest.starts_with('(') => code = rest.split_once(')')?.1.trim_start(),
            (Language::Rust, "extern") if next.starts_with('"') => code = next.splitn(3, '"').nth(2)?.trim_start(),
            (Language::Script, "module" | "exports") if rest.starts_with('.') => code = &rest[1..],
            (Language::Go, "func") if next.starts_with('(') => {
                let (receiver, method) = next.split_once(')')?;
                let receiver = receiver.split('[').next()?.rsplit(|c| !is_letter(c)).next()?;
                return declared(&format!("{receiver}.{}", word(method.trim_start()).0), false);
            }
            (Language::Go, "const" | "var" | "type") if next.starts_with('(') => return declared("", true),
            // A keyword that no name follows is a name itself, as in `get()`.
            _ if [modifiers, plain, containers].iter().any(|words| is(words, first)) && next.starts_with(is_letter) => {
                has_members |= is(containers, first);
                has_keyword |= !is(modifiers, first);
                code = next;
            }
            (_, "" | "import" | "extends" | "else" | "try" | "except" | "finally") => return None,
            _ => {
                let is_assigned = next.starts_with(['=', ':']) && !next.starts_with("==") && !next.starts_with("::");
                let is_listed = is_member && matches!(language, Language::Script | Language::Go);
                return declared(first, has_members).filter(|_| has_keyword || is_assigned || is_listed);
            }
        }
    }
}

/// The type in what follows `impl`.
fn implemented(header: &str) -> &str {
    let header = header.split(" where").next().unwrap_or(header).trim_end_matches(['{', '}', ' ']);
    let mut depth = 0;
    let is_skipped = |c: char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth > 0 || !is_letter(c)
    };
    header.split(is_skipped).filter(|word| !word.is_empty()).last().unwrap_or_default()
}

fn word(code: &str) -> (&str, &str) {
    code.split_at(code.find(|c| !is_letter(c)).unwrap_or(code.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line of `marked` ends in `§` and the name that it belongs to, if it has one.
    #[track_caller]
    fn check(path: &str, marked: &str) {
        let (lines, expected): (Vec<_>, Vec<_>) =
            marked.lines().map(|line| line.split_once(" § ").unwrap_or((line, ""))).unzip();
        for ((line, found), expected) in lines.iter().zip(outline(Language::of(path), &lines)).zip(expected) {
            assert_eq!(found.unwrap_or_default(), expected, "in: {line}");
        }
    }

    #[test]
    fn javascript_and_typescript() {
        check(
            "a.tsx",
            "import { a } from './a'
const { b } = require('b')
/** Loads. */
export default async function* load( § load
  id: string, § load
) { § load
  const inner = 1 § load
} § load
export const enum Kind { A } § Kind
export abstract class Store<T> extends Base { § Store
  private static count = 0 § Store.count
  get(key) { § Store.get
    return key § Store.get
  } § Store.get

  async #flush() {} § Store.flush
} § Store
module.exports.größe = () => 1 § größe
describe('x', () => {
  const no = 1
})",
        );
    }

    #[test]
    fn python() {
        check(
            "a.py",
            "from a import b
LIMIT: int = 3 § LIMIT
@cache
async def load(): § load
\tdef inner(): pass § load
class Store(Base): § Store
    size = 1 § Store.size
    def save( § Store.save
        self, § Store.save
    ): § Store.save
        x = 1 § Store.save
try:
    run()
else:",
        );
    }

    #[test]
    fn rust() {
        check(
            "a.rs",
            "use a::b;
pub(crate) const fn size() -> u8 { § size
    let x = 1; § size
} § size
static mut COUNT: u8 = 0; § COUNT
pub unsafe extern \"C\" fn entry() {} § entry
macro_rules! twice { § twice
#[derive(Debug)]
pub struct Store<T> { § Store
    items: Vec<T>, § Store
impl<T: Into<u8>> fmt::Display for &crate::Store<T> { § Store
    pub async fn save(&self) § Store.save
    where § Store.save
        T: Sized, § Store.save
    { § Store.save
} § Store",
        );
    }

    #[test]
    fn go() {
        check(
            "a.go",
            "package main
import (
\t\"fmt\"
)
const (
\tLimit = 3 § Limit
)
type Store[T any] struct { § Store
\titems []T § Store
func (s *Store[T]) Save() error { § Store.Save
\treturn nil § Store.Save
func Load() {} § Load",
        );
    }

    #[test]
    fn a_type_meets_its_members_and_they_do_not_meet_each_other() {
        let names = |list: &str| list.split(' ').map(str::to_owned).collect::<Vec<_>>();
        assert_eq!(
            shared(&names("Store Store.load Store.save Other.save"), &names("Store.save")),
            names("Store Store.save")
        );
    }
}
