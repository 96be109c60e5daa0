//! Sums a long list of files up by folder, so that `node_modules` does not push out `app.js`.

use std::collections::BTreeMap;

use crate::ledger::FileChange;
use crate::text::count;

/// At most `max` entries that stand for all of `files`.
pub fn summed_up(files: Vec<FileChange>, max: usize) -> Vec<FileChange> {
    // Each entry comes with the number of files that it stands for.
    let mut entries: Vec<_> = files.into_iter().map(|change| (change, 1)).collect();
    while entries.len() > max {
        let mut crowds = BTreeMap::<&str, usize>::new();
        for (FileChange { path, .. }, _) in &entries {
            let folders = path.match_indices('/').map(|(at, _)| &path[..=at]).filter(|folder| *folder != path);
            for folder in folders {
                *crowds.entry(folder).or_default() += 1;
            }
        }
        // The deepest folder that takes away a good part of the excess, or else the fullest.
        let enough = (entries.len() - max).div_ceil(2).max(2);
        let rank =
            |(folder, size): &(&str, usize)| (if *size >= enough { folder.matches('/').count() } else { 0 }, *size);
        let folder =
            crowds.into_iter().filter(|(_, size)| *size > 1).max_by_key(rank).map(|(folder, _)| folder.to_owned());
        let (path, summed): (_, Vec<_>) = match folder {
            Some(folder) => {
                (folder.clone(), entries.extract_if(.., |(change, _)| change.path.starts_with(&folder)).collect())
            }
            None => ("…".to_owned(), entries.split_off(max.saturating_sub(1))),
        };
        let files = summed.iter().map(|(_, files)| files).sum();
        entries.push((FileChange { path, kind: count(files, "file") }, files));
    }
    entries.sort_by(|(a, _), (b, _)| a.path.cmp(&b.path));
    entries.into_iter().map(|(change, _)| change).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crowded_folders_are_summed_up_and_the_rest_is_named() {
        let packages = (0..3_000).map(|n| format!("node_modules/p{}/{n}.js", n / 10));
        let generated = (0..500).map(|n| format!("src/gen/{n}.js"));
        let paths = packages.chain(generated).chain(["app.js".into(), "src/main.js".into()]);
        let summed = summed_up(paths.map(|path| FileChange { path, kind: "added".into() }).collect(), 200);
        let summed: Vec<_> = summed.iter().map(|change| format!("{} {}", change.path, change.kind)).collect();
        assert_eq!(summed, ["app.js added", "node_modules/ 3000 files", "src/gen/ 500 files", "src/main.js added"]);
    }
}
