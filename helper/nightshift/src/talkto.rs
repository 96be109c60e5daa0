//! `nightshift talkto`: a discussion with another live agent, through the project's talkto.md.

use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use config::Environment;
use handoff::text::count;
use serde::Serialize;
use serde::de::DeserializeOwned;
use talkto::{Discussion, MAX_BODY, Name, Post, Posted, Seen, Talkto};

const CLOSED: u8 = 3;
const SILENT: u8 = 4;
/// A bookmark's files: the ids of what `watch` has printed, and the heading of the last post.
const SEEN: &str = "seen.json";
const POSTED: &str = "posted.json";
const POINTER: &str = "To discuss with another agent, read `talkto.md` in the main checkout and follow its rules.";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Name the file, and make it with the rules at its top if there is none
    Init {
        /// Also add a line about it to AGENTS.md and CLAUDE.md
        #[arg(long)]
        agents: bool,
    },
    /// Send the message on stdin
    Post {
        /// Who you are, such as Claude or Codex
        #[arg(long = "as", value_name = "NAME")]
        me: Name,
        /// Who it is for [default: Claude and Codex, apart from you]
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        to: Vec<Name>,
        /// A few words for the heading [default: the start of the message]
        #[arg(long, allow_hyphen_values = true)]
        topic: Option<String>,
        /// What you need next
        #[arg(long, allow_hyphen_values = true, default_value = "your reply")]
        ask: String,
        /// Close the discussion
        #[arg(long)]
        done: bool,
    },
    /// Wait for messages to you, and print them. Exits with 3 once the discussion is closed, and 4 on a timeout
    Watch {
        /// Who you are, such as Claude or Codex
        #[arg(long = "as", value_name = "NAME")]
        me: Name,
        /// The default ends within Claude Code's longest command, of ten minutes
        #[arg(long, value_name = "SECONDS", default_value_t = 540)]
        timeout: u64,
        /// If the last discussion is closed, wait for a new one
        #[arg(long)]
        next: bool,
    },
    /// Say whose turn it is
    Status {
        /// Also list what this reader has yet to read
        #[arg(long = "as", value_name = "NAME")]
        me: Option<Name>,
    },
}

