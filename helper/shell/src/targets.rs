//! The paths that a script is seen to write, as it names them.

use crate::script::{Kind, Script, Word};

/// These write no file, whatever their options.
const READERS: &str = "[ : basename cat cmp cut date df diff dirname du echo exit false grep head ls printf pwd realpath \
    seq sleep stat tail test tr true wait wc which";
/// These write nothing but their operands.
const WRITERS: &[&str] = &["chmod", "mkdir", "mv", "rm", "rmdir", "tee", "touch", "truncate", "unlink"];

#[derive(Debug, Default)]
pub struct Targets {
    pub paths: Vec<Target>,
    /// The folders that it changes to, in order. A relative path may start at any of them.
    pub folders: Vec<String>,
    /// It writes nothing else.
    pub is_all: bool,
}

#[derive(Debug)]
pub struct Target {
    pub path: String,
    pub has_wildcard: bool,
    /// No `cd` can have come before it.
    pub is_from_start: bool,
}

impl Targets {
    pub fn of(script: &Script) -> Self {
        let mut targets = Self { is_all: script.is_whole && !script.has_background, ..Self::default() };
        let mut is_from_start = true;
        for command in &script.commands {
            let Some((program, arguments)) = command.words.split_first() else { continue };
            is_from_start &= program.text != "cd";
            targets.add_command(&program.text, arguments, is_from_start);
        }
        for file in &script.written_files {
            targets.add_redirection(file, is_from_start);
        }
        targets
    }

    fn add_command(&mut self, program: &str, arguments: &[Word], is_from_start: bool) {
        let words = arguments.iter().filter(|word| !word.text.is_empty());
        let (options, operands): (Vec<&Word>, Vec<&Word>) = words.partition(|word| word.text.starts_with('-'));
        let written = match (program, operands.as_slice()) {
            _ if READERS.split_whitespace().any(|reader| reader == program) => return,
            ("cd", [place]) if place.kind == Kind::Literal => {
                self.folders.push(place.text.clone());
                return;
            }
            _ if WRITERS.contains(&program) => &operands[..],
            ("cp", [.., _]) => &operands[operands.len() - 1..],
            ("sed" | "perl", [_, files @ ..]) if options.iter().any(|option| option.text.contains('i')) => {
                self.is_all = false;
                files
            }
            _ => {
                self.is_all = false;
                return;
            }
        };
        // Another option may hold a path, or ask for a backup beside one.
        self.is_all &= options.iter().all(|option| option.kind == Kind::Literal && is_plain_option(&option.text));
        for word in written {
            if word.kind == Kind::Computed {
                self.is_all = false;
            } else {
                self.paths.push(Target {
                    path: word.text.clone(),
                    has_wildcard: word.kind == Kind::Glob,
                    is_from_start,
                });
            }
        }
    }

    fn add_redirection(&mut self, file: &str, is_from_start: bool) {
        let Some(words) = shlex::split(file).filter(|_| !file.contains(['$', '`', '~', '*', '?', '[', '{'])) else {
            self.is_all = false;
            return;
        };
        for path in words {
            self.paths.push(Target { path, has_wildcard: false, is_from_start });
        }
    }
}

fn is_plain_option(option: &str) -> bool {
    matches!(option, "--" | "--force" | "--recursive" | "--parents")
        || option[1..].chars().all(|c| "adfnpRrsvx".contains(c))
}
