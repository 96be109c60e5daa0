//! Fits a run to its model's context.

use handoff::text::len;
use standin::{Failure, Setback};

use super::instructions;
use super::task::Prepared;

/// Prose has four characters to a token. Code and JSON have fewer.
const CHARACTERS_PER_TOKEN: usize = 3;
/// The least of the chat that is worth starting with, in characters.
const LEAST_REPLAY: usize = 1_500;
/// The most that a model gets of one result, in bytes. The host's Read gives less.
const MAX_RESULT: usize = 300_000;

impl Prepared {
    fn context_tokens(&self) -> Option<usize> {
        self.fallback.as_ref()?.context_tokens?.try_into().ok()
    }

    /// Makes the first request take at most three quarters of a context whose size is given. The stand-in adds
    /// `overhead` characters of its own.
    pub(super) fn fit(&mut self, overhead: usize) -> Result<(), Failure> {
        let (Some(tokens), Some(fallback)) = (self.context_tokens(), self.fallback.clone()) else { return Ok(()) };
        let room = tokens / 4 * 3 * CHARACTERS_PER_TOKEN;
        let fixed = |run: &Self| {
            overhead + len(&instructions::standing(run)) + len(&serde_json::json!(run.tools()).to_string())
        };
        if fixed(self) > room / 2
            && let Some(catalog) = &mut self.catalog
        {
            catalog.shrink();
        }
        let fixed = fixed(self);
        let request = len(self.request());
        let needed = fixed + request + LEAST_REPLAY;
        if needed > room {
            let what = if fixed + LEAST_REPLAY > room {
                "the instructions and tools alone"
            } else {
                "the instructions, the tools and the request"
            };
            return Err(Setback::Unfit.because(format!(
                "The fallback {fallback} has a context of {tokens} tokens, and {what} need {}. Give the model a larger \
                 context in its server, and set the entry's `context_tokens` to that.",
                needed.div_ceil(CHARACTERS_PER_TOKEN) * 4 / 3
            )));
        }
        self.settings.replay.budget = self.settings.replay.budget.min((room - fixed) >> self.assignment.halvings);
        Ok(())
    }

    /// A tool's result, or as much of its start as the model has room for.
    pub(crate) fn fitted_result(&self, text: &str) -> String {
        let room = self.context_tokens().map_or(MAX_RESULT, |tokens| MAX_RESULT.min(tokens / 5 * CHARACTERS_PER_TOKEN));
        if text.len() <= room {
            return text.to_owned();
        }
        let start = &text[..text.floor_char_boundary(room)];
        let kept = start.rsplit_once('\n').map_or(start, |(whole_lines, _)| whole_lines);
        format!(
            "{kept}\n\n[Only {} of {} lines fit your context. For the rest, use Read with `offset` and `limit`, or a narrower command.]",
            kept.lines().count(),
            text.lines().count()
        )
    }
}
