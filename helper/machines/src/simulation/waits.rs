//! The times in which nothing is done, judged against who could truly have answered.

use protocol::Ending;

use super::night::Night;
use super::sources::HOUR;
use crate::chat::harness::at;
use crate::chat::{Effect, Input, LONGEST_BEFORE_A_RESET, LONGEST_PAUSE, Probed};

/// How long after Claude's reset the host continues by itself.
const AUTO_CONTINUE: i64 = 100;
/// A resume comes this long after its cause.
const SLACK: i64 = 5;

impl Night {
    /// Waits as a step does: until the retry is due, or the status has changed.
    pub(super) fn pause(&mut self, until: i64) {
        let before = self.chat.machine.status(at(self.chat.now));
        while self.chat.now < until && self.chat.machine.status(at(self.chat.now)) == before {
            self.idle(until);
        }
    }

    /// Returns the prompt with which the work goes on.
    pub(super) fn wait_for_resume(&mut self, ending: Ending) -> String {
        let has_shown_limit = ending == Ending::Failed;
        let wait = self.claude_reset - self.chat.now;
        assert!(!has_shown_limit || wait <= 6 * HOUR, "the host's menu would hold up the resume");
        let auto_continue = if has_shown_limit { self.claude_reset + AUTO_CONTINUE } else { 2_000 * HOUR };
        while self.chat.now < auto_continue {
            if let Some(prompt) = self.idle(auto_continue) {
                self.happenings.push("resumes");
                return prompt;
            }
        }
        self.send(Input::Prompted { mid_turn: false, takes_over: true });
        "Continue".into()
    }

    /// Gives the machine the timeout that is due, and answers its probes. Returns any prompt that it submits.
    pub(super) fn time_out(&mut self) -> Option<String> {
        self.chat.machine.deadline(at(self.chat.now)).filter(|deadline| *deadline <= at(self.chat.now))?;
        self.chat.effects.clear();
        self.chat.send(Input::Timeout);
        let mut submitted = None;
        for effect in std::mem::take(&mut self.chat.effects) {
            match effect {
                Effect::Submit { prompt, .. } => submitted = Some(prompt.0),
                Effect::Probe(probed) if self.can_answer(probed) && !self.loses_probes => {
                    self.happenings.push("returns found by a probe");
                    self.chat.send(Input::ProbePassed(probed));
                }
                _ => {}
            }
        }
        submitted
    }

    fn can_answer(&self, probed: Probed) -> bool {
        match probed {
            Probed::Claude => self.chat.now >= self.claude_returns,
            Probed::Source(source) => self.sources.trouble(source, self.chat.now).is_none(),
        }
    }

    /// Lets time pass up to the machine's deadline, or `until` at most.
    fn idle(&mut self, until: i64) -> Option<String> {
        let deadline = self.chat.machine.deadline(at(self.chat.now)).map_or(until, |deadline| deadline.as_second());
        let now = deadline.min(until).max(self.chat.now);
        self.idle_spans.push(self.chat.now..now);
        self.chat.now = now;

        let is_early = self.claude_returns < self.claude_reset;
        let claude = (self.claude_returns, if is_early { LONGEST_BEFORE_A_RESET } else { LONGEST_PAUSE });
        // Each source that is ahead of the able one, and down, is given its few minutes.
        let ahead = self.chat.policy.fallbacks as i64 * self.chat.policy.fallback_after.as_secs();
        let sources = self.sources.able(now).map(|(since, pause)| (since, pause + ahead));
        for (since, pause) in sources.chain([claude]) {
            let spans = self.idle_spans.iter().rev().take_while(|span| span.end > since);
            let wasted: i64 = spans.map(|span| span.end - span.start.max(since)).sum();
            let memory = self.chat.machine.memory();
            assert!(
                wasted <= pause + SLACK,
                "nothing was done for {wasted} s in which it could have been, at {now} with {memory:?}"
            );
        }
        self.time_out()
    }
}
