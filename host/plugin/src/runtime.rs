use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::imports::{self, Host};
use crate::{Module, wrap};

pub const MAX_MODULE_BYTES: usize = 64 << 20;

/// How often a running guest is asked whether it has used up its time.
const TICK: Duration = Duration::from_millis(10);
const MAX_STACK_BYTES: usize = 512 << 10;

/// Compiles modules.
pub struct Runtime {
    linker: Linker<Host>,
}

impl Runtime {
    /// Compiled code is kept in `cache_dir`, which only the scheduler's own user may write to.
    pub fn new(cache_dir: Option<&Path>) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).max_wasm_stack(MAX_STACK_BYTES);
        // A trap's cause is all that is shown, so what serves a backtrace would be wasted work.
        config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false);
        config.cache(cache_dir.and_then(open_cache));
        let engine = Engine::new(&config)?;

        let clock = engine.weak();
        let tick = move || {
            while clock.upgrade().inspect(Engine::increment_epoch).is_some() {
                thread::sleep(TICK);
            }
        };
        thread::Builder::new()
            .name("epoch".into())
            .spawn(tick)
            .context("cannot start the sandbox's timer")?;

        let mut linker = Linker::new(&engine);
        imports::link(&mut linker)?;
        Ok(Self { linker })
    }

    /// Takes a component or a core module.
    pub fn compile(&self, wasm: &[u8]) -> anyhow::Result<Module> {
        ensure!(wasm.len() <= MAX_MODULE_BYTES, "it is larger than {} MiB", MAX_MODULE_BYTES >> 20);
        let component = Component::from_binary(self.linker.engine(), &wrap::into_component(wasm)?)
            .map_err(anyhow::Error::from)
            .context("it is not valid wasm, or is incomplete")?;
        let linked = (self.linker.instantiate_pre(&component).map_err(anyhow::Error::from))
            .context("it imports something that Berth does not provide")?;
        Module::new(linked, digest(wasm), wasm.len())
    }
}

/// Written `sha256:HEX`.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// Without a cache, start-up is only slower.
fn open_cache(dir: &Path) -> Option<Cache> {
    let mut config = CacheConfig::new();
    config.with_directory(std::path::absolute(dir).ok()?);
    Cache::new(config).inspect_err(|error| tracing::debug!("compiled plugins are not cached: {error:#}")).ok()
}
