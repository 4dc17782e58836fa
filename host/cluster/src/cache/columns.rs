//! Node facts laid out as arrays, since only lists of primitives cross into wasm cheaply.
//!
//! A column is built when first read, and afterwards catches up on the nodes that changed.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::interner::Interner;
use super::node_state::NodeState;
use super::{Cluster, Facet, Generation, POOLS_COLUMN, Scope};
use crate::model::canonical;
use crate::{Kind, Name, Path};

/// Pods choose label keys and resource names, so the columns need a bound.
const MAX_COLUMNS: usize = 256;
const MAX_TEXT_BYTES: usize = 256 << 20;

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

/// The name of a column of interned values.
#[derive(Clone, Copy)]
pub struct ValueColumn<'a> {
    name: &'a str,
    pub(crate) source: Source<'a>,
}

/// What a column of values is made from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// The column's name is a path into the node.
    Node,
    /// `devicePools`
    Devices,
    /// `pods:FIELD,FIELD`
    Pods { fields: &'a str },
    /// `census:FIELD,FIELD`
    Census { fields: &'a str },
    /// `objects:KIND@INDEX:FIELD,FIELD`
    Objects {
        kind: &'a str,
        index: &'a str,
        fields: &'a str,
    },
}

impl<'a> ValueColumn<'a> {
    pub fn new(name: &'a str) -> Self {
        let source = if let Some(fields) = name.strip_prefix("pods:") {
            Source::Pods { fields }
        } else if let Some(fields) = name.strip_prefix("census:") {
            Source::Census { fields }
        } else if let Some(rest) = name.strip_prefix("objects:") {
            let (subject, fields) = rest.split_once(':').unwrap_or((rest, ""));
            let (kind, index) = subject.split_once('@').unwrap_or((subject, ""));
            Source::Objects {
                kind,
                index,
                fields,
            }
        } else if name == POOLS_COLUMN {
            Source::Devices
        } else {
            Source::Node
        };
        Self { name, source }
    }

    pub(super) fn of_node_field(path: &'a str) -> Self {
        Self {
            name: path,
            source: Source::Node,
        }
    }

    pub fn facet(self) -> Facet {
        match self.source {
            Source::Node => Facet::of_path(self.name),
            Source::Pods { .. } => Facet::Pods,
            Source::Census { .. } => Facet::Census,
            Source::Objects { .. } => Facet::Objects,
            Source::Devices => Facet::Labels,
        }
    }

    fn read(self, state: &NodeState) -> Option<Cow<'_, str>> {
        let Source::Pods { fields } = self.source else {
            return state.node.raw_field(self.name).map(canonical);
        };
        let pods = state.pods.iter();
        table(pods.filter_map(|pod| row_of(fields, |field| pod.raw_field(Path::new(field)))))
            .map(Cow::Owned)
    }
}

/// The comma-separated `fields` as a JSON array. There is no row if the first is absent.
pub(super) fn row_of<'a>(fields: &str, read: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut cells = fields.split(',').map(read);
    let mut row = vec![cells.next()??];
    row.extend(cells.map(|cell| cell.unwrap_or("null")));
    Some(canonical(&format!("[{}]", row.join(","))).into_owned())
}

/// The rows as a JSON array, unless there are none.
fn table(rows: impl Iterator<Item = String>) -> Option<String> {
    let mut rows: Vec<_> = rows.collect();
    // Sorted, so that the value does not depend on the order in which things arrived.
    rows.sort_unstable();
    (!rows.is_empty()).then(|| format!("[{}]", rows.join(",")))
}

#[derive(Default)]
struct Column<T> {
    cells: Arc<[T]>,
    synced: Generation,
    last_read: u64,
    interner: Interner,
    /// For a column of objects: the stamps of the groups that each node's value was made from.
    stamps: Vec<Vec<u64>>,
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

    fn text_bytes(&self) -> usize {
        self.columns
            .values()
            .map(|column| column.interner.text_bytes)
            .sum()
    }

