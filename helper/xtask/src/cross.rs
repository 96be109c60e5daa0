//! Type-checks the workspace for macOS, from any machine. Nothing is linked or run.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use crate::conda;
use crate::shell::{cargo_at, run};

const TARGET: &str = "aarch64-apple-darwin";
/// A compiler of its own, since a target's library fits only the very compiler that built it.
const PACKAGES: &[&str] = &["rust=1.94.0", "rust-std-aarch64-apple-darwin=1.94.0", "zig=0.14.1"];
/// For the crates with C in them. Zig has the system's headers, and its own name for the target.
const COMPILER: &str = r#"#!/bin/sh
for word; do
  shift
  case $word in --target=*) ;; *) set -- "$@" "$word" ;; esac
done
exec "$ZIG" cc -target aarch64-macos "$@"
"#;
const ARCHIVER: &str = "#!/bin/sh\nexec \"$ZIG\" ar \"$@\"\n";

pub(crate) fn check() -> Result<()> {
    let bin = conda::install(PACKAGES)?;
    let folder = testkit::workspace().join("target/cross");
    // The tests too, since they are to run on macOS.
    let mut cargo =
        cargo_at(bin.join("cargo"), &["check", "--locked", "--workspace", "--all-targets", "--target", TARGET]);
    fs::create_dir_all(&folder)?;
    for (variable, name, script) in [("CC", "zig-cc", COMPILER), ("AR", "zig-ar", ARCHIVER)] {
        fs::write(folder.join(name), script)?;
        fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755))?;
        cargo.env(format!("{variable}_{}", TARGET.replace('-', "_")), folder.join(name));
    }
    cargo.env("RUSTC", bin.join("rustc")).env("CARGO_TARGET_DIR", &folder).env("CARGO_INCREMENTAL", "0");
    run(cargo.env("ZIG", bin.join("zig")).env("ZIG_GLOBAL_CACHE_DIR", folder.join("zig-cache")))
}
