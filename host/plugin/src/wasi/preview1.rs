//! WASI preview 1, for core modules.
//!
//! An adapter answers inside the guest. Go's collector reads the clock while the host is copying a
//! value in, and no import may be called at that moment.

use std::collections::BTreeSet;

use wasmparser::FuncType;
use wasmtime::StoreContextMut;
use wasmtime::component::Linker;

use super::{CLOCK_START, CLOCK_STEP};
use crate::imports::Host;
use crate::world::embed_world;

pub const MODULE: &str = "wasi_snapshot_preview1";
/// The adapter cannot tell the host of a reading of the clock, so it counts them for this function.
pub const CLOCK_READS: &str = "clock-reads";
const ADAPTER: &str = include_str!("preview1.wat");
const WIT: &str = "package berth:sandbox;
    interface stdio { write: func(is-error: bool, bytes: list<u8>); exit: func(status: u32); }
    world adapter { import stdio; export clock-reads: func() -> u32; }";
const BAD_DESCRIPTOR: u8 = 8;
const NOT_IMPLEMENTED: u8 = 52;

/// Builds an adapter with these functions. Those that `preview1.wat` lacks only return an error.
pub fn adapter(imports: &[(&str, FuncType)]) -> anyhow::Result<Vec<u8>> {
    let stubs: BTreeSet<String> = imports
        .iter()
        .filter(|(name, _)| needs_stub(name))
        .map(|(name, signature)| stub(name, signature))
        .collect();
    let text = ADAPTER
        .replace("CLOCK_START", &CLOCK_START.to_string())
        .replace("CLOCK_STEP", &CLOCK_STEP.to_string())
        .replace("STUBS", &String::from_iter(stubs));
    let mut adapter = wat::parse_str(text)?;
    embed_world(&mut adapter, WIT, "adapter")?;
    Ok(adapter)
}

fn needs_stub(name: &str) -> bool {
    // The guest chose the name, and it is about to be pasted into wasm text.
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    is_plain && !ADAPTER.contains(&format!("(export \"{name}\")"))
}

fn stub(name: &str, signature: &FuncType) -> String {
    let parameters: String = signature
        .params()
        .iter()
        .map(|it| format!(" {it}"))
        .collect();
    let takes_descriptor = name.starts_with("fd_") || name.starts_with("path_");
    let error = if takes_descriptor {
        BAD_DESCRIPTOR
    } else {
        NOT_IMPLEMENTED
    };
    let body = match signature.results() {
        [] => String::new(),
        _ => format!("(result i32) (i32.const {error})"),
    };
    format!("(func (export \"{name}\") (param{parameters}) {body})")
}

/// Provides the two functions that the adapter imports.
pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut stdio = linker.instance("berth:sandbox/stdio")?;
    stdio.func_wrap(
        "write",
        |mut store: StoreContextMut<Host>, (is_error, bytes): (bool, Vec<u8>)| {
            let Host { log, now, .. } = store.data_mut();
            log.print(is_error, &bytes, *now);
            Ok(())
        },
    )?;
    stdio.func_wrap("exit", |_, (status,): (u32,)| -> wasmtime::Result<()> {
        wasmtime::bail!("it exited with status {status}")
    })
}
