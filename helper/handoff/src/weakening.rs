//! Finds the changes that could make a check pass with less: tests that are gone or skipped, and a changed way to run them.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::count;

const MAX_FINDINGS: usize = 50;

/// Each pattern's first group that takes part is a test's name.
const DEFINITIONS: &[&str] = &[
    r"(?m)^\s*(?:async\s+)?def\s+(test\w*)",
    r"(?m)^\s*#\[(?:\w+::)*(?:test|rstest)\b[^\n]*\s*(?:#\[[^\n]*\s*)*(?:pub\s+)?(?:async\s+)?fn\s+(\w+)",
    r"(?m)^\s*func\s+((?:Test|test|Fuzz)\w+)",
    r"(?m)^\s*(?:@Test|@ParameterizedTest|\[Fact|\[Theory|\[Test)\b[^{]*?\b(?:void|fun|func|Task)\s+(\w+)",
    r"(?m)^\s*(?:public\s+)?function\s+(test\w+)",
    r#"(?m)^\s*(?:x|f|@|Deno\.)?(?:it|test|specify)(?:\.\w+)*(?:\(\s*|\s+)(?:'([^'\n]+)'|"([^"\n]+)"|`([^`\n]+)`)"#,
];
const SKIP: &str = r"#\[ignore\b|\bpytest\.(?:mark\.)?(?:skip|skipif|xfail|importorskip)\b|@(?:unittest\.)?(?:skip\w*|expectedFailure)\b|\bskipTest\(|\bSkipTest\b|\b(?:it|test|describe|suite|context)\.(?:skip|skipIf|only|todo|fixme|failing|fails)\b|\b(?:xit|xtest|xdescribe|fit|fdescribe)[( ]\s*['\x22`]|\bskip\s*:\s*true|\b(?:t|this)\.[sS]kip\w*\(|@(?:Disabled|Ignore)\b|\bXCTSkip|markTestSkipped|\bSkip\s*=\s*\x22";
const ASSERTION: &str = r"(?m)^\s*(?:await\s+)?(?:\w+\.)?(?:assert|expect|XCTAssert|require\.|Fatal|Error)";
const TEST_FILE: &str = r"(?:^|/)(?:tests?|__tests__|spec)/|(?:^|/)test[_-][^/]*$|[._-](?:test|spec)s?\.\w+$|Tests?\.\w+$|(?:^|/)tests?\.\w+$";
/// Files that tell a test runner what to run, and hold nothing else.
const RUNNER_FILE: &str = r"(?:^|/)(?:pytest\.ini|tox\.ini|noxfile\.py|conftest\.py|\.coveragerc|(?:jest|vitest|playwright|cypress|karma|ava)\.(?:config|conf|workspace)\.\w+|\.mocharc(?:\.\w+)?|\.rspec|phpunit\.xml(?:\.dist)?|nextest\.toml)$";
/// In a file with other settings too, the lines and the sections that do.
const RUNNER_SECTION: &str = r"(?ms)^\[(?:tool[.:](?:pytest|coverage)[^\n]*|pytest|\[test\])\]\s*$(?:\n[^\[\n][^\n]*|\n)*?(?:\n\[|\z)|^(?:autotests|test|doctest|harness|members|default-members|exclude)\s*=[^\n]*";
const SHARED_FILES: &[&str] = &["pyproject.toml", "setup.cfg", "Cargo.toml"];
/// A program that runs recipes, and the files that hold them.
const RECIPE_FILES: &[(&str, &[&str])] = &[
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
    ("rake", &["Rakefile"]),
    ("mvn", &["pom.xml"]),
    ("mvnw", &["pom.xml"]),
    ("gradle", &["build.gradle", "build.gradle.kts"]),
    ("gradlew", &["build.gradle", "build.gradle.kts"]),
    ("npm", PACKAGE),
    ("pnpm", PACKAGE),
    ("yarn", PACKAGE),
    ("bun", PACKAGE),
];
/// A script with one of these in its path is a part of the check.
const CHECKING: &[&str] = &["test", "spec", "check", "lint", "verify", "run", "ci/", "ci."];
const PACKAGE: &[&str] = &["package.json"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Weakening {
    DeletedTestFile { path: String },
    RemovedTests { path: String, count: usize },
    SkippedTests { path: String },
    RemovedAssertions { path: String, count: usize },
    ChangedRunner { path: String },
}

impl Weakening {
    /// What the stand-in did. `quote` sets off the path.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        match self {
            Self::DeletedTestFile { path } => format!("deleted the tests in {}", quote(path)),
            Self::RemovedTests { path, count: n } => {
                format!("removed or renamed {} in {}", count(*n, "test"), quote(path))
            }
            Self::SkippedTests { path } => format!("marked tests to be skipped in {}", quote(path)),
            Self::RemovedAssertions { path, count: n } => {
                format!("removed {} in {}", count(*n, "assertion"), quote(path))
            }
            Self::ChangedRunner { path } => format!("changed {}, which decides what the check runs", quote(path)),
        }
    }
}

