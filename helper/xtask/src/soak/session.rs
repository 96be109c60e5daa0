//! One chat of the soak, and the rules that it must keep.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use testkit::{Expect, MessagesServer, World, eventually};

use super::faults::{Fault, Victim};
use super::front::Front;
use super::models::Models;

pub(super) const SETUPS: [Setup; 5] = [Setup::Headless, Setup::Terminal, Setup::OwnTools, Setup::Exec, Setup::Server];
const ID: &str = "11111111-1111-4111-8111-111111111111";
/// The mod leaves a helper dead for a minute after its fifth start in one.
const HELPER_FAULTS_A_MINUTE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Setup {
    Headless,
    Terminal,
    /// `actions = "sandbox"`.
    OwnTools,
    Exec,
    /// A Messages server stands in, and Codex only lends its sandbox.
    Server,
}

pub(super) struct Session<'a> {
    chat: Front,
    setup: Setup,
    world: World,
    server: MessagesServer,
    models: Models,
    random: fastrand::Rng,
    tally: &'a Mutex<Tally>,
    /// The number of the last message.
    n: u32,
    codex_files: Vec<u32>,
    /// What no undo may remove.
    others_files: Vec<String>,
    /// The notes that Claude has read and answered, by their ids.
    notes: BTreeMap<String, String>,
    /// How many of this Claude Code's announced resumes have come.
    resumes: usize,
    helper_faults: Vec<Instant>,
    /// What was done, for whoever must find out why a rule broke.
    steps: Vec<String>,
}

impl<'a> Session<'a> {
    pub(super) fn start(helper: &Path, setup: Setup, seed: u64, tally: &'a Mutex<Tally>) -> Self {
        let world = World::new(helper);
        let server = MessagesServer::start(None);
        let settings = match setup {
            Setup::Server => &format!("use_plan = false\n{}", server.entry("local")),
            Setup::Headless | Setup::Terminal => "",
            Setup::OwnTools => "actions = \"sandbox\"",
            Setup::Exec => "engine = \"exec\"",
        };
        world.settings(&format!("silence_timeout = 15\n{settings}"));
        let models = Models::serve(&world, &server);
        let random = fastrand::Rng::with_seed(seed);
        let chat = Front::open(&world, setup == Setup::Terminal, ["--session-id", ID]);
        Self {
            chat,
            setup,
            world,
            server,
            models,
            random,
            tally,
            n: Default::default(),
            codex_files: Default::default(),
            others_files: Default::default(),
            notes: Default::default(),
            resumes: Default::default(),
            helper_faults: Default::default(),
            steps: Default::default(),
        }
    }

    pub(super) fn play(mut self, faults: usize, is_done: &dyn Fn() -> bool) {
        self.turn(None);
        let mut made = 0;
        while made < faults && !is_done() {
            match self.random.u8(..16) {
                0 => self.undo(),
                1 => {
                    self.count("compactions");
                    self.chat.command("/compact");
                }
                2 => {
                    self.count("edits by the user");
                    self.others_files.push(format!("mine-{}", self.n));
                    self.world.write(format!("mine-{}", self.n), "x");
                }
                _ => {
                    if self.world.claude.seconds_to_reset() < -1 && self.random.u8(..3) > 0 {
                        self.count("limits");
                        self.world.claude.exhaust(self.random.u64(8..25), "five_hour");
                    }
                    let fault = Fault::random(&mut self.random);
                    made += usize::from(self.turn(Some(fault)));
                }
            }
        }
        self.finish();
    }

