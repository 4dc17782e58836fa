//! The functions of `plugin.wit` that guests import.
//!
//! They reach nothing but the cache, the log and the engine's time. Reads of the cache go through a
//! [`Reader`], which checks them against the plugin's declarations.

use std::sync::Arc;

use berth_cluster::{
    Cluster, Declarations, Name, NodeId, OtherPod, Pod, ReadLog, Reader, Refusal, Time,
};
use wasmtime::component::{ComponentType, Lift, Linker, Lower};
use wasmtime::{Result, StoreContextMut};

use crate::guest_log::{GuestLog, Level};
use crate::limits::{Deadline, MemoryBudget};
use crate::replies::ObjectRef;
use crate::wasi::StandIns;
use crate::writes::{Access, BadWrite, WriteLog};

/// Going through this many objects takes milliseconds, which an index spends once for all pods.
const LARGE_BUILD: u64 = 2000;

/// What imports can reach: the data of a guest's wasmtime store.
///
/// A store must own its data, so the engine's cache is swapped in for the length of each call.
pub(crate) struct Host {
    pub cluster: Cluster,
    /// None in the calls that may only log.
    pub pod: Option<Arc<Pod>>,
    pub batch: Vec<NodeId>,
    pub others: Vec<OtherPod>,
    pub declared: Arc<Declarations>,
    pub access: Access,
    pub may_write: bool,
    pub writes: WriteLog,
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
        self.cluster.work.reads += 1;
        Ok(Reader {
            cluster: &mut self.cluster,
            pod,
            batch: &self.batch,
            others: &mut self.others,
            declared: &self.declared,
            log: &mut self.reads,
            max_columns: self.max_columns,
        })
    }

    /// A read whose answer can be large, and may need an index built first.
    fn read_bulk<T: ?Sized>(
        &mut self,
        read: impl FnOnce(&mut Reader) -> Result<Arc<T>, Refusal>,
    ) -> Result<(Arc<T>,)> {
        let visited = self.cluster.work.objects_visited;
        let answer = read(&mut self.reader()?)?;
        self.cluster.work.bytes_read += size_of_val(&*answer) as u64;
        if self.cluster.work.objects_visited - visited >= LARGE_BUILD {
            self.deadline.start_again();
        }
        Ok((answer,))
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

/// Defines every import. Wasmtime passes arguments and results as tuples, hence each `(value,)`.
pub(crate) fn link(linker: &mut Linker<Host>) -> Result<()> {
    let mut pod = linker.instance("berth:plugin/pod@0.1.0")?;
    pod.func_wrap("field", pod_field)?;

    let mut nodes = linker.instance("berth:plugin/nodes@0.1.0")?;
    nodes.func_wrap("count", node_count)?;
    nodes.func_wrap("integers", integers)?;
    nodes.func_wrap("values", values)?;
    nodes.func_wrap("text", text)?;
    nodes.func_wrap("all-texts", all_texts)?;
    nodes.func_wrap("id-of", id_of)?;

    let mut pods = linker.instance("berth:plugin/pods@0.1.0")?;
    pods.func_wrap("count", count_pods)?;
    pods.func_wrap("terms-selecting-pod", terms_selecting_pod)?;
    pods.func_wrap("requested", requested_by)?;
    pods.func_wrap("nominated", nominated_pods)?;
    pods.func_wrap("field", other_pod_field)?;

    let mut objects = linker.instance("berth:plugin/objects@0.1.0")?;
    objects.func_wrap("get", get_object)?;
    objects.func_wrap("find", find_objects)?;
    objects.func_wrap("write", write_object)?;

    let mut host = linker.instance("berth:plugin/host@0.1.0")?;
    host.func_wrap("log", log)?;
    host.func_wrap("now", now)?;
    host.func_wrap("feature", feature)?;
    host.func_wrap("random", random)
}

fn pod_field(mut store: Store, (path,): (String,)) -> Result<(Option<String>,)> {
    let mut reader = store.data_mut().reader()?;
    Ok((reader.pod_field(&path)?.map(String::from),))
}

fn node_count(mut store: Store, (): ()) -> Result<(u32,)> {
    let mut reader = store.data_mut().reader()?;
    Ok((reader.node_count()?,))
}

fn integers(mut store: Store, (column, scope): (String, Scope)) -> Result<(Arc<[i64]>,)> {
    store
        .data_mut()
        .read_bulk(|reader| reader.integers(&column, scope == Scope::Cluster))
}

fn values(mut store: Store, (column, scope): (String, Scope)) -> Result<(Arc<[u32]>,)> {
    store
        .data_mut()
        .read_bulk(|reader| reader.values(&column, scope == Scope::Cluster))
}

fn text(mut store: Store, (column, id): (String, u32)) -> Result<(Name,)> {
    store
        .data_mut()
        .read_bulk(|reader| reader.text(&column, id))
}

fn all_texts(mut store: Store, (column,): (String,)) -> Result<(Name,)> {
    store
        .data_mut()
        .read_bulk(|reader| reader.all_texts(&column))
}

fn id_of(mut store: Store, (column, text): (String, String)) -> Result<(u32,)> {
    let reader = store.data_mut().reader()?;
    Ok((reader.id_of(&column, &text)?,))
}

fn count_pods(mut store: Store, (selection, scope): (String, Scope)) -> Result<(Vec<u32>,)> {
    store.data_mut().deadline.start();
    let mut reader = store.data_mut().reader()?;
    let counts = reader.count_pods(&selection, scope == Scope::Cluster)?;
    reader.cluster.work.bytes_read += size_of_val(&*counts) as u64;
    Ok((counts,))
}

fn terms_selecting_pod(mut store: Store, (): ()) -> Result<(Vec<AffinityTerm>,)> {
    let mut reader = store.data_mut().reader()?;
    let terms = reader.terms_selecting_pod()?;
    let terms = terms.into_iter().map(|(term, nodes)| AffinityTerm {
        anti: term.kind.anti,
        required: term.kind.required,
        weight: term.kind.weight,
        topology_key: term.topology_key().to_owned(),
        nodes,
    });
    Ok((terms.collect(),))
}

fn requested_by(
    mut store: Store,
    (selection, resources): (String, Vec<String>),
) -> Result<(Vec<i64>,)> {
    let mut reader = store.data_mut().reader()?;
    Ok((reader.requested_by(&selection, &resources)?,))
}

fn nominated_pods(mut store: Store, (): ()) -> Result<(Vec<u32>,)> {
    let mut reader = store.data_mut().reader()?;
    Ok((reader.nominated_pods()?,))
}

fn other_pod_field(mut store: Store, (id, path): (u32, String)) -> Result<(Option<String>,)> {
    let mut reader = store.data_mut().reader()?;
    Ok((reader.other_pod_field(id, &path)?.map(String::from),))
}

fn get_object(
    mut store: Store,
    (kind, namespace, name): (String, String, String),
) -> Result<(Option<String>,)> {
    let mut reader = store.data_mut().reader()?;
    Ok((reader.object(&kind, &namespace, &name)?.map(String::from),))
}

fn find_objects(mut store: Store, (kind, matching, select): Query) -> Result<(Name,)> {
    store.data_mut().deadline.start();
    store
        .data_mut()
        .read_bulk(|reader| reader.find_objects(&kind, matching, select))
}

fn write_object(
    mut store: Store,
    (verb, kind, namespace, name, body): (String, String, String, String, String),
) -> Result<()> {
    let host = store.data_mut();
    if !host.may_write {
        return Err(BadWrite::NotHere.into());
    }
    if host.cluster.is_sample() {
        return Err(BadWrite::NoCluster.into());
    }
    let object = ObjectRef {
        kind,
        namespace,
        name,
    };
    Ok(host.writes.add(&host.access, &verb, object, &body)?)
}

fn log(mut store: Store, (level, text): (Level, String)) -> Result<()> {
    let host = store.data_mut();
    host.log.write(level, &text, host.now);
    Ok(())
}

fn now(mut store: Store, (): ()) -> Result<(i64,)> {
    let host = store.data_mut();
    host.reader()?.use_time()?;
    Ok((host.now.as_millis() as i64,))
}

fn feature(mut store: Store, (name,): (String,)) -> Result<(bool,)> {
    Ok((store.data_mut().reader()?.feature(&name),))
}

fn random(mut store: Store, (): ()) -> Result<(u64,)> {
    let host = store.data_mut();
    host.reader()?.use_random()?;
    Ok((host.random.u64(..),))
}
