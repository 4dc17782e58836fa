//! A plugin's folder: its sources, and a copy of the SDK in `berth/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::Language;

/// The SDKs and the templates, as paths and texts. `build.rs` gathers them.
static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The folder of a project that has the copy of the SDK.
const SDK: &str = "berth";
/// The copy's `.gitignore`. It also tells the copy from a folder of the author's with that name.
const SDK_MARK: &str = "# Berth's SDK. `berth plugin build` rewrites this folder.\n*\n";
const PROGRAM_PLACEHOLDER: &str = "\"{{berth}}\"";
const NOT_SOURCES: [&str; 5] = [SDK, "target", "node_modules", "__pycache__", "plugin_test"];

/// A plugin's folder. The plugin is named after it.
pub struct Project {
    pub name: String,
    pub language: Language,
    pub(crate) dir: PathBuf,
}

impl Project {
    /// Writes a working plugin into a new or empty folder.
    pub fn create(dir: &Path, language: Language) -> anyhow::Result<Self> {
        let is_content = |entry: fs::DirEntry| entry.file_name() != ".git";
        let is_used = fs::read_dir(dir).is_ok_and(|entries| entries.flatten().any(is_content));
        ensure!(
            !is_used,
            "{} is not empty; name a new folder",
            dir.display()
        );
        let absolute = fs::canonicalize(dir).or_else(|_| std::path::absolute(dir))?;
        let project = Self::at(absolute, language)?;
        ensure!(
            is_plain(&project.name),
            "the folder's name is the plugin's, so it may have only letters, digits, `-`, `_` and `.`"
        );
        project.write_templates()?;
        project.install_sdk()?;
        Ok(project)
    }

    fn write_templates(&self) -> anyhow::Result<()> {
        let package = package_name(&self.name);
        let own = embedded(&format!("templates/{}", self.language.folder()));
        for (path, text) in embedded("templates/common").chain(own) {
            let text = text
                .replace("{{package}}", &package)
                .replace("{{name}}", &self.name)
                .replace("{{test}}", self.language.test_command());
            // Under their real names, these templates would take effect in Berth's own checkout.
            let path = path
                .trim_end_matches(".in")
                .replace("gitignore", ".gitignore");
            write(&self.dir.join(path), &text)?;
        }
        Ok(())
    }

    /// Opens an existing project, and tells its language from its files.
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let whole = fs::canonicalize(dir).with_context(|| dir.display().to_string())?;
        let language = Language::ALL.into_iter().find(|language| {
            language
                .markers()
                .iter()
                .any(|file| whole.join(file).exists())
        });
        let markers = Language::ALL.map(Language::markers).concat().join(", ");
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

    /// Writes the SDK into `berth/`. Unchanged files are left alone, so compilers' caches stay good.
    pub fn install_sdk(&self) -> anyhow::Result<()> {
        if !self.uses_copy_of_sdk() {
            return Ok(());
        }
        let folder = self.dir.join(SDK);
        let is_ours = !folder.exists()
            || fs::read_to_string(folder.join(".gitignore")).is_ok_and(|it| it == SDK_MARK);
        ensure!(
            is_ours,
            "{} is where the SDK goes, and holds something else; move it away",
            folder.display()
        );
        // The stand-in for unit tests has this program answer a plugin's reads.
        let program = serde_json::to_string(&std::env::current_exe()?)?;
        let mut files = BTreeMap::from([(folder.join(".gitignore"), SDK_MARK.to_owned())]);
        for (path, text) in embedded(&format!("sdk/{}", self.language.folder())) {
            files.insert(
                folder.join(path),
                text.replace(PROGRAM_PLACEHOLDER, &program),
            );
        }
        for (path, text) in &files {
            write(path, text)?;
        }
        // Go and C compile every file in a folder, so those of an older SDK must go.
        for entry in WalkDir::new(&folder).into_iter().flatten() {
            let path = entry.path();
            let is_compiled = path.extension().is_some_and(|it| it == "go" || it == "c");
            if is_compiled && !files.contains_key(path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// A Rust project may depend on the SDK at another path, such as in a checkout of Berth.
    fn uses_copy_of_sdk(&self) -> bool {
        if self.language != Language::Rust {
            return true;
        }
        let manifest = fs::read_to_string(self.dir.join("Cargo.toml"));
        manifest.is_ok_and(|text| text.contains("\"berth/sdk/rust\""))
    }

    /// Each source file with the time of its last change. `--watch` builds when this changes.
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

fn is_plain(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|it| it.is_alphanumeric() || "-_.".contains(it))
}

/// A name that package managers accept. Without the prefix they would refuse `test` or `2nd`.
fn package_name(plugin: &str) -> String {
    let name = plugin.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    format!("plugin-{}", name.trim_matches('-').to_ascii_lowercase())
}

/// The embedded files under a folder, with their paths from there.
fn embedded(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let prefix = format!("{folder}/");
    FILES
        .iter()
        .filter_map(move |(path, text)| Some((path.strip_prefix(&prefix)?, *text)))
}

/// Writes a file and the folders above it, unless it has this text already.
fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let context = || format!("cannot write {}", path.display());
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).with_context(context)?;
    }
    fs::write(path, text).with_context(context)
}
