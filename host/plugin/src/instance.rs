use berth_cluster::NodeId;
use wasmtime::component::{ComponentNamedList, Lift, Lower, TypedFunc};
use wasmtime::error::Context;
use wasmtime::{Result, Store};

use crate::guest_log::GuestLog;
use crate::imports::Host;
use crate::leak::LeakWatch;
use crate::limits::{Deadline, MemoryBudget};
use crate::{ExtensionPoint, Limits, Module, PreFiltered, Reserved, Verdicts};

/// The most that a guest can make the host copy at once.
const MAX_TRANSFER_BYTES: usize = 16 << 20;

pub(crate) type Function<Arguments, Reply> = Option<TypedFunc<Arguments, (Result<Reply, String>,)>>;

/// A running guest. A trap ruins it, and the plugin then starts another.
pub(crate) struct Instance {
    pub store: Store<Host>,
    pub functions: Functions,
    pub leaks: LeakWatch,
}

pub(crate) struct Functions {
    implemented: Option<TypedFunc<(), (Vec<String>,)>>,
    pub configure: Function<(String,), Vec<String>>,
    pub pre_filter: Function<(), PreFiltered>,
    pub filter: Function<(Vec<NodeId>,), Verdicts>,
    pub pre_score: Function<(), bool>,
    pub score: Function<(Vec<NodeId>,), Vec<f64>>,
    pub normalize: Function<(Vec<f64>,), Vec<f64>>,
    pub reserve: Function<(NodeId,), Reserved>,
    pub unreserve: Function<(String,), ()>,
}

impl Instance {
    pub fn new(module: &Module, limits: Limits, log: GuestLog) -> Result<Self> {
        let host = Host {
            cluster: Default::default(),
            pod: None,
            batch: Vec::new(),
            declared: Default::default(),
            reads: Default::default(),
            max_columns: 0,
            now: Default::default(),
            random: fastrand::Rng::with_seed(0),
            log,
            wasi: Default::default(),
            deadline: Deadline::for_start(limits),
            memory: MemoryBudget::new(limits),
        };
        let mut store = Store::new(module.linked.engine(), host);
        store.limiter(|host| &mut host.memory);
        store.epoch_deadline_callback(|mut store| store.data_mut().deadline.on_tick());
        store.set_epoch_deadline(1);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);

        let instance = module.linked.instantiate(&mut store)?;
        let mut exports = Exports {
            module,
            instance,
            store: &mut store,
        };
        let functions = Functions {
            implemented: exports.typed(ExtensionPoint::Implemented)?,
            configure: exports.typed(ExtensionPoint::Configure)?,
            pre_filter: exports.typed(ExtensionPoint::PreFilter)?,
            filter: exports.typed(ExtensionPoint::Filter)?,
            pre_score: exports.typed(ExtensionPoint::PreScore)?,
            score: exports.typed(ExtensionPoint::Score)?,
            normalize: exports.typed(ExtensionPoint::Normalize)?,
            reserve: exports.typed(ExtensionPoint::Reserve)?,
            unreserve: exports.typed(ExtensionPoint::Unreserve)?,
        };
        Ok(Self {
            store,
            functions,
            leaks: LeakWatch::default(),
        })
    }

    /// It is asked before any configuration is known, so the limits are generous ones.
    pub fn implemented(module: &Module) -> Result<Vec<String>> {
        let limits = Limits {
            memory_bytes: 1 << 30,
            ..Limits::default()
        };
        let Self {
            store, functions, ..
        } = &mut Self::new(module, limits, GuestLog::default())?;
        functions
            .implemented
            .map_or(Ok(Vec::new()), |function| Ok(function.call(store, ())?.0))
    }
}

struct Exports<'a> {
    module: &'a Module,
    instance: wasmtime::component::Instance,
    store: &'a mut Store<Host>,
}

impl Exports<'_> {
    fn typed<A, R>(&mut self, point: ExtensionPoint) -> Result<Option<TypedFunc<A, R>>>
    where
        A: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let typed = |index| self.instance.get_typed_func(&mut *self.store, index);
        let function = self.module.function(point).map(typed).transpose();
        function.with_context(|| {
            format!("its {point} does not have the type that berth:plugin gives it")
        })
    }
}
