//! What a wasm file imports and exports, and what its author can do if that does not fit.

use wasmparser::{FuncType, Parser, Payload, TypeRef};

use crate::ExtensionPoint;
use crate::replies::clipped;
use crate::wasi::preview1;

const VERSION: [u64; 3] = [0, 1, 0];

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
        let (mut outline, mut types, mut depth) = (Self::default(), Vec::new(), 0);
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::CustomSection(section) => {
                    outline.is_typed |= section.name().starts_with("component-type")
                }
                // A module with other types than functions' cannot be wrapped anyway.
                Payload::TypeSection(section) => {
                    types.extend(section.into_iter_err_on_gc_types().map_while(Result::ok))
                }
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let wasmparser::Import { module, name, ty } = import?;
                        if let (preview1::MODULE, TypeRef::Func(index)) = (module, ty) {
                            outline.wasi.extend(
                                types
                                    .get(index as usize)
                                    .map(|signature| (name, signature.clone())),
                            );
                        } else if !module.starts_with("berth:plugin/")
                            && !module.starts_with("wasi:")
                        {
                            outline
                                .stray
                                .get_or_insert_with(|| format!("{module}.{name}"));
                        }
                        outline.imports.push(module);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        outline.exports.extend(
                            export?
                                .name
                                .split('#')
                                .next()
                                .filter(|it| !it.starts_with("cabi_")),
                        );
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

    pub fn points(&self) -> impl Iterator<Item = ExtensionPoint> {
        ExtensionPoint::ALL
            .into_iter()
            .filter(|point| self.exports.contains(&&*point.interface()))
    }

    /// Why a module that failed to load did so, if its names tell.
    pub fn advice(&self) -> Option<String> {
        let ours = |name: &&'a str| {
            name.strip_prefix("berth:plugin/")?
                .split_once('@')
                .map(|(_, version)| version)
        };
        let numbers = |version: &str| {
            version
                .split('.')
                .map(|it| it.parse().unwrap_or(0))
                .collect::<Vec<u64>>()
        };
        if let Some(newer) = self
            .exports
            .iter()
            .chain(&self.imports)
            .filter_map(ours)
            .find(|it| *numbers(it) > VERSION[..])
        {
            return Some(format!(
                "it is built for berth:plugin@{}, and this Berth has 0.1.0; upgrade Berth, or rebuild it with this one's SDK",
                clipped(newer)
            ));
        }
        if self.points().next().is_none() {
            let exports: Vec<_> = self
                .exports
                .iter()
                .copied()
                .filter(|name| *name != "memory")
                .take(3)
                .map(clipped)
                .collect();
            let exports = if exports.is_empty() {
                "nothing".into()
            } else {
                exports.join(", ")
            };
            return Some(format!(
                "it exports no filter, score or reserve of berth:plugin@0.1.0, but {exports}; it is built for another world. \
                 `berth plugin new` starts a plugin"
            ));
        }
        self.stray.as_deref().map(missing_import)
    }
}

pub(crate) fn missing_import(what: &str) -> String {
    format!(
        "it imports something that Berth does not provide: {}. A plugin may import berth:plugin and basic WASI; \
         link that code into the module, or remove what needs it",
        clipped(what)
    )
}
