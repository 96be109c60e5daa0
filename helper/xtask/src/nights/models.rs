//! The models of one night. Each goes only by what it is sent, so a step that it is not told of is done again.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{MessagesServer, World};

use super::plan::{Mishap, Night, Step, Work, mark};
use super::spelling::{SUBTASK, Speller};

pub(super) const TASK: &str = "Do the task of the night.";
pub(super) const LAST_WORDS: &str = "The task is done.";
/// A model that is asked more often than this for each step is going round in circles.
const MAX_REQUESTS_A_STEP: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Model {
    Claude,
    Codex,
    Server,
}

pub(super) struct Models {
    night: Night,
    steps: Vec<Step>,
    has_limit: bool,
    project: PathBuf,
    /// The stand-in that has reached a limit of its own.
    spent: Option<Model>,
    requests: usize,
    /// Since when a model could have answered, and none has been asked.
    idle_since: Option<Instant>,
    pub idle: Duration,
}

impl Models {
    pub(super) fn serve(world: &World, server: &MessagesServer, night: &Night, has_limit: bool) -> Arc<Mutex<Self>> {
        let (night, steps, project) = (night.clone(), night.steps(), world.project.clone());
        let models = Arc::new(Mutex::new(Self {
            night,
            steps,
            has_limit,
            project,
            spent: Default::default(),
            requests: Default::default(),
            idle_since: Default::default(),
            idle: Default::default(),
        }));
        let answer = |model, chat_key: &'static str| {
            let models = models.clone();
            move |body: &Value| models.lock().answer(model, &body[chat_key].to_string(), &body.to_string())
        };
        world.claude.answer_with(answer(Model::Claude, "messages"));
        world.codex.answer_with(answer(Model::Codex, "input"));
        server.answer_with(answer(Model::Server, "messages"));
        models
    }

    fn answer(&mut self, me: Model, chat: &str, request: &str) -> Value {
        self.idle += self.idle_since.take().map(|since| since.elapsed()).unwrap_or_default();
        self.requests += 1;
        let next = (0..self.steps.len()).rfind(|number| chat.contains(&mark(*number))).map_or(0, |done| done + 1);
        if chat.contains("Summarize this chat for an assistant") || chat.contains("create a detailed summary") {
            return json!({"text": format!("The user said: {TASK} Done so far: {}.", (0..next).map(mark).collect::<Vec<_>>().join(" "))});
        }
        if self.requests > MAX_REQUESTS_A_STEP * (self.steps.len() + 2) {
            return json!({"text": "I give up."});
        }
        // The parent has the subtask only as the `prompt` of its call.
        let is_own = |(before, _): &(&str, &str)| !before.trim_end_matches(['"', '\\', ':']).ends_with("prompt");
        if let Some((_, task)) = chat.split_once(SUBTASK).filter(is_own) {
            return self.as_subagent(me, task, request, next.saturating_sub(1));
        }
        let Some(step) = self.steps.get(next).cloned() else { return json!({"text": LAST_WORDS}) };
        if let Some(refusal) = self.refusal(me, next) {
            self.idle_since = Some(Instant::now());
            return refusal;
        }
        let speller = Speller { folder: &self.folder_at(next), mark: &mark(next) };
        let calls = match (me, &step.work) {
            // Claude's own Agent call would need the classifier.
            (Model::Claude, Work::Delegate(path)) if self.night.mode == "auto" => {
                speller.as_claude(&Work::Create(vec![path.clone()]))
            }
            (Model::Claude, _) => speller.as_claude(&step.work),
            _ => speller.as_stand_in(&step.work, step.style, me == Model::Codex),
        };
        // Codex has no Write or Edit of its own habit, and spells these as a patch.
        let has_tools = calls.iter().all(|call| request.contains(&format!("\"name\":{}", call[0])));
        let calls = if has_tools || me != Model::Codex { calls } else { speller.as_stand_in(&step.work, 0, true) };
        let is_full = me == Model::Claude && self.has_limit && self.night.compacts && next + 1 == self.night.limit();
        json!({"tools": calls, "calls": calls, "input_tokens": if is_full { 990_000 } else { 10 }})
    }

    fn as_subagent(&self, me: Model, task: &str, request: &str, number: usize) -> Value {
        let path = task.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let speller = Speller { folder: &self.folder_at(number), mark: &mark(number) };
        let work = Work::Create(vec![path.clone()]);
        let calls = if task.matches(&*mark(number)).count() < 2 {
            if me == Model::Claude { speller.as_claude(&work) } else { speller.as_stand_in(&work, 3, false) }
        } else if request.contains(r#""name":"SubagentHandback""#) && !task.contains("It is made.") {
            vec![json!(["SubagentHandback", {"message": "It is made."}])]
        } else {
            return json!({"text": "It is made."});
        };
        json!({"tools": calls, "calls": calls})
    }

    fn refusal(&mut self, me: Model, number: usize) -> Option<Value> {
        if me == Model::Claude {
            return (self.has_limit && number >= self.night.limit()).then(|| json!({"limit": 9_000}));
        }
        let mishap = if self.spent == Some(me) { Mishap::SecondLimit } else { self.steps[number].mishap.take()? };
        Some(match (mishap, me) {
            (Mishap::Overload, _) => json!({"status": 503}),
            (Mishap::BrokenStream, _) => json!({"text": "I will now", "drop": true}),
            (Mishap::FullContext, Model::Codex) => {
                let failed =
                    json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}});
                json!({"events": [failed], "drop": true})
            }
            (Mishap::FullContext, _) => json!({"status": 400, "message": "prompt is too long"}),
            (Mishap::SecondLimit, _) if *self.spent.get_or_insert(me) != me => return None,
            (Mishap::SecondLimit, Model::Codex) => json!({"limit": 9_000}),
            (Mishap::SecondLimit, _) => json!({"status": 429, "headers": {"retry-after": "9000"}}),
        })
    }

    /// The chat's folder before step `number`.
    pub(super) fn folder_at(&self, number: usize) -> PathBuf {
        let entered = self.steps.iter().take(number).position(|step| step.work == Work::EnterWorktree);
        entered.map_or(self.project.clone(), |at| self.project.join(".claude/worktrees").join(mark(at)))
    }
}