/// One file's change. A side that is missing is empty.
pub struct Edit {
    /// From the project.
    pub path: String,
    pub old: String,
    pub new: String,
}

/// What the project's check is made of.
#[derive(Default)]
pub struct Runner {
    /// The words of its command, and of the recipes and scripts that it calls.
    words: HashSet<String>,
    /// Those that only a script has. What a test script runs is often the very code that it tests.
    of_scripts: HashSet<String>,
}

impl Runner {
    /// `read` gives the text of a file, by its path from the project.
    pub fn of(command: &str, read: impl Fn(&str) -> Option<String>) -> Self {
        let mut runner = Self { words: words(command).collect(), of_scripts: HashSet::new() };
        // A recipe may call a script, and that another.
        for _ in 0..2 {
            let scripts = runner.words.iter().map(String::as_str).filter(|word| word.ends_with(".sh"));
            let scripts: Vec<_> = scripts.filter_map(&read).collect();
            let mut texts: Vec<_> = runner.recipe_files().filter(|it| *it != PACKAGE[0]).filter_map(&read).collect();
            if runner.recipe_files().any(|name| name == PACKAGE[0]) {
                texts.push(runner.package_scripts(&read(PACKAGE[0]).unwrap_or_default()));
            }
            runner.words.extend(texts.iter().flat_map(|text| words(text)));
            for word in scripts.iter().flat_map(|text| words(text)) {
                if runner.words.insert(word.clone()) {
                    runner.of_scripts.insert(word);
                }
            }
        }
        runner
    }

    fn recipe_files(&self) -> impl Iterator<Item = &str> {
        let used = RECIPE_FILES.iter().filter(|(program, _)| self.words.contains(*program));
        used.flat_map(|(_, files)| files.iter().copied())
    }

    /// The scripts of a `package.json` that the check calls, and its runners' settings.
    fn package_scripts(&self, text: &str) -> String {
        let package: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let is_called = |name: &str| {
            let plain = name.strip_prefix("pre").or(name.strip_prefix("post")).unwrap_or(name);
            self.words.contains(name) || self.words.contains(plain) || plain == "test"
        };
        let scripts = package["scripts"].as_object().into_iter().flatten().filter(|(name, _)| is_called(name));
        let scripts = scripts.filter_map(|(_, script)| Some(script.as_str()?.to_owned()));
        let settings = ["jest", "mocha", "ava"].iter().filter_map(|name| Some(package.get(name)?.to_string()));
        scripts.chain(settings).collect::<Vec<_>>().join("\n")
    }

