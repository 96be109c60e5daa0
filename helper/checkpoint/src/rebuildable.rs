//! Recognises what builds and installers make. It gets no copy, so a doubtful name is not enough.

use std::path::Path;

/// Only a tool gives a folder such a name.
const FOLDERS: &str = "node_modules bower_components .pnpm-store __pycache__ __pypackages__ site-packages .eggs \
    .pytest_cache .mypy_cache .ruff_cache .tox .nox .next .nuxt .svelte-kit .turbo .parcel-cache .angular .docusaurus \
    .nyc_output .sass-cache .dart_tool .zig-cache .stack-work dist-newstyle DerivedData .playwright-mcp";

/// A tool's folder by this name stands beside one of these files.
const BESIDE: &[(&str, &str)] = &[
    ("target", "Cargo.toml pom.xml build.sbt project.clj"),
    (".gradle", GRADLE),
    (".build", "Package.swift"),
    ("_build", "mix.exs dune-project rebar.config conf.py"),
    ("zig-out", "build.zig"),
];

/// The same, for names that people use too. Git must also ignore the folder.
const IGNORED_BESIDE: &[(&str, &str)] = &[
    ("build", GRADLE),
    ("build", PACKAGES),
    ("build", "CMakeLists.txt meson.build pubspec.yaml"),
    ("dist", PACKAGES),
    ("coverage", "package.json Gemfile"),
    ("htmlcov", PACKAGES),
    (".cache", "package.json CMakeLists.txt"),
    ("vendor", "composer.json go.mod"),
    ("deps", "mix.exs"),
    ("Pods", "Podfile"),
];
const GRADLE: &str = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts";
const PACKAGES: &str = "package.json pyproject.toml setup.py";

/// All that a Python environment holds by itself.
const ENVIRONMENT: &str = "pyvenv.cfg bin lib lib64 include share etc man .gitignore .lock CACHEDIR.TAG .DS_Store";
/// The endings of the files that compilers and linters leave among the sources.
const FILE_ENDINGS: &str = ".pyc .o .class .tsbuildinfo /.eslintcache /.coverage";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    No,
    IfIgnored,
    Yes,
}

/// Whatever this says, a folder with a tracked file in it is the user's.
pub(crate) fn judge_folder(folder: &Path) -> Verdict {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
    let stands_beside = |table: &[(&str, &str)]| {
        let mut markers = table.iter().filter(|(known, _)| *known == name).flat_map(|(_, markers)| markers.split(' '));
        markers.any(|marker| folder.with_file_name(marker).exists())
    };
    let is_made = FOLDERS.split(' ').any(|known| known == name)
        || name.ends_with(".egg-info")
        || stands_beside(BESIDE)
        || (has("pyvenv.cfg") && holds_only(folder, ENVIRONMENT))
        || (has("CACHEDIR.TAG") && !has("pyvenv.cfg"))
        || (has("CMakeCache.txt") && !has("CMakeLists.txt"));
    let verdict = if is_made {
        Verdict::Yes
    } else if stands_beside(IGNORED_BESIDE) || name == "obj" && has("project.assets.json") {
        Verdict::IfIgnored
    } else {
        Verdict::No
    };
    // A site that is published from its own repository, for one.
    if verdict != Verdict::No && has(".git") { Verdict::No } else { verdict }
}

/// For a file or a folder that Git ignores.
pub fn is_rebuildable(path: &Path) -> bool {
    if path.is_dir() { judge_folder(path) != Verdict::No } else { is_file(path.as_os_str().as_encoded_bytes(), true) }
}

/// For a file that Git does not track.
pub(crate) fn is_file(path: &[u8], is_ignored: bool) -> bool {
    let ends_with =
        |ending: &str| path.ends_with(ending.as_bytes()) || ending.as_bytes().strip_prefix(b"/") == Some(path);
    ends_with("/.DS_Store") || (is_ignored && FILE_ENDINGS.split(' ').any(ends_with))
}

fn holds_only(folder: &Path, names: &str) -> bool {
    let is_known = |entry: std::fs::DirEntry| names.split(' ').any(|name| entry.file_name() == name);
    folder.read_dir().is_ok_and(|entries| entries.flatten().all(is_known))
}
