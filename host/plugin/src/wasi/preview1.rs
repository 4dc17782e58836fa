//! For core modules. The adapter answers inside the guest, because Go's collector reads the clock while
//! the host is copying a value in, when no import may be called.

use wasmparser::FuncType;
use wasmtime::StoreContextMut;
use wasmtime::component::Linker;

use super::{CLOCK_START, CLOCK_STEP};
use crate::imports::Host;
use crate::wrap::embed_world;

pub const MODULE: &str = "wasi_snapshot_preview1";
const ADAPTER: &str = include_str!("preview1.wat");
const WIT: &str = "package berth:sandbox;
    interface stdio { write: func(is-error: bool, bytes: list<u8>); exit: func(status: u32); }
    world adapter { import stdio; }";
const BAD_DESCRIPTOR: u8 = 8;
const NOT_IMPLEMENTED: u8 = 52;

/// An adapter with these functions. Those that the text lacks only return an error.
pub fn adapter(imports: &[(&str, FuncType)]) -> anyhow::Result<Vec<u8>> {
    let is_stub = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
            && !ADAPTER.contains(&format!("(export \"{name}\")"))
    };
    let stubs = imports
        .iter()
        .filter(|(name, _)| is_stub(name))
        .map(|(name, signature)| {
            let parameters: String = signature
                .params()
                .iter()
                .map(|it| format!(" {it}"))
                .collect();
            let error = if name.starts_with("fd_") || name.starts_with("path_") {
                BAD_DESCRIPTOR
            } else {
                NOT_IMPLEMENTED
            };
            let body = if signature.results().is_empty() {
                String::new()
            } else {
                format!("(result i32) (i32.const {error})")
            };
            format!("(func (export \"{name}\") (param{parameters}) {body})")
        });
    let text = ADAPTER
        .replace("CLOCK_START", &CLOCK_START.to_string())
        .replace("CLOCK_STEP", &CLOCK_STEP.to_string())
        .replace(
            "STUBS",
            &stubs
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect::<String>(),
        );
    let mut adapter = wat::parse_str(text)?;
    embed_world(&mut adapter, WIT, "adapter")?;
    Ok(adapter)
}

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
