//! Serves a plugin's reads of the pod and the cluster.
//!
//! A read that was not declared is refused, so cached results and wake-ups can rely on declarations.

use std::borrow::Cow;

use std::sync::Arc;

use super::{Declarations, ReadLog};
use crate::cache::{POOLS_COLUMN, STAMPS_COLUMN, Source, VolumeColumn};
use crate::model::unquoted;
use crate::{
    AffinityTerm, Cluster, Facet, IntegerColumn, Kind, Name, NodeId, OtherPod, Path, Pod, Scope,
    Selection, ValueColumn,
};

// A read cannot be interrupted and a column lives in the host's memory, so their sizes need bounds.
const MAX_NAME_BYTES: usize = 1024;
const MAX_FIELDS: usize = 8;
const MAX_SELECTION_BYTES: usize = 64 << 10;
const MAX_RESOURCES: usize = 64;
const MAX_OTHER_PODS: usize = 1 << 20;

/// Why a read was not answered.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// Answers one call's reads if they were declared, and logs them.
///
/// Its methods are the imports of `plugin.wit`. With `all_nodes` they answer for every node of
/// the cluster, and otherwise for those of `batch`.
pub struct Reader<'a> {
    pub cluster: &'a mut Cluster,
    pub pod: &'a Pod,
    /// The nodes that the call is about.
    pub batch: &'a [NodeId],
    /// The other pods that the call has ids for. An id is a position here.
    pub others: &'a mut Vec<OtherPod>,
    pub declared: &'a Declarations,
    pub log: &'a mut ReadLog,
    /// The number of columns in the cache at which this call may read no more.
    pub max_columns: usize,
}

