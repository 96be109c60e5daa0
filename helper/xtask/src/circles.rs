//! No module of a crate depends on itself by way of others. Files under one folder count as one module.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The first word of each path in `tree`, such as `a` and `C` in `{a::{b, c}, C}`.
fn first_words(tree: &str) -> Vec<String> {
    let nested = Regex::new(r"::\{[^{}]*\}").unwrap();
    let mut flat = tree.to_owned();
    while nested.is_match(&flat) {
        flat = nested.replace_all(&flat, "").into_owned();
    }
    let word = |path: &str| {
        path.trim_matches(|c: char| c.is_whitespace() || "{}".contains(c)).split([':', ' ']).next().map(Into::into)
    };
    flat.split(',').filter_map(word).collect()
}

fn imports(source: &Path) -> Imports {
    let used = Regex::new(r"use crate::([^;]+);|\bcrate::(\w+)").unwrap();
    let reexport = Regex::new(r"(?m)^pub(?:\(crate\))? use (\w+)::([^;]+);").unwrap();
    let root = ["lib.rs", "main.rs"].iter().find_map(|name| std::fs::read_to_string(source.join(name)).ok()).unwrap();
    let mut homes = BTreeMap::new();
    for groups in reexport.captures_iter(&root) {
        homes.extend(first_words(&groups[2]).into_iter().map(|name| (name, groups[1].to_owned())));
    }
    let mut imports = Imports::new();
    for file in walkdir::WalkDir::new(source).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file()) {
        let module = Path::new(file.path().strip_prefix(source).unwrap().iter().next().unwrap()).with_extension("");
        let module = module.to_string_lossy().into_owned();
        let text = std::fs::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        let code: String = code.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
        let names =
            used.captures_iter(&code).flat_map(|groups| first_words(groups.get(1).or(groups.get(2)).unwrap().as_str()));
        let others = names.map(|name| homes.get(&name).cloned().unwrap_or(name)).filter(|other| *other != module);
        let others: Vec<_> = others.collect();
        imports.entry(module).or_default().extend(others);
    }
    imports
}

/// The modules that are in a circle, or lead from one to another.
fn in_circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        for others in imports.values_mut() {
            others.retain(|other| before.contains_key(other));
        }
        imports.retain(|module, others| !others.is_empty() && before.values().any(|others| others.contains(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn a_circle_is_found_through_a_folder_and_a_reexport() {
    let source = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("lib.rs", "pub use a::Thing;"),
        ("a.rs", "use crate::{b::{x, y}, c};"),
        ("b/x.rs", "fn f(_: crate::Thing) {}"),
        ("c.rs", "// crate::a"),
    ] {
        store::write(&source.path().join(name), text.as_bytes()).unwrap();
    }
    assert_eq!(in_circles(imports(source.path())).keys().collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn no_crate_has_an_import_circle() {
    let crates = testkit::workspace().join("helper").read_dir().unwrap().map(|folder| folder.unwrap().path());
    let circles = crates.map(|folder| (in_circles(imports(&folder.join("src"))), folder));
    let circles: Vec<_> = circles.filter(|(circles, _)| !circles.is_empty()).collect();
    assert!(circles.is_empty(), "{circles:?}");
}
