//! A plugin's code, before it has a configuration or an instance.

use std::sync::{Arc, LazyLock};

use wasmtime::component::{ComponentExportIndex, InstancePre};

use crate::imports::Host;
use crate::points::ExtensionPoint;

type Compile = Box<dyn FnOnce() -> Result<Code, String> + Send>;

/// What instances are started from. Clones share its compiled code.
#[derive(Clone)]
pub struct Module {
    code: Arc<LazyLock<Result<Code, String>, Compile>>,
    exported: [bool; ExtensionPoint::ALL.len()],
    /// What `configure` will return, if the module is compiled only when a pod needs it.
    pub(crate) known_declarations: Option<Arc<[String]>>,
    digest: Arc<str>,
    size: usize,
    uses_wasi: bool,
}

/// A compiled module, linked to its imports.
pub(crate) struct Code {
    pub linked: InstancePre<Host>,
    functions: [Option<ComponentExportIndex>; ExtensionPoint::ALL.len()],
}

impl Code {
    pub fn new(linked: InstancePre<Host>) -> Self {
        let component = linked.component();
        let functions = ExtensionPoint::ALL.map(|point| {
            let interface = component.get_export_index(None, point.interface())?;
            component.get_export_index(Some(&interface), point.name())
        });
        Self { linked, functions }
    }
}

impl Module {
    pub(crate) fn new(code: Code, digest: String, size: usize, uses_wasi: bool) -> Self {
        let exported = code.functions.each_ref().map(Option::is_some);
        Self {
            code: Arc::new(LazyLock::new(Box::new(|| Ok(code)))),
            exported,
            known_declarations: None,
            digest: digest.into(),
            size,
            uses_wasi,
        }
    }

    /// A module that is compiled at its first use. `exports` are the names of its interfaces.
    pub(crate) fn deferred(
        compile: Compile,
        exports: &[&str],
        declarations: Arc<[String]>,
        digest: String,
        size: usize,
    ) -> Self {
        let is_exported = |point: ExtensionPoint| exports.contains(&&*point.interface());
        Self {
            code: Arc::new(LazyLock::new(compile)),
            exported: ExtensionPoint::ALL.map(is_exported),
            known_declarations: Some(declarations),
            digest: digest.into(),
            size,
            uses_wasi: false,
        }
    }

    /// Compiles a deferred module, or waits for the thread that is compiling it.
    pub(crate) fn code(&self) -> wasmtime::Result<&Code> {
        let code = LazyLock::force(&self.code).as_ref();
        code.map_err(|cause| wasmtime::format_err!("{cause}"))
    }

    /// Treats every other function as not exported.
    pub(crate) fn keep_only(&mut self, names: &[String]) {
        for point in ExtensionPoint::ALL {
            self.exported[point as usize] &= names.iter().any(|name| name == point.name());
        }
    }

    /// Whether it implements the function of this extension point.
    pub fn exports(&self, point: ExtensionPoint) -> bool {
        self.exported[point as usize]
    }

    /// Whether a profile can list it at this point. Exporting only PreFilter is enough for Filter.
    pub fn can_join(&self, list: ExtensionPoint) -> bool {
        let joins = |point: &ExtensionPoint| point.row().list == Some(list) && self.exports(*point);
        ExtensionPoint::ALL.iter().any(joins)
    }

    pub(crate) fn function(&self, point: ExtensionPoint) -> Option<&ComponentExportIndex> {
        let function = self.code().ok()?.functions[point as usize].as_ref();
        function.filter(|_| self.exports(point))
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
