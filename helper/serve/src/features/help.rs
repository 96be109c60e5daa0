//! `/nightshift help`, made from the grammar.

use clap::{Command, Subcommand};

use super::grammar::{Call, Change, Decide, Job, Look, Night, Permit, Set};

/// What a terminal of 80 columns has beside the host's margin.
const WIDTH: usize = 74;
const INDENT: &str = "           ";

/// Only the night's commands are explained, unless `is_whole`. So the short help fits any screen.
pub(super) fn help(is_whole: bool) -> String {
    let groups = [
        ("Look", commands::<Look>()),
        ("Changes", commands::<Change>()),
        ("Questions", commands::<Permit>()),
        ("Decide", commands::<Decide>()),
        ("Jobs", commands::<Job>()),
        ("Settings", commands::<Set>()),
        ("Talk", commands::<Call>()),
    ];
    let mut lines = vec!["After /nightshift:".to_owned()];
    lines.extend(commands::<Night>().iter().map(explained));
    lines.push("/codex [--model M] [--effort E] [--background] <prompt> asks Codex once.".to_owned());
    lines.push(String::new());
    if !is_whole {
        lines.push("/nightshift help all explains the rest:".to_owned());
    }
    for (heading, commands) in groups {
        if is_whole {
            lines.push(format!("{heading}:"));
            lines.extend(commands.iter().map(explained));
        } else {
            let names: Vec<_> = commands.iter().map(Command::get_name).collect();
            let row = format!("{heading:<width$}{}", names.join(" "), width = INDENT.len());
            lines.push(textwrap::fill(&row, textwrap::Options::new(WIDTH).subsequent_indent(INDENT)));
        }
    }
    lines.join("\n")
}

fn commands<Group: Subcommand>() -> Vec<Command> {
    let group = Group::augment_subcommands(Command::new(""));
    group.get_subcommands().filter(|command| !command.is_hide_set()).cloned().collect()
}

fn explained(command: &Command) -> String {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    format!("  {:<8} {about}", command.get_name())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_help_names_every_command_within_a_small_screen() {
        assert!(help(false).lines().count() <= 16);
        for text in [help(false), help(true)] {
            assert!(text.lines().all(|line| line.len() <= WIDTH && !line.ends_with(' ')), "{text}");
            let root = crate::features::grammar::Command::command();
            for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
                assert!(text.split_whitespace().any(|word| word == command.get_name()), "{}", command.get_name());
            }
        }
    }
}
