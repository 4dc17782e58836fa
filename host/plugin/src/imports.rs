//! The functions that guests import. They reach nothing but the cache, the log and the engine's time.

use std::sync::Arc;

use berth_cluster::{Cluster, Declarations, NodeId, Pod, ReadLog, Reader, Time};
use wasmtime::component::{ComponentType, Lift, Linker, Lower};
use wasmtime::{Result, StoreContextMut};

use crate::guest_log::{GuestLog, Level};
use crate::limits::{Deadline, MemoryBudget};
use crate::wasi::StandIns;

/// A store's data. It must own what imports read, so the engine's cache is swapped in for each call.
pub(crate) struct Host {
    pub cluster: Cluster,
    /// None in the calls that may only log.
    pub pod: Option<Arc<Pod>>,
    pub batch: Vec<NodeId>,
    pub declared: Arc<Declarations>,
    pub reads: ReadLog,
    pub max_columns: usize,
    pub now: Time,
    pub random: fastrand::Rng,
    pub log: GuestLog,
    pub wasi: StandIns,
    pub deadline: Deadline,
    pub memory: MemoryBudget,
}

impl Host {
    fn reader(&mut self) -> Result<Reader<'_>> {
        let Some(pod) = &self.pod else {
            wasmtime::bail!("it read the pod or the cluster where it may only log")
        };
        let Self {
            cluster,
            batch,
            declared,
            reads,
            ..
        } = self;
        Ok(Reader {
            cluster,
            pod,
            batch,
            declared,
            log: reads,
            max_columns: self.max_columns,
        })
    }
}

#[derive(Clone, Copy, PartialEq, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "guests construct these")]
enum Scope {
    #[component(name = "batch")]
    Batch,
    #[component(name = "cluster")]
    Cluster,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct AffinityTerm {
    anti: bool,
    required: bool,
    weight: i32,
    #[component(name = "topology-key")]
    topology_key: String,
    nodes: Vec<NodeId>,
}

type Store<'a> = StoreContextMut<'a, Host>;
type Query = (String, Vec<(String, String)>, String);

pub(crate) fn link(linker: &mut Linker<Host>) -> Result<()> {
    let mut pod = linker.instance("berth:plugin/pod@0.1.0")?;
    pod.func_wrap("field", |mut store: Store, (path,): (String,)| {
        Ok((store
            .data_mut()
            .reader()?
            .pod_field(&path)?
            .map(String::from),))
    })?;

    let mut nodes = linker.instance("berth:plugin/nodes@0.1.0")?;
    nodes.func_wrap("count", |mut store: Store, ()| {
        Ok((store.data_mut().reader()?.node_count()?,))
    })?;
    nodes.func_wrap(
        "integers",
        |mut store: Store, (column, scope): (String, Scope)| {
            Ok((store
                .data_mut()
                .reader()?
                .integers(&column, scope == Scope::Cluster)?,))
        },
    )?;
    nodes.func_wrap(
        "values",
        |mut store: Store, (column, scope): (String, Scope)| {
            Ok((store
                .data_mut()
                .reader()?
                .values(&column, scope == Scope::Cluster)?,))
        },
    )?;
    nodes.func_wrap("text", |mut store: Store, (column, id): (String, u32)| {
        Ok((store.data_mut().reader()?.text(&column, id)?,))
    })?;
    nodes.func_wrap(
        "id-of",
        |mut store: Store, (column, text): (String, String)| {
            Ok((store.data_mut().reader()?.id_of(&column, &text)?,))
        },
    )?;

    let mut pods = linker.instance("berth:plugin/pods@0.1.0")?;
    pods.func_wrap(
        "count",
        |mut store: Store, (selection, scope): (String, Scope)| {
            store.data_mut().deadline.start();
            Ok((store
                .data_mut()
                .reader()?
                .count_pods(&selection, scope == Scope::Cluster)?,))
        },
    )?;
    pods.func_wrap("terms-selecting-pod", |mut store: Store, ()| {
        let mut reader = store.data_mut().reader()?;
        let terms = reader
            .terms_selecting_pod()?
            .into_iter()
            .map(|(term, nodes)| AffinityTerm {
                anti: term.kind.anti,
                required: term.kind.required,
                weight: term.kind.weight,
                topology_key: term.topology_key().to_owned(),
                nodes,
            });
        Ok((terms.collect::<Vec<_>>(),))
    })?;

    let mut objects = linker.instance("berth:plugin/objects@0.1.0")?;
    objects.func_wrap(
        "get",
        |mut store: Store, (kind, namespace, name): (String, String, String)| {
            Ok((store
                .data_mut()
                .reader()?
                .object(&kind, &namespace, &name)?
                .map(String::from),))
        },
    )?;
    objects.func_wrap(
        "find",
        |mut store: Store, (kind, matching, select): Query| {
            store.data_mut().deadline.start();
            Ok((store
                .data_mut()
                .reader()?
                .find_objects(&kind, matching, select)?,))
        },
    )?;

    let mut host = linker.instance("berth:plugin/host@0.1.0")?;
    host.func_wrap("log", |mut store: Store, (level, text): (Level, String)| {
        let Host { log, now, .. } = store.data_mut();
        log.write(level, &text, *now);
        Ok(())
    })?;
    host.func_wrap("now", |mut store: Store, ()| {
        store.data_mut().reader()?.use_time()?;
        Ok((store.data().now.as_millis() as i64,))
    })?;
    host.func_wrap("random", |mut store: Store, ()| {
        store.data_mut().reader()?.use_random()?;
        Ok((store.data_mut().random.u64(..),))
    })
}
