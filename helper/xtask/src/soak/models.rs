//! Two models that go only by what they are sent, so that what they are not told shows.
//!
//! Message `n` asks for one command, which adds its author's name to the file `f-n`. A model that finds that command
//! in the chat, or is told of its file, does not run it again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use handoff::Speaker;
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{MessagesServer, World};

#[derive(Clone, Default)]
pub(super) struct Models(Arc<Mutex<State>>);

#[derive(Default)]
pub(super) struct State {
    /// The next answer fails once.
    pub must_break: bool,
    /// Until when every request of the stand-in's fails.
    pub outage_ends: Option<Instant>,
    /// The notes in the last request that Claude answered in the main chat, by their ids.
    pub notes: BTreeMap<String, String>,
    /// Every note that Claude has read, also for a summary, or in a turn that was then cut off.
    pub ever_read: BTreeMap<String, String>,
}

impl Models {
    pub(super) fn serve(world: &World, server: &MessagesServer) -> Self {
        let models = Self::default();
        let claude = models.clone();
        let codex = models.clone();
        let served = models.clone();
        server.answer_with(move |body| {
            served.step(Speaker::Codex, &json!([body["tools"], body["messages"]]).to_string())
        });
        world.claude.answer_with(move |body| claude.step(Speaker::Claude, &body["messages"].to_string()));
        world.codex.answer_with(move |body| codex.step(Speaker::Codex, &body["input"].to_string()));
        models
    }

    pub(super) fn state(&self) -> parking_lot::MutexGuard<'_, State> {
        self.0.lock()
    }

    fn step(&self, me: Speaker, chat: &str) -> Value {
        if me == Speaker::Codex && self.0.lock().outage_ends.is_some_and(|end| Instant::now() < end) {
            let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_is_overloaded"}}});
            return json!({"events": [failed], "error": "overloaded_error", "drop": true});
        }
        if me == Speaker::Claude {
            let notes = chat
                .split("<nightshift-note id=")
                .skip(1)
                .filter_map(|rest| rest.split("</nightshift-note>").next()?.split_once('>'));
            let State { notes: last, ever_read, .. } = &mut *self.0.lock();
            *last = notes.map(|(id, note)| (id.to_owned(), note.to_owned())).collect();
            ever_read.extend(last.clone());
        }
        let numbers = chat.split("MSG-").skip(1).filter_map(|rest| rest.split_once('.')?.0.parse::<u32>().ok());
        let is_summary =
            chat.contains("Summarize this chat for an assistant") || chat.contains("create a detailed summary");
        let Some(n) = numbers.max().filter(|_| !is_summary) else {
            return json!({"text": "A summary, or nothing to do."});
        };
        let traces =
            [format!(">> f-{n};"), format!("added f-{n}\\n"), format!("added f-{n}\""), format!("\"f-{n}\\\" (")];
        let is_parent = chat.contains(&format!("Delegate MSG-{n}."));
        let is_done = traces.iter().any(|trace| chat.contains(trace))
            || (is_parent && chat.contains(&format!("Subtask MSG-{n}.")));
        // With its own tools Codex has no subagents.
        let can_delegate = me == Speaker::Claude || chat.contains(r#""name":"Agent""#);
        let mut step = if is_done {
            json!({"text": format!("That is all done now. Answer {n} by {me}."), "delay": 0.05})
        } else if is_parent && can_delegate {
            let call = json!(["Agent", {"description": "Part", "prompt": format!("Subtask MSG-{n}."), "run_in_background": false}]);
            json!({"text": "Working on it.", "delay": 0.05, "call": call, "tool": call})
        } else {
            let command = format!("sh -c 'echo {me} >> f-{n}; sleep 0.3'");
            json!({"text": "Working on it.", "delay": 0.05, "shell": command, "tool": ["Bash", {"command": command}]})
        };
        if std::mem::take(&mut self.0.lock().must_break) {
            step = if me == Speaker::Claude {
                json!({"status": 529})
            } else {
                json!({"text": "Broken off", "drop": true})
            };
        }
        step
    }
}
