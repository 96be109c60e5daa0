//! What no call in a task may do, whoever is thinking and whatever a rule allows: leave its worktree, write in the
//! user's checkout, or publish.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{bail, ensure};
use handoff::night::Stop;
use handoff::tools::command_of;
use machines::night::Input;
use protocol::Place;
use serde_json::Value;
use shell::Script;

use super::watch::NightWatch;
use crate::policy::referee::push_aliases;
use crate::policy::writes::Writes;

/// Waiting for something can take many calls that are alike, but not this many in a row.
const MAX_REPEATS: usize = 50;

#[derive(Default)]
pub(super) struct Repeats {
    last: u64,
    count: usize,
}

impl Repeats {
    fn is_loop(&mut self, tool: &str, input: &Value) -> bool {
        let mut hasher = DefaultHasher::new();
        (tool, command_of(tool, input).map_or_else(|| input.to_string(), str::to_owned)).hash(&mut hasher);
        let call = hasher.finish();
        self.count = if call == self.last { self.count + 1 } else { 1 };
        self.last = call;
        self.count > MAX_REPEATS
    }
}

impl NightWatch {
    /// The error is for whoever has made the call.
    pub(crate) async fn admit_call(&self, tool: &str, input: &Value, place: &Place) -> anyhow::Result<()> {
        let in_hand = self.0.list.lock().as_mut().and_then(|held| {
            let is_loop = held.task.as_mut()?.repeats.is_loop(tool, input);
            Some((held.project.clone(), is_loop))
        });
        let Some((project, is_loop)) = in_hand else { return Ok(()) };
        if is_loop {
            self.send(Input::TaskStopped(Stop::Looping));
            bail!("This task has been ended, since it made the same call over and over.");
        }
        ensure!(!matches!(tool, "EnterWorktree" | "ExitWorktree"), "This task has a worktree already. Stay in it.");
        if let Some(script) = command_of(tool, input).map(Script::read) {
            let commands: Vec<_> = script.commands.iter().map(shell::Command::bare).collect();
            let runs_git = commands.iter().any(|words| words.first().is_some_and(|word| word.text == "git"));
            let aliases = if runs_git { push_aliases(&project).await } else { Vec::new() };
            ensure!(
                !commands.iter().any(|words| ladder::publishes(words, &aliases)),
                "A task of the list pushes and publishes nothing: the user decides in the morning. Go on without it."
            );
        }
        let checkout = sandbox::resolved(sandbox::checkout_around(&project).unwrap_or(&project));
        let is_users =
            |path: &&Path| path.strip_prefix(&checkout).is_ok_and(|it| !it.starts_with(checkpoint::WORKTREES));
        let writes = Writes::of(tool, input, &place.shell_folder);
        if let Some(path) = writes.named.iter().map(AsRef::as_ref).find(is_users) {
            bail!("{} is in the user's own checkout. Work only in {}.", path.display(), place.project.display());
        }
        Ok(())
    }
}
