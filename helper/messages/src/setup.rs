//! What each request of a thread has beside its messages.

use serde_json::{Value, json};
use standin::Tool;

/// The API takes no smaller budget for thinking.
const LEAST_BUDGET: u64 = 1_024;

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// A thinking signature covers these two, so a thread keeps those that it began with.
    pub instructions: String,
    pub tools: Vec<Tool>,
    pub manner: Manner,
    /// The size of the context, for a server that would cut a longer request in silence.
    pub context_tokens: Option<u64>,
}

/// Which model answers, and how hard it tries.
#[derive(Clone, Debug, Default)]
pub struct Manner {
    pub model: String,
    pub max_tokens: u64,
    pub thinking: Option<Value>,
    pub effort: Option<Value>,
    pub context_management: Option<Value>,
    /// How long the server keeps its cache, such as "1h".
    pub cache_lifetime: Option<String>,
    /// The API's beta features that these fields need.
    pub betas: Vec<String>,
}

impl Setup {
    pub(crate) fn fields(&self) -> Value {
        let Manner { model, max_tokens, effort, context_management, .. } = &self.manner;
        let system = json!([{"type": "text", "text": self.instructions, "cache_control": self.cache_mark()}]);
        let mut fields = json!({"model": model, "max_tokens": max_tokens, "stream": true, "system": system});
        if !self.tools.is_empty() {
            let tool = |tool: &Tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.input_schema});
            fields["tools"] = self.tools.iter().map(tool).collect();
        }
        if let Some(thinking) = self.manner.fitting_thinking() {
            fields["thinking"] = thinking;
            // What it says is about thinking, and is refused without that.
            if let Some(management) = context_management {
                fields["context_management"] = management.clone();
            }
        }
        if let Some(effort) = effort {
            fields["output_config"] = json!({"effort": effort});
        }
        fields
    }

    pub(crate) fn cache_mark(&self) -> Value {
        match &self.manner.cache_lifetime {
            Some(lifetime) => json!({"type": "ephemeral", "ttl": lifetime}),
            None => json!({"type": "ephemeral"}),
        }
    }
}

impl Manner {
    /// A budget for thinking must be below `max_tokens`.
    fn fitting_thinking(&self) -> Option<Value> {
        let mut thinking = self.thinking.clone()?;
        if let Some(budget) = thinking["budget_tokens"].as_u64() {
            let budget = budget.min(self.max_tokens.saturating_sub(1));
            if budget < LEAST_BUDGET {
                return None;
            }
            thinking["budget_tokens"] = budget.into();
        }
        Some(thinking)
    }
}
