//! Sets up wasmtime, and compiles files into modules.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::imports::{self, Host};
use crate::instance::Instance;
use crate::module::{Code, Module};
use crate::outline::{Outline, missing_import};
use crate::points::ExtensionPoint;
use crate::wasi::{preview1, preview2};
use crate::wrap;

/// The largest file that is read as a module.
pub const MAX_MODULE_BYTES: usize = 64 << 20;

/// How often a running guest is asked whether it has used up its time.
const TICK: Duration = Duration::from_millis(10);
const MAX_STACK_BYTES: usize = 512 << 10;

const INVALID: &str = "it is not valid wasm, or is incomplete";
const MISFIT: &str =
    "it is incomplete, or does not fit the berth:plugin interface; compare it with plugin.wit";

/// The wasmtime engine and the imports that all plugins share. It compiles modules.
#[derive(Clone)]
pub struct Runtime {
    linker: Linker<Host>,
}

impl Runtime {
    /// Compiled code is kept in `cache_dir`, which only the scheduler's own user may write to.
    pub fn new(cache_dir: Option<&Path>) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .max_wasm_stack(MAX_STACK_BYTES);
        // A trap's cause is all that is shown, so what serves a backtrace would be wasted work.
        config
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false)
            .native_unwind_info(false);
        config.cache(cache_dir.and_then(open_cache));
        let engine = Engine::new(&config)?;

        let clock = engine.weak();
        let tick = move || {
            // The thread ends once the engine is dropped.
            while let Some(engine) = clock.upgrade() {
                engine.increment_epoch();
                drop(engine);
                thread::sleep(TICK);
            }
        };
        thread::Builder::new()
            .name("epoch".into())
            .spawn(tick)
            .context("cannot start the sandbox's timer")?;

        let mut linker = Linker::new(&engine);
        imports::link(&mut linker)?;
        preview1::link(&mut linker)?;
        Ok(Self { linker })
    }

    /// Compiles a component or a core module, and checks that it is a plugin.
    pub fn compile(&self, wasm: &[u8]) -> anyhow::Result<Module> {
        ensure!(
            wasm.len() <= MAX_MODULE_BYTES,
            "it is larger than {} MiB",
            MAX_MODULE_BYTES >> 20
        );
        ensure!(
            !wasm.is_empty(),
            "the file is empty; if a build is still writing it, wait for that"
        );
        ensure!(
            wasm.starts_with(b"\0asm"),
            "it is not a wasm file; `berth plugin build` makes one from source"
        );
        let outline = Outline::of(wasm).context(INVALID)?;
        self.link(wasm, &outline)
            .map_err(|error| outline.advice().map_or(error, anyhow::Error::msg))
    }

    /// A module that is compiled only when a pod needs it. It must be one that is known to be sound,
    /// and `declarations` must be what its `configure` returns.
    pub fn defer(&self, wasm: &'static [u8], declarations: Vec<String>) -> anyhow::Result<Module> {
        let outline = Outline::of(wasm).context(INVALID)?;
        let exports = outline.exports.clone();
        let runtime = self.clone();
        let compile = move || {
            runtime
                .code(wasm, &outline)
                .map_err(|error| format!("{error:#}"))
        };
        Ok(Module::deferred(
            Box::new(compile),
            &exports,
            declarations.into(),
            digest(wasm),
            wasm.len(),
        ))
    }

    fn code(&self, wasm: &[u8], outline: &Outline) -> anyhow::Result<Code> {
        let component = wrap::into_component(wasm, outline).context(MISFIT)?;
        let component = Component::from_binary(self.linker.engine(), &component)
            .map_err(anyhow::Error::from)
            .context(INVALID)?;
        let mut linker = self.linker.clone();
        preview2::link(&mut linker, &component)?;
        let linked = linker
            .instantiate_pre(&component)
            .map_err(|error| anyhow!(missing_import(&format!("{error:#}"))))?;
        Ok(Code::new(linked))
    }

    fn link(&self, wasm: &[u8], outline: &Outline) -> anyhow::Result<Module> {
        let code = self.code(wasm, outline)?;
        let uses_wasi = !outline.wasi.is_empty()
            || outline.imports.iter().any(|name| name.starts_with("wasi:"));
        let mut module = Module::new(code, digest(wasm), wasm.len(), uses_wasi);
        if module.exports(ExtensionPoint::Implemented) {
            let names = Instance::implemented(&module).map_err(anyhow::Error::from);
            module.keep_only(&names.context("it failed to start")?);
        }
        ensure!(
            ExtensionPoint::with_lists().any(|list| module.can_join(list)),
            "it exports no filter, score or reserve; implement one, and check its name and signature"
        );
        Ok(module)
    }
}

/// The SHA-256 of some bytes, as `sha256:HEX`.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// A cache that cannot be opened is no error, since start-up is only slower without one.
fn open_cache(dir: &Path) -> Option<Cache> {
    let mut config = CacheConfig::new();
    config.with_directory(std::path::absolute(dir).ok()?);
    // Wasmtime would pack a module tighter on its 256th load, which takes over 100 MiB for a moment.
    config.with_optimized_compression_usage_counter_threshold(u64::MAX);
    Cache::new(config)
        .inspect_err(|error| tracing::debug!("compiled plugins are not cached: {error:#}"))
        .ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn cached_modules_are_never_compressed_again() {
        let folder = tempfile::tempdir().unwrap();
        let cache = super::open_cache(folder.path()).unwrap();
        let loads = cache.optimized_compression_usage_counter_threshold();
        assert_eq!(loads, u64::MAX);
    }
}
