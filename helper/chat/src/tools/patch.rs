//! Reads a patch, in whichever of its three ways Codex has given it.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use handoff::text::line;
use standin::FileEdit;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

#[derive(Debug, PartialEq)]
pub struct FilePatch {
    pub path: PathBuf,
    pub change: Change,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Add(String),
    Delete,
    Update { hunks: Vec<Hunk>, moved_to: Option<PathBuf> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Hunk {
    /// Lines that come somewhere before it, such as the heads of its class and its function.
    pub after: Vec<String>,
    /// The index of its first line, where the patch gives numbers.
    pub at: Option<usize>,
    pub ends_file: bool,
    /// Each with its mark: a space, `-` or `+`.
    pub lines: Vec<(char, String)>,
}

impl Change {
    /// All that the model has written in it.
    pub fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Add(content) => vec![content],
            Self::Delete => Vec::new(),
            Self::Update { hunks, .. } => hunks
                .iter_mut()
                .flat_map(|hunk| hunk.after.iter_mut().chain(hunk.lines.iter_mut().map(|(_, text)| text)))
                .collect(),
        }
    }
}

impl Hunk {
    fn add(&mut self, text: &str) -> anyhow::Result<()> {
        let mark = text.chars().next().unwrap_or(' ');
        ensure!(
            " -+".contains(mark),
            "A line of a hunk starts with a space, - or +. This does not: {}",
            line(text, 200)
        );
        self.lines.push((mark, text.get(1..).unwrap_or_default().to_owned()));
        Ok(())
    }
}

/// A patch in Codex's own format. Its paths start at `folder`.
pub fn read(text: &str, folder: &Path) -> anyhow::Result<Vec<FilePatch>> {
    let inside = text.trim().strip_prefix(BEGIN).and_then(|rest| rest.strip_suffix(END));
    let inside = inside.with_context(|| format!("A patch starts with `{BEGIN}` and ends with `{END}`."))?;
    let mut files: Vec<FilePatch> = Vec::new();
    for text in inside.lines().skip(1) {
        let named = |verb: &str| Some(folder.join(text.strip_prefix("*** ")?.strip_prefix(verb)?.trim()));
        let opened = named("Add File:").map(|path| (path, Change::Add(String::new())));
        let opened = opened.or(named("Delete File:").map(|path| (path, Change::Delete)));
        let opened =
            opened.or(named("Update File:").map(|path| (path, Change::Update { hunks: Vec::new(), moved_to: None })));
        match (opened, files.last_mut().map(|file| &mut file.change)) {
            (Some((path, change)), _) => files.push(FilePatch { path, change }),
            (None, Some(Change::Update { moved_to, .. })) if named("Move to:").is_some() => {
                *moved_to = named("Move to:")
            }
            (None, Some(Change::Update { hunks, .. })) => {
                let heading = text.strip_prefix("@@").map(str::trim);
                if hunks.last().is_none_or(|last| heading.is_some() && !last.lines.is_empty()) {
                    hunks.push(Hunk::default());
                }
                let hunk = hunks.last_mut().context("no hunk")?;
                match heading {
                    Some(heading) => hunk.after.extend((!heading.is_empty()).then(|| heading.to_owned())),
                    None if text.trim() == "*** End of File" => hunk.ends_file = true,
                    None if text.is_empty() && hunk.ends_file => {}
                    None => hunk.add(text)?,
                }
            }
            (None, Some(Change::Add(content))) if text.starts_with('+') => *content += &format!("{}\n", &text[1..]),
            (None, _) if text.trim().is_empty() => {}
            (None, _) => bail!("This line of the patch is not understood: {}", line(text, 200)),
        }
    }
    ensure!(!files.is_empty(), "The patch names no file.");
    Ok(files)
}

