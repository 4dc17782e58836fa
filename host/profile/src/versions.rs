//! The good versions of each module, and the one that was rolled back. A state folder keeps them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use berth_config::Config;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::{self, File, Files, Wasm, read_module};
use crate::store::{file_name, write_atomically};

const FORMAT: u64 = 1;
const INDEX: &str = "index.json";
/// How many versions of a module are kept, counting the one that runs.
const MAX_KEPT: usize = 4;

/// The contents of `versions/index.json`, with the modules that it names.
#[derive(Default, Serialize, Deserialize)]
pub struct Versions {
    format: u64,
    plugins: BTreeMap<String, Record>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    /// The newest last.
    good: Vec<Version>,
    rolled_back: Option<RolledBack>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    digest: String,
    location: String,
    /// What it last ran with. A later version's settings may mean nothing to it.
    config: Option<Value>,
    /// It has outlasted its probation, and no restart puts it on another.
    #[serde(default)]
    proven: bool,
    #[serde(skip)]
    wasm: Option<Wasm>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RolledBack {
    digest: String,
    /// With other settings it gets another chance.
    settings: Value,
    cause: String,
}

impl Versions {
    pub fn open(folder: Option<PathBuf>) -> anyhow::Result<Self> {
        let mut versions = match &folder {
            Some(folder) => {
                Self::read(folder).with_context(|| folder.join(INDEX).display().to_string())?
            }
            None => Self::default(),
        };
        versions.format = FORMAT;
        versions.folder = folder;
        Ok(versions)
    }

    fn read(folder: &Path) -> anyhow::Result<Self> {
        let index: Value = match fs::read(folder.join(INDEX)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            bytes => serde_json::from_slice(&bytes?).unwrap_or_default(),
        };
        ensure!(
            index["format"].as_u64() <= Some(FORMAT),
            "a later Berth wrote it; use another --state-dir"
        );
        let mut versions: Self = serde_json::from_value(index).unwrap_or_else(|_| {
            tracing::warn!(folder = %folder.display(), "the list of good versions is damaged, and starts afresh");
            Self::default()
        });
        for record in versions.plugins.values_mut() {
            record.good.retain_mut(|version| {
                let wasm = read_module(&folder.join(file_name(&version.digest))).ok();
                version.wasm = wasm.filter(|wasm| wasm.digest == version.digest);
                version.wasm.is_some()
            });
        }
        Ok(versions)
    }

    /// The last good version of each module.
    pub fn files(&self) -> Files {
        self.plugins
            .keys()
            .filter_map(|name| Some((name.clone(), self.last_good(name)?.file()?)))
            .collect()
    }

    fn last_good(&self, name: &str) -> Option<&Version> {
        self.plugins.get(name)?.good.last()
    }

    /// Gives a plugin the configuration that its last good version ran with.
    pub fn restore_config(&self, name: &str, config: &mut Config) {
        if let Some(version) = self.last_good(name) {
            config.set_plugin_config(name, version.config.clone());
        }
    }

    /// Remembers the modules that run now, and forgets those that have no file any more.
    pub fn note_running<'a>(
        &mut self,
        running: impl Iterator<Item = &'a str>,
        config: &Config,
        files: &Files,
    ) {
        let before = self.plugins.clone();
        self.plugins
            .retain(|name, record| files.contains_key(name) || record.rolled_back.is_some());
        for name in running {
            let Some(File {
                location,
                wasm: Ok(wasm),
            }) = files.get(name).cloned()
            else {
                continue;
            };
            let config = config.plugin(name).and_then(|it| it.config.clone());
            let good = &mut self.plugins.entry(name.into()).or_default().good;
            let proven = good
                .extract_if(.., |version| version.digest == wasm.digest)
                .last()
                .is_some_and(|it| it.proven);
            good.push(Version {
                digest: wasm.digest.clone(),
                location,
                config,
                proven,
                wasm: Some(wasm),
            });
            good.drain(..good.len().saturating_sub(MAX_KEPT));
        }
        if self.plugins != before {
            self.save();
        }
    }

    /// Lets a plugin that has been renamed keep its history.
    pub fn carry_over(&mut self, old: &str, new: &str) {
        if let Some(record) = self.plugins.get(old).cloned() {
            self.plugins.entry(new.into()).or_insert(record);
        }
    }

    /// Notes that a version has passed its probation, so that it is never rolled back.
    pub fn note_proven(&mut self, name: &str, digest: &str) {
        let mut versions = self
            .plugins
            .get_mut(name)
            .into_iter()
            .flat_map(|record| &mut record.good);
        if let Some(version) = versions.find(|version| version.digest == digest) {
            version.proven = true;
            self.save();
        }
    }

