//! WASI preview 2, for components.
//!
//! Every WASI function that a component imports is defined, so that it links. Those that a
//! language's runtime needs get a harmless answer, and the rest trap when called.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};
use wasmtime::{AsContextMut, Result, StoreContextMut, bail};

use super::{CLOCK_STEP, StandIns};
use crate::imports::Host;

const PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];
const MAX_BYTES: u64 = 64 << 10;
/// Handles cost the host memory that no limit of the guest's covers.
const MAX_HANDLES: u32 = 1024;

/// Any stream or pollable. Only standard error needs telling from the others.
struct Handle;
const STANDARD_ERROR: u32 = 2;

/// Defines the WASI functions and resources that this component imports.
pub fn link(linker: &mut Linker<Host>, component: &Component) -> Result<()> {
    let engine = linker.engine().clone();
    for (name, import) in component.component_type().imports(&engine) {
        let Some(interface) = wasi_interface(name) else {
            continue;
        };
        let ComponentItem::ComponentInstance(items) = import.ty else {
            continue;
        };
        let mut instance = linker.instance(name)?;
        for (name, item) in items.exports(&engine) {
            let function = format!("{interface}#{name}");
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Handle>(), |mut store, _| {
                        let wasi = &mut store.data_mut().wasi;
                        wasi.handles = wasi.handles.saturating_sub(1);
                        Ok(())
                    })?
                }
                ComponentItem::ComponentFunc(_) => {
                    instance.func_new(name, move |store, _, arguments, results| {
                        let result = call(store, &function, arguments)?;
                        if let (Some(slot), Some(result)) = (results.first_mut(), result) {
                            *slot = result;
                        }
                        Ok(())
                    })?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// `io/streams` for the import `wasi:io/streams@0.2.0`. None unless it is in one of [`PACKAGES`].
fn wasi_interface(import: &str) -> Option<&str> {
    let (interface, _) = import.strip_prefix("wasi:")?.split_once("@0.2.")?;
    let (package, _) = interface.split_once('/')?;
    PACKAGES.contains(&package).then_some(interface)
}

/// Answers a call of a function, which is named like `io/poll#poll`.
fn call(
    mut store: StoreContextMut<Host>,
    function: &str,
    arguments: &[Val],
) -> Result<Option<Val>> {
    let is_error = release(&mut store, arguments)? == Some(STANDARD_ERROR);
    let ok = |value: Option<Val>| Val::Result(Ok(value.map(Box::new)));
    let Host { wasi, log, now, .. } = store.data_mut();
    let (interface, name) = function.split_once('#').unwrap_or_default();
    // A method is named like `[method]output-stream.write`.
    let name = name.rsplit('.').next().unwrap_or(name);
    let result = match (interface, name, arguments) {
        ("cli/environment", "initial-cwd", _) => Val::Option(None),
        ("cli/environment", "get-arguments", _) => Val::List(vec![Val::String("plugin".into())]),
        ("cli/environment" | "filesystem/preopens", ..) => Val::List(Vec::new()),
        ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", ..) => {
            Val::Option(None)
        }
        ("cli/exit", ..) => bail!("it exited"),
        ("cli/stderr", ..) => handle(store, STANDARD_ERROR)?,
        ("cli/stdin" | "cli/stdout", ..) | ("io/streams", "subscribe", _) => handle(store, 0)?,

        ("io/streams", "check-write", _) => ok(Some(Val::U64(MAX_BYTES))),
        ("io/streams", "flush" | "blocking-flush", _) => ok(None),
        ("io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)]) => {
            log.print(is_error, &to_bytes(bytes), *now);
            ok(None)
        }
        ("io/streams", ..) => Val::Result(Err(Some(Box::new(Val::Variant("closed".into(), None))))),
        ("io/poll", "block", _) => return Ok(None),
        ("io/poll", "ready", _) => Val::Bool(true),
        ("io/poll", "poll", [Val::List(all)]) => {
            Val::List((0..all.len() as u32).map(Val::U32).collect())
        }

        ("clocks/monotonic-clock", "now", _) => Val::U64(wasi.tick()),
        ("clocks/monotonic-clock", "resolution", _) => Val::U64(CLOCK_STEP),
        ("clocks/monotonic-clock", sleep, [Val::U64(time)]) => {
            wasi.clock = if sleep == "subscribe-instant" {
                wasi.clock.max(*time)
            } else {
                wasi.clock.saturating_add(*time)
            };
            handle(store, 0)?
        }
        ("clocks/wall-clock", "now", _) => {
            wasi.wall_clock_reads = wasi.wall_clock_reads.wrapping_add(1);
            date(wasi.tick())
        }
        ("clocks/wall-clock", "resolution", _) => date(CLOCK_STEP),

        ("random/insecure-seed", ..) => Val::Tuple(vec![Val::U64(0), Val::U64(0)]),
        ("random/random" | "random/insecure", _, []) => Val::U64(wasi.random.u64(..)),
        ("random/random" | "random/insecure", _, [Val::U64(count @ ..=MAX_BYTES)]) => {
            Val::List((0..*count).map(|_| Val::U8(wasi.random.u8(..))).collect())
        }
        _ => bail!("it called wasi:{function}, and a plugin has no files, sockets or environment"),
    };
    Ok(Some(result))
}

fn to_bytes(list: &[Val]) -> Vec<u8> {
    let byte = |value: &Val| match value {
        Val::U8(byte) => Some(*byte),
        _ => None,
    };
    list.iter().filter_map(byte).collect()
}

/// Ends the borrows of a call's handles, and says what the last one stands for.
fn release(store: &mut StoreContextMut<Host>, arguments: &[Val]) -> Result<Option<u32>> {
    let mut last = None;
    for argument in arguments {
        match argument {
            Val::Resource(handle) => {
                let handle = handle.try_into_resource::<Handle>(store.as_context_mut())?;
                last = Some(handle.rep());
            }
            Val::List(items) if matches!(items.first(), Some(Val::Resource(_))) => {
                release(store, items)?;
            }
            _ => {}
        }
    }
    Ok(last)
}

/// Gives the guest a new stream or pollable.
fn handle(mut store: StoreContextMut<Host>, stands_for: u32) -> Result<Val> {
    store.data_mut().wasi.handles += 1;
    wasmtime::ensure!(
        store.data().wasi.handles <= MAX_HANDLES,
        "it holds more than {MAX_HANDLES} WASI handles"
    );
    Resource::<Handle>::new_own(stands_for)
        .try_into_resource_any(store)
        .map(Val::Resource)
}

fn date(nanoseconds: u64) -> Val {
    let seconds = nanoseconds / 1_000_000_000;
    let rest = (nanoseconds % 1_000_000_000) as u32;
    Val::Record(vec![
        ("seconds".into(), Val::U64(seconds)),
        ("nanoseconds".into(), Val::U32(rest)),
    ])
}

impl StandIns {
    fn tick(&mut self) -> u64 {
        self.clock = self.clock.saturating_add(CLOCK_STEP);
        self.clock
    }
}
