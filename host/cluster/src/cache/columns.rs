//! Node facts laid out as arrays, since only lists of primitives cross into wasm cheaply.
//!
//! A column is built when first read, and afterwards catches up on the nodes that changed.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::interner::Interner;
use super::node_state::NodeState;
use super::{Cluster, Facet, Generation, NodeId};
use crate::model::canonical;
use crate::{Name, Path};

/// Pods choose label keys and resource names, so the columns need a bound.
const MAX_COLUMNS: usize = 256;
const MAX_TEXT_BYTES: usize = 256 << 20;

/// The nodes that a read covers.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// These nodes, in ascending order.
    Batch(&'a [NodeId]),
    Cluster,
}

impl Scope<'_> {
    pub(crate) fn len(self, node_count: usize) -> usize {
        match self {
            Self::Batch(batch) => batch.len(),
            Self::Cluster => node_count,
        }
    }

    /// The nodes of a batch that is less than the whole cluster.
    pub(crate) fn part(&self, node_count: usize) -> Option<&[NodeId]> {
        match self {
            Self::Batch(batch) if batch.len() < node_count => Some(batch),
            _ => None,
        }
    }

    /// A whole column is shared, so that it is copied only once: into the guest.
    fn gather<T: Copy>(self, column: &Arc<[T]>) -> Arc<[T]> {
        match self.part(column.len()) {
            Some(batch) => batch.iter().map(|id| column[*id as usize]).collect(),
            None => column.clone(),
        }
    }
}

type ReadAmount = fn(&NodeState, &str) -> i64;

/// The name of a column of numbers, such as `allocatable[cpu]`.
#[derive(Clone, Copy)]
pub struct IntegerColumn<'a> {
    name: &'a str,
    key: &'a str,
    facet: Facet,
    /// None for images, which have an index of their own.
    read: Option<ReadAmount>,
}

impl<'a> IntegerColumn<'a> {
    pub(crate) const LAST_POD_ADDED: &'static str = "lastPodAdded";

    pub fn parse(name: &'a str) -> Option<Self> {
        if name == Self::LAST_POD_ADDED {
            return Some(Self {
                name,
                key: "",
                facet: Facet::Requested,
                read: Some(|state, _| state.last_pod_added),
            });
        }
        let (family, key) = name.strip_suffix(']')?.split_once('[')?;
        let (facet, read): (_, Option<ReadAmount>) = match family {
            "allocatable" => (
                Facet::Allocatable,
                Some(|state, key| state.node.allocatable.get(key)),
            ),
            "requested" => (Facet::Requested, Some(NodeState::requested)),
            "limits" => (Facet::Requested, Some(NodeState::limits)),
            "nonZeroRequested" => (Facet::Requested, Some(NodeState::non_zero_requested)),
            "imageBytes" => (Facet::Images, None),
            _ => return None,
        };
        Some(Self {
            name,
            key,
            facet,
            read,
        })
    }

    pub fn facet(self) -> Facet {
        self.facet
    }
}

/// The name of a column of interned values: a path into the node, or `pods:FIELD,FIELD`.
#[derive(Clone, Copy)]
pub struct ValueColumn<'a>(&'a str);

impl<'a> ValueColumn<'a> {
    pub fn new(name: &'a str) -> Self {
        Self(name)
    }

    pub fn facet(self) -> Facet {
        if self.0.starts_with("pods:") {
            Facet::Pods
        } else {
            Facet::of_path(self.0)
        }
    }

    fn read(self, state: &NodeState) -> Option<Cow<'_, str>> {
        let Some(fields) = self.0.strip_prefix("pods:") else {
            return state.node.raw_field(self.0).map(canonical);
        };
        let rows = state.pods.iter().filter_map(|pod| {
            let mut cells = fields
                .split(',')
                .map(|field| pod.raw_field(Path::new(field)));
            let first = cells.next()??;
            let row: Vec<_> = [first]
                .into_iter()
                .chain(cells.map(|cell| cell.unwrap_or("null")))
                .collect();
            Some(canonical(&format!("[{}]", row.join(","))).into_owned())
        });
        // Sorted, so that the value does not depend on the order in which pods arrived.
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable();
        (!rows.is_empty()).then(|| format!("[{}]", rows.join(",")).into())
    }
}

