//! The CNCF's layout for wasm in an OCI registry: one layer, and a config that describes it.

use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

pub const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
pub const LAYER_TYPE: &str = "application/wasm";

pub fn config(wasm: &[u8], layer_digest: &str) -> wasmparser::Result<Value> {
    let mut config = json!({
        "created": format!("{:.0}", jiff::Timestamp::now()),
        "architecture": "wasm",
        "os": "wasip1",
        "layerDigests": [layer_digest],
    });
    if Parser::is_component(wasm) {
        config["os"] = "wasip2".into();
        config["component"] = interfaces(wasm)?;
    }
    Ok(config)
}

/// What a component imports and exports, leaving out the components inside it.
fn interfaces(component: &[u8]) -> wasmparser::Result<Value> {
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok(json!({"imports": imports, "exports": exports}))
}
