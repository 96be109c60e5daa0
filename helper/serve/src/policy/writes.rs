//! Which paths a call is seen to write, and whether those are all.

use std::path::{Component, Path, PathBuf};

use handoff::tools::{command_of, edited_file, path_of};
use serde_json::Value;
use shell::{Script, Target, Targets};

/// More than this many are not listed.
const MAX_NAMED: usize = 32;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Writes {
    /// Real paths. A link is named both as itself and as its target.
    pub named: Vec<PathBuf>,
    pub is_all: bool,
}

impl Writes {
    /// `folder` is where the shell stands.
    pub(crate) fn of(tool: &str, input: &Value, folder: &Path) -> Self {
        if let Some(command) = command_of(tool, input) {
            return Self::of_script(&Script::read(command), folder);
        }
        let edited = edited_file(tool, input);
        // What an MCP server does with a path is not known.
        let file = edited.or(path_of(input).filter(|_| tool.starts_with("mcp__")));
        Self { named: file.iter().map(|file| real(&folder.join(file))).collect(), is_all: edited.is_some() }
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.is_all && self.named.is_empty()
    }

    fn of_script(script: &Script, folder: &Path) -> Self {
        let targets = Targets::of(script);
        let mut is_all = targets.is_all;
        let mut folders = vec![folder.to_owned()];
        for place in &targets.folders {
            if folders.len() >= MAX_NAMED {
                is_all = false;
                break;
            }
            folders.extend(folders.clone().iter().map(|folder| folder.join(place)));
        }
        let names: Vec<_> = targets.paths.iter().map(without_wildcard).collect();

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

/// The folder that a wildcard stands in.
fn without_wildcard(target: &Target) -> PathBuf {
    let is_plain =
        |part: &Component| !target.has_wildcard || !part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
    Path::new(&target.path).components().take_while(is_plain).collect()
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
