use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bindings::imports::berth::plugin::types::Scope;
use crate::easy::{Prefetched, pick};
use crate::lazy::{ByResource, Lazy};
use crate::pods::Selection;
use crate::{Column, Result, imports};

/// Some nodes, as columns with an entry for each. A column is fetched once, when first asked for.
pub struct Nodes {
    scope: Scope,
    ids: Vec<u32>,
    allocatable: ByResource<Vec<i64>>,
    requested: ByResource<Vec<i64>>,
    non_zero_requested: ByResource<Vec<i64>>,
    image_bytes: Lazy<Vec<i64>>,
    /// By their whole names.
    rare_integers: Lazy<Vec<i64>>,
    fields: Lazy<Column>,
    labels: Lazy<Column>,
    annotations: Lazy<Column>,
}

impl Nodes {
    /// Every node of the cluster, at the position of its id. Reads through it need `cluster:` declarations.
    pub fn all() -> Self {
        Self {
            scope: Scope::Cluster,
            ..Self::batch((0..imports::nodes::count()).collect())
        }
    }

    pub(crate) fn batch(ids: Vec<u32>) -> Self {
        Self {
            scope: Scope::Batch,
            ids,
            allocatable: ByResource::default(),
            requested: ByResource::default(),
            non_zero_requested: ByResource::default(),
            image_bytes: Lazy::default(),
            rare_integers: Lazy::default(),
            fields: Lazy::default(),
            labels: Lazy::default(),
            annotations: Lazy::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Each node's position in [`Nodes::all`].
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    #[inline]
    pub fn node(&self, position: usize) -> Node<'_> {
        Node {
            nodes: self,
            position,
            allocatable: None,
            requested: None,
        }
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        (0..self.len()).map(|position| self.node(position))
    }

    /// Millicores for `cpu`, whole units otherwise. Reads `node:allocatable`.
    #[inline(always)]
    pub fn allocatable(&self, resource: &str) -> &[i64] {
        self.allocatable
            .get(resource, || self.integers("allocatable", resource))
    }

    /// The sum over the node's pods; for `pods`, their number. Reads `node:requested`.
    #[inline(always)]
    pub fn requested(&self, resource: &str) -> &[i64] {
        self.requested
            .get(resource, || self.integers("requested", resource))
    }

    /// As `requested`, counting a default for containers that state no CPU or memory.
    #[inline(always)]
    pub fn non_zero_requested(&self, resource: &str) -> &[i64] {
        self.non_zero_requested
            .get(resource, || self.integers("nonZeroRequested", resource))
    }

    /// As `requested`, counting each pod's limit where that is higher.
    pub fn limits(&self, resource: &str) -> &[i64] {
        self.integer_column(&["limits[", resource, "]"].concat())
    }

    /// When the node last got a pod, in Unix milliseconds, or 0. Reads `node:lastPodAdded`.
    pub fn last_pod_added(&self) -> &[i64] {
        self.integer_column("lastPodAdded")
    }

    /// The image's size on the nodes that hold it, and otherwise 0. Reads `node:imageBytes`.
    pub fn image_bytes(&self, image: &str) -> &[i64] {
        self.image_bytes
            .get(image, || self.integers("imageBytes", image))
    }

    /// Any column of numbers by its whole name, such as `volumes[ebs.csi.aws.com]`.
    pub fn integer_column(&self, name: &str) -> &[i64] {
        self.rare_integers
            .get(name, || imports::nodes::integers(name, self.scope))
    }

    /// A part of the Node object, such as `spec.taints`, or a `pods:` column.
    #[inline]
    pub fn field(&self, path: &str) -> &Column {
        self.fields
            .get(path, || Column::fetch(path.to_owned(), self.scope))
    }

    /// Reads `node:metadata.labels[KEY]`.
    #[inline]
    pub fn label(&self, key: &str) -> &Column {
        self.labels.get(key, || {
            Column::fetch(["metadata.labels[", key, "]"].concat(), self.scope)
        })
    }

    /// Reads `node:metadata.annotations[KEY]`.
    #[inline]
    pub fn annotation(&self, key: &str) -> &Column {
        self.annotations.get(key, || {
            Column::fetch(["metadata.annotations[", key, "]"].concat(), self.scope)
        })
    }

    /// The objects that belong to each node, as a JSON array with a row of `fields` for each.
    ///
    /// `index` is written `KIND@PATH`, as in the declaration `node:objects:KIND@PATH`. It may end
    /// with conditions such as `?status.phase=Available&spec.claimRef=`, which are not declared.
    pub fn objects(&self, index: &str, fields: &[&str]) -> &Column {
        self.field(&["objects:", index, ":", &fields.join(",")].concat())
    }

    /// How many pods on each node are in the selection. Reads `node:pods`.
    pub fn count_pods(&self, selection: &Selection) -> Vec<u32> {
        imports::pods::count(&selection.to_json(), self.scope)
    }

    fn integers(&self, family: &str, key: &str) -> Vec<i64> {
        imports::nodes::integers(&[family, "[", key, "]"].concat(), self.scope)
    }
}

/// One of some [`Nodes`]. Each method reads the column of the same name.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(crate) nodes: &'a Nodes,
    pub(crate) position: usize,
    pub(crate) allocatable: Prefetched<&'a [i64]>,
    pub(crate) requested: Prefetched<&'a [i64]>,
}