    /// Drops the half of the columns that was read longest ago, until the rest are within bounds.
    fn trim(&mut self) {
        while self.columns.len() > MAX_COLUMNS || self.text_bytes() > MAX_TEXT_BYTES {
            let age = |column: &Column<T>| self.reads - column.last_read;
            let mut ages: Vec<_> = self.columns.values().map(age).collect();
            let (_, median, _) = ages.select_nth_unstable(self.columns.len() / 2);
            self.columns.retain(|_, column| age(column) < *median);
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
    /// The column's number for each node in scope.
    pub fn integers(&mut self, name: IntegerColumn, scope: Scope) -> Arc<[i64]> {
        let Some(read) = name.read else {
            return self.images.column(name.key, scope, self.nodes.len()).into();
        };
        self.columns.integers.read(name.name, |column| {
            let cells = resized(&mut column.cells, self.nodes.len());
            self.history
                .changed(name.facet.into(), column.synced, |id| {
                    cells[id as usize] = read(&self.nodes[id as usize], name.key);
                });
            column.synced = self.history.now();
            scope.gather(&column.cells)
        })
    }

    /// The id of the column's value for each node in scope. Equal values have equal ids.
    pub fn values(&mut self, name: ValueColumn, scope: Scope) -> Arc<[u32]> {
        match name.source {
            Source::Devices => return self.device_pools(scope),
            Source::Census { fields } => return self.census_column(name.name, fields, scope),
            _ => {}
        }
        self.columns.values.read(name.name, |column| {
            for of_removed_node in column.cells.iter().skip(self.nodes.len()) {
                column.interner.release(*of_removed_node);
            }
            let cells = resized(&mut column.cells, self.nodes.len());
            let interner = &mut column.interner;
            let facets = name.facet().into();
            if let Source::Objects {
                kind,
                index,
                fields,
            } = name.source
                && let Some(kind) = Kind::parse(kind)
            {
                let store = self.objects.store(kind);
                let index = store.ensure_node_index(index, &mut self.work);
                column.stamps.resize(self.nodes.len(), Vec::new());
                // The nodes of a zone have the same objects, so their value is made only once.
                let mut made: HashMap<Vec<u64>, u32> = HashMap::default();
                self.history.changed(facets, column.synced, |id| {
                    let groups = store
                        .node_index(index)
                        .groups_of(&self.nodes[id as usize].node);
                    let stamps: Vec<u64> = groups.iter().map(|group| group.stamp).collect();
                    if stamps == column.stamps[id as usize] {
                        return;
                    }
                    let new = match made.get(&stamps) {
                        Some(known) => interner.share(*known),
                        None => {
                            self.work.objects_visited +=
                                groups.iter().map(|it| it.members.len() as u64).sum::<u64>();
                            let objects = groups
                                .iter()
                                .flat_map(|it| &it.members)
                                .filter_map(|key| store.view(key));
                            let rows = objects.filter_map(|object| {
                                row_of(fields, |field| object.raw_field(field))
                            });
                            interner.acquire(table(rows).as_deref())
                        }
                    };
                    made.insert(stamps.clone(), new);
                    column.stamps[id as usize] = stamps;
                    interner.release(std::mem::replace(&mut cells[id as usize], new));
                });
            } else {
                self.history.changed(facets, column.synced, |id| {
                    let value = name.read(&self.nodes[id as usize]);
                    let new = interner.acquire(value.as_deref());
                    interner.release(std::mem::replace(&mut cells[id as usize], new));
                });
            }
            column.synced = self.history.now();
            scope.gather(&column.cells)
        })
    }

    /// Every node has the same value.
    fn census_column(&mut self, name: &str, fields: &str, scope: Scope) -> Arc<[u32]> {
        let edition = vec![vec![self.census.edition]];
        let is_current = self
            .columns
            .values
            .read(name, |column| column.stamps == edition);
        let new = (!is_current).then(|| self.take_census(fields));
        let id = self.columns.values.read(name, |column| {
            if let Some(text) = new {
                column.interner = Interner::default();
                column.cells = [column.interner.acquire(Some(&text))].into();
                column.stamps = edition;
            }
            column.cells[0]
        });
        let count = match scope {
            Scope::Batch(batch) => batch.len(),
            Scope::Cluster => self.nodes.len(),
        };
        vec![id; count].into()
    }

    /// What each node has left of a resource, and never less than nothing.
    pub fn free(&mut self, resource: &str) -> Vec<i64> {
        let [total, used] = ["allocatable", "requested"].map(|family| {
            let name = format!("{family}[{resource}]");
            IntegerColumn::parse(&name)
                .map(|column| self.integers(column, Scope::Cluster))
                .unwrap_or_default()
        });
        total
            .iter()
            .zip(&*used)
            .map(|(total, used)| total.saturating_sub(*used).max(0))
            .collect()
    }

    /// The value behind an id that `values` returned.
    pub fn text(&self, column: ValueColumn, id: u32) -> Option<&Name> {
        self.interner(column)?.get(id)
    }

    fn interner(&self, column: ValueColumn) -> Option<&Interner> {
        match column.source {
            Source::Devices => Some(&self.devices.as_ref()?.texts),
            _ => Some(&self.columns.values.columns.get(column.name)?.interner),
        }
    }

    /// Every value of a column in order of id, each followed by a zero byte.
    ///
    /// An entry is empty if its id is 0 or unused, or if the value itself has a zero byte. There are
    /// no entries if the values are over 1 MiB in all, nor for `devicePools`, which is read a few at a time.
    pub fn all_texts(&mut self, column: ValueColumn) -> Name {
        let column = self.columns.values.columns.get_mut(column.name);
        column.map_or_else(Name::default, |column| column.interner.joined())
    }

    /// The reverse of `text`, and 0 if no node has the value.
    pub fn id_of(&self, column: ValueColumn, text: &str) -> u32 {
        self.interner(column)
            .map_or(0, |interner| interner.id_of(text))
    }

    /// How many columns are built.
    pub fn column_count(&self) -> usize {
        self.columns.integers.columns.len() + self.columns.values.columns.len()
    }

    /// Drops columns that are out of use. It renumbers values, so it belongs between evaluations.
    pub fn trim_columns(&mut self) {
        self.columns.integers.trim();
        self.columns.values.trim();
        self.trim_node_indexes();
    }
}