#[derive(Default)]
struct Column<T> {
    cells: Arc<[T]>,
    synced: Generation,
    last_read: u64,
    interner: Interner,
}

#[derive(Default)]
pub(crate) struct Columns {
    integers: Registry<i64>,
    values: Registry<u32>,
}

#[derive(Default)]
struct Registry<T> {
    columns: HashMap<Box<str>, Column<T>>,
    reads: u64,
}

impl<T: Default> Registry<T> {
    fn read<R>(&mut self, name: &str, read: impl FnOnce(&mut Column<T>) -> R) -> R {
        self.reads += 1;
        let column = match self.columns.get_mut(name) {
            Some(column) => column,
            None => self.columns.entry(name.into()).or_default(),
        };
        column.last_read = self.reads;
        read(column)
    }

    fn trim(&mut self) {
        let text_bytes = |columns: &HashMap<_, Column<T>>| {
            columns
                .values()
                .map(|it| it.interner.text_bytes)
                .sum::<usize>()
        };
        while self.columns.len() > MAX_COLUMNS || text_bytes(&self.columns) > MAX_TEXT_BYTES {
            let mut ages: Vec<_> = self
                .columns
                .values()
                .map(|column| self.reads - column.last_read)
                .collect();
            let (_, youngest_dropped, _) = ages.select_nth_unstable(self.columns.len() / 2);
            self.columns
                .retain(|_, column| self.reads - column.last_read < *youngest_dropped);
        }
    }
}

fn resized<T: Copy + Default>(cells: &mut Arc<[T]>, length: usize) -> &mut [T] {
    if cells.len() != length {
        *cells = (0..length)
            .map(|position| cells.get(position).copied().unwrap_or_default())
            .collect();
    }
    Arc::make_mut(cells)
}

impl Cluster {
    pub fn integers(&mut self, column: IntegerColumn, scope: Scope) -> Arc<[i64]> {
        let Some(read) = column.read else {
            return self
                .images
                .column(column.key, scope, self.nodes.len())
                .into();
        };
        self.columns
            .integers
            .read(column.name, |Column { cells, synced, .. }| {
                let editable = resized(cells, self.nodes.len());
                self.history.changed(column.facet.into(), *synced, |id| {
                    editable[id as usize] = read(&self.nodes[id as usize], column.key);
                });
                *synced = self.history.now;
                scope.gather(cells)
            })
    }

    pub fn values(&mut self, column: ValueColumn, scope: Scope) -> Arc<[u32]> {
        self.columns.values.read(
            column.0,
            |Column {
                 cells,
                 synced,
                 interner,
                 ..
             }| {
                cells
                    .iter()
                    .skip(self.nodes.len())
                    .for_each(|id| interner.release(*id));
                let editable = resized(cells, self.nodes.len());
                self.history.changed(column.facet().into(), *synced, |id| {
                    let value = interner.acquire(column.read(&self.nodes[id as usize]).as_deref());
                    interner.release(std::mem::replace(&mut editable[id as usize], value));
                });
                *synced = self.history.now;
                scope.gather(cells)
            },
        )
    }

    /// The value behind an id that `values` returned.
    pub fn text(&self, column: ValueColumn, id: u32) -> Option<&Name> {
        self.columns.values.columns.get(column.0)?.interner.get(id)
    }

    /// The reverse of `text`, and 0 if no node has the value.
    pub fn id_of(&self, column: ValueColumn, text: &str) -> u32 {
        self.columns
            .values
            .columns
            .get(column.0)
            .map_or(0, |column| column.interner.id_of(text))
    }

    pub fn column_count(&self) -> usize {
        self.columns.integers.columns.len() + self.columns.values.columns.len()
    }

    /// Drops columns that are out of use. It renumbers values, so it belongs between evaluations.
    pub fn trim_columns(&mut self) {
        self.columns.integers.trim();
        self.columns.values.trim();
    }
}
