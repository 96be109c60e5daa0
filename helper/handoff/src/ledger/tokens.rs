//! What a model has read and written, and what that counts for.

use serde::{Deserialize, Serialize};

use crate::text::amount;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// With those that were `cached`.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Tokens {
    /// What counts toward a cap. As they are billed, a cached token counts as a tenth, and one of output as five.
    pub fn counted(&self) -> u64 {
        let fresh = self.input.saturating_sub(self.cached);
        fresh.saturating_add(self.cached / 10).saturating_add(self.output.saturating_mul(5))
    }

    fn uncached(&self) -> u64 {
        self.input.saturating_sub(self.cached).saturating_add(self.output)
    }
}

impl std::fmt::Display for Tokens {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} tokens + {} cached", amount(self.uncached()), amount(self.cached))
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
    }
}
