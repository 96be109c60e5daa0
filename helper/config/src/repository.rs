//! Which repository a folder belongs to, through any of its worktrees.

use std::path::{Path, PathBuf};

/// The top of the main checkout that `folder` belongs to. Outside Git, that folder.
pub fn repository_of(folder: &Path) -> PathBuf {
    let place = in_main_checkout(folder);
    // A submodule belongs to the repository around it.
    let find = |is_top: fn(&Path) -> bool| place.ancestors().find(|it| is_top(&it.join(".git")));
    find(Path::is_dir).or(find(Path::exists)).unwrap_or(&place).to_owned()
}

/// Where `folder` would be, if its worktree were the main checkout.
///
/// Any folder can claim to be a worktree, and would then get that repository's grants. So the repository must name it too.
pub fn in_main_checkout(folder: &Path) -> PathBuf {
    let real = sandbox::resolved(folder);
    let is_named = |top: &Path| {
        let entry = top.join(".git");
        let own = sandbox::git_folders(&entry).into_iter().next().unwrap_or_default();
        store::read_text(&own.join("gitdir")).is_ok_and(|named| sandbox::resolved(&own.join(named.trim())) == entry)
    };
    let claimed = worktree_around(&real).filter(|top| is_named(top)).and_then(|_| claimed_place(&real));
    claimed.unwrap_or(real)
}

/// As [`in_main_checkout`], on the word of the worktree alone.
pub(crate) fn claimed_place(real: &Path) -> Option<PathBuf> {
    let top = worktree_around(real)?;
    let common = sandbox::git_folders(&top.join(".git")).pop().filter(|common| common.ends_with(".git"))?;
    Some(common.parent()?.join(real.strip_prefix(top).ok()?).components().collect())
}

fn worktree_around(real: &Path) -> Option<&Path> {
    real.ancestors().find(|top| top.join(".git").is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_belongs_to_its_repository_only_if_that_names_it() {
        let root = tempfile::tempdir().unwrap();
        let root = sandbox::resolved(root.path());
        let own = root.join("main/.git/worktrees/side");
        for folder in [&own, &root.join("side/src"), &root.join("stranger")] {
            std::fs::create_dir_all(folder).unwrap();
        }
        std::fs::write(own.join("commondir"), "../..\n").unwrap();
        std::fs::write(own.join("gitdir"), format!("{}/side/.git\n", root.display())).unwrap();
        for name in ["side", "stranger"] {
            std::fs::write(root.join(name).join(".git"), format!("gitdir: {}\n", own.display())).unwrap();
        }
        assert_eq!(in_main_checkout(&root.join("side/src")), root.join("main/src"));
        assert_eq!(repository_of(&root.join("side/src")), root.join("main"));
        assert_eq!(repository_of(&root.join("stranger")), root.join("stranger"));
    }
}
