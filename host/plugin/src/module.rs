//! A compiled plugin, before it has a configuration or an instance.

use std::sync::Arc;

use wasmtime::component::{ComponentExportIndex, InstancePre};

use crate::imports::Host;
use crate::points::ExtensionPoint;

/// Compiled code, from which instances are started. Clones share it.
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
    ) -> Self {
        let component = linked.component();
        let functions = ExtensionPoint::ALL.map(|point| {
            let interface = component.get_export_index(None, point.interface())?;
            component.get_export_index(Some(&interface), point.name())
        });
        Self {
            linked,
            functions,
            digest: digest.into(),
            size,
            uses_wasi,
        }
    }

    /// Treats every other function as not exported.
    pub(crate) fn keep_only(&mut self, names: &[String]) {
        for point in ExtensionPoint::ALL {
            if !names.iter().any(|name| name == point.name()) {
                self.functions[point as usize] = None;
            }
        }
    }

    /// Whether it implements the function of this extension point.
    pub fn exports(&self, point: ExtensionPoint) -> bool {
        self.function(point).is_some()
    }

    /// Whether a profile can list it at this point. Exporting only PreFilter is enough for Filter.
    pub fn can_join(&self, list: ExtensionPoint) -> bool {
        let joins = |point: &ExtensionPoint| point.row().list == Some(list) && self.exports(*point);
        ExtensionPoint::ALL.iter().any(joins)
    }

    pub(crate) fn function(&self, point: ExtensionPoint) -> Option<&ComponentExportIndex> {
        self.functions[point as usize].as_ref()
    }

    /// The file's digest, as `sha256:HEX`.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn uses_wasi(&self) -> bool {
        self.uses_wasi
    }

    /// The file's size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}
