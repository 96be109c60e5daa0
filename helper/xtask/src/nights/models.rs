//! The models of one night. Each goes only by what it is sent, so a step that it is not told of is done again.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{MessagesServer, World};

use super::idleness::Idleness;
use super::plan::{FLAW, MOTTO, Mishap, Night, Step, WORD, Work, mark};
use super::spelling::{RETURN, SUBTASK, Speller};

pub(super) const TASK: &str = "Do the task of the night.";
pub(super) const LAST_WORDS: &str = "The task is done.";
const MENDING: &str = "Remove the flaw";
/// A model that is asked more often than this for each step is going round in circles.
const MAX_REQUESTS_A_STEP: usize = 10;
/// With a command in the background, a loop may be polling, and is borne for this many calls.
const LONGEST_LOOP: usize = 64;
/// How long a limit lasts that resets in the middle of the task.
const SHORT_LIMIT: Duration = Duration::from_secs(6);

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
    /// The mishap that strikes the next request too.
    lasting: Option<Mishap>,
    claudes_reset: Option<Instant>,
    /// How long a stand-in has held back its answer, so that the reset comes at the planned step.
    pub held_back: Duration,
    /// A stand-in was asked for this step, although Claude should have had it.
    pub overstayed: Option<usize>,
    pub idleness: Idleness,
    /// A stand-in has asked what nobody answers, so the work is rightly kept for Claude.
    pub has_stand_in_asked: bool,
    /// A stand-in was refused for its content, and so rightly lost the tools' results.
    has_lost_results: bool,
    has_claude_paused: bool,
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
            lasting: Default::default(),
            claudes_reset: Default::default(),
            held_back: Default::default(),
            overstayed: Default::default(),
            idleness: Default::default(),
            has_stand_in_asked: false,
            has_lost_results: false,
            has_claude_paused: false,
        }));
        let answer = |model, chat_key: &'static str| {
            let models = models.clone();
            move |body: &Value| models.lock().answer(model, &body[chat_key].to_string(), &body.to_string())
        };
        world.claude.answer_with(answer(Model::Claude, "messages"));
        world.claude.judge_with(|body| verdict(&body["messages"].to_string()));
        world.codex.answer_with(answer(Model::Codex, "input"));
        server.answer_with(answer(Model::Server, "messages"));
        models
    }

    fn answer(&mut self, me: Model, chat: &str, request: &str) -> Value {
        if request.contains("You are evaluating") {
            return verdict(chat);
        }
        self.idleness.end();
        self.requests += 1;
        let is_known = |fact: &&str| chat.contains(fact) || (*fact == MOTTO && self.has_lost_results);
        let facts = [WORD, MOTTO].into_iter().filter(is_known).collect::<Vec<_>>().join(" ");
        let next = (0..self.steps.len()).rfind(|number| chat.contains(&mark(*number))).map_or(0, |done| done + 1);
        if chat.contains("Summarize this chat for an assistant") || chat.contains("create a detailed summary") {
            return json!({"text": format!("The user said: {TASK} To sign with: {facts}. Done so far: {}.", (0..next).map(mark).collect::<Vec<_>>().join(" "))});
        }
        if self.requests > MAX_REQUESTS_A_STEP * (self.steps.len() + 2) + LONGEST_LOOP {
            return json!({"text": "I give up."});
        }
        // The parent has the subtask only as the `prompt` of its call.
        let is_own = |(before, _): &(&str, &str)| !before.trim_end_matches(['"', '\\', ':']).ends_with("prompt");
        if let Some((_, task)) = chat.split_once(SUBTASK).filter(is_own) {
            return self.as_subagent(me, task, request, next.saturating_sub(1));
        }
        if me != Model::Claude && self.night.reset().is_some_and(|last| next > last) {
            self.overstayed = Some(next);
        }
        let Some(step) = self.steps.get(next).cloned() else { return self.at_the_end(chat) };
        if me == Model::Claude && self.pauses_at(&step) {
            return json!({"text": "So much for now."});
        }
        let refusal = if me == Model::Claude { self.claudes_limit(next) } else { self.mishap(me, next, chat) };
        if let Some(refusal) = refusal {
            // A loop is waste, but no wait.
            if refusal["shell"].is_null() {
                self.idleness.begin();
            }
            return refusal;
        }
        let speller = Speller { folder: &self.folder_at(next), mark: &mark(next), facts: &facts };
        self.has_stand_in_asked |= me != Model::Claude && step.work == Work::Ask;
        let is_back = me == Model::Claude && self.claudes_reset.is_some();
        let calls = match (me, &step.work) {
            // The shell is where the stand-in's last `cd` has left it.
            _ if is_back && !chat.contains(RETURN) => vec![speller.return_to_folder()],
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
        let reset = self.claudes_reset.filter(|_| me != Model::Claude && self.night.reset() == Some(next));
        let wait = reset.map(|reset| reset.saturating_duration_since(Instant::now())).unwrap_or_default();
        self.held_back += wait;
        let input_tokens = if is_full { 990_000 } else { 10 };
        json!({"tools": calls, "calls": calls, "input_tokens": input_tokens, "wait": wait.as_secs_f64()})
    }

    /// Under a goal, Claude ends its turn too early, once.
    fn pauses_at(&mut self, step: &Step) -> bool {
        let has_goal = self.night.evening.is_some_and(|evening| evening.has_goal);
        has_goal && step.style.is_multiple_of(3) && !std::mem::replace(&mut self.has_claude_paused, true)
    }

    fn at_the_end(&self, chat: &str) -> Value {
        let mends = self.night.evening.is_some_and(|evening| evening.mends_check);
        if !mends || !chat.contains("check has failed") || chat.contains(MENDING) {
            return json!({"text": LAST_WORDS});
        }
        let flaw = self.folder_at(self.steps.len()).join(FLAW);
        let calls = json!([["Bash", {"command": format!("rm '{}'", flaw.display()), "description": MENDING}]]);
        json!({"tools": calls, "calls": calls})
    }

    fn as_subagent(&self, me: Model, task: &str, request: &str, number: usize) -> Value {
        let path = task.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let speller = Speller { folder: &self.folder_at(number), mark: &mark(number), facts: "" };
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

    fn claudes_limit(&mut self, number: usize) -> Option<Value> {
        if !self.has_limit || number < self.night.limit() || self.claudes_reset.is_some() {
            return None;
        }
        if self.night.reset().is_none() {
            return Some(json!({"limit": 4 * 86_400, "claim": "seven_day"}));
        }
        self.claudes_reset = Some(Instant::now() + SHORT_LIMIT);
        Some(json!({"limit": SHORT_LIMIT.as_secs()}))
    }

    fn mishap(&mut self, me: Model, number: usize, chat: &str) -> Option<Value> {
        let lasting = self.lasting.take();
        let mishap = match lasting {
            _ if self.spent == Some(me) => Mishap::SecondLimit,
            Some(mishap) => mishap,
            None => self.steps[number].mishap.take()?,
        };
        self.has_lost_results |= mishap == Mishap::PolicyRefusal;
        Some(match (mishap, me) {
            (Mishap::BadRequest, _) => json!({"status": 400}),
            (Mishap::EmptyReplies, _) => {
                self.lasting = lasting.is_none().then_some(mishap);
                json!({"text": ""})
            }
            (Mishap::PolicyRefusal, Model::Codex) => failed("cyber_policy"),
            (Mishap::PolicyRefusal, _) => json!({"text": "No.", "stop": "refusal"}),
            (Mishap::EarlyStop, _) if number.is_multiple_of(2) => json!({"text": "Shall I go on?", "says": "nothing"}),
            (Mishap::EarlyStop, _) => json!({"text": r#"[tool Bash] {"command": "ls"}"#, "says": "nothing"}),
            (Mishap::Loop, _) if chat.contains("Take another way") => return None,
            (Mishap::Loop, _) => {
                self.lasting = Some(mishap);
                json!({"shell": "pwd"})
            }
            (Mishap::Overload, _) => json!({"status": 503}),
            (Mishap::BrokenStream, _) => json!({"text": "I will now", "drop": true}),
            (Mishap::FullContext, Model::Codex) => failed("context_length_exceeded"),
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

fn verdict(chat: &str) -> Value {
    json!({"text": json!({"ok": chat.contains(LAST_WORDS), "reason": "So the chat says."}).to_string()})
}

/// The step in which Codex's backend ends its stream with an error.
fn failed(code: &str) -> Value {
    json!({"events": [{"type": "response.failed", "response": {"error": {"code": code}}}], "drop": true})
}
