//! Makes a job's Python import the job's source.
//!
//! An editable install leaves the path of the user's checkout in an environment, so the job's tests would test that.
//! `PYTHONPATH` comes before such paths, in whichever environment the job's commands use.

use std::io;
use std::path::{Path, PathBuf};

/// Where the user's Python environments may be, beside those in the project.
#[derive(Clone, Debug, Default)]
pub struct Pythons {
    /// The folders that each have a `lib/python…/site-packages`.
    prefixes: Vec<PathBuf>,
    /// The user's own `PYTHONPATH`.
    path: Vec<PathBuf>,
}

impl Pythons {
    pub fn of(environment: &config::Environment) -> Self {
        let variables = &environment.variables;
        let active =
            ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| variables.get(name)).map(PathBuf::from);
        let on_path = std::env::split_paths(&environment.path).filter_map(|bin| bin.parent().map(Path::to_owned));
        let collections = ".virtualenvs .local/share/virtualenvs .cache/pypoetry/virtualenvs \
            Library/Caches/pypoetry/virtualenvs .pyenv/versions .conda/envs miniconda3/envs miniforge3/envs";
        let collected = collections.split(' ').flat_map(|folder| store::children(&environment.home.join(folder)));
        Self {
            prefixes: active.chain(on_path).chain(collected).chain([environment.home.join(".local")]).collect(),
            path: std::env::split_paths(&variables.get("PYTHONPATH").unwrap_or_default()).collect(),
        }
    }

    /// The `PYTHONPATH` for `worktree`, which is a copy of `top`. Nothing if no environment names that.
    /// Packages that are installed by name get links in the folder `links`.
    pub(crate) fn path_for(
        &self,
        top: &Path,
        project: &Path,
        worktree: &Path,
        links: &Path,
    ) -> io::Result<Option<String>> {
        let own =
            [top, project].into_iter().flat_map(store::children).flat_map(|folder| [folder.join(".venv"), folder]);
        let packages = own.chain(self.prefixes.iter().cloned()).flat_map(|prefix| store::children(&prefix.join("lib")));
        let in_copy = |path: &Path| {
            let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
            Some(worktree.join(real.strip_prefix(top).ok()?)).filter(|copy| copy.exists() && !is_installed(copy))
        };
        let mut folders: Vec<_> = self.path.iter().filter_map(|folder| in_copy(folder)).collect();
        for file in packages.flat_map(|python| store::children(&python.join("site-packages"))) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_finder =
                name.ends_with(".py") && (name.starts_with("__editable__") || name.starts_with("_editable"));
            if !is_finder && !name.ends_with(".pth") {
                continue;
            }
            let text = store::read_text(&file).unwrap_or_default();
            folders.extend(text.lines().filter_map(|line| in_copy(line.trim().as_ref())));
            for (package, copy) in mappings(&text).filter_map(|(package, path)| {
                Some((package, in_copy(path.as_ref()).or_else(|| in_copy(format!("{path}.py").as_ref()))?))
            }) {
                link(package, &copy, links)?;
                folders.push(links.to_owned());
            }
        }
        if folders.is_empty() {
            return Ok(None);
        }
        folders.extend(self.path.iter().filter(|folder| !folder.as_os_str().is_empty()).cloned());
        folders.dedup();
        Ok(Some(std::env::join_paths(folders).map_err(io::Error::other)?.to_string_lossy().into_owned()))
    }
}

/// A finder has each package's name and place as two strings that follow each other.
fn mappings(finder: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = finder.lines().filter(|line| line.starts_with("MAPPING") || line.contains("map_module("));
    lines.flat_map(|line| {
        let strings: Vec<_> = line.split(['\'', '"']).skip(1).step_by(2).collect();
        strings.chunks_exact(2).map(|pair| (pair[0], pair[1].trim_end_matches("/__init__.py"))).collect::<Vec<_>>()
    })
}

fn link(package: &str, source: &Path, links: &Path) -> io::Result<()> {
    let mut place = links.join(package.replace('.', "/").trim_start_matches('/'));
    if source.is_file() {
        place.set_extension("py");
    }
    // A package inside another is reached through that one's link.
    if place.symlink_metadata().is_ok() || place.ancestors().take_while(|it| *it != links).any(Path::is_symlink) {
        return Ok(());
    }
    place.parent().map_or(Ok(()), store::private_folder)?;
    std::os::unix::fs::symlink(source, place)
}

fn is_installed(path: &Path) -> bool {
    path.iter().any(|part| part == "site-packages")
}
