use std::fmt;
use std::sync::Arc;

use anyhow::ensure;
use wasmtime::component::{ComponentExportIndex, InstancePre};

use crate::imports::Host;

/// An interface that a plugin may export. Each has one function, of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Configure,
    PreFilter,
    Filter,
    PreScore,
    Score,
    Normalize,
    Reserve,
    Unreserve,
}

impl Export {
    pub const ALL: [Self; 8] = [
        Self::Configure,
        Self::PreFilter,
        Self::Filter,
        Self::PreScore,
        Self::Score,
        Self::Normalize,
        Self::Reserve,
        Self::Unreserve,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::PreFilter => "pre-filter",
            Self::Filter => "filter",
            Self::PreScore => "pre-score",
            Self::Score => "score",
            Self::Normalize => "normalize",
            Self::Reserve => "reserve",
            Self::Unreserve => "unreserve",
        }
    }

    pub(crate) fn interface(self) -> String {
        format!("berth:plugin/{self}@0.1.0")
    }
}

impl fmt::Display for Export {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Compiled code, kept apart from the instances that traps ruin. Clones share it.
#[derive(Clone)]
pub struct Module {
    pub(crate) linked: InstancePre<Host>,
    functions: [Option<ComponentExportIndex>; Export::ALL.len()],
    digest: Arc<str>,
    size: usize,
}

impl Module {
    pub(crate) fn new(linked: InstancePre<Host>, digest: String, size: usize) -> anyhow::Result<Self> {
        let component = linked.component();
        let functions = Export::ALL.map(|export| {
            let interface = component.get_export_index(None, export.interface())?;
            component.get_export_index(Some(&interface), export.name())
        });
        let module = Self { linked, functions, digest: digest.into(), size };
        ensure!(
            [Export::PreFilter, Export::Filter, Export::Score, Export::Reserve]
                .into_iter()
                .any(|it| module.exports(it)),
            "it exports no filter, score or reserve of berth:plugin@0.1.0"
        );
        Ok(module)
    }

    pub fn exports(&self, export: Export) -> bool {
        self.function(export).is_some()
    }

    pub(crate) fn function(&self, export: Export) -> Option<&ComponentExportIndex> {
        self.functions[export as usize].as_ref()
    }

    /// Of the file, as `sha256:HEX`.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn size(&self) -> usize {
        self.size
    }
}
