//! A configured plugin, and the one path by which the host enters its guest.
//!
//! The methods for each extension point are in `calls`.

use std::fmt::Display;
use std::mem::swap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use berth_cluster::{Declarations, Name, NodeId, OtherPod, Pod, Time};
use wasmtime::component::{ComponentNamedList, Lift, Lower, TypedFunc};

use crate::breaker::{Breakers, MAX_TIMEOUTS};
use crate::call::{Call, CallInput};
use crate::failure::{Failure, Failures, LoadError};
use crate::guest_log::GuestLog;
use crate::imports::Host;
use crate::instance::Instance;
use crate::limits::{Deadline, Limits, TimedOut};
use crate::module::Module;
use crate::observer::Observer;
use crate::points::{ExtensionPoint, Functions, Reply};
use crate::replies::{BadReply, clipped};
use crate::writes::{Access, ObjectWrite};

/// How many columns one call may make the cache build.
const MAX_NEW_COLUMNS: usize = 256;

/// What the configuration says about one plugin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Where the module came from, for people to read.
    pub source: String,
    /// The JSON that `configure` is given.
    pub config: Option<String>,
    pub limits: Limits,
    pub access: Access,
}

/// Why a call gave no usable answer. Its text becomes a [`Failure`]'s cause.
#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("it is paused after timing out {MAX_TIMEOUTS} times in a row")]
    Paused,
    #[error("{}", describe(.0))]
    Trapped(wasmtime::Error),
    #[error("{}", clipped(.0))]
    Returned(String),
    #[error(transparent)]
    BadReply(#[from] BadReply),
}

/// A module with its configuration, ready to be called.
pub struct Plugin {
    name: Name,
    module: Module,
    settings: Settings,
    declared: Arc<Declarations>,
    /// None after a trap or a leak, or for a deferred module, until the next call starts another.
    instance: Option<Instance>,
    pub breakers: Breakers,
    log: GuestLog,
    observer: Option<Arc<dyn Observer>>,
    failures: Option<Failures>,
    /// False if its profile does not have it at Filter.
    pub(crate) filters: bool,
    /// The pods that the next call is about, beside the one being scheduled.
    pub(crate) others: Vec<OtherPod>,
    /// What the last call asked for, if it succeeded.
    pub(crate) writes: Vec<ObjectWrite>,
}

impl Plugin {
    /// Starts an instance and configures it, unless the module is deferred.
    pub fn new(name: Name, module: Module, settings: Settings) -> Result<Self, LoadError> {
        let mut plugin = Self {
            log: GuestLog::new(name.clone()),
            name,
            module,
            settings,
            declared: Arc::default(),
            instance: None,
            breakers: Default::default(),
            observer: None,
            failures: None,
            filters: true,
            others: Vec::new(),
            writes: Vec::new(),
        };
        let declarations = match &plugin.module.known_declarations {
            // Only the module itself can check a configuration.
            Some(known) if plugin.settings.config.is_none() => known.to_vec(),
            _ => {
                let failed_to_start = |error| LoadError::Start(describe(&error));
                let started = plugin.start(Time::ZERO);
                let (instance, declarations) =
                    started.map_err(|error| error.downcast().unwrap_or_else(failed_to_start))?;
                plugin.instance = Some(instance);
                declarations
            }
        };
        let declared = Declarations::parse(&declarations)
            .map_err(|error| LoadError::Start(clipped(&error.to_string()).into()))?;

        for kind in &declared.kinds {
            if !plugin.access().allows_reading(kind) {
                return Err(LoadError::NotGranted(kind.clone()));
            }
        }
        plugin.declared = Arc::new(declared);
        if let Some(instance) = &mut plugin.instance {
            instance.store.data_mut().declared = plugin.declared.clone();
        }
        Ok(plugin)
    }

