//! The toolbox's tools for files. They need no sandbox, and so no Codex, because they never leave the project.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use checkpoint::Git;
use sandbox::Rules;
use serde::Deserialize;

const MAX_FILE: u64 = 16 << 20;
const MAX_LINES: usize = 2_000;
const MAX_HITS: usize = 200;

#[derive(Deserialize)]
pub(super) struct Read {
    file_path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Grep {
    pattern: String,
    #[serde(default)]
    path: PathBuf,
}

#[derive(Deserialize)]
pub(super) struct Edit {
    file_path: PathBuf,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

#[derive(Deserialize)]
pub(super) struct Write {
    file_path: PathBuf,
    content: String,
}

pub(super) struct Files {
    /// Where the job works, and the user's rules as they hold there.
    pub folder: PathBuf,
    pub rules: Rules,
    /// The same for the project itself, to which a copy has links.
    pub project: PathBuf,
    pub project_rules: Rules,
    pub may_write: bool,
}

impl Files {
    pub(super) fn read(&self, read: &Read) -> anyhow::Result<String> {
        let path = self.readable(&read.file_path)?;
        if path.is_dir() {
            let mut names: Vec<_> =
                path.read_dir()?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
            names.sort();
            names.truncate(MAX_LINES);
            return Ok(names.join("\n"));
        }
        let bytes = content(&path)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        ensure!(!text.contains('\0'), "That file is not text.");
        let skipped = read.offset.unwrap_or(1).saturating_sub(1);
        let lines = text.lines().zip(1..).skip(skipped).take(read.limit.unwrap_or(MAX_LINES));
        Ok(lines.map(|(line, number)| format!("{number}\t{line}\n")).collect())
    }

    pub(super) async fn grep(&self, grep: &Grep) -> anyhow::Result<String> {
        let path = self.readable(&grep.path)?;
        let (folder, name) = match path.parent().zip(path.file_name()) {
            Some((folder, name)) if path.is_file() => (folder, name.to_string_lossy()),
            _ => (&*path, ".".into()),
        };
        let search =
            ["grep", "--no-index", "--exclude-standard", "--no-color", "-nIEz", "-e", &grep.pattern, "--", &name];
        // Git ends with 1 where it finds nothing.
        let found = Git::new(folder).run_allowing(1, &search, &[]).await?;
        let found = String::from_utf8_lossy(&found);
        let hits = found.lines().filter_map(|hit| hit.split_once('\0'));
        let open = hits.map(|(file, rest)| (folder.join(file), rest)).filter(|(file, _)| self.readable(file).is_ok());
        let shown = |(file, rest): (PathBuf, &str)| {
            format!("{}:{}\n", sandbox::relative(&file, &self.folder), rest.replacen('\0', ":", 1))
        };
        let text: String = open.take(MAX_HITS).map(shown).collect();
        Ok(if text.is_empty() { "Nothing was found.".into() } else { text })
    }

    pub(super) fn edit(&self, edit: &Edit) -> anyhow::Result<String> {
        let path = self.writable(&edit.file_path)?;
        let text = String::from_utf8(content(&path)?).context("That file is not UTF-8. Change it with a command")?;
        // A model sees no line's end, so its text gets those of the file.
        let line_end = if is_all_crlf(&text) { "\r\n" } else { "\n" };
        let [old, new] =
            [&edit.old_string, &edit.new_string].map(|text| text.replace("\r\n", "\n").replace('\n', line_end));
        let count = text.matches(&old).count();
        ensure!(!old.is_empty() && count > 0, "old_string is not in that file.");
        ensure!(
            count == 1 || edit.replace_all,
            "old_string stands there {count} times. Give more of it, or set replace_all."
        );
        std::fs::write(&path, text.replace(&old, &new))?;
        Ok("The file is changed.".into())
    }

    pub(super) fn write(&self, write: &Write) -> anyhow::Result<String> {
        let path = self.writable(&write.file_path)?;
        ensure!(!path.exists() || path.is_file(), "That is not a file.");
        std::fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        std::fs::write(&path, &write.content)?;
        Ok("The file is written.".into())
    }

