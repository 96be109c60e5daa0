//! The file that an import names.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::source::Language;

const SCRIPTS: [&str; 9] = ["ts", "tsx", "js", "jsx", "mjs", "cjs", "mts", "cts", "d.ts"];
/// How many `tsconfig.json` files may extend each other.
const MAX_CONFIGS: usize = 5;

/// A checkout's modules. All paths start at its top.
pub(super) struct Modules<'a> {
    pub root: &'a Path,
    /// The file that another chat has edited. It counts as there even if that deleted it, and its package is the one
    /// that an import can name from outside.
    pub edited: &'a Path,
}

impl Modules<'_> {
    pub(super) fn read(&self, file: &Path) -> Option<String> {
        store::read_text(&self.root.join(file)).ok()
    }

    /// The files of a Go package.
    pub(super) fn files(&self, package: &Path) -> Vec<PathBuf> {
        let all = self.root.join(package).read_dir().into_iter().flatten().flatten();
        all.map(|file| package.join(file.file_name())).filter(|file| Language::of(file) == Some(Language::Go)).collect()
    }

    fn first(&self, files: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        files.into_iter().find(|file| file == self.edited || self.root.join(file).is_file())
    }

    /// The nearest folder around `file` that holds `name`, and the text of that.
    fn nearest<'f>(&self, file: &'f Path, name: &str) -> Option<(&'f Path, String)> {
        file.ancestors().skip(1).find_map(|folder| Some((folder, self.read(&folder.join(name))?)))
    }

    /// What `module` means in the file `from`. A Go package is a folder.
    pub(super) fn locate(&self, language: Language, from: &Path, module: &str) -> Option<PathBuf> {
        match language {
            Language::Script if module.starts_with('.') => self.script(&within(folder(from), module)?),
            Language::Script => self.aliased(from, module).or_else(|| self.in_script_package(module)),
            Language::Python => self.python(from, module),
            Language::Rust => self.first(within(folder(from), module)),
            Language::Go => {
                let (top, text) = self.nearest(self.edited, "go.mod")?;
                let name = text.lines().find_map(|line| line.strip_prefix("module")?.split_whitespace().next())?;
                Some(top.join(Path::new(module).strip_prefix(name.trim_matches('"')).ok()?))
            }
        }
    }

    /// The module `name` within the module in `file`.
    pub(super) fn child(&self, language: Language, file: &Path, name: &str) -> Option<PathBuf> {
        let stem = file.file_stem()?;
        match language {
            Language::Python if stem == "__init__" => self.python_at(&folder(file).join(name)),
            Language::Rust => {
                let owns_folder = stem == "mod" || self.parent(file).is_none();
                let base = if owns_folder { folder(file).join(name) } else { file.with_extension("").join(name) };
                self.first([base.with_extension("rs"), base.join("mod.rs")])
            }
            _ => None,
        }
    }

    /// The Rust module around the one in `file`.
    pub(super) fn parent(&self, file: &Path) -> Option<PathBuf> {
        let around = match file.file_stem()?.to_str()? {
            "lib" | "main" => return None,
            "mod" => folder(file).parent()?,
            _ => folder(file),
        };
        self.first(["mod.rs", "lib.rs", "main.rs"].map(|name| around.join(name)))
            .or_else(|| self.first([around.with_extension("rs")]))
    }

    pub(super) fn crate_root(&self, file: &Path) -> PathBuf {
        std::iter::successors(Some(file.to_owned()), |file| self.parent(file)).last().unwrap_or_default()
    }

    /// What other crates call the library of the edited file's package, and its root.
    pub(super) fn library(&self) -> Option<(String, PathBuf)> {
        let (top, text) = self.nearest(self.edited, "Cargo.toml")?;
        let manifest: toml_edit::DocumentMut = text.parse().ok()?;
        let setting = |table: &str, key: &str| manifest.get(table)?.get(key)?.as_str();
        let name = setting("lib", "name").or(setting("package", "name"))?.replace('-', "_");
        Some((name, within(top, setting("lib", "path").unwrap_or("src/lib.rs"))?))
    }

    fn python(&self, from: &Path, module: &str) -> Option<PathBuf> {
        let name = module.trim_start_matches('.');
        let dots = module.len() - name.len();
        let path = PathBuf::from_iter(name.split('.'));
        if dots > 0 {
            return self.python_at(&from.ancestors().nth(dots)?.join(path));
        }
        // A folder may be on Python's path if it is no package itself.
        let is_root = |root: &PathBuf| !self.root.join(root).join("__init__.py").exists();
        let own = from.ancestors().skip(1).flat_map(|root| [root.to_owned(), root.join("src")]);
        let holds_a_package = |root: &&Path| root.ends_with("src") || *root != folder(self.edited);
        let theirs = self.edited.ancestors().skip(1).filter(holds_a_package).map(Path::to_owned);
        own.chain(theirs).filter(is_root).find_map(|root| self.python_at(&root.join(&path)))
    }

    fn python_at(&self, base: &Path) -> Option<PathBuf> {
        let base: PathBuf = base.components().collect();
        let package = base.join("__init__.py");
        self.first([package.clone(), base.with_extension("py"), base.with_extension("pyi")])
            .or_else(|| self.root.join(base).is_dir().then_some(package))
    }

    fn script(&self, base: &Path) -> Option<PathBuf> {
        let endings = |base: PathBuf| SCRIPTS.map(|ending| PathBuf::from(format!("{}.{ending}", base.display())));
        match Language::of(base) {
            // TypeScript's imports name the file that it compiles to.
            Some(Language::Script) => self.first([base.to_owned()].into_iter().chain(endings(base.with_extension("")))),
            _ => self.first(endings(base.to_owned())).or_else(|| self.first(endings(base.join("index")))),
        }
        .or_else(|| self.entry(base, &json(&self.read(&base.join("package.json"))?)))
    }

    /// The source of the package in `top`, whose `main` is often built from that.
    fn entry(&self, top: &Path, manifest: &Value) -> Option<PathBuf> {
        let named = [&manifest["source"], &manifest["exports"]["."], &manifest["exports"], &manifest["main"]];
        let sources = SCRIPTS.map(|ending| top.join(format!("src/index.{ending}")));
        self.first(sources.into_iter().chain(named.iter().filter_map(|file| within(top, file.as_str()?))))
    }

    /// By the `paths` and the `baseUrl` of TypeScript's settings.
    fn aliased(&self, from: &Path, module: &str) -> Option<PathBuf> {
        let (top, text) = self.nearest(from, "tsconfig.json").or_else(|| self.nearest(from, "jsconfig.json"))?;
        let extended = |(top, config): &(PathBuf, Value)| {
            let file = within(top, config["extends"].as_str()?)?;
            let text = self.read(&file).or_else(|| self.read(&file.with_added_extension("json")))?;
            Some((folder(&file).to_owned(), json(&text)))
        };
        let configs: Vec<_> =
            std::iter::successors(Some((top.to_owned(), json(&text))), extended).take(MAX_CONFIGS).collect();
        let option = |name: &str| configs.iter().find_map(|(top, all)| Some((top, all["compilerOptions"].get(name)?)));
        let base = option("baseUrl").and_then(|(top, url)| within(top, url.as_str()?));
        let by_paths = option("paths").and_then(|(top, paths)| {
            paths.as_object()?.iter().find_map(|(pattern, targets)| {
                let rest = match pattern.split_once('*') {
                    Some((start, end)) => module.strip_prefix(start)?.strip_suffix(end)?,
                    None => module.strip_prefix(pattern).filter(|rest| rest.is_empty())?,
                };
                let target =
                    |target: &Value| within(base.as_ref().unwrap_or(top), &target.as_str()?.replace('*', rest));
                targets.as_array()?.iter().find_map(|one| self.script(&target(one)?))
            })
        });
        by_paths.or_else(|| self.script(&within(&base?, module)?))
    }

    /// In the edited file's package, as another package of a workspace names that.
    fn in_script_package(&self, module: &str) -> Option<PathBuf> {
        let (top, text) = self.nearest(self.edited, "package.json")?;
        let manifest = json(&text);
        let rest = Path::new(module).strip_prefix(manifest["name"].as_str()?).ok()?.to_str()?;
        let whole = rest.is_empty().then(|| self.entry(top, &manifest)).flatten();
        whole.or_else(|| [top.to_owned(), top.join("src")].iter().find_map(|top| self.script(&within(top, rest)?)))
    }
}

pub(super) fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// `relative` from `folder`, unless that leaves the checkout.
fn within(folder: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir => path.pop().then_some(())?,
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(path)
}

/// These files may have comments. A mistake in one costs only the imports that depend on it.
fn json(text: &str) -> Value {
    let parsed = jsonc_parser::cst::CstRootNode::parse(text, &Default::default());
    parsed
        .inspect_err(|error| tracing::debug!(%error, "settings are passed over"))
        .map_or(Value::Null, |root| root.to_serde_value().unwrap_or_default())
}