/// The patch in a shell command that calls `apply_patch`, if it is such a command.
pub fn in_command(command: &str, folder: &Path) -> Option<anyhow::Result<Vec<FilePatch>>> {
    let (before, _) = command.split_once(BEGIN)?;
    let (cd, call) = before.rsplit_once("&&").unwrap_or(("", before));
    let quoting =
        call.trim_start().strip_prefix("apply_patch").or(call.trim_start().strip_prefix("applypatch"))?.trim();
    let read_it = || {
        let folder = match shlex::split(cd).as_deref() {
            Some([]) => folder.to_owned(),
            Some([cd, place]) if cd == "cd" => folder.join(place),
            _ => bail!("Give apply_patch a command of its own."),
        };
        if !quoting.starts_with("<<") {
            let words = shlex::split(&command[before.len() - call.len()..]).unwrap_or_default();
            let [_, patch] = words.as_slice() else { bail!("Give apply_patch a command of its own.") };
            return read(patch, &folder);
        }
        let end = command.rfind(END).map_or(command.len(), |at| at + END.len()).max(before.len());
        ensure!(command[end..].split_whitespace().count() <= 1, "Give apply_patch a command of its own.");
        read(&command[before.len()..end], &folder)
    };
    Some(read_it())
}

/// The patch that Codex's built-in tool asks to apply, which comes as unified hunks.
pub fn from_edits(edits: &[FileEdit]) -> anyhow::Result<Vec<FilePatch>> {
    let (mut files, mut edits) = (Vec::new(), edits.iter().peekable());
    while let Some(edit) = edits.next() {
        // A rename comes as a deletion with no lines, and an addition.
        let is_moved =
            edit.kind == "delete" && edit.diff.is_empty() && edit.path.metadata().is_ok_and(|file| file.len() > 0);
        let change = match (&*edit.kind, edits.next_if(|next| is_moved && next.kind == "add")) {
            (_, Some(moved)) => Change::Update { hunks: unified(&moved.diff)?, moved_to: Some(moved.path.clone()) },
            ("add", _) => {
                Change::Add(edit.diff.split_inclusive('\n').filter_map(|text| text.strip_prefix('+')).collect())
            }
            ("delete", _) => Change::Delete,
            _ => Change::Update { hunks: unified(&edit.diff)?, moved_to: None },
        };
        files.push(FilePatch { path: edit.path.clone(), change });
    }
    Ok(files)
}

fn unified(diff: &str) -> anyhow::Result<Vec<Hunk>> {
    let mut hunks: Vec<Hunk> = Vec::new();
    for text in diff.lines().filter(|text| text.starts_with([' ', '-', '+', '@'])) {
        let first = text.strip_prefix("@@ -").and_then(|rest| rest.split([',', ' ']).next()?.parse::<usize>().ok());
        match (first, hunks.last_mut()) {
            (Some(first), _) => hunks.push(Hunk { at: Some(first.saturating_sub(1)), ..Hunk::default() }),
            (None, Some(hunk)) => hunk.add(text)?,
            (None, None) => {}
        }
    }
    Ok(hunks)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = "*** Begin Patch\n*** Add File: a\n+it's\n*** End Patch";

    #[test]
    fn a_patch_reads_alike_however_the_shell_is_given_it() {
        let expected = |path: &str| vec![FilePatch { path: path.into(), change: Change::Add("it's\n".into()) }];
        let found = |command: String| in_command(&command, Path::new("/p")).unwrap().unwrap();
        assert_eq!(found(format!("apply_patch <<'EOF'\n{PATCH}\nEOF\n")), expected("/p/a"));
        assert_eq!(found(format!("cd 'a b' && applypatch <<X\n{PATCH}\nX")), expected("/p/a b/a"));
        assert_eq!(found(format!("apply_patch {}", shlex::try_quote(PATCH).unwrap())), expected("/p/a"));
    }

    #[test]
    fn a_command_beside_a_patch_is_not_dropped_in_silence() {
        for command in [format!("make && apply_patch <<X\n{PATCH}\nX"), format!("apply_patch <<X\n{PATCH}\nX\nmake")] {
            assert!(in_command(&command, Path::new("/")).unwrap().is_err());
        }
        assert!(in_command(&format!("cat > notes <<X\n{PATCH}\nX"), Path::new("/")).is_none());
    }
}
