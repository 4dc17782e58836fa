//! One running guest, with its store and its limits.

use wasmtime::component::{ComponentNamedList, Lift, Lower, TypedFunc};
use wasmtime::error::Context;
use wasmtime::{Result, Store};

use crate::call::CallInput;
use crate::guest_log::GuestLog;
use crate::imports::Host;
use crate::leak::LeakWatch;
use crate::limits::{Deadline, Limits, MemoryBudget};
use crate::module::Module;
use crate::points::{Exports, ExtensionPoint, Functions};
use crate::wasi::preview1::CLOCK_READS;

/// The most that a guest can make the host copy at once.
const MAX_TRANSFER_BYTES: usize = 16 << 20;

/// A running guest. A trap ruins it, and the plugin then starts another.
pub(crate) struct Instance {
    pub store: Store<Host>,
    pub functions: Functions,
    pub leaks: LeakWatch,
    /// A function of the WASI 0.1 adapter, if the module has one.
    clock_reads: Option<TypedFunc<(), (u32,)>>,
    /// None unless its latest PreFilter gave an answer.
    pub last_pre_filter: Option<CallInput>,
}

impl Instance {
    pub fn new(module: &Module, limits: Limits, log: GuestLog) -> Result<Self> {
        // Compiling must not count against the time to start.
        let linked = &module.code()?.linked;
        let host = Host {
            cluster: Default::default(),
            pod: None,
            batch: Vec::new(),
            others: Vec::new(),
            declared: Default::default(),
            access: Default::default(),
            may_write: false,
            writes: Default::default(),
            reads: Default::default(),
            max_columns: 0,
            now: Default::default(),
            random: fastrand::Rng::with_seed(0),
            log,
            wasi: Default::default(),
            deadline: Deadline::for_start(limits),
            memory: MemoryBudget::new(limits),
        };
        let mut store = Store::new(linked.engine(), host);
        store.limiter(|host| &mut host.memory);
        store.epoch_deadline_callback(|mut store| store.data_mut().deadline.on_tick());
        store.set_epoch_deadline(1);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);

        let instance = linked.instantiate(&mut store)?;
        let functions = Functions::find(&mut Lookup {
            module,
            instance,
            store: &mut store,
        })?;
        Ok(Self {
            clock_reads: instance.get_typed_func(&mut store, CLOCK_READS).ok(),
            store,
            functions,
            leaks: LeakWatch::default(),
            last_pre_filter: None,
        })
    }

    /// Asks a module which of its functions are implemented.
    pub fn implemented(module: &Module) -> Result<Vec<String>> {
        // No configuration is known yet, so the limit is a generous one.
        let limits = Limits {
            memory_bytes: 1 << 30,
            ..Limits::default()
        };
        let mut instance = Self::new(module, limits, GuestLog::default())?;
        let Some(function) = instance.functions.implemented else {
            return Ok(Vec::new());
        };
        let (names,) = function.call(&mut instance.store, ())?;
        Ok(names)
    }

    /// Whether its memory has grown since it warmed up. It looks only now and then.
    pub fn is_leaking(&mut self) -> bool {
        let bytes = self.memory_bytes();
        self.leaks.has_grown(bytes)
    }

    /// How often the guest has read WASI's wall clock. The count wraps.
    pub fn clock_reads(&mut self) -> u32 {
        match self.clock_reads {
            Some(function) => function
                .call(&mut self.store, ())
                .map_or(0, |(count,)| count),
            None => self.store.data().wasi.wall_clock_reads,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.store.data().memory.used
    }
}

struct Lookup<'a> {
    module: &'a Module,
    instance: wasmtime::component::Instance,
    store: &'a mut Store<Host>,
}

impl Exports for Lookup<'_> {
    fn typed<A, R>(&mut self, point: ExtensionPoint) -> Result<Option<TypedFunc<A, R>>>
    where
        A: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let Some(index) = self.module.function(point) else {
            return Ok(None);
        };
        let function = self.instance.get_typed_func(&mut *self.store, index);
        function.map(Some).with_context(|| {
            format!("its {point} does not have the type that berth:plugin gives it")
        })
    }
}
