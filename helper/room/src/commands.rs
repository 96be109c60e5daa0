//! The files that a shell command writes: those that it visibly names, and afterwards those that Git finds.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shell::{Script, Targets};

use crate::Checkout;
use crate::edit::{Change, on_disk};

/// Some file systems keep times in steps of this many seconds.
const COARSEST: i64 = 2;

/// Changes with every write. None is a file that is not there.
pub(crate) type Stamp = Option<(u64, i64, i64)>;

pub(crate) fn stamp(file: &Path) -> Stamp {
    file.symlink_metadata().ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

/// What differs from HEAD at one moment.
#[derive(Deserialize, Serialize)]
pub(crate) struct Snapshot {
    pub at: Timestamp,
    pub head: String,
    dirty: BTreeMap<String, Stamp>,
}

impl Snapshot {
    pub(crate) async fn take(checkout: &Checkout) -> Option<Self> {
        let at = Timestamp::now();
        let args = "status --porcelain=v2 -z --branch --no-ahead-behind --untracked-files=all --no-renames --ignore-submodules";
        let status = checkout.git(&args.split(' ').collect::<Vec<_>>()).await?;
        let head = status.split('\0').find_map(|entry| entry.strip_prefix("# branch.oid "))?.to_owned();
        let paths = status.split('\0').filter_map(|entry| {
            let fields = [("? ", 1), ("1 ", 8), ("u ", 10)].iter().find(|(kind, _)| entry.starts_with(kind))?.1;
            entry.splitn(fields + 1, ' ').nth(fields).filter(|path| !path.ends_with('/'))
        });
        Some(Self { at, head, dirty: paths.map(|path| (path.to_owned(), stamp(&checkout.root.join(path)))).collect() })
    }

    /// The files that have been written or deleted since.
    pub(crate) async fn written(&self, checkout: &Checkout) -> Option<Vec<String>> {
        let now = Self::take(checkout).await?;
        // A pull or a switch of branch moves HEAD too, and is nobody's edit.
        let mut committed = String::new();
        if now.head != self.head
            && checkout.git(&["reflog", "-1", "--format=%gs"]).await.is_some_and(|why| why.starts_with("commit"))
        {
            committed = checkout
                .git(&["diff", "--name-only", "-z", "--no-renames", &self.head, &now.head])
                .await
                .unwrap_or_default();
        }
        let suspects =
            self.dirty.keys().chain(now.dirty.keys()).map(String::as_str).chain(committed.split_terminator('\0'));
        let is_written = |path: &&str| match (self.dirty.get(*path), checkout.root.join(path)) {
            (Some(before), file) => *before != stamp(&file),
            // `git reset` makes a file differ without writing it.
            (None, file) => {
                file.symlink_metadata().ok().is_none_or(|file| file.ctime() + COARSEST >= self.at.as_second())
            }
        };
        Some(suspects.collect::<BTreeSet<_>>().into_iter().filter(is_written).map(str::to_owned).collect())
    }

    /// Only the last commit is there to compare with. If the file already differed, the names might be another's.
    pub(crate) async fn change(&self, checkout: &Checkout, path: &str) -> Change {
        let before = checkout.text_at(&self.head, path).await;
        let after = on_disk(&checkout.root.join(path));
        if !self.dirty.contains_key(path) {
            return Change::between(path, before.as_deref(), after.as_deref());
        }
        let mut change = Change::between("", before.as_deref(), after.as_deref());
        change.summary.push_str(if change.summary.ends_with("lines") { " since the last commit" } else { "" });
        change
    }
}

/// The targets of redirections, `tee`, `sed -i`, `rm`, `cp` and the like, as far as the command shows them.
pub(crate) fn visibly_written(command: &str) -> Vec<String> {
    let targets = Targets::of(&Script::read(command)).paths.into_iter();
    let plain = targets.filter(|it| it.is_from_start && !it.has_wildcard && !it.path.starts_with("/dev/"));
    plain.map(|target| target.path).collect()
}

#[cfg(test)]
mod tests {
    use super::visibly_written;

    #[test]
    fn only_what_a_command_plainly_writes_is_named() {
        for (command, files) in [
            ("echo hi >>'a b.txt'; cat c 2>&1 >/dev/null", &["a b.txt"][..]),
            ("sed -i '' 's/a>b/c/' x.rs y.rs && sed -n 1p z.rs", &["x.rs", "y.rs"]),
            ("cat <<EOF > out.md\nrm not-this\nEOF", &["out.md"]),
            ("cp -r a b && make | tee log && rm -f old $OTHER", &["b", "log", "old"]),
            ("grep 'a > b' c && cd sub && rm d", &[]),
        ] {
            assert_eq!(visibly_written(command), files, "{command}");
        }
    }
}
