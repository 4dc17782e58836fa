use std::fmt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use wasmtime::component::{ComponentExportIndex, InstancePre};

use crate::imports::Host;
use crate::instance::Instance;

/// An interface that a plugin may export. Each has one function, of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtensionPoint {
    Implemented,
    Configure,
    PreFilter,
    Filter,
    PreScore,
    Score,
    Normalize,
    Reserve,
    Unreserve,
}

impl ExtensionPoint {
    pub const ALL: [Self; 9] = [
        Self::Implemented,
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
            Self::Implemented => "implemented",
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

impl fmt::Display for ExtensionPoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Compiled code, kept apart from the instances that traps ruin. Clones share it.
#[derive(Clone)]
pub struct Module {
    pub(crate) linked: InstancePre<Host>,
    functions: [Option<ComponentExportIndex>; ExtensionPoint::ALL.len()],
    digest: Arc<str>,
    size: usize,
    uses_wasi: bool,
}

impl Module {
    pub(crate) fn new(
        linked: InstancePre<Host>,
        digest: String,
        size: usize,
        uses_wasi: bool,
    ) -> anyhow::Result<Self> {
        let component = linked.component();
        let functions = ExtensionPoint::ALL.map(|point| {
            let interface = component.get_export_index(None, point.interface())?;
            component.get_export_index(Some(&interface), point.name())
        });
        let mut module = Self {
            linked,
            functions,
            digest: digest.into(),
            size,
            uses_wasi,
        };
        if module.exports(ExtensionPoint::Implemented) {
            let names = Instance::implemented(&module)
                .map_err(anyhow::Error::from)
                .context("it failed to start")?;
            let unused = ExtensionPoint::ALL
                .into_iter()
                .filter(|it| !names.iter().any(|name| name == it.name()));
            unused.for_each(|point| module.functions[point as usize] = None);
        }
        ensure!(
            [
                ExtensionPoint::PreFilter,
                ExtensionPoint::Filter,
                ExtensionPoint::Score,
                ExtensionPoint::Reserve
            ]
            .into_iter()
            .any(|it| module.exports(it)),
            "it exports no filter, score or reserve; implement one, and check its name and signature"
        );
        Ok(module)
    }

    pub fn exports(&self, point: ExtensionPoint) -> bool {
        self.function(point).is_some()
    }

    pub(crate) fn function(&self, point: ExtensionPoint) -> Option<&ComponentExportIndex> {
        self.functions[point as usize].as_ref()
    }

    /// Of the file, as `sha256:HEX`.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn uses_wasi(&self) -> bool {
        self.uses_wasi
    }

    pub fn size(&self) -> usize {
        self.size
    }
}
