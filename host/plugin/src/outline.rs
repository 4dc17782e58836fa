//! What a wasm file imports and exports, and what its author can do if that does not fit.

use wasmparser::{FuncType, Import, Parser, Payload, TypeRef};

use crate::points::ExtensionPoint;
use crate::replies::clipped;
use crate::wasi::preview1;

const VERSION: [u64; 3] = [0, 1, 0];
/// The modules that guests of kube-scheduler-wasm-extension import.
const WASM_EXTENSION_IMPORTS: [&str; 2] = ["k8s.io/api", "k8s.io/scheduler"];

/// The names at the top level of a module or a component.
#[derive(Default)]
pub(crate) struct Outline<'a> {
    /// Interfaces, or a core module's import modules.
    pub imports: Vec<&'a str>,
    /// Interfaces, or plain functions.
    pub exports: Vec<&'a str>,
    pub wasi: Vec<(&'a str, FuncType)>,
    /// Whether a section describes a core module's interfaces.
    pub is_typed: bool,
    /// The first import of a core module that cannot be Berth's or WASI's.
    stray: Option<String>,
}

impl<'a> Outline<'a> {
    pub fn of(wasm: &'a [u8]) -> wasmparser::Result<Self> {
        let mut outline = Self::default();
        let mut types = Vec::new();
        let mut depth = 0;
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::CustomSection(section) => {
                    outline.is_typed |= section.name().starts_with("component-type");
                }
                // A module with other types than functions' cannot be wrapped anyway.
                Payload::TypeSection(section) => {
                    types.extend(section.into_iter_err_on_gc_types().map_while(Result::ok));
                }
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        outline.add_core_import(import?, &types);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        outline.add_core_export(export?.name);
                    }
                }
                Payload::ComponentImportSection(section) => {
                    for import in section {
                        outline.imports.push(import?.name.name);
                    }
                }
                Payload::ComponentExportSection(section) => {
                    for export in section {
                        outline.exports.push(export?.name.name);
                    }
                }
                _ => {}
            }
        }
        outline.exports.dedup();
        Ok(outline)
    }

    fn add_core_import(&mut self, import: Import<'a>, types: &[FuncType]) {
        let Import { module, name, ty } = import;
        self.imports.push(module);
        if let (preview1::MODULE, TypeRef::Func(index)) = (module, ty) {
            if let Some(signature) = types.get(index as usize) {
                self.wasi.push((name, signature.clone()));
            }
        } else if !module.starts_with("berth:plugin/") && !module.starts_with("wasi:") {
            self.stray.get_or_insert_with(|| format!("{module}.{name}"));
        }
    }

    /// A core module names a function of an interface `INTERFACE#FUNCTION`.
    fn add_core_export(&mut self, name: &'a str) {
        let interface = name
            .split_once('#')
            .map_or(name, |(interface, _)| interface);
        if !interface.starts_with("cabi_") {
            self.exports.push(interface);
        }
    }

    /// The extension points that it exports.
    pub fn points(&self) -> impl Iterator<Item = ExtensionPoint> {
        ExtensionPoint::ALL
            .into_iter()
            .filter(|point| self.exports.contains(&&*point.interface()))
    }

    /// Why a module that failed to load did so, if its names tell.
    pub fn advice(&self) -> Option<String> {
        let mut names = self.exports.iter().chain(&self.imports);
        if let Some(version) = names.find_map(|name| newer_version(name)) {
            return Some(format!(
                "it is built for berth:plugin@{}, and this Berth has 0.1.0; \
                 upgrade Berth, or rebuild it with this one's SDK",
                clipped(version)
            ));
        }
        if self
            .imports
            .iter()
            .any(|name| WASM_EXTENSION_IMPORTS.contains(name))
        {
            return Some(
                "it is built for kube-scheduler-wasm-extension, which has another interface; \
         docs/porting.md says how to port it"
                    .into(),
            );
        }
        if self.points().next().is_none() {
            return Some(format!(
                "it exports no filter, score or reserve of berth:plugin@0.1.0, but {}; \
                 it is built for another world. `berth plugin new` starts a plugin",
                self.some_exports()
            ));
        }
        self.stray.as_deref().map(missing_import)
    }

    fn some_exports(&self) -> String {
        let telling = self
            .exports
            .iter()
            .copied()
            .filter(|name| *name != "memory");
        let names: Vec<_> = telling.take(3).map(clipped).collect();
        if names.is_empty() {
            "nothing".into()
        } else {
            names.join(", ")
        }
    }
}

/// The version in the name of one of Berth's interfaces, if it is newer than this host's.
fn newer_version(interface: &str) -> Option<&str> {
    let (_, version) = interface.strip_prefix("berth:plugin/")?.split_once('@')?;
    let numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    numbers.gt(VERSION).then_some(version)
}

pub(crate) fn missing_import(what: &str) -> String {
    format!(
        "it imports something that Berth does not provide: {}. A plugin may import berth:plugin and basic WASI; \
         link that code into the module, or remove what needs it",
        clipped(what)
    )
}
