//! A configured plugin, and the one path by which the host enters its guest.
//!
//! The methods for each extension point are in `calls`.

use std::mem::swap;
use std::sync::Arc;
use std::time::Instant;

use berth_cluster::{Cluster, Declarations, Kind, Name, NodeId, Pod, ReadLog, Time};
use wasmtime::component::{ComponentNamedList, Lift, Lower, TypedFunc};

use crate::breaker::{Breaker, MAX_TIMEOUTS};
use crate::failure::{Failure, LoadError};
use crate::guest_log::GuestLog;
use crate::imports::Host;
use crate::instance::Instance;
use crate::limits::{Deadline, Limits, TimedOut};
use crate::module::Module;
use crate::observer::Observer;
use crate::points::{ExtensionPoint, Functions, Reply};
use crate::replies::{BadReply, clipped};

/// How many columns one call may make the cache build.
const MAX_NEW_COLUMNS: usize = 256;

/// The kinds that the configuration grants. Writing implies reading.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub read: Vec<Kind>,
    pub write: Vec<Kind>,
}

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

/// What a call can see.
pub struct Call<'a> {
    pub cluster: &'a mut Cluster,
    pub pod: &'a Arc<Pod>,
    pub now: Time,
    /// For `host.random`.
    pub seed: u64,
    /// Receives what the call reads.
    pub reads: &'a mut ReadLog,
}

/// A module with its configuration, ready to be called.
pub struct Plugin {
    name: Name,
    module: Module,
    settings: Settings,
    declared: Arc<Declarations>,
    /// None after a trap or a leak, until the next call starts another.
    instance: Option<Instance>,
    /// One for each function, since a healthy PreFilter says nothing about its Filter.
    breakers: [Breaker; ExtensionPoint::ALL.len()],
    log: GuestLog,
    observer: Option<Arc<dyn Observer>>,
}

impl Plugin {
    /// Starts an instance and configures it.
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
        };
        let (mut instance, declarations) = match plugin.start(Time::ZERO) {
            Ok(started) => started,
            Err(error) => {
                let failed_to_start = |error| LoadError::Start(describe(&error));
                return Err(error.downcast().unwrap_or_else(failed_to_start));
            }
        };
        let declared = Declarations::parse(&declarations)
            .map_err(|error| LoadError::Start(clipped(&error.to_string()).into()))?;
        let Access { read, write } = plugin.access();
        for kind in &declared.kinds {
            if !read.contains(kind) && !write.contains(kind) {
                return Err(LoadError::NotGranted(kind.clone()));
            }
        }
        plugin.declared = Arc::new(declared);
        instance.store.data_mut().declared = plugin.declared.clone();
        plugin.instance = Some(instance);
        Ok(plugin)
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

    pub(crate) fn access(&self) -> &Access {
        &self.settings.access
    }

    /// The memory that the running instance has.
    pub fn memory_bytes(&self) -> usize {
        self.instance.as_ref().map_or(0, Instance::memory_bytes)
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
        if point.row().starts_afresh && self.instance.as_mut().is_some_and(Instance::is_leaking) {
            self.instance = None;
        }
        if !self.module.exports(point) {
            return Ok(None);
        }
        let Call { pod, now, .. } = call;
        let started = self.observer.is_some().then(Instant::now);
        let reply = if self.breakers[point as usize].allows(now) {
            let outcome = self.enter(point, call, batch, function, arguments);
            let timed_out = outcome.as_ref().is_err_and(|trap| trap.is::<TimedOut>());
            self.breakers[point as usize].record(timed_out, now);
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
        if let (Some(observer), Some(started)) = (&self.observer, started) {
            observer.called(point, pod, started.elapsed(), reply.as_ref().err());
        }
        reply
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
        self.log.flush(call.now);
        let (reply,) = outcome?;
        Ok(Some(reply))
    }

    /// Returns a configured instance, and what it declares.
    fn start(&mut self, now: Time) -> wasmtime::Result<(Instance, Vec<String>)> {
        let log = GuestLog::new(self.name.clone());
        let mut instance = Instance::new(&self.module, self.settings.limits, log)?;
        let store = &mut instance.store;
        store.data_mut().declared = self.declared.clone();
        store.data_mut().now = now;
        let Some(configure) = instance.functions.configure else {
            return Ok((instance, Vec::new()));
        };
        let config = self.settings.config.clone().unwrap_or_else(|| "{}".into());
        swap(&mut store.data_mut().log, &mut self.log);
        let outcome = configure.call(&mut *store, (config,));
        swap(&mut store.data_mut().log, &mut self.log);
        self.log.flush(now);
        match outcome? {
            (Ok(declarations),) => Ok((instance, declarations)),
            (Err(text),) => Err(LoadError::Config(clipped(&text).into()).into()),
        }
    }
}

fn describe(error: &wasmtime::Error) -> String {
    clipped(&format!("{error:#}")).to_owned()
}