    /// Returns whether the fault found its victim.
    fn turn(&mut self, fault: Option<Fault>) -> bool {
        self.n += 1;
        let n = self.n;
        let kind = self.random.u8(..6);
        let was_free = self.world.claude.seconds_to_reset() < -1;
        let is_asked = kind == 0 && n > 1 && self.setup != Setup::Server;
        let is_delegated = kind == 1;
        self.count(if is_asked {
            "/codex turns"
        } else if is_delegated {
            "turns with a subagent"
        } else {
            "plain turns"
        });
        let verb = if is_asked {
            "/codex Please"
        } else if is_delegated {
            "Delegate"
        } else {
            "Please"
        };
        self.chat.send(&format!("{verb} MSG-{n}."));
        sleep(Duration::from_millis(self.random.u64(..2_000)));
        let fault = fault.filter(|fault| self.bring_about(*fault));
        let what = format!("message {n} with {fault:?}");
        self.steps.push(format!("{} {what}", jiff::Timestamp::now()));
        if let Some(fault) = fault {
            let mut tally = self.tally.lock();
            *tally.faults.entry(fault).or_default() += 1;
            *tally.faults_by_setup.entry(self.setup).or_default() += 1;
        }

        if fault == Some(Fault::Kill(Victim::Host)) {
            self.reopen();
        } else {
            let is_due = fault.is_none_or(Fault::is_survived);
            let answer = self.chat.answer(is_due.then_some(&format!("Answer {n} by")));
            self.steps.push(format!("  {answer}"));
            let by = ["Claude", "Codex"].into_iter().find(|by| answer.contains(&format!("Answer {n} by {by}.")));
            assert!(by.is_some() || !is_due, "{what} was lost: {answer:?}");
            let wrong = if is_asked { Some("Claude") } else { was_free.then_some("Codex") };
            assert!(by.is_none() || by != wrong, "{what} was answered by {wrong:?}");
            if answer.ends_with("by Claude.") && fault != Some(Fault::Esc) {
                self.notes.append(&mut self.models.state().notes);
            }
            self.settle();
        }
        let authors = std::fs::read_to_string(self.world.project.join(format!("f-{n}"))).unwrap_or_default();
        assert!(authors.lines().count() <= 1, "{what} was run twice: {authors:?}");
        match authors.trim() {
            "Codex" => self.codex_files.push(n),
            "Claude" if is_asked && self.resumes == 0 => panic!("{what} was run by Claude"),
            "Claude" if was_free => self.others_files.push(format!("f-{n}")),
            _ => {}
        }
        self.models.state().must_break = false;
        fault.is_some()
    }

    fn bring_about(&mut self, fault: Fault) -> bool {
        match fault {
            Fault::Kill(victim) | Fault::Freeze(victim) => {
                self.helper_faults.retain(|at| at.elapsed().as_secs() < 80);
                let is_spared = victim == Victim::Helper && self.helper_faults.len() >= HELPER_FAULTS_A_MINUTE;
                let Some(pid) = victim.find(&self.world, self.chat.pid()).filter(|_| !is_spared) else { return false };
                if victim == Victim::Helper {
                    self.helper_faults.push(Instant::now());
                }
                if matches!(fault, Fault::Kill(_)) { self.world.kill(pid) } else { self.world.freeze(pid) }
            }
            Fault::SuspendHost => {
                drop(self.world.sh(&format!("kill -STOP {0}; sleep 2; kill -CONT {0}", self.chat.pid())));
            }
            Fault::SuspendAll => self.world.suspend(13),
            Fault::Outage => {
                let asked = self.stand_in_requests();
                let lasts = Duration::from_secs(self.random.u64(2..8));
                self.models.state().outage_ends = Some(Instant::now() + lasts);
                sleep(lasts);
                return self.stand_in_requests() > asked;
            }
            Fault::BreakStream => {
                self.models.state().must_break = true;
                let waited = Instant::now();
                while self.models.state().must_break && waited.elapsed().as_secs() < 2 {
                    sleep(Duration::from_millis(50));
                }
                return !std::mem::take(&mut self.models.state().must_break);
            }
            Fault::Esc => self.chat.interrupt(),
        }
        true
    }

    fn stand_in_requests(&self) -> usize {
        self.world.codex.requests().len() + self.server.requests().len()
    }

