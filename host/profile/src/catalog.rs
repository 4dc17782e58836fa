//! The modules that exist: the stock ones, and the files that add to them or replace them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::Context;
use berth_config::module_name;
use berth_plugin::{MAX_MODULE_BYTES, digest};

/// The modules of the plugin directory, by name.
pub type Files = BTreeMap<String, File>;

/// A module that is on offer, from a file or from an address.
#[derive(Clone, PartialEq)]
pub struct File {
    /// A path or an address.
    pub location: String,
    /// An unreadable file matters only if it is used.
    pub wasm: Result<Wasm, Unavailable>,
}

/// Why a module on offer has no bytes to compile.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("{0}")]
    Read(Arc<io::Error>),
    #[error("it cannot be downloaded: {0:#}")]
    Download(Arc<anyhow::Error>),
    #[error("its digest is {actual}, and the configuration pins {pin}")]
    BreaksPin { actual: String, pin: String },
}

/// The same failure at two reloads is no change.
impl PartialEq for Unavailable {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

/// A module's bytes, with their digest.
#[derive(Clone)]
pub struct Wasm {
    pub bytes: Arc<[u8]>,
    pub digest: String,
}

impl File {
    pub fn read(path: &Path) -> Self {
        Self {
            location: path.display().to_string(),
            wasm: read_module(path).map_err(|error| Unavailable::Read(error.into())),
        }
    }

    pub fn digest(&self) -> Option<&str> {
        self.wasm.as_ref().ok().map(|wasm| &*wasm.digest)
    }
}

impl Wasm {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self {
            digest: digest(&bytes),
            bytes: bytes.into(),
        }
    }
}

impl PartialEq for Wasm {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// The paths of a directory's modules. Hidden files are editors' drafts, or a ConfigMap's own.
pub fn module_paths(dir: &Path) -> io::Result<BTreeMap<String, PathBuf>> {
    let mut paths = BTreeMap::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".wasm")
            && !name.is_empty()
            && !name.starts_with('.')
        {
            paths.insert(name.to_owned(), entry.path());
        }
    }
    Ok(paths)
}

pub fn read_dir(dir: &Path) -> anyhow::Result<Files> {
    let paths = module_paths(dir)
        .with_context(|| format!("cannot read the plugin directory {}", dir.display()))?;
    Ok(paths
        .into_iter()
        .map(|(name, path)| (name, File::read(&path)))
        .collect())
}

/// Reads a module. One that is too large is cut a byte past the limit, so the compiler refuses it.
pub fn read_module(path: &Path) -> io::Result<Wasm> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?
        .take(MAX_MODULE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(Wasm::new(bytes))
}

pub fn stock(name: &str) -> Option<&'static [u8]> {
    berth_stock::MODULES
        .iter()
        .find(|(known, _)| *known == module_name(name))
        .map(|(_, bytes)| *bytes)
}

/// What a stock plugin declares, if it is one that is compiled only when a pod needs it.
pub fn known_declarations(name: &str) -> Option<Vec<String>> {
    let (_, lines) = berth_stock::DECLARATIONS
        .iter()
        .find(|(known, _)| *known == module_name(name))?;
    Some(lines.lines().map(String::from).collect())
}

pub fn has(name: &str, files: &Files) -> bool {
    files.contains_key(name) || stock(name).is_some()
}

/// Every name, sorted.
pub fn names(files: &Files) -> Vec<&str> {
    let stock = berth_stock::MODULES.iter().map(|(name, _)| *name);
    let mut names: Vec<_> = stock
        .filter(|name| !files.contains_key(*name))
        .chain(files.keys().map(|name| &**name))
        .collect();
    names.sort_unstable();
    names
}

/// Where a module comes from, for `plugin list`.
pub fn source<'a>(name: &str, files: &'a Files) -> &'a str {
    files.get(name).map_or("stock", |file| &file.location)
}

/// Whether the name stands for a stock module, or for an exact copy of it.
pub fn is_stock(name: &str, files: &Files) -> bool {
    let copy = files
        .get(name)
        .map(|file| file.wasm.as_ref().map(|wasm| &*wasm.bytes));
    stock(name).is_some_and(|stock| copy.is_none_or(|copy| copy == Ok(stock)))
}

/// How a message names a module.
pub fn describe(name: &str, files: &Files) -> String {
    files.get(name).map_or_else(
        || format!("the stock plugin {name}"),
        |file| file.location.clone(),
    )
}
