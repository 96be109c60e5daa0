//! Follows a name through imports, barrel files and globs to where it is declared.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::modules::{Modules, folder};
use crate::names::{DEFAULT, is_letter};
use crate::source::{Language, Mentions, Outline, Reference, Source};

/// After this long, no further file is read.
const PATIENCE: Duration = Duration::from_millis(700);
const MAX_HOPS: usize = 24;

/// Each file that a name passes through, with what it is called there. The last need not declare it: the other chat
/// may have just taken it out.
pub(super) type Trail = HashSet<(PathBuf, String)>;
/// If the name was found: how many parts of its path were left, which name its members.
type Found = Option<usize>;

pub(super) struct Follower<'a> {
    pub modules: Modules<'a>,
    language: Language,
    /// Whether only those files are parsed that may give the name in question to something else.
    is_hasty: bool,
    texts: HashMap<PathBuf, Option<Rc<str>>>,
    renamed: HashMap<PathBuf, HashSet<String>>,
    outlines: HashMap<PathBuf, Option<Rc<Outline>>>,
    located: HashMap<(PathBuf, String), Option<PathBuf>>,
    library: OnceCell<Option<(String, PathBuf)>>,
    /// The look-ups under way, since imports may go round in a circle.
    open: Vec<(PathBuf, Vec<String>)>,
    began: Instant,
}

impl<'a> Follower<'a> {
    /// `outline` is that of `file` as it is about to be.
    pub(super) fn new(modules: Modules<'a>, language: Language, file: &Path, outline: Outline, is_hasty: bool) -> Self {
        let outlines = HashMap::from([(file.to_owned(), Some(Rc::new(outline)))]);
        let texts = HashMap::from([(file.to_owned(), None)]);
        Self {
            modules,
            language,
            is_hasty,
            texts,
            renamed: Default::default(),
            outlines,
            located: Default::default(),
            library: Default::default(),
            open: Vec::new(),
            began: Instant::now(),
        }
    }

    /// Starts anew on `file`, now that more is known of it.
    pub(super) fn know(&mut self, file: &Path, outline: Outline) {
        self.began = Instant::now();
        self.outlines.insert(file.to_owned(), Some(Rc::new(outline)));
    }

    /// Turns to another edited file, and keeps what has been parsed.
    pub(super) fn turn_to(&mut self, edited: &'a Path) {
        self.modules.edited = edited;
        self.located = Default::default();
        self.library = Default::default();
    }

    /// Where the names of `file` live: in Go, the files of a folder share theirs.
    pub(super) fn home(&self, file: &Path) -> PathBuf {
        if self.language == Language::Go { folder(file) } else { file }.to_owned()
    }

    pub(super) fn follow(&mut self, file: &Path, reference: &Reference, trail: &mut Trail) -> Found {
        let Some(module) = &reference.module else {
            return self.look_up(file, &reference.path, false, trail);
        };
        let key = (file.to_owned(), module.clone());
        let modules = &self.modules;
        let target = self.located.entry(key).or_insert_with(|| modules.locate(self.language, file, module)).clone()?;
        match (self.language, &reference.path[..]) {
            (Language::Go, path) => path.split_first().map(|(name, rest)| {
                trail.insert((target, name.clone()));
                rest.len()
            }),
            (Language::Script, []) => self.look_up(&target, &[DEFAULT.to_owned()], true, trail),
            (_, path) => self.look_up(&target, path, true, trail),
        }
    }

    fn look_up(&mut self, file: &Path, path: &[String], is_import: bool, trail: &mut Trail) -> Found {
        let Some((name, rest)) = path.split_first() else {
            return Some(0);
        };
        let step = (file.to_owned(), path.to_owned());
        if self.open.contains(&step) || self.open.len() == MAX_HOPS || self.began.elapsed() > PATIENCE {
            return None;
        }
        self.open.push(step);
        let found = match (self.language, &**name) {
            (Language::Rust, "self") => self.look_up(file, rest, true, trail),
            (Language::Rust, "super") => self.modules.parent(file).and_then(|up| self.look_up(&up, rest, true, trail)),
            (Language::Rust, "crate" | "$crate") => self.look_up(&self.modules.crate_root(file), rest, true, trail),
            _ => {
                trail.insert((self.home(file), name.clone()));
                self.look_within(file, path, is_import, trail)
            }
        };
        self.open.pop();
        found
    }

