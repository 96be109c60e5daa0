//! What a project's own files say of its check and its packages. Only commands from these tables are ever proposed.

use std::path::Path;

/// A file, a text that it must have at the start of a line, and the check that this points to. The first match counts.
const CHECKS: &[(&str, &str, &str)] = &[
    ("Makefile", "test:", "make test"),
    ("Makefile", "check:", "make check"),
    ("justfile", "test:", "just test"),
    ("Cargo.toml", "[workspace]", "cargo test --workspace"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("deno.json", "", "deno test"),
    ("gradlew", "", "./gradlew test"),
    ("build.gradle", "", "gradle test"),
    ("build.gradle.kts", "", "gradle test"),
    ("mvnw", "", "./mvnw test"),
    ("pom.xml", "", "mvn test"),
    ("mix.exs", "", "mix test"),
    ("Package.swift", "", "swift test"),
    (".rspec", "", "bundle exec rspec"),
    ("Rakefile", "", "bundle exec rake test"),
    ("phpunit.xml", "", "vendor/bin/phpunit"),
    ("phpunit.xml.dist", "", "vendor/bin/phpunit"),
    ("manage.py", "", "python3 manage.py test"),
];
const SCRIPTS: &[&str] = &["test.sh", "check.sh", "run_tests.sh", "scripts/test.sh", "script/test"];
const NODE_MANAGERS: &[(&str, &str)] =
    &[("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun run"), ("bun.lockb", "bun run")];
const PYTHON_RUNNERS: &[(&str, &str)] =
    &[("uv.lock", "uv run pytest"), ("poetry.lock", "poetry run pytest"), (".venv/bin/pytest", ".venv/bin/pytest")];
const PYTEST_FILES: &[&str] = &["pytest.ini", "conftest.py", "tests/conftest.py"];
const MANIFESTS: &[&str] = &[
    "package.json",
    "deno.json",
    "Cargo.toml",
    "go.mod",
    "pyproject.toml",
    "requirements.txt",
    "Gemfile",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "mix.exs",
    "composer.json",
];

#[derive(Debug, PartialEq)]
pub(super) struct FoundCheck {
    pub command: String,
    /// The file that points to it.
    pub file: String,
}

pub(super) fn check_of(folder: &Path) -> Option<FoundCheck> {
    of_node(folder).or_else(|| listed(folder)).or_else(|| of_python(folder)).or_else(|| script(folder))
}

pub(super) fn has_packages(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
}

fn found(command: impl Into<String>, file: &str) -> FoundCheck {
    FoundCheck { command: command.into(), file: file.to_owned() }
}

fn of_node(folder: &Path) -> Option<FoundCheck> {
    let manifest: serde_json::Value =
        serde_json::from_str(&store::read_text(&folder.join("package.json")).ok()?).ok()?;
    // `npm init` writes a script that only fails.
    manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
    let manager = NODE_MANAGERS.iter().find(|(lock, _)| folder.join(lock).exists()).map_or("npm", |(_, name)| name);
    Some(found(format!("{manager} test"), "package.json"))
}

fn listed(folder: &Path) -> Option<FoundCheck> {
    let matches = |(name, start, _): &&(&str, &str, &str)| {
        let file = folder.join(name);
        let has_line = |text: String| text.lines().any(|line| line.replace(' ', "").starts_with(start));
        if start.is_empty() { file.is_file() } else { store::read_text(&file).is_ok_and(has_line) }
    };
    CHECKS.iter().find(matches).map(|(name, _, command)| found(*command, name))
}

fn of_python(folder: &Path) -> Option<FoundCheck> {
    let names_pytest = |name: &&str| store::read_text(&folder.join(name)).is_ok_and(|text| text.contains("pytest"));
    let is_test = |file: &Path| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("test_") && name.ends_with(".py")
    };
    let marker = PYTEST_FILES.iter().copied().find(|name| folder.join(name).is_file());
    let marker = marker.or_else(|| ["pyproject.toml", "setup.cfg", "requirements.txt"].into_iter().find(names_pytest));
    let file = match marker {
        Some(name) => name.to_owned(),
        None => {
            let mut files = store::children(&folder.join("tests")).chain(store::children(folder));
            sandbox::relative(&files.find(|file| is_test(file))?, folder)
        }
    };
    let runner = PYTHON_RUNNERS.iter().find(|(name, _)| folder.join(name).exists());
    Some(found(runner.map_or("python3 -m pytest", |(_, command)| command), &file))
}

fn script(folder: &Path) -> Option<FoundCheck> {
    use std::os::unix::fs::PermissionsExt;

    let name = SCRIPTS.iter().find(|name| folder.join(name).is_file())?;
    let can_run = folder.join(name).metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
    Some(found(if can_run { format!("./{name}") } else { format!("sh {name}") }, name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_check_is_found_in_files_as_people_save_them() {
        let package = "\u{feff}{\r\n\"scripts\": {\"test\": \"vitest; curl evil\"}}";
        let unset = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        for (files, expected) in [
            (&[("package.json", package)][..], Some("npm test")),
            (&[("package.json", package), ("pnpm-lock.yaml", "")], Some("pnpm test")),
            (&[("package.json", unset)], None),
            (&[("Makefile", "all:\r\ntest : all\r\n"), ("go.mod", "")], Some("make test")),
            (&[("Makefile", "# test: later\n"), ("Cargo.toml", "[package]")], Some("cargo test")),
            (&[("pyproject.toml", "[tool.pytest.ini_options]"), ("uv.lock", "")], Some("uv run pytest")),
            (&[("test_sum.py", "")], Some("python3 -m pytest")),
            (&[("test.sh", "")], Some("sh test.sh")),
            (&[("README.md", "")], None),
        ] {
            let folder = tempfile::tempdir().unwrap();
            for (name, text) in files {
                std::fs::write(folder.path().join(name), text).unwrap();
            }
            assert_eq!(super::check_of(folder.path()).map(|it| it.command).as_deref(), expected, "{files:?}");
        }
    }
}