impl<'a> Reader<'a> {
    pub fn pod_field(&mut self, path: &str) -> Result<Option<Cow<'a, str>>, Refusal> {
        let covers = |outer: &str| outer == path || Path::new(outer).covers(Path::new(path));
        self.require(self.declared.pod.iter().any(|outer| covers(outer)), || {
            format!("pod:{path}")
        })?;
        self.log.note_field("pod", path);
        Ok(match self.cluster.pod_field(self.pod, Path::new(path)) {
            Some(Cow::Owned(json)) => Some(Cow::Owned(unquoted(&json).into_owned())),
            Some(Cow::Borrowed(json)) => Some(unquoted(json)),
            None => None,
        })
    }

    pub fn node_count(&mut self) -> Result<u32, Refusal> {
        self.require_whole_cluster(true)?;
        self.require(!self.declared.cluster_wide().is_empty(), || {
            "cluster:metadata.name".into()
        })?;
        self.log.cluster_wide |= Facet::Identity;
        Ok(self.cluster.node_count() as u32)
    }

    /// A number for each node, such as `requested[cpu]`.
    pub fn integers(&mut self, name: &str, all_nodes: bool) -> Result<Arc<[i64]>, Refusal> {
        // These are not stored, and a volume's handle may be any text.
        if let Some(column) = VolumeColumn::parse(name) {
            return self.volumes(column, all_nodes);
        }
        if name == STAMPS_COLUMN {
            let scope = self.devices(all_nodes)?;
            return Ok(self.cluster.device_stamps(scope));
        }
        self.check_column(name)?;
        let column = IntegerColumn::parse(name)
            .ok_or_else(|| Refusal(format!("there is no column {name:?}")))?;
        let is_declared = name != IntegerColumn::LAST_POD_ADDED || self.declared.last_pod_added;
        self.require(is_declared, || format!("{}:{name}", prefix(all_nodes)))?;
        let subject = match column.facet() {
            Facet::Allocatable => "allocatable",
            Facet::Images => "imageBytes",
            _ => "requested",
        };
        let scope = self.derived(subject, column.facet(), all_nodes)?;
        Ok(self.cluster.integers(column, scope))
    }

    fn volumes(&mut self, column: VolumeColumn, all_nodes: bool) -> Result<Arc<[i64]>, Refusal> {
        for kind in column.kinds() {
            self.watched(kind)?;
        }
        let scope = self.derived("pods", Facet::Pods, all_nodes)?;
        Ok(self.cluster.volume_column(column, scope))
    }

    /// Checks and logs a read of a column about devices. Slices select their nodes by label.
    fn devices(&mut self, all_nodes: bool) -> Result<Scope<'a>, Refusal> {
        self.watched(Kind::RESOURCE_SLICE)?;
        self.watched(Kind::RESOURCE_CLAIM)?;
        self.require_column(POOLS_COLUMN, all_nodes)?;
        Ok(self.record(Facet::Labels, all_nodes))
    }

    /// A field of each node, as an id that [`Self::text`] turns into the field's text.
    pub fn values(&mut self, name: &str, all_nodes: bool) -> Result<Arc<[u32]>, Refusal> {
        self.check_column(name)?;
        let column = ValueColumn::new(name);
        self.require_column(name, all_nodes)?;
        match column.source {
            Source::Node => self.log.note_field("node", name),
            Source::Devices => _ = self.devices(all_nodes)?,
            Source::Census { .. } => _ = self.record(Facet::Census, true),
            Source::Pods { fields } => fields
                .split(',')
                .for_each(|path| self.log.note_field("pod", path)),
            Source::Objects { kind, .. } => {
                if !self
                    .log
                    .kinds_by_node
                    .iter()
                    .any(|known| known.as_str() == kind)
                {
                    self.log.kinds_by_node.extend(Kind::parse(kind));
                }
            }
        }
        let scope = self.record(column.facet(), all_nodes);
        Ok(self.cluster.values(column, scope))
    }

    pub fn text(&self, name: &str, id: u32) -> Result<Name, Refusal> {
        self.require_column(name, false)?;
        let text = self.cluster.text(ValueColumn::new(name), id).cloned();
        text.ok_or_else(|| Refusal(format!("the column {name:?} has no value {id}")))
    }

    /// See [`Cluster::all_texts`].
    pub fn all_texts(&mut self, name: &str) -> Result<Name, Refusal> {
        self.require_column(name, false)?;
        Ok(self.cluster.all_texts(ValueColumn::new(name)))
    }

    /// The id that [`Self::values`] gives this text.
    pub fn id_of(&self, name: &str, text: &str) -> Result<u32, Refusal> {
        self.require_column(name, false)?;
        Ok(self.cluster.id_of(ValueColumn::new(name), text))
    }

    /// For each node, how many of its pods match a [`Selection`](crate::Selection) in JSON.
    pub fn count_pods(&mut self, selection: &str, all_nodes: bool) -> Result<Vec<u32>, Refusal> {
        self.require_derived("pods", Facet::Pods, all_nodes)?;
        let selection = parse_selection(selection)?;
        if !all_nodes {
            let scope = self.record(Facet::Pods, false);
            return Ok(self.cluster.count_pods(&selection, scope));
        }
        let counts = self.cluster.count_pods(&selection, Scope::Cluster);
        self.log.note_selection(Arc::new(selection));
        Ok(counts)
    }

    /// For each resource, what the pods that match a selection request in all.
    pub fn requested_by(
        &mut self,
        selection: &str,
        resources: &[String],
    ) -> Result<Vec<i64>, Refusal> {
        self.require_derived("pods", Facet::Pods, true)?;
        within_limit(
            resources.len() <= MAX_RESOURCES,
            "a sum has at most 64 resources",
        )?;
        let selection = parse_selection(selection)?;
        let sums = self.cluster.requested_by(&selection, resources);
        self.log.note_selection(Arc::new(selection));
        Ok(sums)
    }

    /// The ids of the nominated pods, for [`Self::other_pod_field`].
    pub fn nominated_pods(&mut self) -> Result<Vec<u32>, Refusal> {
        self.derived("nominated", Facet::Nominated, true)?;
        // A nominee leaves the list while a transaction has it on its node.
        if self.cluster.has_nominees() {
            self.log.cluster_wide |= Facet::Requested;
        }
        let first = self.others.len();
        within_limit(
            first < MAX_OTHER_PODS,
            "it asked for the nominated pods too often in one call",
        )?;
        self.others.extend(
            self.cluster
                .nominees()
                .filter(|other| other.pod.uid != self.pod.uid),
        );
        Ok((first as u32..self.others.len() as u32).collect())
    }

    pub fn other_pod_field(
        &mut self,
        id: u32,
        path: &str,
    ) -> Result<Option<Cow<'_, str>>, Refusal> {
        let Some(other) = self.others.get(id as usize) else {
            return Err(Refusal(format!("this call has no pod {id}")));
        };
        if other.nominated_to.is_none() {
            self.require_derived("pods", Facet::Pods, false)?;
        }
        self.log.note_field("pod", path);
        Ok(other.field(path))
    }

    /// The placed pods' affinity terms that select this pod, each with the nodes of those pods.
    pub fn terms_selecting_pod(&mut self) -> Result<Vec<(&AffinityTerm, Vec<NodeId>)>, Refusal> {
        self.require_derived("pods", Facet::Terms, true)?;
        self.log.note_terms_selecting(self.pod);
        // The answer depends on these fields, so the plugin must declare them.
        self.pod_field("metadata.labels")?;
        self.pod_field("metadata.namespace")?;
        Ok(self.cluster.terms_selecting(self.pod))
    }

    pub fn object(
        &mut self,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<&str>, Refusal> {
        self.watched(kind)?;
        Ok(self
            .cluster
            .objects()
            .get(kind, namespace, name)
            .map(|object| object.json()))
    }

    pub fn find_objects(
        &mut self,
        kind: &str,
        matching: Vec<(String, String)>,
        select: String,
    ) -> Result<Name, Refusal> {
        self.watched(kind)?;
        let longest = matching
            .iter()
            .map(|(path, _)| path.len())
            .fold(select.len(), usize::max);
        let is_short = matching.len() <= MAX_FIELDS && longest <= MAX_NAME_BYTES;
        within_limit(is_short, "a search has at most 8 fields of 1,024 bytes")?;
        Ok(self.cluster.find_objects(kind, matching, select))
    }

    /// It needs no declaration, because a change of version drops every result.
    pub fn feature(&self, name: &str) -> bool {
        self.cluster.version().has_named(name)
    }

    /// Checks and logs a read of the clock.
    pub fn use_time(&mut self) -> Result<(), Refusal> {
        self.log.volatile = true;
        self.require(self.declared.time, || "time".into())
    }

    /// Checks and logs a draw of a random number.
    pub fn use_random(&mut self) -> Result<(), Refusal> {
        self.log.volatile = true;
        self.require(self.declared.random, || "random".into())
    }

    /// Checks and logs a read of a watched kind.
    fn watched(&mut self, kind: &str) -> Result<(), Refusal> {
        let declared = self
            .declared
            .whole_kinds
            .iter()
            .find(|declared| declared.as_str() == kind);
        let declared = declared.ok_or_else(|| undeclared(&format!("objects:{kind}")))?;
        if !self.log.kinds.contains(declared) {
            self.log.kinds.push(declared.clone());
        }
        Ok(())
    }

    /// Checks and logs a read of something that the host computes, such as `requested`.
    fn derived(
        &mut self,
        subject: &str,
        facet: Facet,
        all_nodes: bool,
    ) -> Result<Scope<'a>, Refusal> {
        self.require_derived(subject, facet, all_nodes)?;
        Ok(self.record(facet, all_nodes))
    }

    fn record(&mut self, facet: Facet, all_nodes: bool) -> Scope<'a> {
        if all_nodes {
            self.log.cluster_wide |= facet;
            Scope::Cluster
        } else {
            self.log.local |= facet;
            Scope::Batch(self.batch)
        }
    }

    fn require_derived(&self, subject: &str, facet: Facet, all_nodes: bool) -> Result<(), Refusal> {
        self.require_whole_cluster(all_nodes || facet == Facet::Pods)?;
        let mut grants = self
            .declared
            .grants
            .iter()
            .filter(|grant| grant.cluster_wide || !all_nodes);
        let allowed = grants.any(|grant| grant.path.is_none() && grant.facets.intersects(facet));
        self.require(allowed, || format!("{}:{subject}", prefix(all_nodes)))
    }

    fn require_column(&self, name: &str, all_nodes: bool) -> Result<(), Refusal> {
        match ValueColumn::new(name).source {
            Source::Node => {}
            Source::Devices => return self.require_column("metadata.labels", all_nodes),
            Source::Pods { .. } => return self.require_derived("pods", Facet::Pods, all_nodes),
            Source::Census { .. } => return self.require_derived("pods", Facet::Pods, true),
            Source::Objects { kind, index, .. } => {
                return self.require_index(kind, index, all_nodes);
            }
        }
        self.require_whole_cluster(all_nodes)?;
        let grants = self
            .declared
            .grants
            .iter()
            .filter(|grant| grant.cluster_wide || !all_nodes);
        let mut paths = grants.filter_map(|grant| grant.path.as_deref());
        let allowed = paths.any(|outer| Path::new(outer).covers(Path::new(name)));
        self.require(allowed, || format!("{}:{name}", prefix(all_nodes)))
    }

    /// Even a plugin that may read everything must declare this, so that the kind is watched.
    fn require_index(&self, kind: &str, index: &str, all_nodes: bool) -> Result<(), Refusal> {
        let grants = self
            .declared
            .grants
            .iter()
            .filter(|grant| grant.cluster_wide || !all_nodes);
        let mut indexes = grants.filter_map(|grant| grant.index.as_ref());
        // Conditions only narrow an index, so they are not declared.
        let (index, _) = index.split_once('?').unwrap_or((index, ""));
        if indexes.any(|(known, paths)| known.as_str() == kind && **paths == *index) {
            return Ok(());
        }
        Err(undeclared(&format!(
            "{}:objects:{kind}@{index}",
            prefix(all_nodes)
        )))
    }

    /// Refuses a read that needs the whole cluster, if the cache has only a sample of nodes.
    /// Loading catches this earlier, except in a plugin that declares nothing.
    fn require_whole_cluster(&self, is_needed: bool) -> Result<(), Refusal> {
        within_limit(
            !is_needed || !self.cluster.is_sample(),
            "it read pods or other nodes, which samples lack",
        )
    }

    fn require(&self, allowed: bool, declaration: impl FnOnce() -> String) -> Result<(), Refusal> {
        if allowed || self.declared.everything {
            Ok(())
        } else {
            Err(undeclared(&declaration()))
        }
    }

    fn check_column(&self, name: &str) -> Result<(), Refusal> {
        let is_short = name.len() <= MAX_NAME_BYTES && name.matches(',').count() < MAX_FIELDS;
        within_limit(
            is_short,
            "a column's name has at most 1,024 bytes and 8 fields",
        )?;
        within_limit(
            self.cluster.column_count() < self.max_columns,
            "it read too many new columns in one call",
        )
    }
}

fn parse_selection(json: &str) -> Result<Selection, Refusal> {
    within_limit(
        json.len() <= MAX_SELECTION_BYTES,
        "a selection has at most 64 KiB",
    )?;
    serde_json::from_str(json).map_err(|error| Refusal(format!("bad selection: {error}")))
}

fn within_limit(is_within: bool, limit: &str) -> Result<(), Refusal> {
    if is_within {
        Ok(())
    } else {
        Err(Refusal(limit.into()))
    }
}

fn prefix(all_nodes: bool) -> &'static str {
    if all_nodes { "cluster" } else { "node" }
}

fn undeclared(declaration: &str) -> Refusal {
    Refusal(format!("it read {declaration}, which it does not declare"))
}