    fn look_within(&mut self, file: &Path, path: &[String], is_import: bool, trail: &mut Trail) -> Found {
        let (name, rest) = path.split_first()?;
        let child = rest.first().and_then(|_| self.modules.child(self.language, file, name));
        if let Some(child) = child.filter(|_| is_import || self.language == Language::Rust) {
            return self.look_up(&child, rest, true, trail);
        }
        let outline = self.outline(file, name)?;
        let is_script = self.language == Language::Script;
        if !(is_script && is_import) || outline.exported.contains(name) {
            let links: Vec<_> = outline.links_of(name).map(|to| self.follow(file, &to.then(rest), trail)).collect();
            if !links.is_empty() || outline.names().any(|own| own == name) {
                return links.into_iter().flatten().next().or(Some(rest.len()));
            }
        }
        if is_script && !is_import {
            return None;
        }

        // If no glob is known to have the name, any of them may have had it.
        let mut found = None;
        let mut guesses = Trail::new();
        for glob in outline.globs.iter().filter(|_| name != DEFAULT) {
            let mut branch = Trail::new();
            let here = self.follow(file, &glob.then(path), &mut branch).filter(|left| *left < path.len());
            if here.is_some() { &mut *trail } else { &mut guesses }.extend(branch);
            found = found.or(here);
        }
        if found.is_some() {
            return found;
        }
        trail.extend(guesses);
        match self.language {
            Language::Rust if !rest.is_empty() => {
                let (_, root) =
                    self.library.get_or_init(|| self.modules.library()).clone().filter(|own| own.0 == *name)?;
                self.look_up(&root, rest, true, trail)
            }
            // To CommonJS, a module and its default export are one.
            Language::Script if name == DEFAULT => self.look_up(file, rest, true, trail),
            Language::Script if outline.links_of(DEFAULT).next().is_some() => {
                self.look_up(file, &[&[DEFAULT.to_owned()], path].concat(), true, trail);
                None
            }
            _ => None,
        }
    }

    /// Whether a declaration at `home` that `is_used` may hand out a value of the type `word`. If none does so itself,
    /// `further` gains the declarations that they name, any of which may. With `fields`, only those of its
    /// fields count.
    pub(super) fn hands_out(
        &mut self,
        home: &Path,
        word: &str,
        is_used: &dyn Fn(&str) -> bool,
        fields: Option<&BTreeSet<String>>,
        further: &mut Trail,
    ) -> bool {
        let files = if self.language == Language::Go { self.modules.files(home) } else { vec![home.to_owned()] };
        for file in files {
            let Some((outline, text)) = self.whole_outline(&file).zip(self.text(&file)) else { continue };
            let mut mentions = Mentions::default();
            for (name, code) in outline.code(&text).filter(|(name, _)| is_used(name)) {
                let unused = fields.map(|used| outline.unused_fields(name, used, &text)).unwrap_or_default();
                let code = unused.into_iter().fold(code.to_owned(), |code, field| code.replacen(field, "", 1));
                let interface = self.interface(&code);
                if interface.split(|c| !is_letter(c)).any(|other| other == word) {
                    return true;
                }
                mentions.guess(interface);
            }
            let is_declared =
                |name: &String| outline.links_of(name).next().is_some() || outline.names().any(|own| own == name);
            for chain in mentions.chains.iter().filter(|chain| chain.path.first().is_some_and(is_declared)) {
                self.follow(&file, chain, further);
            }
        }
        false
    }

    /// Whether `name` has a declaration of its own in `file`, as a member has and a field has not.
    pub(super) fn declares(&mut self, file: &Path, name: &str) -> bool {
        self.whole_outline(file).is_some_and(|outline| outline.names().any(|own| own == name))
    }

    fn whole_outline(&mut self, file: &Path) -> Option<Rc<Outline>> {
        (self.began.elapsed() < PATIENCE).then(|| self.outline(file, ""))?
    }

    /// The part of a declaration that shows what types it gives. Where types are written out, a body has no say.
    fn interface<'c>(&self, code: &'c str) -> &'c str {
        let head = code.split('{').next().unwrap_or(code);
        match self.language {
            Language::Rust if head.contains("fn ") => head.split_once("->").map_or("", |(_, result)| result),
            Language::Go if head.starts_with("func ") => head,
            _ => code,
        }
    }

    fn text(&mut self, file: &Path) -> Option<Rc<str>> {
        self.texts.entry(file.to_owned()).or_insert_with(|| self.modules.read(file).map(Rc::from)).clone()
    }

    fn outline(&mut self, file: &Path, name: &str) -> Option<Rc<Outline>> {
        if let Some(known) = self.outlines.get(file) {
            return known.clone();
        }
        let text = self.text(file)?;
        if self.is_hasty && !self.renamed.entry(file.to_owned()).or_insert_with(|| renamed(&text)).contains(name) {
            return None;
        }
        let parse = if self.is_hasty { Source::parse_imports } else { Source::parse };
        let outline = parse(file, &text).map(|source| Rc::new(source.outline));
        self.outlines.entry(file.to_owned()).or_insert(outline).clone()
    }
}

/// The words that `text` may give as a new name to something imported.
fn renamed(text: &str) -> HashSet<String> {
    let aliases = text.split(" as ").skip(1).filter_map(|rest| rest.split(|c| !is_letter(c)).next());
    let words = text.split("require(").map(|before| before.trim_end_matches([' ', ':', '=']));
    aliases.chain(words.filter_map(|before| before.rsplit(|c| !is_letter(c)).next())).map(str::to_owned).collect()
}
