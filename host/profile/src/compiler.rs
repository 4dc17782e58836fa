//! Compiles modules side by side, and each version only once.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use anyhow::{anyhow, bail};
use berth_plugin::{Module, Runtime};

use crate::catalog::{self, Files, Unavailable};

/// One version of a module.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    name: String,
    /// None stands for the stock module.
    digest: Option<String>,
}

/// The code of the modules that have been compiled, and the errors of those that could not be.
pub struct Compiler {
    runtime: Runtime,
    compiled: HashMap<Key, anyhow::Result<Module>>,
}

impl Compiler {
    pub fn new(cache_dir: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self {
            runtime: Runtime::new(cache_dir)?,
            compiled: HashMap::new(),
        })
    }

    /// Compiles these modules, on a thread for each core, for [`module`](Self::module) to find.
    pub fn prepare(&mut self, names: &[&str], files: &Files) {
        let keys = names.iter().filter_map(|name| Key::of(name, files).ok());
        let missing: Vec<_> = keys
            .filter(|key| !self.compiled.contains_key(key))
            .collect();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(missing.len());

        let queue = Mutex::new(missing);
        let next = || queue.lock().ok()?.pop();
        let work = || {
            let mut done = Vec::new();
            while let Some(key) = next() {
                let module = self.compile(&key.name, files);
                done.push((key, module));
            }
            done
        };
        let mut done = Vec::new();
        thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            for worker in workers {
                done.extend(worker.join().unwrap_or_default());
            }
        });
        self.compiled.extend(done);
    }

    fn compile(&self, name: &str, files: &Files) -> anyhow::Result<Module> {
        let bytes = match files.get(name) {
            Some(file) => &file.wasm.as_ref().map_err(Clone::clone)?.bytes,
            None => catalog::stock(name).unwrap_or_default(),
        };
        self.runtime.compile(bytes)
    }

    /// The code of a module that has been prepared.
    pub fn module(&self, name: &str, files: &Files) -> anyhow::Result<Module> {
        let module = catalog::describe(name, files);
        let key = Key::of(name, files).map_err(|cause| anyhow!("{module}: {cause}"))?;
        match self.compiled.get(&key) {
            Some(Ok(module)) => Ok(module.clone()),
            Some(Err(cause)) => bail!("{module}: {cause:#}"),
            None => bail!("{module}: it crashed the compiler"),
        }
    }

    /// Drops the code of every file that is in none of these sets. Stock modules stay.
    pub fn keep_only(&mut self, sets: [&Files; 2]) {
        self.compiled.retain(|key, _| {
            let is_in = |files: &Files| Key::of(&key.name, files).as_ref() == Ok(key);
            key.digest.is_none() || sets.into_iter().any(is_in)
        });
    }
}

impl Key {
    fn of(name: &str, files: &Files) -> Result<Self, Unavailable> {
        let digest = match files.get(name) {
            Some(file) => Some(file.wasm.clone()?.digest),
            None => None,
        };
        Ok(Self {
            name: name.to_owned(),
            digest,
        })
    }
}
