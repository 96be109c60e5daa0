//! The models of one list. Each goes only by what it is sent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::World;

use super::plan::{Fate, List};

const LAST_WORDS: &str = "That is done.";
const LIMIT_LASTS: Duration = Duration::from_secs(4);
/// Clocks count a reset in whole seconds.
const SLACK: Duration = Duration::from_millis(200);

pub(super) struct Models {
    list: List,
    reset: Option<Instant>,
    /// The furthest task that a model has been asked about.
    pub reached: Option<usize>,
    /// A model was asked about this task after a later one.
    pub repeated: Option<usize>,
    /// A model's context had more than one task in it.
    pub was_stale: bool,
    pub has_stand_in_answered: bool,
    pub is_claude_back: bool,
}

pub(super) fn title(number: usize) -> String {
    format!("Do piece number {number} of the work")
}

impl Models {
    pub(super) fn serve(world: &World, list: &List) -> Arc<Mutex<Self>> {
        let models = Arc::new(Mutex::new(Self {
            list: list.clone(),
            reset: None,
            reached: None,
            repeated: None,
            was_stale: false,
            has_stand_in_answered: false,
            is_claude_back: false,
        }));
        let claude = models.clone();
        world.claude.answer_with(move |body| claude.lock().answer(true, &body["messages"].to_string()));
        world.claude.judge_with(|body| verdict(&body["messages"].to_string()));
        let codex = models.clone();
        world.codex.answer_with(move |body| {
            let chat = body["input"].to_string();
            if body.to_string().contains("You are evaluating") {
                verdict(&chat)
            } else {
                codex.lock().answer(false, &chat)
            }
        });
        models
    }

    fn answer(&mut self, is_claude: bool, chat: &str) -> Value {
        let named: Vec<_> = (0..self.list.tasks.len()).filter(|number| chat.contains(&title(*number))).collect();
        let Some(&number) = named.last() else { return json!({"text": "I have no task."}) };
        self.was_stale |= named.len() > 1;
        if self.reached > Some(number) {
            self.repeated = Some(number);
        }
        self.reached = self.reached.max(Some(number));
        self.has_stand_in_answered |= !is_claude;
        self.is_claude_back |= is_claude && self.reset.is_some();

        let task = &self.list.tasks[number];
        let mark = |step: usize| format!("step{number}x{step}z");
        let next = (0..task.steps.len()).rfind(|step| chat.contains(&mark(*step))).map_or(0, |done| done + 1);
        if is_claude && self.reset.is_none() && (number, next) >= self.list.limit {
            self.reset = Some(Instant::now() + LIMIT_LASTS + SLACK);
            return json!({"limit": LIMIT_LASTS.as_secs()});
        }
        // The limit must not outlast the list.
        let is_last = !is_claude && number + 1 == self.list.tasks.len();
        let wait = self.reset.filter(|_| is_last).map(|reset| reset.saturating_duration_since(Instant::now()));
        let calls = match task.steps.get(next) {
            // The mark is in the result, so that a call which was cut off is made again.
            Some(step) => vec![spelled(step, next, number, is_claude)],
            None if task.fate == Fate::Loops => vec![json!(["Bash", {"command": "pwd"}]); 26],
            None => return json!({"text": LAST_WORDS}),
        };
        json!({"tools": calls, "calls": calls, "wait": wait.unwrap_or_default().as_secs_f64()})
    }
}

/// Claude's commands have allow rules. A stand-in's have none, and so go to the sandbox.
fn spelled(command: &str, step: usize, task: usize, is_claude: bool) -> Value {
    let print_mark = format!("printf step%sx%sz {task} {step}");
    let command = if command.starts_with("git") {
        format!("{command} && {print_mark}")
    } else if is_claude {
        format!("sh do.sh '{command}; {print_mark}'")
    } else {
        format!("{command}; {print_mark}")
    };
    json!(["Bash", {"command": command}])
}

fn verdict(chat: &str) -> Value {
    json!({"text": json!({"ok": chat.contains(LAST_WORDS), "reason": "So the chat says."}).to_string()})
}
