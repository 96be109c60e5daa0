//! The coding agents that can be in a room.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Copilot,
    Cursor,
}

impl Agent {
    const ALL: [Self; 6] = [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Copilot, Self::Cursor];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
            Self::Cursor => "cursor",
        }
    }

    /// What people call the agent whose [`Self::name`] is `name`.
    pub(crate) fn title(name: &str) -> Option<String> {
        Self::ALL.iter().find(|agent| agent.name() == name).map(|agent| format!("{agent:?}"))
    }
}
