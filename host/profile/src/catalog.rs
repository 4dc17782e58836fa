//! The modules that exist, and their compiled code.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use anyhow::{Context, anyhow};
use berth_plugin::{MAX_MODULE_BYTES, Module, Runtime, digest};

/// The modules of the plugin directory, by name.
pub type Files = BTreeMap<String, File>;

#[derive(Clone, PartialEq)]
pub struct File {
    /// A path or an address.
    pub location: String,
    /// An unreadable file matters only if it is used.
    pub wasm: Result<Wasm, String>,
}

#[derive(Clone)]
pub struct Wasm {
    pub bytes: Arc<[u8]>,
    pub digest: String,
}

impl File {
    pub fn read(path: &Path) -> Self {
        Self {
            location: path.display().to_string(),
            wasm: read_module(path).map_err(|error| error.to_string()),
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
        .find(|(known, _)| *known == name)
        .map(|(_, bytes)| *bytes)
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

/// A name, and the digest of the file that has it. None stands for the stock module.
type Key = (String, Option<String>);

/// Compiles each version of a module once.
pub struct Compiler {
    runtime: Runtime,
    compiled: HashMap<Key, Result<Module, String>>,
}

impl Compiler {
    pub fn new(cache_dir: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self {
            runtime: Runtime::new(cache_dir)?,
            compiled: HashMap::new(),
        })
    }

    /// Compiles these modules side by side, for `module` to find.
    pub fn prepare(&mut self, names: &[&str], files: &Files) {
        let keys = names.iter().filter_map(|name| key(name, files).ok());
        let todo: Vec<_> = keys
            .filter(|key| !self.compiled.contains_key(key))
            .collect();
        let (count, todo) = (todo.len(), Mutex::new(todo));
        let work = || {
            let next = || todo.lock().ok()?.pop();
            std::iter::from_fn(next)
                .map(|key| (self.compile(&key.0, files), key))
                .collect::<Vec<_>>()
        };
        let done: Vec<_> = thread::scope(|scope| {
            let helpers = thread::available_parallelism()
                .map_or(1, usize::from)
                .min(count);
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(work)).collect();
            helpers
                .into_iter()
                .flat_map(|helper| helper.join().unwrap_or_default())
                .collect()
        });
        self.compiled
            .extend(done.into_iter().map(|(module, key)| (key, module)));
    }

    fn compile(&self, name: &str, files: &Files) -> Result<Module, String> {
        let file = files.get(name).and_then(|file| file.wasm.as_ref().ok());
        let wasm = file
            .map(|wasm| &*wasm.bytes)
            .or_else(|| stock(name))
            .unwrap_or_default();
        self.runtime
            .compile(wasm)
            .map_err(|error| format!("{error:#}"))
    }

    pub fn module(&self, name: &str, files: &Files) -> anyhow::Result<Module> {
        let compiled = key(name, files).and_then(|key| {
            self.compiled
                .get(&key)
                .cloned()
                .unwrap_or_else(|| Err("it crashed the compiler".into()))
        });
        compiled.map_err(|cause| anyhow!("{}: {cause}", describe(name, files)))
    }

    /// Drops the code of every version that is in none of these sets.
    pub fn keep_only(&mut self, sets: [&Files; 2]) {
        self.compiled.retain(|known, _| {
            known.1.is_none()
                || sets
                    .iter()
                    .any(|files| key(&known.0, files).as_ref() == Ok(known))
        });
    }
}

fn key(name: &str, files: &Files) -> Result<Key, String> {
    Ok((
        name.to_owned(),
        files
            .get(name)
            .map(|file| file.wasm.clone())
            .transpose()?
            .map(|wasm| wasm.digest),
    ))
}

/// How a message names a module.
pub fn describe(name: &str, files: &Files) -> String {
    files.get(name).map_or_else(
        || format!("the stock plugin {name}"),
        |file| file.location.clone(),
    )
}
