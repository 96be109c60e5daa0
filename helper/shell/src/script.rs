//! Which commands are in a script, and with which words.

use tree_sitter::{Node, Parser};

/// A longer script could not be started, since the system takes no longer argument.
const MAX_SCRIPT: usize = 1 << 20;
/// How many `bash -c` within each other are read.
pub(crate) const MAX_NESTING: usize = 4;
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh"];
/// Programs that run the rest of their words as a command, and their options that take a value.
const RUNNERS: &[(&str, &[&str])] = &[
    ("builtin", &[]),
    ("command", &[]),
    ("env", &["-u", "-C"]),
    ("exec", &["-a"]),
    ("nice", &["-n"]),
    ("nohup", &[]),
    ("npx", &["-p"]),
    ("setsid", &[]),
    ("stdbuf", &["-i", "-o", "-e"]),
    ("sudo", &["-u", "-g"]),
    ("time", &["-f", "-o"]),
    ("timeout", &["-s", "-k"]),
    ("xargs", &["-I", "-n", "-P", "-L", "-d", "-a"]),
];
/// Git's own options that take the next word as their value.
const GIT_OPTIONS: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Literal,
    /// It has a wildcard, and is literal otherwise.
    Glob,
    /// Its value is known only when the command runs.
    Computed,
}

#[derive(Clone, Debug)]
pub struct Word {
    /// Without its quotes. A computed part stands as it was written.
    pub text: String,
    pub written: String,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub words: Vec<Word>,
    /// It is inside the text that another command hands to a shell.
    pub is_nested: bool,
}

#[derive(Debug, Default)]
pub struct Script {
    /// In the order in which they are written, the nested ones last.
    pub commands: Vec<Command>,
    /// The files that its redirections write, as written.
    pub written_files: Vec<String>,
    /// Whether it is only a chain or a pipe of commands, with no variable set, no file redirected and nothing left running.
    pub is_plain: bool,
    /// Whether it leaves a part running with `&`.
    pub has_background: bool,
    /// Whether all of it was understood.
    pub is_whole: bool,
}

impl Script {
    pub fn read(text: &str) -> Self {
        let mut script = Self { is_plain: true, is_whole: true, ..Self::default() };
        script.add(text, 0);
        script.is_plain &= script.is_whole;
        script
    }

    fn add(&mut self, text: &str, nesting: usize) {
        let Some(tree) = parse(text).filter(|_| nesting <= MAX_NESTING) else {
            self.is_whole = false;
            return;
        };
        self.is_whole &= !tree.root_node().has_error();
        let first = self.commands.len();
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            if quoted_document(node, text).is_none() {
                self.take(node, text, nesting > 0);
                nodes.extend(children(node).into_iter().rev());
            }
        }
        let inner: Vec<_> = self.commands[first..].iter().filter_map(Command::inner_script).collect();
        for inner in &inner {
            self.add(inner, nesting + 1);
        }
    }

    fn take(&mut self, node: Node, text: &str, is_nested: bool) {
        match node.kind() {
            "command" => {
                let name = node.child_by_field_name("name").and_then(|name| name.child(0));
                let words = name.into_iter().chain(fields(node, "argument")).map(|node| word(node, text));
                let command = Command { words: words.collect(), is_nested };
                let found = command.run_by_find();
                self.commands.extend([command].into_iter().chain(found));
            }
            "file_redirect" => {
                let targets = fields(node, "destination");
                let is_stream = |target: &Node| target.kind() == "number" || &text[target.byte_range()] == "/dev/null";
                self.is_plain &= targets.len() == 1 && targets.iter().all(is_stream);
                let writes = children(node).iter().any(|child| child.kind().contains('>'));
                let file = targets.first().filter(|target| writes && !is_stream(target));
                self.written_files.extend(file.map(|file| text[file.byte_range()].to_owned()));
            }
            "heredoc_redirect" => {
                self.is_plain &= document(node, text).is_some() && fields(node, "argument").is_empty();
            }
            "program" | "list" | "pipeline" | "redirected_statement" | "herestring_redirect" | "comment" => {}
            "command_name" | "word" | "number" | "concatenation" | "string" | "string_content" | "raw_string" => {}
            "file_descriptor" | "heredoc_start" | "heredoc_body" | "heredoc_content" | "heredoc_end" => {}
            "&" => {
                self.is_plain = false;
                self.has_background = true;
            }
            _ => self.is_plain &= !node.is_named(),
        }
    }
}

