//! Real packages at pinned versions, each with a compiler's word on which of its files use which declaration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use sha2::{Digest, Sha256};

/// Each has a script that puts its code in `code` and prints the labels. It runs in an empty folder, after [`TOOLS`].
pub(super) const PACKAGES: [(&str, &str); 12] = [
    ("rxjs", "script rxjs 7.8.2 src"),
    ("zod", "script zod 3.25.76 src"),
    ("semver", "script semver 7.7.2 ."),
    ("undici", "script undici 6.21.3 ."),
    ("httpx", "python httpx 0.28.1"),
    ("click", "python click 8.1.8"),
    ("jinja2", "python jinja2 3.1.6"),
    ("regex-syntax", "rust regex-syntax 0.8.5 std unicode"),
    ("aho-corasick", "rust aho-corasick 1.1.3 std"),
    ("bytes", "rust bytes 1.10.1 std"),
    (
        "Go's assembler",
        "golang internal/obj internal/obj/x86 internal/objabi internal/src internal/goobj internal/dwarf",
    ),
    (
        "Go's modules",
        "golang go/internal/modload go/internal/modfetch go/internal/base go/internal/mvs go/internal/gover",
    ),
];

/// The rule for members that are reached through a value was not made on these. Only their methods are tried.
pub(super) const FURTHER_PACKAGES: [(&str, &str); 4] = [
    ("ajv", "script ajv 8.17.1 lib"),
    ("werkzeug", "python werkzeug 3.1.3"),
    ("ttf-parser", "rust ttf-parser 0.25.1 std opentype-layout variable-fonts"),
    (
        "Go's linker",
        "golang link/internal/loader link/internal/sym link/internal/ld link/internal/loadelf link/internal/amd64",
    ),
];

const TOOLS: &str = r#"
set -eu
script() {
    npm install --ignore-scripts --no-audit --no-fund --prefix . typescript@5.9.3 "$1@$2" >&2
    cp -R "node_modules/$1/$3" code
    node "$HERE/label.mjs" node_modules/typescript code
}
python() {
    python3 -m pip install --quiet --no-compile --target tools jedi==0.19.2 parso==0.8.4 >&2
    python3 -m pip install --quiet --no-compile --no-deps --target code "$1==$2" >&2
    PYTHONPATH=tools python3 -B "$HERE/label_python.py" code
}
rust() {
    printf '[package]\nname = "user"\nedition = "2021"\n[lib]\npath = "none.rs"\n[workspace]\n' > Cargo.toml
    printf '[dependencies]\n%s = { version = "=%s", default-features = false }\n' "$1" "$2" >> Cargo.toml
    cargo vendor --quiet --respect-source-config >&2
    mv "vendor/$1" code
    shift 2
    edition=$(sed -n 's/^edition = "\(.*\)"/\1/p' code/Cargo.toml)
    python3 -B "$HERE/label_rust.py" code --edition "$edition" $(printf -- '--cfg feature="%s" ' "$@")
}
golang() {
    shared=$(dirname "$PWD")/go-1.26.3
    test -d "$shared" ||
        micromamba create --yes --quiet --override-channels --channel conda-forge go-nocgo=1.26.3 --prefix "$shared" >&2
    mkdir code
    (cd "$shared/go/src/cmd" && tar cf - go.mod "$@") | tar xf - -C code
    export GOROOT="$shared/go" GOCACHE="$shared/cache" GOPATH="$shared/path" GOTOOLCHAIN=local GOPROXY=off CGO_ENABLED=0
    HOME="$shared" XDG_CONFIG_HOME= "$shared/bin/go" build -o label "$HERE/label.go"
    ./label "$GOROOT/src/cmd" "$@"
}
"#;

#[derive(Deserialize)]
pub(super) struct Labels {
    pub files: Vec<String>,
    pub declarations: Vec<Declaration>,
}

#[derive(Deserialize)]
pub(super) struct Declaration {
    pub file: String,
    pub name: String,
    /// Set for a method.
    pub owner: Option<String>,
    /// The bytes at which its name starts, and its last identifier.
    pub at: usize,
    pub inner: usize,
    pub users: BTreeSet<String>,
}

pub(super) fn hash(value: impl serde::Serialize) -> String {
    format!("{:.16x}", Sha256::digest(serde_json::to_vec(&value).unwrap()))
}

/// The package's code and its labels. Both are kept until a pin or a labeller changes.
pub(super) fn install(script: &str) -> (PathBuf, Labels) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts/room/corpus");
    let labellers = ["label.mjs", "label.go", "label_python.py", "label_rust.py"];
    let version = hash((script, TOOLS, labellers.map(|file| std::fs::read(here.join(file)).unwrap())));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("corpus/{version}"));
    if !folder.join("labels.json").exists() {
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        let mut sh = Command::new("/bin/sh");
        let done =
            sh.args(["-c", &format!("{TOOLS}{script}")]).env("HERE", here).current_dir(&folder).output().unwrap();
        let log = String::from_utf8_lossy(&done.stderr);
        assert!(done.status.success(), "`{script}` failed. It needs npm, python3 with pip, and micromamba.\n{log}");
        std::fs::write(folder.join("labels.json"), done.stdout).unwrap();
    }
    (folder.join("code"), serde_json::from_slice(&std::fs::read(folder.join("labels.json")).unwrap()).unwrap())
}
