//! Compiles modules side by side, and each version only once.

use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use berth_monitor::Monitor;
use berth_plugin::{Module, Runtime};

use crate::catalog::{self, Files, Unavailable, Wasm};

const SLOW: Duration = Duration::from_millis(250);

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
    monitor: Option<Arc<Monitor>>,
    compiled: HashMap<Key, anyhow::Result<Module>>,
}

impl Compiler {
    pub fn new(cache_dir: Option<&Path>, monitor: Option<Arc<Monitor>>) -> anyhow::Result<Self> {
        Ok(Self {
            runtime: Runtime::new(cache_dir)?,
            monitor,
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
        let Some(file) = files.get(name) else {
            let wasm = catalog::stock(name).unwrap_or_default();
            return match catalog::known_declarations(name) {
                Some(declarations) => self.runtime.defer(wasm, declarations),
                None => self.runtime.compile(wasm),
            };
        };
        let wasm = file.wasm.as_ref().map_err(Clone::clone)?;
        let Some(monitor) = &self.monitor else {
            return self.runtime.compile(&wasm.bytes);
        };
        monitor.start_compiling(name, &wasm.digest, &file.location);
        let module = logging_if_slow(name, wasm, || self.runtime.compile(&wasm.bytes));
        monitor.end_compiling(name);
        module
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

/// A large module takes long enough for people to wonder whether it was noticed.
fn logging_if_slow<T>(plugin: &str, wasm: &Wasm, compile: impl FnOnce() -> T) -> T {
    let (compiling, ended) = mpsc::channel::<()>();
    let started = Instant::now();
    thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(SLOW) == Err(RecvTimeoutError::Timeout) {
                let bytes = wasm.bytes.len();
                tracing::info!(
                    plugin,
                    digest = wasm.digest,
                    bytes,
                    "still compiling a module"
                );
                let _ = ended.recv();
                let seconds = format_args!("{:.1}", started.elapsed().as_secs_f64());
                tracing::info!(plugin, seconds, "finished compiling a module");
            }
        });
        let _compiling = compiling;
        compile()
    })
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
