use std::mem::swap;
use std::sync::Arc;
use std::time::Instant;

use berth_cluster::{Cluster, Declarations, Kind, Name, NodeId, Pod, ReadLog, Time};
use wasmtime::component::{ComponentNamedList, Lift, Lower};

use crate::breaker::{Breaker, MAX_TIMEOUTS};
use crate::guest_log::GuestLog;
use crate::imports::Host;
use crate::instance::{Function, Functions, Instance};
use crate::limits::{Deadline, TimedOut};
use crate::replies::{ANY_SCORE, NORMAL_SCORE, check_scores, clipped};
use crate::{ExtensionPoint, Limits, Module, Observer, PreFiltered, Reserved, Verdicts};

const MAX_NEW_COLUMNS: usize = 256;

/// The kinds that the configuration grants. Writing implies reading.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub read: Vec<Kind>,
    pub write: Vec<Kind>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Where the module came from, for people to read.
    pub source: String,
    /// JSON.
    pub config: Option<String>,
    pub limits: Limits,
    pub access: Access,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it refused its configuration: {0}")]
    Config(String),
    #[error("it reads {0}, which the configuration does not grant; add that to its access.read")]
    NotGranted(Kind),
    #[error("it failed to start: {0}")]
    Start(String),
}

/// A call that gave no usable answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("plugin {plugin} failed in {point}: {cause}")]
pub struct Failure {
    pub plugin: Name,
    pub point: ExtensionPoint,
    pub cause: String,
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

/// A module with its configuration.
pub struct Plugin {
    name: Name,
    module: Module,
    settings: Settings,
    declared: Arc<Declarations>,
    instance: Option<Instance>,
    /// One for each function, since a healthy PreFilter says nothing about its Filter.
    breakers: [Breaker; ExtensionPoint::ALL.len()],
    log: GuestLog,
    observer: Option<Arc<dyn Observer>>,
}

impl Plugin {
    pub fn new(name: Name, module: Module, settings: Settings) -> Result<Self, LoadError> {
        let log = GuestLog::new(name.clone());
        let (declared, breakers) = Default::default();
        let mut plugin = Self {
            name,
            module,
            settings,
            declared,
            instance: None,
            breakers,
            log,
            observer: None,
        };
        let (mut instance, declared) =
            plugin
                .start(Time::ZERO)
                .map_err(|error| match error.downcast() {
                    Ok(refused) => refused,
                    Err(error) => LoadError::Start(describe(&error)),
                })?;
        let declared = Declarations::parse(&declared)
            .map_err(|cause| LoadError::Start(clipped(&cause).into()))?;
        let Access { read, write } = &plugin.settings.access;
        if let Some(kind) = declared
            .kinds
            .iter()
            .find(|kind| !read.contains(kind) && !write.contains(kind))
        {
            return Err(LoadError::NotGranted(kind.clone()));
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

    pub fn declared(&self) -> &Declarations {
        &self.declared
    }

    /// Of the running instance.
    pub fn memory_bytes(&self) -> usize {
        self.instance
            .as_ref()
            .map_or(0, |instance| instance.store.data().memory.used)
    }

    pub fn set_observer(&mut self, observer: Arc<dyn Observer>) {
        self.observer = Some(observer);
    }

    pub fn note_cache_hits(&self, nodes: usize) {
        if let Some(observer) = &self.observer {
            observer.spared(nodes);
        }
    }

    pub fn pre_filter(&mut self, call: Call) -> Result<PreFiltered, Failure> {
        let check = |_: &Self, reply: &PreFiltered| match reply {
            PreFiltered::Reject(rejection) => rejection.check(),
            _ => Ok(()),
        };
        let reply = self.call(
            ExtensionPoint::PreFilter,
            call,
            &[],
            |it| it.pre_filter,
            (),
            check,
        )?;
        Ok(reply.unwrap_or(PreFiltered::Proceed))
    }

    pub fn filter(&mut self, call: Call, nodes: &[NodeId]) -> Result<Verdicts, Failure> {
        let check = |_: &Self, verdicts: &Verdicts| verdicts.check(nodes.len());
        let reply = self.call(
            ExtensionPoint::Filter,
            call,
            nodes,
            |it| it.filter,
            (nodes.to_vec(),),
            check,
        )?;
        Ok(reply.unwrap_or_else(|| Verdicts {
            codes: vec![0; nodes.len()],
            rejections: Vec::new(),
        }))
    }

    /// Returns whether the pod is to be scored.
    pub fn pre_score(&mut self, call: Call, feasible: &[NodeId]) -> Result<bool, Failure> {
        let batch = if self.declared.feasible {
            feasible
        } else {
            &[]
        };
        Ok(self
            .call(
                ExtensionPoint::PreScore,
                call,
                batch,
                |it| it.pre_score,
                (),
                |_, _| Ok(()),
            )?
            .unwrap_or(true))
    }

    pub fn score(&mut self, call: Call, nodes: &[NodeId]) -> Result<Vec<f64>, Failure> {
        let range = if self.module.exports(ExtensionPoint::Normalize) {
            ANY_SCORE
        } else {
            NORMAL_SCORE
        };
        let check = |_: &Self, scores: &Vec<f64>| check_scores(scores, nodes.len(), range);
        let reply = self.call(
            ExtensionPoint::Score,
            call,
            nodes,
            |it| it.score,
            (nodes.to_vec(),),
            check,
        )?;
        Ok(reply.unwrap_or_else(|| vec![0.0; nodes.len()]))
    }

    pub fn normalize(&mut self, call: Call, raw: Vec<f64>) -> Result<Vec<f64>, Failure> {
        let count = raw.len();
        let check = |_: &Self, scores: &Vec<f64>| check_scores(scores, count, NORMAL_SCORE);
        let reply = self.call(
            ExtensionPoint::Normalize,
            call,
            &[],
            |it| it.normalize,
            (raw,),
            check,
        )?;
        Ok(reply.unwrap_or_else(|| vec![0.0; count]))
    }

    pub fn reserve(&mut self, call: Call, node: NodeId) -> Result<Reserved, Failure> {
        let check = |plugin: &Self, reply: &Reserved| match reply {
            Reserved::Accept(it) => it.check(&plugin.declared.kinds, &plugin.settings.access.write),
            Reserved::Reject(rejection) => rejection.check(),
        };
        let reply = self.call(
            ExtensionPoint::Reserve,
            call,
            &[node],
            |it| it.reserve,
            (node,),
            check,
        )?;
        Ok(reply.unwrap_or_else(|| Reserved::Accept(Default::default())))
    }

    pub fn unreserve(&mut self, call: Call, node: &str) -> Result<(), Failure> {
        self.call(
            ExtensionPoint::Unreserve,
            call,
            &[],
            |it| it.unreserve,
            (node.to_owned(),),
            |_, ()| Ok(()),
        )
        .map(drop)
    }

    /// Returns None if the module does not export the function.
    fn call<A, R>(
        &mut self,
        point: ExtensionPoint,
        call: Call,
        batch: &[NodeId],
        function: impl FnOnce(&Functions) -> Function<A, R>,
        arguments: A,
        check: impl FnOnce(&Self, &R) -> Result<(), String>,
    ) -> Result<Option<R>, Failure>
    where
        A: ComponentNamedList + Lower,
        (Result<R, String>,): ComponentNamedList + Lift,
    {
        // Only between evaluations may an instance be replaced.
        if matches!(
            point,
            ExtensionPoint::PreFilter | ExtensionPoint::PreScore | ExtensionPoint::Reserve
        ) {
            self.instance
                .take_if(|it| it.leaks.has_grown(it.store.data().memory.used));
        }
        if !self.module.exports(point) {
            return Ok(None);
        }
        let (now, pod, started) = (
            call.now,
            call.pod,
            self.observer.is_some().then(Instant::now),
        );
        let reply = if self.breakers[point as usize].allows(now) {
            let reply = self.enter(point, call, batch, function, arguments);
            let timed_out = reply.as_ref().is_err_and(|error| error.is::<TimedOut>());
            self.breakers[point as usize].record(timed_out, now);
            match reply {
                Ok(Some(Ok(reply))) => check(self, &reply).map(|()| Some(reply)),
                Ok(reply) => reply.transpose().map_err(|cause| clipped(&cause).into()),
                Err(trap) => {
                    self.instance = None;
                    Err(describe(&trap))
                }
            }
        } else {
            Err(format!(
                "it is paused after timing out {MAX_TIMEOUTS} times in a row"
            ))
        };
        let reply = reply.map_err(|cause| Failure {
            plugin: self.name.clone(),
            point,
            cause,
        });
        if let Some((observer, started)) = self.observer.as_ref().zip(started) {
            observer.called(point, pod, started.elapsed(), reply.as_ref().err());
        }
        reply
    }

    fn enter<A, R>(
        &mut self,
        point: ExtensionPoint,
        Call {
            cluster,
            pod,
            now,
            seed,
            reads,
        }: Call,
        batch: &[NodeId],
        function: impl FnOnce(&Functions) -> Function<A, R>,
        arguments: A,
    ) -> wasmtime::Result<Option<Result<R, String>>>
    where
        A: ComponentNamedList + Lower,
        (Result<R, String>,): ComponentNamedList + Lift,
    {
        let Instance {
            store,
            functions,
            leaks,
        } = match self.instance {
            Some(ref mut instance) => instance,
            None => {
                let (instance, _) = self.start(now)?;
                self.instance.insert(instance)
            }
        };
        let Some(function) = function(functions) else {
            return Ok(None);
        };
        leaks.note_call();
        // A call without a batch may still go through every node.
        let nodes = if batch.is_empty() {
            cluster.node_count()
        } else {
            batch.len()
        };
        let host = store.data_mut();
        host.deadline = Deadline::new(self.settings.limits, nodes);
        host.pod = (point != ExtensionPoint::Normalize).then(|| pod.clone());
        batch.clone_into(&mut host.batch);
        host.now = now;
        host.max_columns = cluster.column_count() + MAX_NEW_COLUMNS;
        host.random.seed(seed ^ point as u64);

        let mut exchange = |host: &mut Host| {
            swap(&mut host.cluster, cluster);
            swap(&mut host.reads, reads);
            swap(&mut host.log, &mut self.log);
        };
        exchange(host);
        store.set_epoch_deadline(1);
        let reply = function.call(&mut *store, arguments);
        exchange(store.data_mut());
        self.log.flush(now);
        Ok(Some(reply?.0))
    }

    /// A configured instance, and what it declares.
    fn start(&mut self, now: Time) -> wasmtime::Result<(Instance, Vec<String>)> {
        let mut instance = Instance::new(
            &self.module,
            self.settings.limits,
            GuestLog::new(self.name.clone()),
        )?;
        let Instance {
            store, functions, ..
        } = &mut instance;
        (store.data_mut().declared, store.data_mut().now) = (self.declared.clone(), now);
        let Some(configure) = functions.configure else {
            return Ok((instance, Vec::new()));
        };
        let config = self.settings.config.clone().unwrap_or_else(|| "{}".into());
        swap(&mut store.data_mut().log, &mut self.log);
        let reply = configure.call(&mut *store, (config,));
        swap(&mut store.data_mut().log, &mut self.log);
        self.log.flush(now);
        let declared = reply?
            .0
            .map_err(|cause| LoadError::Config(clipped(&cause).into()))?;
        Ok((instance, declared))
    }
}

fn describe(error: &wasmtime::Error) -> String {
    clipped(&format!("{error:#}")).to_owned()
}
