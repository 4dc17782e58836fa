//! Turns a core module into a component, so that a compiler's plain output can be dropped in.

use std::borrow::Cow;

use anyhow::{Context, ensure};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use crate::Export;

const WIT: &str = include_str!("../../../sdk/wit/plugin.wit");
const INVALID: &str = "it is not valid wasm, or is incomplete";

pub fn into_component(wasm: &[u8]) -> anyhow::Result<Cow<'_, [u8]>> {
    ensure!(!wasm.is_empty(), "the file is empty");
    ensure!(wasm.starts_with(b"\0asm"), "it is not a wasm file");
    if Parser::is_component(wasm) {
        return Ok(wasm.into());
    }
    let mut module = wasm.to_vec();
    if let Some(exports) = untyped_exports(wasm).context(INVALID)? {
        embed_world(&mut module, &exports)?;
    }
    let encode = || ComponentEncoder::default().validate(false).module(&module)?.encode();
    Ok(encode().context("it is incomplete, or does not fit the berth:plugin interface")?.into())
}

/// The interfaces that a module exports, unless a type section describes them already.
fn untyped_exports(wasm: &[u8]) -> wasmparser::Result<Option<Vec<Export>>> {
    let (mut exports, mut typed) = (Vec::new(), false);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::CustomSection(section) => typed |= section.name().starts_with("component-type"),
            Payload::ExportSection(section) => {
                for export in section {
                    let interface = export?.name.split_once('#').map(|(interface, _)| interface);
                    exports.extend(Export::ALL.into_iter().find(|it| Some(&*it.interface()) == interface));
                }
            }
            _ => {}
        }
    }
    Ok((!typed).then_some(exports))
}

fn embed_world(module: &mut Vec<u8>, exports: &[Export]) -> anyhow::Result<()> {
    let exports: String = exports.iter().map(|export| format!("export {export};")).collect();
    let source = format!("{WIT} world exported {{ include imports; {exports} }}");
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", &source)?;
    let world = resolve.select_world(&[package], Some("exported"))?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}
