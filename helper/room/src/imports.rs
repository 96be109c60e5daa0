//! The names that a source file takes from other files.

use std::collections::BTreeSet;
use std::path::Path;

use crate::names::{Language, is_letter, owner};

/// How much of a request's address the names may fill.
const MAX_LIST: usize = 3_000;
/// Words of a statement that name nothing.
const SYNTAX: &str = "import export from use pub as type const let var require crate super self src js ts mjs cjs";

/// Any word of a statement may be a name or a part of a module's path. Which it is shows when a changed file is known.
#[derive(Default)]
pub(crate) struct Imports {
    path: String,
    statements: Vec<Statement>,
}

struct Statement {
    words: Vec<String>,
    /// What the file takes from those words, as in `word.name` and `word::name`.
    reached: BTreeSet<String>,
    /// Whether it names this file's own package, as `use crate::Error` does.
    is_relative: bool,
}

impl Imports {
    pub fn read(path: &str, text: &str) -> Self {
        let Some(language) = Language::of(path) else {
            return Self::default();
        };
        let accesses = accesses(text);
        let statement = |code: String| {
            let is_relative = ["crate::", "super::", "from . ", "from .. "].iter().any(|sign| code.contains(sign));
            let mut words = words(&code);
            words.retain(|word| !SYNTAX.split(' ').any(|syntax| syntax == word));
            let of_word = |word: &String| accesses.range((word.clone(), "")..(format!("{word}\0"), ""));
            let reached = words.iter().flat_map(of_word).map(|(_, name)| (*name).to_owned()).collect();
            Statement { words, reached, is_relative }
        };
        Self { path: path.to_owned(), statements: statements(language, text).into_iter().map(statement).collect() }
    }

    /// The names to ask the room about, between commas.
    pub fn list(&self) -> String {
        let names: BTreeSet<_> = self.statements.iter().flat_map(|one| one.words.iter().chain(&one.reached)).collect();
        let mut length = 0;
        let fits = |name: &&str| {
            length += name.len() + 3;
            length < MAX_LIST
        };
        names.into_iter().map(String::as_str).take_while(fits).collect::<Vec<_>>().join(",")
    }

    /// Those of `changed`, which are names of `file`, that are imported from there.
    pub fn taken_from(&self, file: &str, changed: &BTreeSet<String>) -> Vec<String> {
        let parts = words(&Path::new(file).with_extension("").to_string_lossy());
        let is_above = Path::new(file).parent().is_some_and(|folder| Path::new(&self.path).starts_with(folder));
        let takes = |statement: &Statement, name: &str| {
            let listed = statement.words.iter().position(|word| word == name);
            let module = statement.words.iter().enumerate().filter(|(at, _)| Some(*at) != listed);
            let is_from_there =
                module.into_iter().any(|(_, word)| parts.contains(word)) || (statement.is_relative && is_above);
            (listed.is_some() || statement.reached.contains(name)) && is_from_there
        };
        let is_taken = |name: &&String| self.statements.iter().any(|statement| takes(statement, owner(name)));
        changed.iter().filter(is_taken).filter(|_| Language::of(file) == Language::of(&self.path)).cloned().collect()
    }
}

/// Each import statement, on one line. Go's have a package each.
fn statements(language: Language, text: &str) -> Vec<String> {
    let (mut statements, mut depth) = (Vec::<String>::new(), 0);
    for line in text.lines().map(str::trim) {
        let starts = |openings: &[&str]| openings.iter().any(|opening| line.starts_with(opening));
        let is_import = match language {
            Language::Script => {
                starts(&["import ", "import{", "export {", "export type {"]) || line.contains("require(")
            }
            Language::Python => starts(&["import "]) || (starts(&["from "]) && line.contains(" import ")),
            Language::Rust => starts(&["use ", "mod "]) || (starts(&["pub"]) && line.contains(" use ")),
            Language::Go => starts(&["import ", "import("]),
        };
        match statements.last_mut() {
            Some(open) if depth > 0 && language != Language::Go => open.extend([" ", line]),
            _ if depth > 0 || is_import => statements.push(line.to_owned()),
            _ => continue,
        }
        let is_module = line.starts_with("mod ");
        depth = (depth + line.matches(['(', '{']).count()).saturating_sub(line.matches([')', '}']).count());
        depth *= usize::from(!is_module);
    }
    statements
}

/// Each `a.b` and `a::b`.
fn accesses(text: &str) -> BTreeSet<(String, &str)> {
    let mut accesses = BTreeSet::new();
    let chains = text.split(|c| !is_letter(c) && !matches!(c, '.' | ':'));
    for chain in chains.filter(|chain| chain.contains(['.', ':'])) {
        let parts: Vec<_> = chain.split(['.', ':']).filter(|part| !part.is_empty()).collect();
        accesses.extend(parts.windows(2).map(|pair| (pair[0].to_owned(), pair[1])));
    }
    accesses
}

/// A dash in a path is an underscore in code.
fn words(text: &str) -> Vec<String> {
    text.replace('-', "_").split(|c| !is_letter(c)).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_name_counts_only_where_it_is_imported_from() {
        for (path, text, file, name, is_taken) in [
            ("src/a.ts", "import {\n  User as U,\n} from './models/user'", "src/models/user.ts", "User.save", true),
            ("src/a.ts", "import { User } from './models'", "src/models/user.ts", "User", true),
            ("src/a.ts", "import { User } from 'firebase'", "src/models/User.ts", "User", false),
            ("src/a.ts", "import { Role } from './user'\nlet User", "src/user.ts", "User", false),
            ("a.js", "const store = require('./user-store')\nstore.load()", "user-store.js", "load", true),
            ("a.ts", "import * as db from './db'\ndb.open()", "db.ts", "open", true),
            ("a.ts", "import { load } from './user'", "user.py", "load", false),
            ("app/a.py", "from app.user import (\n    load,\n)", "app/user.py", "load", true),
            ("app/a.py", "import app.user\napp.user.load()", "app/user.py", "load", true),
            ("x/src/a.rs", "use crate::{Db, Error};", "x/src/error.rs", "Error", true),
            ("x/src/a.rs", "use crate::Error;", "y/src/error.rs", "Error", false),
            ("x/src/a.rs", "use std::io::Error;", "x/src/error.rs", "Error", false),
            ("src/lib.rs", "mod db;\nfn f() { db::open() }", "src/db.rs", "open", true),
            (
                "main.go",
                "import (\n\t\"fmt\"\n\t\"x.io/app/store\"\n)\nvar _ = store.Load",
                "store/disk.go",
                "Load",
                true,
            ),
            (
                "main.go",
                "import (\n\t\"fmt\"\n\t\"x.io/app/store\"\n)\nvar _ = fmt.Load",
                "store/disk.go",
                "Load",
                false,
            ),
        ] {
            let imports = Imports::read(path, text);
            assert_eq!(!imports.taken_from(file, &[name.to_owned()].into()).is_empty(), is_taken, "{text}");
            assert!(!is_taken || imports.list().split(',').any(|listed| listed == owner(name)), "{text}");
        }
    }
}