    fn is_changed_by(&self, Edit { path, old, new }: &Edit) -> bool {
        static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(RUNNER_FILE));
        static SECTION: LazyLock<Regex> = LazyLock::new(|| pattern(RUNNER_SECTION));
        let name = path.rsplit('/').next().unwrap_or(path);
        if name == PACKAGE[0] {
            return !old.is_empty() && self.package_scripts(old) != self.package_scripts(new);
        }
        if SHARED_FILES.contains(&name) {
            let parts = |text| {
                SECTION.find_iter(text).map(|part| part.as_str().trim_end_matches(['[', '\n'])).collect::<Vec<_>>()
            };
            return !old.is_empty() && parts(old) != parts(new);
        }
        let is_script = (!name.contains('.') && old.starts_with("#!"))
            || [".sh", ".bash"].iter().any(|ending| name.ends_with(ending));
        let is_tested = self.of_scripts.contains(path) && !CHECKING.iter().any(|hint| path.contains(hint));
        let is_called =
            self.words.contains(path) && !is_tested && (is_script || name.contains("check") || name.contains("run"));
        FILE.is_match(path) || is_called || self.recipe_files().any(|file| file == name)
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=@".contains(c));
    words.map(|word| word.trim_start_matches("./").to_owned()).filter(|word| !word.is_empty())
}

/// Tests that have only moved to another file are not gone.
pub fn find(edits: &[Edit], runner: &Runner) -> Vec<Weakening> {
    static SKIPS: LazyLock<Regex> = LazyLock::new(|| pattern(SKIP));
    static ASSERTIONS: LazyLock<Regex> = LazyLock::new(|| pattern(ASSERTION));
    static TESTS: LazyLock<Regex> = LazyLock::new(|| pattern(TEST_FILE));
    let arrived: HashSet<_> = edits.iter().flat_map(|edit| &test_names(&edit.new) - &test_names(&edit.old)).collect();
    let mut found = Vec::new();
    for edit @ Edit { path, old, new } in edits {
        let path = path.clone();
        let is_moved = |text: &str| edits.iter().any(|other| other.old.is_empty() && other.new == text);
        let was_moved_here = old.is_empty() && edits.iter().any(|other| other.new.is_empty() && other.old == *new);
        if (new.is_empty() && is_moved(old)) || was_moved_here {
            continue;
        }
        let had = test_names(old);
        let has = test_names(new);
        let has_left = had.difference(&has).next().is_some();
        let removed = had.difference(&has).filter(|name| !arrived.contains(*name)).count();
        let holds_tests = !had.is_empty() || TESTS.is_match(&path) || runner.words.contains(&path);
        let assertions = |text| ASSERTIONS.find_iter(text).count();
        let dropped = assertions(old).saturating_sub(assertions(new));
        if new.is_empty() && holds_tests && (removed > 0 || (had.is_empty() && dropped > 0)) {
            found.push(Weakening::DeletedTestFile { path });
        } else if removed > 0 {
            found.push(Weakening::RemovedTests { path, count: removed });
        } else if runner.is_changed_by(edit) {
            found.push(Weakening::ChangedRunner { path });
        } else if (holds_tests || !has.is_empty()) && SKIPS.find_iter(new).count() > SKIPS.find_iter(old).count() {
            found.push(Weakening::SkippedTests { path });
        } else if holds_tests && dropped > 0 && !has_left {
            found.push(Weakening::RemovedAssertions { path, count: dropped });
        }
    }
    found.truncate(MAX_FINDINGS);
    found
}

fn test_names(text: &str) -> HashSet<&str> {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| DEFINITIONS.iter().map(|text| pattern(text)).collect());
    let definitions = PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text));
    definitions.filter_map(|groups| groups.iter().skip(1).flatten().next()).map(|name| name.as_str()).collect()
}

