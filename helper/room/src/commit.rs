//! Reports a commit, for the Git hook.

use crate::edit::Change;
use crate::{Error, Member};

const MAX_FILES: usize = 50;

impl Member {
    /// Reports HEAD, unless a rebase has only moved it.
    pub async fn report_commit(&self) -> Result<(), Error> {
        let checkout = &self.checkout;
        let is_rebase =
            checkout.git(&["reflog", "-1", "--format=%gs"]).await.is_some_and(|why| why.starts_with("rebase"));
        let args = "show --no-show-signature --format=%H%x00%s --name-only -z --no-renames --diff-merges=off HEAD";
        let shown = checkout.git(&args.split(' ').collect::<Vec<_>>()).await.filter(|_| !is_rebase).unwrap_or_default();
        let mut fields = shown.split_terminator('\0').map(|field| field.trim_start_matches('\n'));
        let (Some(commit), Some(subject)) = (fields.next().and_then(|id| id.get(..12)), fields.next()) else {
            return Ok(());
        };
        let mut changes = Vec::new();
        let parent = format!("{commit}^");
        for path in fields.take(MAX_FILES) {
            let (before, after) = tokio::join!(checkout.text_at(&parent, path), checkout.text_at(commit, path));
            let change = Change::between(path, before.as_deref(), after.as_deref());
            changes
                .push((path.to_owned(), Change { summary: format!("commit {commit} · {}", change.summary), ..change }));
        }
        let session = format!("commit-{commit}");
        self.remember_hint(&session, subject);
        self.report(self.event(&session, "edit", "git-commit"), checkout, &parent, changes).await?;
        self.client.call(self.event(&session, "session_end", "git-commit")).await.map(drop)
    }
}