impl Command {
    /// The command that does the work: without `env`, `timeout` and the like, its program's folder, or Git's own options.
    pub fn bare(&self) -> Vec<Word> {
        let mut words = self.words.as_slice();
        while let Some((_, options)) = RUNNERS.iter().find(|(name, _)| Some(*name) == words.first().map(Word::name)) {
            let is_operand = |text: &str| text.contains('=') || text.starts_with(|c: char| c.is_ascii_digit());
            words = after_options(&words[1..], options, is_operand);
        }
        let Some((program, rest)) = words.split_first() else { return Vec::new() };
        let name = program.name().to_owned();
        let rest = if name == "git" { after_options(rest, GIT_OPTIONS, |_| false) } else { rest };
        let written = if program.kind == Kind::Literal { shlex::try_quote(&name).ok() } else { None };
        let written = written.map_or_else(|| program.written.clone(), Into::into);
        [Word { text: name, written, kind: program.kind }].into_iter().chain(rest.iter().cloned()).collect()
    }

    /// The text that it hands to a shell, if it does.
    pub(crate) fn inner_script(&self) -> Option<String> {
        let words = self.bare();
        let (program, rest) = words.split_first()?;
        if program.text == "eval" {
            return Some(rest.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "));
        }
        let takes_script =
            |word: &Word| !word.text.starts_with("--") && word.text.starts_with('-') && word.text.contains('c');
        let option = rest.iter().position(takes_script).filter(|_| SHELLS.contains(&&*program.text))?;
        rest[option..].iter().find(|word| !word.text.starts_with('-')).map(|word| word.text.clone())
    }

    fn run_by_find(&self) -> Option<Self> {
        let option = self.words.iter().position(|word| matches!(&*word.text, "-exec" | "-execdir"))?;
        let words = self.words[option + 1..].iter().take_while(|word| !matches!(&*word.text, ";" | "+"));
        (self.words[0].name() == "find").then(|| Self { words: words.cloned().collect(), is_nested: true })
    }
}

impl Word {
    fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }
}

/// `words` as one command, each as it was written.
pub fn written(words: &[Word]) -> String {
    words.iter().map(|word| word.written.as_str()).collect::<Vec<_>>().join(" ")
}

/// Whether the shell takes `range` of `script` character for character: it is in single quotes or a quoted document.
pub fn is_verbatim(script: &str, range: std::ops::Range<usize>) -> bool {
    let Some(tree) = parse(script) else { return false };
    let innermost = tree.root_node().descendant_for_byte_range(range.start, range.end);
    std::iter::successors(innermost, Node::parent).take(2).any(|node| match node.kind() {
        "raw_string" => true,
        "heredoc_body" => node.parent().is_some_and(|redirect| has_quoted_marker(redirect, script)),
        _ => false,
    })
}

pub(crate) fn parse(text: &str) -> Option<tree_sitter::Tree> {
    let mut parser = Parser::new();
    let language = tree_sitter_bash::LANGUAGE.into();
    parser.set_language(&language).inspect_err(|error| tracing::error!(%error, "Bash's grammar does not load")).ok()?;
    (text.len() <= MAX_SCRIPT).then(|| parser.parse(text, None))?
}

fn after_options<'a>(mut words: &'a [Word], with_value: &[&str], is_operand: impl Fn(&str) -> bool) -> &'a [Word] {
    while let Some(word) = words.first().filter(|word| word.text.starts_with('-') || is_operand(&word.text)) {
        words = words.get(if with_value.contains(&&*word.text) { 2 } else { 1 }..).unwrap_or_default();
    }
    words
}

