//! Which paths a call is seen to write, and whether those are all.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::shell::{Kind, Script, Word};

/// More than this many are not listed.
const MAX_NAMED: usize = 32;
/// These write no file, whatever their options.
const READERS: &str = "[ : basename cat cmp cut date df diff dirname du echo exit false grep head ls printf pwd realpath \
    seq sleep stat tail test tr true wait wc which";
/// These write nothing but their operands.
const WRITERS: &[&str] = &["chmod", "mkdir", "mv", "rm", "rmdir", "tee", "touch", "truncate", "unlink"];

/// These change no file, so they need no checkpoint.
const READING: &[&str] = &[
    "Read",
    "Glob",
    "Grep",
    "ToolSearch",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
    "AskUserQuestion",
    "StructuredOutput",
];

#[derive(Debug, Default, PartialEq)]
pub struct Writes {
    /// Real paths. A link is named both as itself and as its target.
    pub named: Vec<PathBuf>,
    pub is_all: bool,
}

impl Writes {
    /// `folder` is where the shell stands.
    pub fn of(tool: &str, input: &Value, folder: &Path) -> Self {
        if let Some(command) = command_of(tool, input) {
            return Self::of_script(&Script::read(command), folder);
        }
        let edited = edited_file(tool, input);
        // What an MCP server does with a path is not known.
        let file = edited.or(path_of(input).filter(|_| tool.starts_with("mcp__")));
        Self { named: file.iter().map(|file| real(&folder.join(file))).collect(), is_all: edited.is_some() }
    }

    pub fn is_nothing(&self) -> bool {
        self.is_all && self.named.is_empty()
    }

    fn of_script(script: &Script, folder: &Path) -> Self {
        let mut is_all = script.is_whole && !script.has_background;
        let mut folders = vec![folder.to_owned()];
        let mut names = Vec::new();
        for command in &script.commands {
            let Some((program, rest)) = command.words.split_first() else { continue };
            let (options, operands): (Vec<&Word>, Vec<&Word>) =
                rest.iter().partition(|word| word.text.starts_with('-'));
            // Such an option may hold a path, or ask for a backup beside one.
            let are_plain = options.iter().all(|option| option.kind == Kind::Literal && is_plain_option(&option.text));
            let written = match (&*program.text, operands.as_slice()) {
                (program, _) if READERS.split_whitespace().any(|reader| reader == program) => continue,
                ("cd", [place]) if place.kind == Kind::Literal && folders.len() < MAX_NAMED => {
                    folders.extend(folders.clone().iter().map(|folder| folder.join(&place.text)));
                    continue;
                }
                (program, _) if WRITERS.contains(&program) => &operands[..],
                ("cp", [.., _]) => &operands[operands.len() - 1..],
                ("sed" | "perl", [_, files @ ..]) if options.iter().any(|it| it.text.contains('i')) => {
                    is_all = false;
                    files
                }
                _ => {
                    is_all = false;
                    continue;
                }
            };
            is_all &= are_plain && written.iter().all(|word| word.kind != Kind::Computed);
            names.extend(written.iter().filter(|word| word.kind != Kind::Computed).map(|word| without_wildcard(word)));
        }
        for file in &script.written_files {
            match shlex::split(file).filter(|_| !file.contains(['$', '`', '~', '*', '?', '[', '{'])) {
                Some(words) => names.extend(words.into_iter().map(PathBuf::from)),
                None => is_all = false,
            }
        }

        let mut named = Vec::new();
        for path in folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))) {
            let itself = path.parent().zip(path.file_name()).map(|(folder, name)| real(folder).join(name));
            named.extend(itself.into_iter().chain([real(&path)]).filter(|path| !path.starts_with("/dev")));
        }
        named.sort();
        named.dedup();
        is_all &= named.len() <= MAX_NAMED;
        named.truncate(MAX_NAMED);
        Self { named, is_all }
    }
}

pub fn may_write(tool: &str) -> bool {
    !READING.contains(&tool)
}

/// The file or folder that one of the host's file tools is to work on.
pub fn path_of(input: &Value) -> Option<&str> {
    ["file_path", "path"].iter().find_map(|key| input[key].as_str())
}

pub fn command_of<'v>(tool: &str, input: &'v Value) -> Option<&'v str> {
    input["command"].as_str().filter(|_| matches!(tool, "Bash" | "Monitor"))
}

pub fn edited_file<'v>(tool: &str, input: &'v Value) -> Option<&'v str> {
    let file = input["file_path"].as_str().or(input["notebook_path"].as_str());
    file.filter(|_| matches!(tool, "Edit" | "Write" | "NotebookEdit"))
}

fn is_plain_option(option: &str) -> bool {
    matches!(option, "--" | "--force" | "--recursive" | "--parents")
        || option[1..].chars().all(|c| "adfnpRrsvx".contains(c))
}

/// The folder that a wildcard stands in.
fn without_wildcard(word: &Word) -> PathBuf {
    let is_plain =
        |part: &Component| word.kind != Kind::Glob || !part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
    Path::new(&word.text).components().take_while(is_plain).collect()
}

/// `path` with its links followed, and with no `..` in the part that does not exist yet.
fn real(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in sandbox::resolved(path).components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
    }
    real
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_commands_show_all_that_they_write() {
        for (command, named, is_all) in [
            ("sleep 5; ls -la | grep x 2> /dev/null", &[][..], true),
            ("while [ ! -f go ]; do sleep 1; done; echo $HOME > 'a b'", &["/p/a b"], true),
            ("rm -rf data logs/*.txt && cp -r a b", &["/p/b", "/p/data", "/p/logs"], true),
            ("cd d && touch ../x", &["/p/x", "/x"], true),
            ("sed -i s/a/b/ f && make", &["/p/f"], false),
            ("cp -t out a", &["/p/a"], false),
            ("rm \"$f\"", &[], false),
            ("ls | xargs rm", &[], false),
            ("echo \"$(./gen)\" > ~/x", &[], false),
            ("./rm a", &[], false),
            ("touch a &", &["/p/a"], false),
        ] {
            let expected = Writes { named: named.iter().map(PathBuf::from).collect(), is_all };
            assert_eq!(Writes::of_script(&Script::read(command), Path::new("/p")), expected, "{command}");
        }
    }
}