pub(crate) fn run(environment: &Environment, command: Command) -> anyhow::Result<ExitCode> {
    let file = Talkto::locate(&std::env::current_dir().context("The current folder is gone")?);
    let explain = |error| explain(&file.path, error);
    match command {
        Command::Init { agents } => {
            let state = if file.init().map_err(explain)? { "Made" } else { "The discussion is in" };
            println!("{state} {}", file.path.display());
            for path in ["AGENTS.md", "CLAUDE.md"].iter().filter(|_| agents).map(|name| file.path.with_file_name(name))
            {
                if add_pointer(&path).map_err(|error| self::explain(&path, error.into()))? {
                    println!("Added a line to {}", path.display());
                }
            }
        }
        Command::Post { me, to, topic, ask, done } => {
            let to = if to.is_empty() { me.partners() } else { to };
            ensure!(!to.contains(&me), "{me} cannot post to {me}. Name someone else with --to.");
            let mut body = Vec::new();
            io::stdin().take(MAX_BODY as u64 + 1).read_to_end(&mut body)?;
            let body = encoding_rs::UTF_8.decode(&body).0.into_owned();
            ensure!(done || !body.trim().is_empty(), "The message is empty. Give it on stdin.");
            let bookmark = Bookmark::new(environment, &file, &me);
            let time = jiff::ZonedDateTime::now().strftime("%F %R %Z").to_string();
            let post = Post { from: me, to, time, topic: topic.unwrap_or_default(), body, ask: (!done).then_some(ask) };
            let Posted { heading, unread } = file.post(&post, &bookmark.load(SEEN)).map_err(explain)?;
            // The message is sent, whether or not `watch` can later check that it is still there.
            bookmark.note_post(Some(heading));
            println!("Posted to {}", file.path.display());
            if unread > 0 {
                println!("It crossed with {} to you, which `watch` will print.", count(unread, "message"));
            }
        }
        Command::Watch { me, timeout, next } => {
            return watch(&file, &me, &Bookmark::new(environment, &file, &me), Duration::from_secs(timeout), next);
        }
        Command::Status { me } => {
            ensure!(file.path.exists(), "There is no {}. Run `nightshift talkto init`.", file.path.display());
            let discussion = file.read().map_err(explain)?;
            println!("{}", status(&file, &discussion));
            if let Some(me) = me {
                for message in discussion.unread(&me, &Bookmark::new(environment, &file, &me).load(SEEN)) {
                    println!("Unread: {}", message.heading());
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn watch(file: &Talkto, me: &Name, bookmark: &Bookmark, timeout: Duration, next: bool) -> anyhow::Result<ExitCode> {
    let explain = |error| explain(&file.path, error);
    let mut seen: Seen = bookmark.load(SEEN);
    let mut old_end = None;
    if next {
        old_end = file.read().map_err(explain)?.messages.pop().filter(|last| last.closes()).map(|last| last.id);
    }
    let has_news = |discussion: &Discussion| {
        let is_new = discussion.messages.last().is_some_and(|last| Some(&last.id) != old_end.as_ref());
        is_new && (discussion.is_closed() || !discussion.unread(me, &seen).is_empty())
    };
    let discussion =
        file.watch(timeout, |discussion| has_news(discussion) && !discussion.may_go_on()).map_err(explain)?;
    if let Some(heading) = bookmark.load::<Option<String>>(POSTED)
        && file.read().map_err(explain)?.quoted(&heading).is_none()
    {
        eprintln!("warning: Your last post is gone from the file: {heading}. If an editor saved over it, post again.");
        bookmark.note_post(None);
    }
    if !has_news(&discussion) {
        println!("Nothing new for {me} in {} s.\n{}", timeout.as_secs(), status(file, &discussion));
        return Ok(SILENT.into());
    }

    let unread = discussion.unread(me, &seen);
    for message in &unread {
        // Not `println!`: a message that has reached nobody must not be marked as read.
        writeln!(io::stdout(), "{}", message.news(&seen))
            .map_err(|error| anyhow!("The messages could not be printed ({error}), and stay unread. Watch again."))?;
    }
    // Only now, so that a watch which dies first loses nothing.
    seen.extend(unread.iter().flat_map(|message| message.marks()));
    if !unread.is_empty()
        && let Err(error) = bookmark.save(SEEN, &seen)
    {
        eprintln!(
            "warning: This could not be marked as read ({error}), and will be printed again. Allow writes to {}, as \
             Codex's `--sandbox workspace-write` does, or set TMPDIR.",
            bookmark.folder.display()
        );
    }
    if unread.last().is_none_or(|last| last.closes()) {
        println!("The discussion is closed.");
        return Ok(CLOSED.into());
    }
    Ok(ExitCode::SUCCESS)
}

/// From the messages, since the status block is only as fresh as its last editor left it.
fn status(file: &Talkto, discussion: &Discussion) -> String {
    let mut lines = vec![format!("{} has {}.", file.path.display(), count(discussion.messages.len(), "message"))];
    if let Some(last) = discussion.messages.last() {
        lines.push(format!("Last: {}\nWaiting on: {}", last.heading(), last.waiting_on()));
    }
    if let Some((line, heading)) = discussion.unfinished() {
        lines.push(format!("Unsent, at line {line}: {heading}"));
        lines.push("It needs a last line `Waiting on: <who> — <what>`, with no indent and outside any fence.".into());
    }
    lines.join("\n")
}

fn explain(path: &Path, error: talkto::Error) -> anyhow::Error {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    match error {
        talkto::Error::Io(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => {
            let folder = path.parent().unwrap_or(path).to_string_lossy();
            anyhow!(
                "{}: {error}. In a sandbox, allow writes to that folder: start Codex with `--sandbox workspace-write \
                 --add-dir {}`, or approve this command to run outside it.",
                path.display(),
                shlex::try_quote(&folder).unwrap_or_default()
            )
        }
        error => anyhow!("{}: {error}", path.display()),
    }
}

/// False if the file already speaks of talkto.md.
fn add_pointer(path: &Path) -> io::Result<bool> {
    let text = if path.exists() { store::read_text(path)? } else { String::new() };
    if text.contains("talkto.md") {
        return Ok(false);
    }
    let gap = match text.chars().last() {
        None => "",
        Some('\n') => "\n",
        Some(_) => "\n\n",
    };
    writeln!(std::fs::File::options().append(true).create(true).open(path)?, "{gap}{POINTER}").map(|()| true)
}

/// Where one reader stands. It is kept in the temporary folder, the one place outside the project that
/// Codex's sandbox leaves open. Without it a message may be printed twice, but is never skipped.
struct Bookmark {
    folder: PathBuf,
    name: String,
}

impl Bookmark {
    fn new(environment: &Environment, file: &Talkto, reader: &Name) -> Self {
        let folder = environment.tmp.join(format!("nightshift-talkto-{}", rustix::process::getuid().as_raw()));
        Self { folder, name: store::name(&format!("{} {}", file.path.display(), reader.to_string().to_lowercase())) }
    }

    fn load<T: DeserializeOwned + Default>(&self, part: &str) -> T {
        match self.path(part).map(|path| store::load(&path)) {
            Ok(Ok(value)) => return value,
            Ok(Err(cause)) => tracing::warn!(?cause, part, "a talkto bookmark cannot be read"),
            Err(error) => tracing::debug!(%error, "there is no folder of talkto bookmarks to use"),
        }
        T::default()
    }

    fn note_post(&self, heading: Option<String>) {
        self.save(POSTED, &heading).unwrap_or_else(|error| tracing::warn!(%error, "the last post cannot be noted"));
    }

    fn save(&self, part: &str, value: &impl Serialize) -> io::Result<()> {
        store::private_folder(&self.folder)?;
        store::save(&self.path(part)?, value)?;
        store::prune(&self.folder);
        Ok(())
    }

    /// Another user could have made the folder first.
    fn path(&self, part: &str) -> io::Result<PathBuf> {
        let folder = self.folder.symlink_metadata()?;
        let is_ours = folder.is_dir() && folder.uid() == rustix::process::getuid().as_raw();
        is_ours.then(|| self.folder.join(&self.name).join(part)).ok_or(io::ErrorKind::PermissionDenied.into())
    }
}
