//! `nightshift completions`: a script that completes the commands in a shell.

use clap::{Command, CommandFactory};
use clap_complete::Shell;

pub(crate) fn script<T: CommandFactory>(shell: Shell) -> String {
    // Leaked, since clap takes only names that last. The program ends once this is printed.
    let all: &Command = Box::leak(Box::new(T::command()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut for_people(all), all.get_name(), &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// `command` without what its help leaves out, which the generator would offer too.
fn for_people(command: &'static Command) -> Command {
    Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .version(clap::builder::Resettable::from(command.get_version().map(Into::into)))
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set()))
        .subcommands(command.get_subcommands().filter(|inner| !inner.is_hide_set()).map(for_people))
}
