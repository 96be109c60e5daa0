//! `include_dir!` does not tell Cargo which folder it read, so a new file there would be left out of the binary.

fn main() {
    for folder in ["commands", "hooks", "skills"] {
        println!("cargo::rerun-if-changed=../../{folder}");
    }
}