    /// Has a deferred module compiled on another thread, so that its first pod holds up no other.
    pub fn warm_up(&mut self) {
        if self.module.known_declarations.take().is_some() {
            let module = self.module.clone();
            // Without a thread, the first call compiles it.
            let _ = thread::Builder::new()
                .name("compile".into())
                .spawn(move || module.code().is_ok());
        }
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn source(&self) -> &str {
        &self.settings.source
    }

    /// What it has said that it reads.
    pub fn declared(&self) -> &Declarations {
        &self.declared
    }

    pub fn access(&self) -> &Access {
        &self.settings.access
    }

    /// Whether its Score and Reserve may rely on its PreFilter.
    pub(crate) fn keeps_cycle_state(&self) -> bool {
        self.module().exports(ExtensionPoint::PreFilter) && !self.declared().no_cycle_state
    }

    pub(crate) fn last_pre_filter(&self) -> Option<&CallInput> {
        self.instance.as_ref()?.last_pre_filter.as_ref()
    }

    /// The next call starts another, which has nothing of earlier pods.
    pub(crate) fn discard_instance(&mut self) {
        self.instance = None;
    }

    /// Its failed calls, since it was loaded or they were last taken.
    pub fn take_failures(&mut self) -> Option<Failures> {
        self.failures.take()
    }

    /// The writes that its last call asked for through `objects.write`. There are none if that failed.
    pub fn take_writes(&mut self) -> Vec<ObjectWrite> {
        std::mem::take(&mut self.writes)
    }

    /// How often the running instance has read WASI's wall clock, which is only a stand-in.
    pub fn clock_reads(&mut self) -> u32 {
        self.instance.as_mut().map_or(0, Instance::clock_reads)
    }

    /// The memory that the running instance has.
    pub fn memory_bytes(&self) -> usize {
        self.instance.as_ref().map_or(0, Instance::memory_bytes)
    }

    /// Its PreFilter then runs only for the state that it leaves, and fails no Score or Reserve.
    pub fn leave_out_of_filter(&mut self) {
        self.filters = false;
    }

    pub fn set_observer(&mut self, observer: Arc<dyn Observer>) {
        self.observer = Some(observer);
    }

    /// Tells the observer that the result cache answered for this many nodes.
    pub fn note_cache_hits(&self, nodes: usize) {
        if let Some(observer) = &self.observer {
            observer.spared(nodes);
        }
    }

    /// Calls a function and checks its reply. Returns None if the module does not export it.
    pub(crate) fn call<A, R>(
        &mut self,
        point: ExtensionPoint,
        call: Call,
        batch: &[NodeId],
        function: impl FnOnce(&Functions) -> Option<TypedFunc<A, (Reply<R>,)>>,
        arguments: A,
        check: impl FnOnce(&Self, &R) -> Result<(), BadReply>,
    ) -> Result<Option<R>, Failure>
    where
        A: ComponentNamedList + Lower,
        (Reply<R>,): ComponentNamedList + Lift,
    {
        self.writes.clear();
        let needs_state = point.has_cycle_state() && self.keeps_cycle_state();
        let starts_afresh = point.row().starts_afresh && !needs_state;
        if starts_afresh && self.instance.as_mut().is_some_and(Instance::is_leaking) {
            self.instance = None;
        }
        if !self.module.exports(point) || !self.declared.concerns(call.pod, call.cluster) {
            return Ok(None);
        }
        let Call { pod, now, .. } = call;
        let started = self.observer.is_some().then(Instant::now);
        let reply = if self.breakers.0[point as usize].allows(now) {
            let outcome = self.enter(point, call, batch, function, arguments);
            let timed_out = outcome.as_ref().is_err_and(|trap| trap.is::<TimedOut>());
            self.breakers.0[point as usize].record(timed_out, now);
            match outcome {
                Ok(None) => Ok(None),
                Ok(Some(Ok(reply))) => check(self, &reply)
                    .map(|()| Some(reply))
                    .map_err(CallError::from),
                Ok(Some(Err(text))) => Err(CallError::Returned(text)),
                Err(trap) => {
                    self.instance = None;
                    Err(CallError::Trapped(trap))
                }
            }
        } else {
            Err(CallError::Paused)
        };
        let reply = reply.map_err(|error| Failure {
            plugin: self.name.clone(),
            point,
            cause: error.to_string(),
        });
        if reply.is_err() {
            self.writes.clear();
        }
        // One user's mistake must not raise alerts about the plugin, or roll it back.
        let own_failure = reply
            .as_ref()
            .err()
            .filter(|it| it.fault_of_pod().is_none());
        if let Some(failure) = own_failure {
            self.count(failure);
        }
        if let (Some(observer), Some(started)) = (&self.observer, started) {
            observer.called(point, pod, started.elapsed(), own_failure);
        }
        reply
    }

    /// The failure of a call that asked for a write which cannot apply to its object.
    pub fn refuse_write(
        &mut self,
        point: ExtensionPoint,
        pod: &Arc<Pod>,
        write: &ObjectWrite,
        error: &dyn Display,
    ) -> Failure {
        let cause = format!(
            "its {} for {} cannot apply: {error}",
            write.edit.verb(),
            write.object
        );
        let failure = Failure {
            plugin: self.name.clone(),
            point,
            cause: clipped(&cause).into(),
        };
        self.count(&failure);
        if let Some(observer) = &self.observer {
            observer.called(point, pod, Duration::ZERO, Some(&failure));
        }
        failure
    }

    fn count(&mut self, failure: &Failure) {
        let failures = self.failures.get_or_insert_with(|| Failures {
            count: 0,
            first: failure.clone(),
        });
        failures.count += 1;
    }

    /// Runs the guest, in a new instance if the last one is gone. An error is a trap.
    fn enter<A, R>(
        &mut self,
        point: ExtensionPoint,
        call: Call,
        batch: &[NodeId],
        function: impl FnOnce(&Functions) -> Option<TypedFunc<A, (Reply<R>,)>>,
        arguments: A,
    ) -> wasmtime::Result<Option<Reply<R>>>
    where
        A: ComponentNamedList + Lower,
        (Reply<R>,): ComponentNamedList + Lift,
    {
        let instance = match self.instance {
            Some(ref mut instance) => instance,
            None => {
                let (instance, _) = self.start(call.now)?;
                self.instance.insert(instance)
            }
        };
        let Some(function) = function(&instance.functions) else {
            return Ok(None);
        };
        instance.leaks.note_call();
        call.cluster.work.calls += 1;
        call.cluster.work.nodes_judged += batch.len() as u64;
        let is_pre_filter = point == ExtensionPoint::PreFilter;
        let input = (is_pre_filter && !self.declared.no_cycle_state).then(|| CallInput::of(&call));
        // A call without a batch may still go through every node.
        let nodes = if batch.is_empty() {
            call.cluster.node_count()
        } else {
            batch.len()
        };
        let store = &mut instance.store;
        let host = store.data_mut();
        host.deadline = Deadline::new(self.settings.limits, nodes);
        host.pod = point.row().sees_pod.then(|| call.pod.clone());
        batch.clone_into(&mut host.batch);
        host.now = call.now;
        host.may_write = point.row().may_write;
        swap(&mut host.others, &mut self.others);
        self.others.clear();
        host.max_columns = call.cluster.column_count() + MAX_NEW_COLUMNS;
        host.random.seed(call.seed ^ point as u64);

        // A store cannot borrow, so it owns these for the length of the call.
        let mut exchange = |host: &mut Host| {
            swap(&mut host.cluster, call.cluster);
            swap(&mut host.reads, call.reads);
            swap(&mut host.log, &mut self.log);
        };
        exchange(host);
        store.set_epoch_deadline(1);
        let outcome = function.call(&mut *store, arguments);
        exchange(store.data_mut());
        let host = store.data_mut();
        host.others.clear();
        self.writes.append(&mut host.writes.writes);
        host.writes.clear();
        let (reply,) = self.log.end_call(outcome, call.now)?;
        if is_pre_filter {
            instance.last_pre_filter = input.filter(|_| reply.is_ok());
        }
        Ok(Some(reply))
    }

    /// Returns a configured instance, and what it declares.
    fn start(&mut self, now: Time) -> wasmtime::Result<(Instance, Vec<String>)> {
        let log = GuestLog::new(self.name.clone());
        let mut instance = Instance::new(&self.module, self.settings.limits, log)?;
        let store = &mut instance.store;
        store.data_mut().declared = self.declared.clone();
        store.data_mut().now = now;
        store.data_mut().access = self.settings.access.clone();
        let Some(configure) = instance.functions.configure else {
            return Ok((instance, Vec::new()));
        };
        let config = self.settings.config.clone().unwrap_or_else(|| "{}".into());
        swap(&mut store.data_mut().log, &mut self.log);
        let outcome = configure.call(&mut *store, (config,));
        swap(&mut store.data_mut().log, &mut self.log);
        match self.log.end_call(outcome, now)? {
            (Ok(declarations),) => Ok((instance, declarations)),
            (Err(text),) => Err(LoadError::Config(clipped(&text).into()).into()),
        }
    }
}

fn describe(error: &wasmtime::Error) -> String {
    clipped(&format!("{error:#}")).to_owned()
}
