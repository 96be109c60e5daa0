//! An interactive Claude Code, under a tmux server of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::World;
use crate::expect::poll;
use crate::world::{text, with_mode};

const PATIENCE: Duration = Duration::from_secs(60);
const ROWS: u16 = 50;

/// Lives until Claude Code exits or its world is dropped.
pub struct Terminal {
    tmux: PathBuf,
    socket: PathBuf,
    project: PathBuf,
    env: BTreeMap<String, String>,
}

impl Terminal {
    #[track_caller]
    pub(crate) fn start(world: &World, columns: u16, flags: &[&str]) -> Self {
        let terminal = Self::run(world, columns, &[&["claude"], flags].concat());
        terminal.wait("the prompt box", |screen| prompt_box(screen).is_some());
        terminal
    }

    #[track_caller]
    pub(crate) fn run(world: &World, columns: u16, command: &[&str]) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let terminal = Self {
            tmux: which::which("tmux").expect("tmux is installed; `cargo xtask test` installs it"),
            socket: world.root.join(format!("tmux-{}", STARTED.fetch_add(1, Ordering::Relaxed))),
            project: world.project.clone(),
            env: world.env.clone(),
        };
        // The pane outlasts Claude Code, so that a failure can show its last words.
        let options = ["set", "-g", "remain-on-exit", "on", ";", "set", "-g", "status", "off", ";"];
        let options = [&options[..], &["set", "-s", "escape-time", "0", ";"]].concat();
        // tmux hands a command of one word to a shell, which may change the environment.
        let session = ["new-session", "-d", "-x", &columns.to_string(), "-y", &ROWS.to_string(), "/usr/bin/env"];
        terminal.tmux(&[&options, &session[..], command].concat());
        terminal
    }

    /// Types `text` and presses Enter.
    #[track_caller]
    pub fn type_line(&self, text: &str) {
        // An Enter that arrives along with the text counts as part of a paste, so wait until the text is drawn.
        let before = self.screen();
        self.type_text(text);
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let typed = squeeze(text);
        let ending = &typed[typed.floor_char_boundary(typed.len().saturating_sub(20))..];
        poll(Duration::from_secs(5), || {
            let screen = self.screen();
            let input = prompt_box(&screen).unwrap_or_else(|| screen.clone());
            typed.is_empty() || screen != before && (squeeze(&input).contains(ending) || input.contains("[Pasted"))
        });
        std::thread::sleep(Duration::from_millis(150));
        self.keys(&["Enter"]);
    }

    #[track_caller]
    pub fn type_text(&self, text: &str) {
        self.insert(text, "-dr");
    }

    /// A bracketed paste.
    #[track_caller]
    pub fn paste(&self, text: &str) {
        self.insert(text, "-dp");
    }

    /// Goes through a file, since tmux limits the length of its arguments and reads a final `;` as a separator.
    #[track_caller]
    fn insert(&self, text: &str, flags: &str) {
        if !text.is_empty() {
            let file = self.socket.with_extension("input");
            std::fs::write(&file, text).expect("write the terminal's input");
            self.tmux(&["load-buffer", &file.to_string_lossy(), ";", "paste-buffer", flags]);
        }
    }

    /// Presses keys by their tmux names, such as `Escape`, `Down` or `C-c`.
    #[track_caller]
    pub fn keys(&self, keys: &[&str]) {
        for key in keys {
            self.tmux(&["send-keys", key]);
            // Escape with another key right behind it reads as Alt and that key.
            std::thread::sleep(Duration::from_millis(if *key == "Escape" { 150 } else { 30 }));
        }
    }

    /// The visible rows.
    #[track_caller]
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The visible rows, with their escape sequences.
    #[track_caller]
    pub fn screen_with_colours(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// Returns the first screen that shows `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait(&format!("{text:?}"), |screen| screen.contains(text))
    }

    /// The same for several texts, which the host may draw one after another.
    #[track_caller]
    pub fn wait_for_all(&self, texts: &[&str]) -> String {
        self.wait(&format!("{texts:?}"), |screen| texts.iter().all(|text| screen.contains(text)))
    }

    #[track_caller]
    pub fn wait_until_gone(&self, text: &str) -> String {
        self.wait(&format!("{text:?} to go"), |screen| !screen.contains(text))
    }

    #[track_caller]
    pub fn resize(&self, columns: u16) {
        self.set_size(columns, ROWS);
    }

    #[track_caller]
    pub fn set_size(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// The id of the process that runs in it.
    #[track_caller]
    pub fn pid(&self) -> u32 {
        self.tmux(&["display-message", "-p", "#{pane_pid}"]).trim().parse().expect("a process id")
    }

    /// Closes the window, which hangs up on what runs in it.
    #[track_caller]
    pub fn close(&self) {
        self.tmux(&["kill-server"]);
    }

    #[track_caller]
    fn wait(&self, what: &str, ready: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let found = poll(PATIENCE, || {
            screen = self.screen();
            ready(&screen)
        });
        assert!(found, "waited {PATIENCE:?} in vain for {what}. The screen:\n{}", screen.trim_end());
        screen
    }

    #[track_caller]
    fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(&self.tmux);
        command.env_clear().envs(&self.env).current_dir(&self.project).stdin(Stdio::null());
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(arguments);
        let output = command.output().expect("run tmux");
        assert!(output.status.success(), "tmux {arguments:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

/// The rows of the message box, which starts with `❯` right under a rule.
fn prompt_box(screen: &str) -> Option<String> {
    let rows: Vec<_> = screen.lines().collect();
    let top = rows.windows(2).rposition(|pair| pair[0].starts_with('─') && pair[1].starts_with('❯'))?;
    Some(rows[top + 1..].iter().copied().take_while(|row| !row.starts_with('─')).collect())
}

impl World {
    /// An interactive Claude Code with the plugin, ready for a prompt.
    #[track_caller]
    pub fn terminal(&self, columns: u16, flags: &[&str]) -> Terminal {
        self.bare_terminal(columns, &[&["--plugin-dir", text(&self.plugin)], flags].concat())
    }

    /// An interactive Claude Code without `--plugin-dir`.
    #[track_caller]
    pub fn bare_terminal(&self, columns: u16, flags: &[&str]) -> Terminal {
        Terminal::start(self, columns, &with_mode(flags))
    }

    /// A terminal in which `script` runs.
    #[track_caller]
    pub fn shell(&self, columns: u16, script: &str) -> Terminal {
        Terminal::run(self, columns, &["/bin/sh", "-c", script])
    }
}
