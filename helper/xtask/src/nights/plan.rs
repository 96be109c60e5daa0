//! A generated night: the steps of its task, and what strikes on the way.

use std::collections::BTreeMap;

use fastrand::Rng;

const FOLDERS: &[&str] = &["", "src/", "src/deep/", "my docs/"];

/// The text of each file, by its path.
pub(super) type Files = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Work {
    /// Several files are made by parallel calls.
    Create(Vec<String>),
    Edit {
        path: String,
        old: String,
    },
    Delete(String),
    Move {
        from: String,
        to: String,
    },
    Generate(String),
    GenerateInBackground(String),
    AwaitFile(String),
    Delegate(String),
    Commit,
    EnterWorktree,
}

/// What strikes when the stand-in is first asked for a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    Overload,
    BrokenStream,
    FullContext,
    /// The first stand-in reaches a limit of its own, and the other kind takes over.
    SecondLimit,
    /// HTTP 400, for no reason that it names.
    BadRequest,
    /// Two in a row.
    EmptyReplies,
    PolicyRefusal,
    /// It ends its turn with a question, or with a call that is written out as text.
    EarlyStop,
    /// It repeats a call that succeeds, until it is given a new thread.
    Loop,
}

const MISHAPS: [Mishap; 9] = [
    Mishap::Overload,
    Mishap::BrokenStream,
    Mishap::FullContext,
    Mishap::SecondLimit,
    Mishap::BadRequest,
    Mishap::EmptyReplies,
    Mishap::PolicyRefusal,
    Mishap::EarlyStop,
    Mishap::Loop,
];

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub work: Work,
    /// Chooses among the stand-in's ways to spell it.
    pub style: usize,
    pub mishap: Option<Mishap>,
    /// The files before it.
    pub files: Files,
}

/// A step can be left out of `seeds`, and the rest is still a valid night.
#[derive(Clone, Debug)]
pub(super) struct Night {
    pub seeds: Vec<u64>,
    /// The share of the steps that Claude does.
    limit_at: f64,
    pub mode: &'static str,
    pub is_server_first: bool,
    /// The chat is full when the limit strikes.
    pub compacts: bool,
    /// The share of the remaining steps after which Claude's limit resets, if it does.
    reset_at: Option<f64>,
}

/// Marks the calls of step `number`, so that a model can tell from the chat what is done.
pub(super) fn mark(number: usize) -> String {
    format!("step{number}x")
}

pub(super) fn first_files() -> Files {
    FOLDERS.iter().map(|folder| (format!("{folder}first.txt"), "one\n".to_owned())).collect()
}

impl Night {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            seeds: (0..random.usize(4..10)).map(|_| random.u64(..)).collect(),
            limit_at: random.f64() * 0.8,
            mode: if random.bool() { "auto" } else { "acceptEdits" },
            is_server_first: random.bool(),
            compacts: random.u8(..5) == 0,
            reset_at: (random.u8(..4) == 0).then(|| random.f64()),
        }
    }

    /// The step that Claude is refused.
    pub(super) fn limit(&self) -> usize {
        (self.steps().len() as f64 * self.limit_at) as usize
    }

    /// The last step that a stand-in may be asked for, if Claude's limit resets.
    pub(super) fn reset(&self) -> Option<usize> {
        let left = self.steps().len() - self.limit();
        Some(self.limit() + (left as f64 * self.reset_at?) as usize)
    }

    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::<Step>::new();
        let mut files = first_files();
        for seed in &self.seeds {
            let mut random = Rng::with_seed(*seed);
            let has_worktree = steps.iter().any(|step| step.work == Work::EnterWorktree);
            for work in choose(&mut random, &files, steps.len(), has_worktree) {
                let style = random.usize(..60);
                let mishap = MISHAPS.get(random.usize(..4 * MISHAPS.len())).copied();
                // A source that loops or refuses a third time is rightly given up.
                let is_flaw = matches!(mishap, Some(Mishap::PolicyRefusal | Mishap::Loop));
                let mishap = mishap.filter(|_| !is_flaw || steps.iter().all(|step| step.mishap != mishap));
                let before = files.clone();
                apply(&work, &mark(steps.len()), &mut files);
                steps.push(Step { work, style, mishap, files: before });
            }
        }
        steps
    }
}

fn choose(random: &mut Rng, files: &Files, number: usize, has_worktree: bool) -> Vec<Work> {
    let [new, second] = ["a", "b"].map(|name| format!("{}{name}{number}.txt", FOLDERS[random.usize(..FOLDERS.len())]));
    let known =
        random.choice(files).map(|(path, text)| (path.clone(), text.lines().next().unwrap_or_default().to_owned()));
    // Each folder keeps its first file, so that a worktree has the folder too.
    let spare = known.clone().map(|(path, _)| path).filter(|path| !path.ends_with("first.txt"));
    match (random.u8(..14), known, spare) {
        (0..3, Some((path, old)), _) => vec![Work::Edit { path, old }],
        (3 | 4, _, Some(path)) => vec![Work::Delete(path)],
        (5 | 6, _, Some(from)) => vec![Work::Move { from, to: new }],
        (7, ..) => vec![Work::Generate(new)],
        (8, ..) => vec![Work::GenerateInBackground(new.clone()), Work::AwaitFile(new)],
        (9, ..) => vec![Work::Delegate(new)],
        (10, ..) => vec![Work::Commit],
        (11, ..) if !has_worktree => vec![Work::Commit, Work::EnterWorktree],
        (12, ..) => vec![Work::Create(vec![new, second])],
        _ => vec![Work::Create(vec![new])],
    }
}

pub(super) fn apply(work: &Work, mark: &str, files: &mut Files) {
    let text = format!("{mark}\n");
    match work {
        Work::Create(paths) => files.extend(paths.iter().map(|path| (path.clone(), text.clone()))),
        Work::Edit { path, .. } | Work::Generate(path) | Work::GenerateInBackground(path) | Work::Delegate(path) => {
            files.insert(path.clone(), text);
        }
        Work::Delete(path) => drop(files.remove(path)),
        Work::Move { from, to } => drop(files.remove(from).map(|text| files.insert(to.clone(), text))),
        Work::AwaitFile(_) | Work::Commit | Work::EnterWorktree => {}
    }
}