    /// The real path of `name`.
    fn readable(&self, name: &Path) -> anyhow::Result<PathBuf> {
        let given = self.folder.join(name);
        let path = sandbox::resolved(&given);
        // What is left of these after resolving leads to a place that does not exist yet, and could be anywhere.
        let is_plain =
            !path.components().any(|part| part == Component::ParentDir) && !path.ancestors().any(Path::is_symlink);
        let is_inside = path.starts_with(&self.folder) || path.starts_with(&self.project);
        ensure!(is_plain && is_inside, "{} is outside {}.", name.display(), self.folder.display());
        let is_open = [&given, &path].iter().all(|path| self.rules.may_read(path) && self.project_rules.may_read(path));
        ensure!(is_open, "The user's rules deny {}.", name.display());
        Ok(path)
    }

    fn writable(&self, name: &Path) -> anyhow::Result<PathBuf> {
        ensure!(self.may_write, "This task can only read.");
        let path = self.readable(name)?;
        ensure!(path.starts_with(&self.folder), "Only the copy in {} can be changed.", self.folder.display());
        ensure!(self.rules.is_ordinary(&path), "{} is protected, or the user's rules deny it.", name.display());
        Ok(path)
    }
}

fn is_all_crlf(text: &str) -> bool {
    text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count()
}

fn content(path: &Path) -> anyhow::Result<Vec<u8>> {
    let file = path.metadata().with_context(|| format!("{} cannot be read", path.display()))?;
    ensure!(file.is_file() && file.len() <= MAX_FILE, "That is no file of at most 16 MiB. Use a command.");
    Ok(std::fs::read(path)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use handoff::deny::{Anchors, Rule};
    use serde_json::{from_value, json};

    use super::*;

    fn files(top: &Path) -> Files {
        let rules = |name: &str| {
            let project = top.join(name);
            std::fs::create_dir(&project).unwrap();
            std::fs::write(project.join("closed"), "OTTER\n").unwrap();
            let rule = Rule { rule: "Read(./closed)".into(), source: "project".into() };
            Rules::new(&[rule], Anchors { project: &project, home: top, claude_config: top })
        };
        Files {
            folder: top.join("copy"),
            rules: rules("copy"),
            project: top.join("project"),
            project_rules: rules("project"),
            may_write: true,
        }
    }

    #[tokio::test]
    async fn no_path_or_link_leads_out_of_the_copy_or_past_a_rule() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let files = files(&top);
        std::fs::write(top.join("outside"), "OTTER\n").unwrap();
        for (link, target) in [("out", "outside"), ("dangling", "new"), ("to-closed", "project/closed"), ("up", "")] {
            symlink(top.join(target), files.folder.join(link)).unwrap();
        }
        for path in
            ["../outside", "out", "dangling", "to-closed", "closed", "../project/closed", "up/new", "no/../../new"]
        {
            assert!(files.read(&from_value(json!({"file_path": path})).unwrap()).is_err(), "{path}");
            assert!(files.write(&from_value(json!({"file_path": path, "content": "x"})).unwrap()).is_err(), "{path}");
        }
        for path in ["../project/new", ".git", ".claude/settings.json"] {
            assert!(files.write(&from_value(json!({"file_path": path, "content": "x"})).unwrap()).is_err(), "{path}");
        }
        files.write(&from_value(json!({"file_path": "a/b", "content": "an OTTER\n"})).unwrap()).unwrap();
        assert_eq!(files.grep(&from_value(json!({"pattern": "OT+ER"})).unwrap()).await.unwrap(), "a/b:1:an OTTER\n");
    }

    #[test]
    fn an_edit_keeps_a_files_mark_and_line_ends() {
        let top = tempfile::tempdir().unwrap();
        let files = files(&top.path().canonicalize().unwrap());
        std::fs::write(files.folder.join("a"), "\u{feff}one\r\ntwo\r\n").unwrap();
        assert_eq!(files.read(&from_value(json!({"file_path": "a"})).unwrap()).unwrap(), "1\tone\n2\ttwo\n");
        files
            .edit(&from_value(json!({"file_path": "a", "old_string": "one", "new_string": "1\n1.5"})).unwrap())
            .unwrap();
        assert_eq!(std::fs::read_to_string(files.folder.join("a")).unwrap(), "\u{feff}1\r\n1.5\r\ntwo\r\n");
    }
}