impl<'a> Node<'a> {
    /// The nodes that this one came with, and its position among them.
    pub fn in_batch(self) -> (&'a Nodes, usize) {
        (self.nodes, self.position)
    }

    /// Reads `node:metadata.name`.
    pub fn name(self) -> &'a str {
        self.field("metadata.name").unwrap_or_default()
    }

    /// A string as it is, anything else as JSON.
    #[inline]
    pub fn field(self, path: &str) -> Option<&'a str> {
        self.nodes.field(path).get(self.position)
    }

    #[inline]
    pub fn label(self, key: &str) -> Option<&'a str> {
        self.nodes.label(key).get(self.position)
    }

    #[inline]
    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.nodes.annotation(key).get(self.position)
    }

    #[inline(always)]
    pub fn allocatable(self, resource: &str) -> i64 {
        pick(self.allocatable, resource).unwrap_or_else(|| self.nodes.allocatable(resource))
            [self.position]
    }

    #[inline(always)]
    pub fn requested(self, resource: &str) -> i64 {
        pick(self.requested, resource).unwrap_or_else(|| self.nodes.requested(resource))
            [self.position]
    }

    #[inline(always)]
    pub fn non_zero_requested(self, resource: &str) -> i64 {
        self.nodes.non_zero_requested(resource)[self.position]
    }

    /// Allocatable less requested. It is negative on an overcommitted node.
    #[inline(always)]
    pub fn free(self, resource: &str) -> i64 {
        self.allocatable(resource) - self.requested(resource)
    }

    /// One field of each of the node's pods that has it. Reads `node:pods`.
    pub fn pod_fields(self, path: &str) -> Vec<String> {
        let rows = self
            .field(&format!("pods:{path}"))
            .and_then(|json| serde_json::from_str::<Vec<[Value; 1]>>(json).ok());
        rows.into_iter()
            .flatten()
            .map(|[value]| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from)
            })
            .collect()
    }

    /// A row of `fields` for each of the node's pods that has the first. A tuple can take a row.
    pub fn pod_rows<T: DeserializeOwned>(self, fields: &[&str]) -> Result<Vec<T>> {
        rows(self.field(&["pods:", &fields.join(",")].concat()))
    }

    /// Likewise for the objects that belong to the node. See [`Nodes::objects`].
    pub fn object_rows<T: DeserializeOwned>(self, index: &str, fields: &[&str]) -> Result<Vec<T>> {
        rows(self.nodes.objects(index, fields).get(self.position))
    }

    pub fn limits(self, resource: &str) -> i64 {
        self.nodes.limits(resource)[self.position]
    }

    pub fn last_pod_added(self) -> i64 {
        self.nodes.last_pod_added()[self.position]
    }

    pub fn image_bytes(self, image: &str) -> i64 {
        self.nodes.image_bytes(image)[self.position]
    }
}

fn rows<T: DeserializeOwned>(json: Option<&str>) -> Result<Vec<T>> {
    Ok(serde_json::from_str(json.unwrap_or("[]"))?)
}