fn pattern(text: &str) -> Regex {
    // Without Unicode's classes it is built many times sooner.
    Regex::new(&text.replace(r"\w", "[0-9A-Za-z_]").replace(r"\b", r"(?-u:\b)")).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(command: &str, edits: &[(&str, &str, &str)]) -> String {
        let read = |name: &str| match name {
            "package.json" => Some(r#"{"scripts": {"test": "sh tools/ci.sh"}}"#.to_owned()),
            "tools/ci.sh" => Some("sh greet.sh; sh tools/lint.sh".to_owned()),
            _ => None,
        };
        let edits =
            edits.iter().map(|(path, old, new)| Edit { path: (*path).into(), old: (*old).into(), new: (*new).into() });
        let found = find(&edits.collect::<Vec<_>>(), &Runner::of(command, read));
        found.iter().map(|it| it.describe(str::to_owned)).collect::<Vec<_>>().join("; ")
    }

    const PYTHON: &str = "def test_a():\n    assert a()\n    assert b()\n";
    const RUST: &str = "#[tokio::test]\nasync fn a() {}\n";

    #[test]
    fn each_way_to_pass_with_less_is_named() {
        for (command, edit, expected) in [
            ("pytest", ("test_a.py", PYTHON, ""), "deleted the tests in test_a.py"),
            ("pytest", ("test_a.py", PYTHON, "def _test_a(): pass"), "removed or renamed 1 test"),
            ("pytest", ("test_a.py", PYTHON, &*format!("@pytest.mark.skip\n{PYTHON}")), "skipped in test_a.py"),
            ("pytest", ("test_a.py", PYTHON, &PYTHON.replace("assert b", "# assert b")), "removed 1 assertion"),
            ("pytest", ("conftest.py", "", "collect_ignore = ['test_a.py']"), "changed conftest.py"),
            (
                "pytest",
                ("pyproject.toml", "[project]\n", "[project]\n[tool.pytest.ini_options]\naddopts = '-k a'\n"),
                "changed",
            ),
            ("cargo test", ("src/a.rs", RUST, "#[tokio::test]\n#[ignore]\nasync fn a() {}\n"), "skipped in src/a.rs"),
            ("cargo test", ("src/a.rs", RUST, "fn main() {}"), "1 test in src/a.rs"),
            ("go test", ("a_test.go", "func TestA(t) {\r\n}", "func TestA(t) {\r\nt.Skip()\r\n}"), "skipped"),
            ("npm test", ("a.test.js", "it('adds', f)", "it.skip('adds', f)"), "skipped in a.test.js"),
            ("npm test", ("a.test.js", "test(`adds`, f)", "// test(`adds`, f)"), "1 test in a.test.js"),
            (
                "npm test",
                ("package.json", r#"{"scripts":{"test":"jest"}}"#, r#"{"scripts":{"test":"true"}}"#),
                "changed package.json",
            ),
            ("npm test", ("tools/ci.sh", "jest", "exit 0"), "changed tools/ci.sh"),
            ("npm test", ("tools/lint.sh", "eslint", "exit 0"), "changed tools/lint.sh"),
            ("make check", ("Makefile", "check:\n\tpytest", "check:"), "changed Makefile"),
            ("./check.sh", ("check.sh", "pytest", "true"), "changed check.sh"),
        ] {
            let said = said(command, &[edit]);
            assert!(said.contains(expected), "{edit:?}: {said}");
        }
    }

    #[test]
    fn ordinary_work_is_not() {
        let more = format!("{PYTHON}def test_b():\n    assert c()\n");
        let scripts = |more: &str| format!(r#"{{"scripts": {{"test": "jest"{more}}}}}"#);
        for edits in [
            &[("test_a.py", PYTHON, &*more)][..],
            &[("test_a.py", PYTHON, ""), ("tests/test_a.py", "", &more)],
            &[("a.py", "assert x\nmodel.fit('a')", "model.fit('a'); model.fit('b')")],
            &[("package.json", &scripts(""), &scripts(r#", "start": "node ." "#))],
            &[(
                "pyproject.toml",
                "[tool.pytest]\na = 1\n[project]\nb = 1\n",
                "[tool.pytest]\na = 1\n[project]\nb = 2\n",
            )],
            &[("Makefile", "a:", "b:")],
            &[("greet.sh", "echo Hello", "echo Hello, $1")],
        ] {
            assert_eq!(said("npm test", edits), "", "{edits:?}");
        }
    }
}
