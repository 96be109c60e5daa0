//! The words of `/nightshift` and `/codex`.

use anyhow::anyhow;
use clap::error::{ContextKind, ErrorKind};
use clap::{Args, Parser, Subcommand, ValueEnum};
use config::settings::choices;
use handoff::text::line;

/// The parser is given this many words. Any after them can only be more of a free text.
const PARSED_WORDS: usize = 24;

#[derive(Debug, Parser)]
#[command(name = "/nightshift", no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
pub(crate) enum Command {
    #[command(flatten)]
    Night(Night),
    #[command(flatten)]
    Look(Look),
    #[command(flatten)]
    Decide(Decide),
    #[command(flatten)]
    Set(Set),
    #[command(flatten)]
    Change(Change),
    #[command(flatten)]
    Permit(Permit),
    #[command(flatten)]
    Job(Job),
    #[command(flatten)]
    Call(Call),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Night {
    /// Open a night: [--until 07:00] [--tasks FILE] [task], or off
    Bedtime(Text),
    /// Add a task to the night's list, or show the list
    Queue(Text),
    /// Go through the night's work, and keep or drop it
    Morning,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Look {
    /// Who answers, what waits, and what to do next
    Status,
    /// Try your `notify` program: notify test
    Notify {
        #[arg(value_parser = ["test"], ignore_case = true)]
        _word: Option<String>,
    },
    /// What was done, with the bad news first
    Report,
    /// The note that Claude gets about Codex's work
    Notes,
    /// What Codex would be sent
    Preview(Text),
    /// Go on in Codex's own terminal
    Open,
    /// This list. `help all` explains every command
    Help {
        #[arg(value_parser = ["all"], ignore_case = true)]
        all: Option<String>,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Decide {
    /// Bring a task or a job into your files: <id>, or all
    #[command(alias = "apply")]
    Keep { id: Option<String> },
    /// Do without it, or without some of its files: <id> [path…]
    Drop {
        id: Option<String>,
        #[command(flatten)]
        paths: Text,
    },
    /// Send it back with a comment, or steer a running job
    Continue {
        id: String,
        #[command(flatten)]
        text: Text,
    },
    /// Have its conflict with your files resolved: <id>
    Resolve { id: Option<String> },
    /// Give a waiting task another place: <id> <place>
    Move { id: String, place: std::num::NonZeroUsize },
    /// Take your last such decision back: [id]
    Back(Text),
}

#[derive(Debug, Subcommand, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Set {
    /// Claude answers, and Codex covers at its limit
    Auto,
    /// Codex answers every message
    Codex,
    /// Codex never covers
    Claude,
    #[command(hide = true)]
    Mode(Setting),
    /// Codex's model, or default
    Model(Setting),
    /// How hard it thinks, or default
    Effort(Setting),
    /// host: it uses Claude's tools. sandbox: its own
    Actions(Setting),
    /// full: it sees tool output. text: only what was said
    Context(Setting),
    /// No takeover past this share of its week, or off
    Reserve(Setting),
    /// on or off: take up unfinished work at a reset. Or now
    Resume(Setting),
    /// Whose work the browser is: claude, codex or auto
    Tools(Setting),
    /// app-server or exec
    Engine(Setting),
    /// on or off: the line above the message box
    Strip(Setting),
    /// on or off: Codex reviews each of Claude's turns
    Gate(Setting),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Change {
    /// Show them: [N|all|night] [--stat] [path…]
    Diff(Text),
    /// Take them back: [all|night] [--dry-run] [path…]
    Undo(Text),
    /// Name the command that checks them, or off
    Verify(Text),
    /// Take the last undo back
    Redo,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Permit {
    /// Say yes, or allow network, commits, credits, edits, mcp
    Allow(Grant),
    /// Say no, or take one of those back
    Deny(Grant),
}

#[derive(Debug, Args)]
pub(crate) struct Grant {
    #[arg(ignore_case = true)]
    pub what: Option<Grantable>,
    #[arg(hide = true)]
    pub names: Vec<String>,
}

impl Grant {
    /// Whether it means all that `bedtime` has proposed.
    pub(crate) fn is_night(&self) -> bool {
        self.what == Some(Grantable::Night) && self.names.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Grantable {
    All,
    Edits,
    Takeover,
    Credits,
    Network,
    Commits,
    Mcp,
    Outages,
    Night,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Job {
    /// By Codex: --base, --commit, --adversarial. By Claude: night
    Review(Review),
    /// List this project's jobs
    Jobs,
    /// Show a job's answer and patch
    Result { id: Option<String> },
    /// Stop a job
    Cancel { id: Option<String> },
}

#[derive(Debug, Args)]
pub(crate) struct Review {
    #[arg(long, conflicts_with = "commit")]
    pub base: Option<String>,
    #[arg(long)]
    pub commit: Option<String>,
    #[arg(long)]
    pub adversarial: bool,
    #[command(flatten)]
    pub options: RunOptions,
    #[arg(trailing_var_arg = true)]
    pub focus: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Call {
    /// Start a call with Codex
    Talk {
        #[arg(hide = true)]
        word: Option<String>,
    },
    /// Switch the microphone off
    Mute,
    /// Switch it on again
    Unmute,
    /// Who gets spoken tasks: codex or claude
    Work { who: Option<String> },
    /// Hang up
    End,
}

#[derive(Debug, Parser)]
#[command(name = "/codex", no_binary_name = true, disable_help_flag = true)]
pub(crate) struct Ask {
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    pub prompt: Text,
}

#[derive(Debug, Default, Args)]
pub(crate) struct RunOptions {
    #[arg(long)]
    pub background: bool,
    #[arg(long)]
    pub model: Option<String>,
    #[arg(long)]
    pub effort: Option<String>,
}

#[derive(Debug, Args)]
pub struct Setting {
    #[arg(value_name = "value")]
    pub words: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Text {
    #[arg(value_name = "text", trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<String>,
}

/// The arguments of a command as they were typed.
#[derive(Clone, Copy)]
pub(crate) struct Typed<'a>(pub &'a str);

impl<'a> Typed<'a> {
    pub(crate) fn parse<T: Parser>(self) -> anyhow::Result<T> {
        let starts_with_word = T::command().has_subcommands();
        let words = self.0.split_whitespace().take(PARSED_WORDS).enumerate().map(|(at, word)| {
            // Phones and chat programs turn two hyphens into a dash.
            let flag =
                word.strip_prefix("--").or(word.strip_prefix('—')).filter(|flag| flag.starts_with(char::is_alphabetic));
            match flag.map(|flag| flag.split_at(flag.find('=').unwrap_or(flag.len()))) {
                Some((name, value)) => format!("--{}{value}", name.to_lowercase()),
                None if at == 0 && starts_with_word => word.to_lowercase(),
                None => word.to_owned(),
            }
        });
        T::try_parse_from(words).map_err(|error| self.explain(&error, &T::command()))
    }

    /// The free text that the parser has read as `words`, with its own spaces and line breaks.
    pub(crate) fn text(self, words: &[String]) -> &'a str {
        let before = self.0.split_whitespace().take(PARSED_WORDS).count().saturating_sub(words.len());
        (0..before).fold(self.0.trim(), |rest, _| rest.trim_start_matches(|c: char| !c.is_whitespace()).trim_start())
    }

    fn explain(self, error: &clap::Error, root: &clap::Command) -> anyhow::Error {
        let first = self.0.split_whitespace().next().unwrap_or_default().to_lowercase();
        let part = |kind| line(&error.get(kind).map(ToString::to_string).unwrap_or_default(), 40);
        let Some(command) = root.find_subcommand(&first).or((!root.has_subcommands()).then_some(root)) else {
            let names: Vec<_> =
                root.get_subcommands().filter(|it| !it.is_hide_set()).map(clap::Command::get_name).collect();
            return anyhow!("`{}` is not a command. {}", line(&first, 40), choices(&first, &names));
        };
        let flags = command.get_arguments().filter_map(|argument| Some(format!("--{}", argument.get_long()?)));
        let words = command
            .get_arguments()
            .filter(|argument| argument.is_positional())
            .flat_map(clap::Arg::get_possible_values);
        let valid: Vec<_> = words.map(|word| word.get_name().to_owned()).chain(flags).collect();
        let wrong = match error.kind() {
            ErrorKind::UnknownArgument => part(ContextKind::InvalidArg),
            ErrorKind::InvalidValue if !part(ContextKind::InvalidValue).is_empty() => part(ContextKind::InvalidValue),
            _ => {
                let text = error.to_string();
                return anyhow!(
                    "Nothing was done: {}.",
                    line(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "), 200)
                );
            }
        };
        let valid: Vec<_> = valid.iter().map(String::as_str).collect();
        let hint = if valid.is_empty() { "See /nightshift help.".into() } else { choices(&wrong, &valid) };
        anyhow!("Nothing was done, since `{}` does not take `{wrong}`. {hint}", command.get_name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_come_first_and_the_rest_is_text_as_it_was_typed() {
        let typed = Typed("REVIEW --base=Main —adversarial the user's\n  --verbose flag");
        let Command::Job(Job::Review(review)) = typed.parse().unwrap() else { panic!() };
        assert_eq!((review.base.as_deref(), review.adversarial), (Some("Main"), true));
        assert_eq!(typed.text(&review.focus), "the user's\n  --verbose flag");

        let long = format!("--force is {}broken", "very  ".repeat(40));
        let args = format!("--model M {long}");
        let ask: Ask = Typed(&args).parse().unwrap();
        assert_eq!((ask.options.model.as_deref(), Typed(&args).text(&ask.prompt.words)), (Some("M"), &*long));
    }

    #[test]
    fn every_command_refuses_a_word_that_it_does_not_know() {
        for (typed, expected) in [
            ("modle", "Did you mean `model`?"),
            ("redo now", "does not take `now`"),
            ("status please", "does not take `please`"),
            ("auto on", "does not take `on`"),
            ("apply 12 34", "does not take `34`"),
            ("allow netwrok", "Did you mean `network`?"),
            ("review --base", "a value is required"),
            ("review --bsae main", "Did you mean `--base`?"),
            ("review --base a --commit b", "cannot be used with"),
        ] {
            let error = Typed(typed).parse::<Command>().unwrap_err().to_string();
            assert!(error.contains(expected), "{typed}: {error}");
        }
    }
}
