//! A generated list of tasks, and what befalls it.

use std::time::Duration;

use fastrand::Rng;

pub(super) const FLAW: &str = "flaw";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Passes,
    FailsTheCheck,
    Loops,
}

#[derive(Clone, Debug)]
pub(super) struct Task {
    pub fate: Fate,
    /// Shell commands. Each may be run twice, as after a kill.
    pub steps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Victim {
    Helper,
    Host,
}

#[derive(Clone, Debug)]
pub(super) struct List {
    pub tasks: Vec<Task>,
    pub mode: &'static str,
    pub is_in_terminal: bool,
    /// The task and the step at which Claude reaches its limit.
    pub limit: (usize, usize),
    /// The kill comes `delay` after the first request for that task, so it can fall into a check or between two tasks.
    pub kill: (usize, Duration, Victim),
}

impl List {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut fates = vec![Fate::Passes; random.usize(3..=8)];
        fates[0] = Fate::FailsTheCheck;
        fates[1] = Fate::Loops;
        random.shuffle(&mut fates);

        let mut files = vec!["old".to_owned(), "draft".to_owned()];
        let mut tasks = Vec::new();
        for (number, fate) in fates.into_iter().enumerate() {
            let mut own_files = files.clone();
            let count = random.usize(1..=3);
            let mut steps: Vec<_> =
                (0..count).map(|at| step(&mut random, &format!("w{number}x{at}"), &mut own_files)).collect();
            match fate {
                Fate::Passes => files = own_files,
                Fate::FailsTheCheck => steps.push(format!("touch {FLAW}")),
                Fate::Loops => {}
            }
            tasks.push(Task { fate, steps });
        }
        let limited = random.usize(..tasks.len() - 1);
        let victim = if random.bool() { Victim::Helper } else { Victim::Host };
        Self {
            mode: if random.bool() { "auto" } else { "acceptEdits" },
            is_in_terminal: seed.is_multiple_of(4),
            limit: (limited, random.usize(..tasks[limited].steps.len())),
            kill: (random.usize(..tasks.len() - 1), Duration::from_millis(random.u64(..4_000)), victim),
            tasks,
        }
    }
}

/// Most of these give another result on a tree that lacks an earlier task, or has one that failed.
fn step(random: &mut Rng, word: &str, files: &mut Vec<String>) -> String {
    let chosen = random.usize(..files.len());
    let file = files[chosen].clone();
    match random.u8(..8) {
        0 => format!("grep -q {word} list || echo {word} >> list"),
        1 => format!("grep -q {word} list || perl -pi -e \"s/$/ {word}/ if $. == 10\" list"),
        2 => format!("[ ! -e {file} ] || grep -q {word} {file} || echo {word} >> {file}"),
        3 => {
            files[chosen] = format!("{word}/moved");
            format!("mkdir -p {word}; [ ! -e {file} ] || mv {file} {word}/moved")
        }
        4 if files.len() > 1 => format!("rm -f {}", files.remove(chosen)),
        5 => format!("[ -e {word}.sh ] || cat list README.md > {word}.sh; chmod +x {word}.sh"),
        6 => format!("git add -A && git commit -q --allow-empty -m {word}"),
        _ => {
            files.push(word.to_owned());
            format!("echo {word} > {word}; echo {word} > run.log")
        }
    }
}
