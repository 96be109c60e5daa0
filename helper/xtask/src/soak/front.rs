//! The user's side of a chat in the soak: a script's pipes, or a terminal's screen.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testkit::{Chat, Terminal, World};

const FLAGS: &[&str] = &["--allowedTools", "Agent", "Bash(sh -c 'echo Claude*)"];
const TURN_PATIENCE: Duration = Duration::from_secs(180);
const BUSY: &str = "esc to interrupt";

pub(super) enum Front {
    Headless(Chat),
    Terminal(Terminal),
}

impl Front {
    /// `session` is the flag that names the chat, with its id.
    pub(super) fn open(world: &World, is_terminal: bool, session: [&str; 2]) -> Self {
        let flags = [FLAGS, &session].concat();
        if is_terminal { Self::Terminal(world.terminal(160, &flags)) } else { Self::Headless(world.chat_with(&flags)) }
    }

    pub(super) fn pid(&self) -> u32 {
        match self {
            Self::Headless(chat) => chat.pid(),
            Self::Terminal(terminal) => terminal.pid(),
        }
    }

    pub(super) fn send(&mut self, text: &str) {
        match self {
            Self::Headless(chat) if text.starts_with("/codex") => drop(chat.say(text)),
            Self::Headless(chat) => chat.send(text),
            Self::Terminal(terminal) => {
                // An early Esc puts the last prompt back into the box.
                terminal.keys(&["C-u"]);
                terminal.type_line(text);
            }
        }
    }

    /// The answer to the last prompt. A screen does not say where that begins, so `opening` does.
    pub(super) fn answer(&mut self, opening: Option<&str>) -> String {
        let terminal = match self {
            Self::Headless(chat) => return chat.answer().text,
            Self::Terminal(terminal) => terminal,
        };
        let began = Instant::now();
        let mut idle_looks = 0;
        loop {
            sleep(Duration::from_millis(400));
            let screen = terminal.screen();
            idle_looks = if screen.contains(BUSY) { 0 } else { idle_looks + 1 };
            let answer = opening.and_then(|opening| screen[screen.rfind(opening)?..].lines().next());
            match answer {
                Some(answer) if idle_looks > 0 => return answer.trim().to_owned(),
                _ if began.elapsed() > TURN_PATIENCE || (opening.is_none() && idle_looks > 3) => return screen,
                _ => {}
            }
        }
    }

    pub(super) fn command(&mut self, text: &str) -> String {
        self.send(text);
        self.answer(None)
    }

    pub(super) fn interrupt(&mut self) {
        match self {
            Self::Headless(chat) => chat.interrupt(),
            Self::Terminal(terminal) => terminal.keys(&["Escape"]),
        }
    }

    /// What the user has been shown beside the answers.
    pub(super) fn notices(&self) -> Vec<String> {
        match self {
            Self::Headless(chat) => chat.notices(),
            Self::Terminal(terminal) => vec![terminal.screen()],
        }
    }

    pub(super) fn close(&mut self) {
        match self {
            Self::Headless(chat) => chat.close(),
            Self::Terminal(terminal) => terminal.close(),
        }
    }
}