    /// Forgets a new version that keeps failing. Returns whether there is another to go back to.
    pub fn mark_bad(&mut self, name: &str, digest: &str, config: &Config, cause: String) -> bool {
        let record = self.plugins.entry(name.into()).or_default();
        if record
            .good
            .iter()
            .any(|version| version.digest == digest && version.proven)
        {
            return false;
        }
        let count = record.good.len();
        record.good.retain(|version| version.digest != digest);
        let has_changed = record.good.len() < count;
        let can_go_back = !record.good.is_empty() || catalog::stock(name).is_some();
        // When a fallback fails too, it is still the file on offer that must be kept out.
        if can_go_back && record.rolled_back.is_none() {
            record.rolled_back = Some(RolledBack {
                digest: digest.into(),
                settings: settings(name, config),
                cause,
            });
        }
        if has_changed || can_go_back {
            self.save();
        }
        can_go_back
    }

    /// A rollback ends when its plugin has another module or other settings.
    pub fn clear_rollbacks(&mut self, config: &Config, offered: &Files) {
        let mut has_changed = false;
        for (name, record) in &mut self.plugins {
            // A file that cannot be read may well be the same one still.
            let is_gone = |it: &RolledBack| {
                offered
                    .get(name)
                    .is_none_or(|file| file.digest().is_some_and(|digest| digest != it.digest))
            };
            has_changed |= record
                .rolled_back
                .take_if(|it| is_gone(it) || it.settings != settings(name, config))
                .is_some();
        }
        if has_changed {
            self.save();
        }
    }

    /// Puts the last good version in the place of each that was rolled back, and says which and why.
    pub fn go_back(
        &self,
        config: &mut Config,
        files: &mut Files,
        running: &Files,
    ) -> Vec<(String, String)> {
        let mut notes = Vec::new();
        for (name, record) in &self.plugins {
            let Some(RolledBack { digest, cause, .. }) = &record.rolled_back else {
                continue;
            };
            let location = catalog::describe(name, files);
            notes.push((
                name.clone(),
                format!("{location}: {digest} was rolled back: {cause}"),
            ));
            match record.good.last().and_then(Version::file) {
                Some(file) => _ = files.insert(name.clone(), file),
                None if catalog::stock(name).is_some() => _ = files.remove(name),
                // With nothing to go back to, what runs keeps running.
                None => match running.get(name) {
                    Some(file) => _ = files.insert(name.clone(), file.clone()),
                    None => _ = notes.pop(),
                },
            }
            self.restore_config(name, config);
        }
        notes
    }

    fn save(&self) {
        let Some(folder) = &self.folder else { return };
        if let Err(error) = self.write(folder) {
            tracing::warn!(folder = %folder.display(), cause = error.to_string(), "cannot save the good versions");
        }
    }

    /// Modules first and deletions last, so that the index never names what is not there.
    fn write(&self, folder: &Path) -> io::Result<()> {
        let modules = self
            .plugins
            .values()
            .flat_map(|it| &it.good)
            .filter_map(|it| it.wasm.as_ref());
        let modules: BTreeMap<_, _> = modules
            .map(|wasm| (folder.join(file_name(&wasm.digest)), wasm))
            .collect();
        for (path, wasm) in &modules {
            if !fs::read(path).is_ok_and(|bytes| *bytes == *wasm.bytes) {
                write_atomically(path, &wasm.bytes)?;
            }
        }
        write_atomically(&folder.join(INDEX), &serde_json::to_vec_pretty(self)?)?;
        let stored = catalog::module_paths(folder)?;
        stored
            .values()
            .filter(|path| !modules.contains_key(*path))
            .try_for_each(fs::remove_file)
    }
}

impl Version {
    fn file(&self) -> Option<File> {
        Some(File {
            location: self.location.clone(),
            wasm: Ok(self.wasm.clone()?),
        })
    }
}

/// The settings whose change gives a rolled-back version another chance.
fn settings(name: &str, config: &Config) -> Value {
    let plugin = config.plugin(name);
    let limits = plugin.map(|it| it.limits).unwrap_or_default();
    let is_shadow = plugin.is_some_and(|it| it.is_shadow);
    serde_json::json!([
        plugin.and_then(|it| it.config.as_ref()),
        limits.timeout_ms,
        limits.memory_mib,
        is_shadow
    ])
}
