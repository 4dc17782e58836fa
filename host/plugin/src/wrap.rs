//! Turns a core module into a component, so that a compiler's plain output can be dropped in.

use std::borrow::Cow;

use wasmparser::Parser;
use wit_component::ComponentEncoder;

use crate::outline::Outline;
use crate::wasi::preview1;
use crate::world::embed_world;

const WIT: &str = include_str!("../../../sdk/wit/plugin.wit");

/// A component is returned as it is.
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
        let wit = format!("{WIT} world exported {{ include imports; {exports} }}");
        embed_world(&mut module, &wit, "exported")?;
    }
    let mut encoder = ComponentEncoder::default()
        .validate(false)
        .module(&module)?;
    if !outline.wasi.is_empty() {
        encoder = encoder.adapter(preview1::MODULE, &preview1::adapter(&outline.wasi)?)?;
    }
    Ok(encoder.encode()?.into())
}