    /// Waits until the helper answers, and until any work that it has said it will resume has been resumed.
    fn settle(&mut self) {
        if self.setup == Setup::Terminal {
            // The strip is drawn only while the helper answers.
            eventually("the strip", 90, || self.chat.notices()[0].contains("[ Talk ]"));
            return;
        }
        let mut is_ready = false;
        for _ in 0..8 {
            let mut text = self.chat.command("/nightshift notes");
            while !text.starts_with("nightshift:") {
                self.note_resume(&text);
                text = self.chat.answer(None);
            }
            is_ready = !text.contains("helper is not running");
            if is_ready {
                break;
            }
            sleep(Duration::from_millis(500));
        }
        assert!(is_ready, "the helper did not come back after message {}", self.n);
        while self.resumes < self.chat.notices().iter().filter(|notice| notice.contains("Work is unfinished")).count() {
            let text = self.chat.answer(None);
            self.note_resume(&text);
        }
    }

    fn note_resume(&mut self, answer: &str) {
        self.count("resumes at a reset");
        self.resumes += 1;
        if answer.ends_with("by Claude.") {
            self.notes.append(&mut self.models.state().notes);
        }
    }

    fn reopen(&mut self) {
        self.count("chats resumed after a kill");
        if self.setup == Setup::Terminal {
            self.chat.close();
        }
        self.expect_nothing_left();
        self.chat = Front::open(&self.world, self.setup == Setup::Terminal, ["--resume", ID]);
        self.resumes = 0;
        self.helper_faults = Vec::new();
        self.settle();
    }

    fn undo(&mut self) {
        self.count("undos");
        let said = self.chat.command("/nightshift undo confirm");
        let lost: Vec<_> = self.others_files.iter().filter(|name| !self.world.exists(name)).collect();
        assert!(lost.is_empty(), "an undo removed {lost:?}: {said}");
    }

    fn finish(mut self) {
        self.world.claude.wait_for_reset();
        sleep(Duration::from_secs(1));
        self.n += 1;
        self.chat.send(&format!("Please MSG-{}.", self.n));
        self.chat.answer(Some(&format!("Answer {} by", self.n))).has("by Claude.");
        self.notes.append(&mut self.models.state().notes);
        for n in &self.codex_files {
            let file = format!("\\\"f-{n}\\\" (");
            // A command that a killed Claude Code has left running is named in place of its file.
            let command = format!(">> f-{n}; sleep 0.3'\\\": \\\"still running");
            let is_named =
                self.models.state().ever_read.values().any(|note| note.contains(&file) || note.contains(&command));
            // A note is due again if its turn has left the chat, so only those of finished turns count twice.
            let notes: Vec<_> = self.notes.iter().filter(|(_, note)| note.contains(&file)).collect();
            assert!(is_named && notes.len() <= 1, "f-{n} was named to Claude {} times\n{notes:#?}", notes.len());
        }
        self.chat.close();
        self.expect_nothing_left();
    }

    fn expect_nothing_left(&self) {
        let waited = Instant::now();
        eventually("the time for all to end", 30, || {
            self.world.processes().is_empty() || waited.elapsed().as_secs() > 20
        });
        assert!(self.world.processes().is_empty(), "left running: {:?}", self.world.processes());
    }

    fn count(&mut self, deed: &'static str) {
        self.steps.push(format!("{} {deed}", jiff::Timestamp::now()));
        *self.tally.lock().deeds.entry(deed).or_default() += 1;
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let file = testkit::workspace().join(format!("target/soak-{:?}-{}.txt", self.setup, fastrand::u16(..)));
            // A terminal that has been closed cannot be read.
            let notices = if self.setup == Setup::Terminal { Vec::new() } else { self.chat.notices() };
            let text = format!("{}\n{notices:#?}\n{}", self.steps.join("\n"), self.world.log());
            eprintln!(
                "The chat's steps and its whole log are in {}: {:?}",
                file.display(),
                std::fs::write(&file, text)
            );
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub faults: BTreeMap<Fault, usize>,
    pub faults_by_setup: BTreeMap<Setup, usize>,
    /// How often each thing was done, such as a turn or an undo.
    pub deeds: BTreeMap<&'static str, usize>,
    pub broken: Vec<String>,
}
