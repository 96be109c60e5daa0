//! The rules, tested through chats written the way Claude Code writes them.

mod notes;
mod replay;

use handoff::{CODEX_MARK, Transcript};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

#[derive(Clone, Default)]
struct Chat(Vec<Value>);

impl Chat {
    fn user(&mut self, text: &str) -> &mut Self {
        self.row("user", json!({"type": "text", "text": text}))
    }

    fn reminder(&mut self, text: &str) -> &mut Self {
        self.user(&format!("<system-reminder>\n{text}\n</system-reminder>"))
    }

    fn claude(&mut self, text: &str) -> &mut Self {
        self.row("assistant", json!({"type": "text", "text": text}))
    }

    fn codex(&mut self, text: &str) -> &mut Self {
        self.claude(&format!("{CODEX_MARK}\n\n{text}"))
    }

    fn tool(&mut self, name: &str, input: Value, output: &str) -> &mut Self {
        let id = format!("toolu_{}", self.0.len());
        self.row("assistant", json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        self.row("user", json!({"type": "tool_result", "tool_use_id": id, "content": output}))
    }

    fn row(&mut self, role: &str, block: Value) -> &mut Self {
        self.0.push(json!({"role": role, "content": [block]}));
        self
    }

    fn read(&self) -> Transcript {
        Transcript::read(serde_json::from_value(self.0.clone().into()).expect("well-formed rows"))
    }
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
