//! Where a script's exit status comes from.

use tree_sitter::Node;

use crate::script::{MAX_NESTING, Script, children, parse};

#[derive(Default)]
pub struct Ending {
    /// Its last program, such as `grep` or `git diff`.
    pub program: String,
    /// An earlier part could have failed without a trace in the status.
    pub hides_failures: bool,
    /// A failure could be that of an earlier part.
    pub may_be_earlier: bool,
}

impl Ending {
    pub fn of(text: &str) -> Self {
        let mut ending = Self::default();
        ending.follow(text, 0);
        ending
    }

    fn follow(&mut self, text: &str, nesting: usize) {
        let Some(tree) = parse(text).filter(|_| nesting <= MAX_NESTING) else { return };
        let mut node = tree.root_node();
        while node.kind() != "command" {
            let parts: Vec<_> =
                children(node).into_iter().filter(|it| it.is_named() && it.kind() != "comment").collect();
            let Some((last, earlier)) = parts.split_last() else { return };
            let is_setup =
                |part: &Node| ["cd ", "set ", "export "].iter().any(|word| text[part.byte_range()].starts_with(word));
            let follows_work = !earlier.iter().all(is_setup);
            match node.kind() {
                "list" if children(node).iter().any(|it| it.kind() == "&&") => self.may_be_earlier |= follows_work,
                "list" => self.hides_failures |= follows_work,
                "pipeline" if text.contains("pipefail") => self.may_be_earlier = true,
                "pipeline" => self.hides_failures = true,
                "program" | "subshell" | "compound_statement" if text.contains("set -e") => {
                    self.may_be_earlier |= follows_work;
                }
                "program" | "subshell" | "compound_statement" => self.hides_failures |= follows_work,
                "redirected_statement" => {}
                "test_command" => {
                    self.program = "[".into();
                    return;
                }
                _ => return,
            }
            node = node.child_by_field_name("body").unwrap_or(*last);
        }
        let Some(command) = Script::read(&text[node.byte_range()]).commands.into_iter().next() else { return };
        let words: Vec<_> = command.bare().into_iter().map(|word| word.text).collect();
        let name_length = if words.first().is_some_and(|word| word == "git") { 2 } else { 1 };
        self.program = words.into_iter().take(name_length).collect::<Vec<_>>().join(" ");
        if let Some(inner) = &command.inner_script() {
            self.follow(inner, nesting + 1);
        }
    }
}
