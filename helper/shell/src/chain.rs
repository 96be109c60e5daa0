//! A script as the commands that the shell runs one after another.

use std::ops::Range;

use tree_sitter::Node;

use crate::script::{Script, children, parse};

/// These decide whether later commands run at all.
const STEERING: &str = "exec exit return set trap";
/// These leave something in the shell for later commands. The last few are functions in many a profile.
const SETTING_UP: &str = ". alias eval popd pushd read shopt source ulimit umask wait conda deactivate nvm workon";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joint {
    Then,
    IfPassed,
    IfFailed,
}

/// What a link does to the links after it, other than through files and the shell's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bearing {
    None,
    SetsUp,
    Steers,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// How it hangs on the one before it.
    pub joint: Joint,
    pub text: String,
}

impl Joint {
    pub fn written(self) -> &'static str {
        match self {
            Self::Then => "\n",
            Self::IfPassed => " && ",
            Self::IfFailed => " || ",
        }
    }
}

/// Nothing if the script is not understood, or leaves a part running.
pub fn links(script: &str) -> Option<Vec<Link>> {
    let tree = parse(script).filter(|tree| !tree.root_node().has_error())?;
    let mut links = Vec::new();
    for statement in children(tree.root_node()) {
        match statement.kind() {
            "&" => return None,
            ";" | "comment" => continue,
            _ => {}
        }
        let mut joint = Joint::Then;
        let mut start = statement.start_byte();
        for (next, place) in joints_in(statement) {
            links.push(Link { joint, text: script[start..place.start].trim().to_owned() });
            joint = next;
            start = place.end;
        }
        links.push(Link { joint, text: script[start..statement.end_byte()].trim().to_owned() });
    }
    links.iter().all(|link| Script::read(&link.text).is_whole).then_some(links)
}

/// The grammar takes a redirection or a pipe at the end of a list for one of the whole list.
fn joints_in(statement: Node) -> Vec<(Joint, Range<usize>)> {
    let mut joints = Vec::new();
    let mut nodes = vec![statement];
    while let Some(node) = nodes.pop() {
        match node.kind() {
            "&&" => joints.push((Joint::IfPassed, node.byte_range())),
            "||" => joints.push((Joint::IfFailed, node.byte_range())),
            "list" | "pipeline" | "redirected_statement" => nodes.extend(children(node).into_iter().rev()),
            _ => {}
        }
    }
    joints
}

impl Link {
    pub fn bearing(&self) -> Bearing {
        let script = Script::read(&self.text);
        let programs: Vec<_> =
            script.commands.iter().filter(|it| !it.is_nested).filter_map(|it| it.words.first()).collect();
        let runs = |names: &str| programs.iter().any(|program| names.split(' ').any(|name| name == program.text));
        if runs(STEERING) || script.has_background {
            Bearing::Steers
        } else if runs(SETTING_UP) || self.defines_something() {
            Bearing::SetsUp
        } else {
            Bearing::None
        }
    }

    fn defines_something(&self) -> bool {
        let Some(tree) = parse(&self.text) else { return true };
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            match node.kind() {
                "variable_assignment" | "declaration_command" | "unset_command" | "function_definition" => return true,
                "command" | "subshell" => {}
                _ => nodes.extend(children(node)),
            }
        }
        false
    }
}

/// `command`, to be run in `folder` without moving the shell.
pub fn in_folder(folder: &str, command: &str) -> String {
    format!("(cd {} || exit\n{command}\n)", shlex::try_quote(folder).unwrap_or_default())
}

/// The same as Claude would write it. The shell stays in `folder`.
pub fn after_cd(folder: &str, command: &str) -> String {
    format!("cd {} && {command}", shlex::try_quote(folder).unwrap_or_default())
}

/// The folder and the command that [`in_folder`] has put together.
pub fn out_of_folder(script: &str) -> Option<(String, &str)> {
    let (written, rest) = script.strip_prefix("(cd ")?.split_once(" || exit\n")?;
    let command = rest.strip_suffix("\n)")?;
    let folder = shlex::split(written)?.pop()?;
    (in_folder(&folder, command) == script && Script::read(command).is_whole).then_some((folder, command))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_comes_apart_where_the_shell_would_take_it_apart() {
        for (script, expected) in [
            ("a; b\nc # d", "a\nb\nc"),
            ("a && b > f 2>&1 || c | d", "a && b > f 2>&1 || c | d"),
            ("a 'x; y' && (b; c) && for i in 1; do d; done", "a 'x; y' && (b; c) && for i in 1; do d; done"),
            ("a && b <<'E'\nx; y\nE\nc", "a && b <<'E'\nx; y\nE\nc"),
        ] {
            let links = links(script).unwrap();
            assert_eq!(links.len(), 3, "{links:?}");
            let joined: String = links.iter().map(|link| [link.joint.written(), &link.text].concat()).collect();
            assert_eq!(joined.trim(), expected);
        }
        assert_eq!([links("a & b"), links("a 'b")], [None, None]);
    }

    #[test]
    fn what_outlasts_a_link_is_found() {
        let bearing = |text: &str| Link { joint: Joint::Then, text: text.into() }.bearing();
        assert_eq!(["A=1 make", "(A=1; make)", "sh -c 'exit 1'"].map(bearing), [Bearing::None; 3]);
        assert_eq!(["A=1", "export A", ". venv/activate", "f() { :; }"].map(bearing), [Bearing::SetsUp; 4]);
        assert_eq!(["set -e", "{ echo no; exit 1; }"].map(bearing), [Bearing::Steers; 2]);
    }

    #[test]
    fn only_a_whole_command_in_one_plain_folder_is_taken_out() {
        assert_eq!(out_of_folder(&in_folder("/it's a", "a; b")), Some(("/it's a".into(), "a; b")));
        assert_eq!(out_of_folder("(cd $(rm a) || exit\nb\n)"), None);
        assert_eq!(out_of_folder("(cd a || exit\nb); rm a; (c\n)"), None);
    }
}