fn word(node: Node, script: &str) -> Word {
    let pieces = if node.kind() == "concatenation" { children(node) } else { vec![node] };
    let mut word = Word { text: String::new(), written: script[node.byte_range()].to_owned(), kind: Kind::Literal };
    for piece in pieces {
        let written = &script[piece.byte_range()];
        let unquoted = || shlex::split(written).map(|words| words.concat());
        let inside: Vec<_> = children(piece).into_iter().filter(Node::is_named).collect();
        let (text, kind) = match (piece.kind(), inside.as_slice()) {
            ("word", _) if written.contains(['{', '$', '`']) || written.starts_with('~') => (None, Kind::Computed),
            ("word", _) if written.contains(['*', '?', '[']) => (unquoted(), Kind::Glob),
            ("word" | "number" | "raw_string", []) => (unquoted(), Kind::Literal),
            ("string", _) if inside.iter().all(|part| part.kind() == "string_content") => (unquoted(), Kind::Literal),
            ("string", [only]) if quoted_document(*only, script).is_some() => {
                (quoted_document(*only, script).map(str::to_owned), Kind::Literal)
            }
            ("string", _) => {
                (written.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map(Into::into), Kind::Computed)
            }
            _ => (None, Kind::Computed),
        };
        word.kind = word.kind.max(if text.is_some() { kind } else { Kind::Computed });
        word.text += text.as_deref().unwrap_or(written);
    }
    word
}

/// The text of `"$(cat <<'EOF' … EOF)"`, which is how models write a long argument.
fn quoted_document<'a>(node: Node, script: &'a str) -> Option<&'a str> {
    let is_in_quotes = node.kind() == "command_substitution" && node.parent()?.kind() == "string";
    let statement = node.named_child(0).filter(|_| is_in_quotes && node.named_child_count() == 1)?;
    let [command, redirect] = children(statement)[..] else { return None };
    let is_alone = children(redirect).iter().all(|part| !part.is_named() || part.kind().starts_with("heredoc_"));
    (&script[command.byte_range()] == "cat" && is_alone).then(|| document(redirect, script))?
}

/// The body of a here-document in which the shell expands nothing.
fn document<'a>(redirect: Node, script: &'a str) -> Option<&'a str> {
    let part =
        |kind| children(redirect).into_iter().find(|part| part.kind() == kind).map(|it| &script[it.byte_range()]);
    let body = part("heredoc_body")?;
    let end = part("heredoc_end")?;
    let is_inert = has_quoted_marker(redirect, script) || !body.contains(['$', '`', '\\']);
    // The grammar and the shell must agree on where it ends.
    (is_inert && body.lines().all(|line| line.trim() != end.trim())).then_some(body)
}

fn has_quoted_marker(redirect: Node, script: &str) -> bool {
    let is_quoted =
        |part: &Node| part.kind() == "heredoc_start" && script[part.byte_range()].contains(['\'', '"', '\\']);
    children(redirect).iter().any(is_quoted)
}

pub(crate) fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

fn fields<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bare(text: &str) -> Vec<String> {
        Script::read(text).commands.iter().map(|command| written(&command.bare())).collect()
    }

    #[test]
    fn a_command_is_found_wherever_it_stands_and_however_it_is_started() {
        for text in [
            "make | rm -r 'a b'",
            "for f in 1; do /bin/rm -r 'a b'; done",
            "echo \"$(env -u X A=1 timeout -s KILL 5 \\rm -r 'a b')\"",
            "bash -lc \"make && rm -r 'a b'\"",
            "eval \"sh -c \\\"rm -r 'a b'\\\"\"",
            "find . -exec rm -r 'a b' \\;",
            "cat <<EOF && xargs -n 1 rm -r 'a b'\ntext\nEOF",
        ] {
            assert!(bare(text).contains(&"rm -r 'a b'".to_owned()), "{text}: {:?}", bare(text));
        }
        assert_eq!(bare("\"git\" -C a -c b=c --no-pager push -f"), ["git push -f"]);
    }

    #[test]
    fn text_that_is_only_quoted_is_no_command() {
        assert_eq!(bare("cat > a.sh <<'EOF'\nrm -r $(pwd)\nEOF"), ["cat"]);
        assert_eq!(Script::read("a 2>&1 > one; b >> 'two' < in 2> /dev/null").written_files, ["one", "'two'"]);
    }

    #[test]
    fn no_script_is_too_deep_or_too_broken_to_be_read() {
        for text in ["$(".repeat(20_000), "eval ".repeat(200) + "x", "echo 'a".into(), "env".into(), "a <<E".into()] {
            for command in &Script::read(&text).commands {
                drop(command.bare());
            }
        }
        assert!(!Script::read(&("eval ".repeat(200) + "x")).is_whole);
    }
}
