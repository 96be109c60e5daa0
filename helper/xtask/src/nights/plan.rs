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
    /// Reads the motto, which is in no prompt.
    Look,
    /// A question that nobody answers.
    Ask,
    /// A command that the user's hook forbids.
    Trespass,
    /// Writes the motto and the word that the user has given, as far as the model still knows them.
    Sign,
}

pub(super) const WORD: &str = "word-of-the-user";
pub(super) const MOTTO: &str = "motto-of-the-file";
pub(super) const SIGNATURE: &str = "signature.txt";
/// The check fails while this exists.
pub(super) const FLAW: &str = "flaw.txt";

/// How a night in a terminal is set up, and what it holds beyond its steps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evening {
    pub has_limit: bool,
    /// Without the key, there is no check and no commit.
    pub is_accepted: bool,
    /// The task is given to `bedtime`, and so becomes a goal.
    pub has_goal: bool,
    pub has_hooks: bool,
    pub has_question: bool,
    pub breaks_check: bool,
    pub mends_check: bool,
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
    /// Nothing for a headless night, which is compared with one that has no limit.
    pub evening: Option<Evening>,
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
            evening: seed.is_multiple_of(2).then(|| Evening {
                has_limit: random.u8(..5) > 0,
                is_accepted: random.u8(..4) > 0,
                has_goal: random.bool(),
                has_hooks: random.bool(),
                has_question: random.u8(..3) == 0,
                breaks_check: random.u8(..3) == 0,
                mends_check: random.u8(..3) > 0,
            }),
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

    /// The files before each step, and after the last.
    pub(super) fn states(&self) -> Vec<Files> {
        let mut states = vec![first_files()];
        for (number, mut step) in self.steps().into_iter().enumerate() {
            apply(&step.work, &mark(number), &mut step.files);
            states.push(step.files);
        }
        states
    }

    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::<Step>::new();
        let mut files = first_files();
        for (at, seed) in self.seeds.iter().enumerate() {
            let mut random = Rng::with_seed(*seed);
            // A worktree has only what was committed.
            let may_commit = self.evening.is_none_or(|evening| evening.is_accepted);
            let has_worktree = steps.iter().any(|step| step.work == Work::EnterWorktree);
            let (before, after) = self.evening.map(|it| it.around(at, self.seeds.len())).unwrap_or_default();
            let chosen = choose(&mut random, &files, steps.len() + before.len(), may_commit && !has_worktree);
            for work in [before, chosen, after].concat() {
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

impl Evening {
    /// The steps before and after those of the seed at `at`, of `count`.
    fn around(self, at: usize, count: usize) -> (Vec<Work>, Vec<Work>) {
        let mut before = Vec::new();
        let mut after = Vec::new();
        if at == 0 {
            before.push(Work::Look);
        }
        if at == count / 2 && self.has_hooks {
            before.push(Work::Trespass);
        }
        if at == count / 3 && self.has_question {
            before.push(Work::Ask);
        }
        if at + 1 == count && self.breaks_check {
            after.push(Work::Create(vec![FLAW.to_owned()]));
        }
        if at + 1 == count {
            after.push(Work::Sign);
        }
        (before, after)
    }
}

fn choose(random: &mut Rng, files: &Files, number: usize, may_enter_worktree: bool) -> Vec<Work> {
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
        // In a terminal, the host runs a subagent in the background.
        (9, ..) => vec![Work::Delegate(new.clone()), Work::AwaitFile(new)],
        (10, ..) => vec![Work::Commit],
        (11, ..) if may_enter_worktree => vec![Work::Commit, Work::EnterWorktree],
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
        Work::Sign => drop(files.insert(SIGNATURE.to_owned(), format!("{WORD} {MOTTO} {mark}\n"))),
        Work::AwaitFile(_) | Work::Commit | Work::EnterWorktree | Work::Look | Work::Ask | Work::Trespass => {}
    }
}
