//! A plugin's folder: its sources, and a copy of the SDK in `berth/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::Language;

static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

const SDK: &str = "berth";
/// Keeps the copy out of git, and tells it from a folder of the author's that has the same name.
const SDK_MARK: &str = "# Berth's SDK. `berth plugin build` rewrites this folder.\n*\n";
const NOT_SOURCES: [&str; 5] = [SDK, "target", "node_modules", "__pycache__", "plugin_test"];

pub struct Project {
    pub name: String,
    pub language: Language,
    pub(crate) dir: PathBuf,
}

impl Project {
    pub fn create(dir: &Path, language: Language) -> anyhow::Result<Self> {
        let is_visible = |entry: fs::DirEntry| entry.file_name() != ".git";
        let is_used = fs::read_dir(dir).is_ok_and(|entries| entries.flatten().any(is_visible));
        ensure!(
            !is_used,
            "{} is not empty; name a new folder",
            dir.display()
        );
        let project = Self::at(
            fs::canonicalize(dir).or_else(|_| std::path::absolute(dir))?,
            language,
        )?;
        let is_plain = project.name.starts_with(char::is_alphanumeric)
            && project
                .name
                .chars()
                .all(|it| it.is_alphanumeric() || "-_.".contains(it));
        ensure!(
            is_plain,
            "the folder's name is the plugin's, so it may have only letters, digits, `-`, `_` and `.`"
        );
        let package: String = project
            .name
            .chars()
            .map(|it| {
                if it.is_ascii_alphanumeric() {
                    it.to_ascii_lowercase()
                } else {
                    '-'
                }
            })
            .collect();
        for (path, text) in
            under("templates/common").chain(under(&format!("templates/{}", language.folder())))
        {
            // The prefix keeps names such as `test` or `2nd` from being ones that the tools refuse.
            let text = text.replace(
                "{{package}}",
                &format!("plugin-{}", package.trim_matches('-')),
            );
            let text = text
                .replace("{{name}}", &project.name)
                .replace("{{test}}", language.test_command());
            write(
                &project.dir.join(
                    path.trim_end_matches(".in")
                        .replace("gitignore", ".gitignore"),
                ),
                &text,
            )?;
        }
        project.install_sdk()?;
        Ok(project)
    }

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let whole = fs::canonicalize(dir).with_context(|| dir.display().to_string())?;
        let language = Language::ALL
            .into_iter()
            .find(|language| whole.join(language.marker()).exists());
        let markers = Language::ALL.map(Language::marker).join(", ");
        let missing = || {
            format!(
                "{} has none of {markers}; `berth plugin new` starts a plugin",
                dir.display()
            )
        };
        Self::at(whole, language.with_context(missing)?)
    }

    fn at(dir: PathBuf, language: Language) -> anyhow::Result<Self> {
        let name = dir
            .file_name()
            .and_then(|name| name.to_str())
            .filter(|name| !name.starts_with('.'));
        let name =
            name.with_context(|| format!("{} gives the plugin no usable name", dir.display()))?;
        Ok(Self {
            name: name.into(),
            language,
            dir,
        })
    }

    /// Writes only what differs, so that compilers' caches stay good.
    pub fn install_sdk(&self) -> anyhow::Result<()> {
        let (folder, manifest) = (
            self.dir.join(SDK),
            fs::read_to_string(self.dir.join("Cargo.toml")),
        );
        if self.language == Language::Rust
            && !manifest.is_ok_and(|text| text.contains("\"berth/sdk/rust\""))
        {
            return Ok(());
        }
        let is_ours = !folder.exists()
            || fs::read_to_string(folder.join(".gitignore")).is_ok_and(|it| it == SDK_MARK);
        ensure!(
            is_ours,
            "{} is where the SDK goes, and holds something else; move it away",
            folder.display()
        );
        let files = [(".gitignore", SDK_MARK)]
            .into_iter()
            .chain(under(&format!("sdk/{}", self.language.folder())));
        let files: BTreeMap<_, _> = files
            .map(|(path, text)| (folder.join(path), text))
            .collect();
        files
            .iter()
            .try_for_each(|(path, text)| write(path, text))?;
        // A file that an older SDK had would still be compiled.
        let is_stale = |entry: &DirEntry| {
            entry
                .path()
                .extension()
                .is_some_and(|it| it == "go" || it == "c")
                && !files.contains_key(entry.path())
        };
        Ok(WalkDir::new(&folder)
            .into_iter()
            .flatten()
            .filter(is_stale)
            .try_for_each(|it| fs::remove_file(it.path()))?)
    }

    /// Changes whenever a source does.
    pub fn stamps(&self) -> Vec<(PathBuf, Option<SystemTime>)> {
        let is_source = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_made = [".wasm", ".lock", ".log", "~"]
                .iter()
                .any(|ending| name.ends_with(ending));
            entry.depth() == 0
                || !name.starts_with('.') && !is_made && !NOT_SOURCES.contains(&&*name)
        };
        let entries = WalkDir::new(&self.dir)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_source)
            .flatten();
        let stamp = |entry: DirEntry| {
            (
                entry.path().to_owned(),
                fs::metadata(entry.path()).and_then(|it| it.modified()).ok(),
            )
        };
        entries
            .filter(|entry| !entry.file_type().is_dir())
            .map(stamp)
            .collect()
    }
}

fn under(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let prefix = format!("{folder}/");
    FILES
        .iter()
        .filter_map(move |(path, text)| Some((path.strip_prefix(&prefix)?, *text)))
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
