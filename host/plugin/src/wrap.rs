//! Turns a core module into a component, so that a compiler's plain output can be dropped in.

use std::borrow::Cow;

use wasmparser::Parser;
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use crate::outline::Outline;
use crate::wasi::preview1;

const WIT: &str = include_str!("../../../sdk/wit/plugin.wit");

pub fn into_component<'a>(wasm: &'a [u8], outline: &Outline) -> anyhow::Result<Cow<'a, [u8]>> {
    if Parser::is_component(wasm) {
        return Ok(wasm.into());
    }
    let mut module = wasm.to_vec();
    if !outline.is_typed {
        let exports: String = outline
            .points()
            .map(|export| format!("export {export};"))
            .collect();
        embed_world(
            &mut module,
            &format!("{WIT} world exported {{ include imports; {exports} }}"),
            "exported",
        )?;
    }
    let mut encoder = ComponentEncoder::default()
        .validate(false)
        .module(&module)?;
    if !outline.wasi.is_empty() {
        encoder = encoder.adapter(preview1::MODULE, &preview1::adapter(&outline.wasi)?)?;
    }
    Ok(encoder.encode()?.into())
}

pub fn embed_world(module: &mut Vec<u8>, wit: &str, world: &str) -> anyhow::Result<()> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", wit)?;
    let world = resolve.select_world(&[package], Some(world))?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}
