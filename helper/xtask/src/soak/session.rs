//! One chat of the soak, and the rules that it must keep.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use testkit::{Chat, World, eventually};

use super::Tally;
use super::faults::{Fault, Victim};
use super::models::Models;

const FLAGS: &[&str] = &["--allowedTools", "Agent", "Bash(sh -c 'echo Claude*)"];
/// The mod leaves a helper dead for a minute after its fifth start in one.
const HELPER_FAULTS_A_MINUTE: usize = 3;

pub struct Session<'a> {
    chat: Chat,
    id: String,
    world: World,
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
    pub fn start(helper: &Path, seed: u64, tally: &'a Mutex<Tally>) -> Self {
        let world = World::new(helper);
        world.settings("silence_timeout = 15");
        let (models, chat, random) = (Models::serve(&world), world.chat_with(FLAGS), fastrand::Rng::with_seed(seed));
        let (id, n, codex_files, others_files, notes, resumes, helper_faults, steps) = Default::default();
        Self {
            chat,
            id,
            world,
            models,
            random,
            tally,
            n,
            codex_files,
            others_files,
            notes,
            resumes,
            helper_faults,
            steps,
        }
    }

    pub fn play(mut self, faults: usize, is_done: &dyn Fn() -> bool) {
        self.turn(None);
        self.id = self.chat.session();
        let mut made = 0;
        while made < faults && !is_done() {
            match self.random.u8(..16) {
                0 => self.undo(),
                1 => {
                    self.count("compactions");
                    self.chat.say("/compact");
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
        let (n, kind, was_free) = (self.n, self.random.u8(..6), self.world.claude.seconds_to_reset() < -1);
        let (is_asked, is_delegated) = (kind == 0 && n > 1, kind == 1);
        self.count(if is_asked {
            "/codex turns"
        } else if is_delegated {
            "turns with a subagent"
        } else {
            "plain turns"
        });
        match kind {
            _ if is_asked => drop(self.chat.say(&format!("/codex Please MSG-{n}."))),
            _ => self.chat.send(&format!("{} MSG-{n}.", if is_delegated { "Delegate" } else { "Please" })),
        }
        sleep(Duration::from_millis(self.random.u64(..2_000)));
        let fault = fault.filter(|fault| self.bring_about(*fault));
        let what = format!("message {n} with {fault:?}");
        self.steps.push(format!("{} {what}", jiff::Timestamp::now()));
        fault.into_iter().for_each(|fault| *self.tally.lock().faults.entry(fault).or_default() += 1);

        if fault == Some(Fault::Kill(Victim::Host)) {
            self.reopen();
        } else {
            let answer = self.chat.answer();
            self.steps.push(format!("  {:?}", answer.text));
            let by = ["Claude", "Codex"].into_iter().find(|by| answer.text.contains(&format!("Answer {n} by {by}.")));
            let is_explained = fault == Some(Fault::Esc)
                || answer.text.contains("Codex stopped")
                || answer.text.contains("Codex cannot")
                || answer.text.contains("Codex failed")
                || answer.text.contains("could not start");
            assert!(
                by.is_some() || (is_explained && fault.is_some_and(|fault| !fault.is_survived())),
                "{what} was lost: {:?}",
                answer.text
            );
            let wrong = if is_asked { Some("Claude") } else { was_free.then_some("Codex") };
            assert!(by.is_none() || by != wrong, "{what} was answered by {wrong:?}");
            if answer.text.ends_with("by Claude.") && fault != Some(Fault::Esc) {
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
                self.helper_faults.extend((victim == Victim::Helper).then(Instant::now));
                if matches!(fault, Fault::Kill(_)) { self.world.kill(pid) } else { self.world.freeze(pid) }
            }
            Fault::SuspendHost => {
                drop(self.world.sh(&format!("kill -STOP {0}; sleep 2; kill -CONT {0}", self.chat.pid())))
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

    /// Waits until the helper answers, and until any work that it has said it will resume has been resumed.
    fn settle(&mut self) {
        let mut is_ready = false;
        for _ in 0..8 {
            self.chat.send("/nightshift notes");
            let mut text = self.chat.answer().text;
            while !text.starts_with("nightshift:") {
                self.note_resume(&text);
                text = self.chat.answer().text;
            }
            is_ready = !text.contains("helper is not running");
            if is_ready {
                break;
            }
            sleep(Duration::from_millis(500));
        }
        assert!(is_ready, "the helper did not come back after message {}", self.n);
        while self.resumes < self.chat.notices().iter().filter(|notice| notice.contains("takes it up")).count() {
            let text = self.chat.answer().text;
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
        self.expect_nothing_left();
        self.chat = self.world.chat_with(&[FLAGS, &["--resume", &self.id]].concat());
        (self.resumes, self.helper_faults) = (0, Vec::new());
        self.settle();
    }

    fn undo(&mut self) {
        self.count("undos");
        let said = self.chat.say("/nightshift undo confirm").text;
        let lost: Vec<_> = self.others_files.iter().filter(|name| !self.world.exists(name)).collect();
        assert!(lost.is_empty(), "an undo removed {lost:?}: {said}");
    }

    fn finish(mut self) {
        self.world.claude.wait_for_reset();
        sleep(Duration::from_secs(1));
        self.n += 1;
        self.chat.say(&format!("Please MSG-{}.", self.n)).has("by Claude.");
        self.notes.append(&mut self.models.state().notes);
        for n in &self.codex_files {
            let file = format!("\\\"f-{n}\\\" (");
            // A command that a killed Claude Code has left running is named in place of its file.
            let command = format!(">> f-{n}; sleep 0.3'\\\": \\\"still running");
            let is_named =
                self.models.state().ever_read.values().any(|note| note.contains(&file) || note.contains(&command));
            // A note is due again if its turn has left the chat, so only those of finished turns count twice.
            let times = self.notes.values().filter(|note| note.contains(&file)).count();
            assert!(is_named && times <= 1, "f-{n} was named to Claude {times} times");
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
            let file = testkit::workspace().join(format!("target/soak-{}.txt", self.chat.pid()));
            let text = format!("{}\n{:#?}\n{}", self.steps.join("\n"), self.chat.notices(), self.world.log());
            eprintln!(
                "The chat's steps and its whole log are in {}: {:?}",
                file.display(),
                std::fs::write(&file, text)
            );
        }
    }
}
