//! The index behind the `imageBytes[NAME]` columns.

use foldhash::{HashMap, HashSet};

use super::{NodeId, Scope};
use crate::Node;

/// Which nodes hold each image.
#[derive(Default)]
pub(crate) struct Images(HashMap<Box<str>, Image>);

struct Image {
    /// From the first node to report it. A fixed size keeps each node's column independent.
    bytes: i64,
    nodes: HashSet<NodeId>,
}

impl Images {
    pub fn add(&mut self, id: NodeId, node: &Node) {
        for image in node.images() {
            for name in image.names {
                let first = || Image {
                    bytes: image.size_bytes.max(0),
                    nodes: HashSet::default(),
                };
                let known = self.0.entry(name.0.into()).or_insert_with(first);
                known.nodes.insert(id);
            }
        }
    }

    pub fn remove(&mut self, id: NodeId, node: &Node) {
        for name in node.images().into_iter().flat_map(|image| image.names) {
            if let Some(image) = self.0.get_mut(&*name.0) {
                image.nodes.remove(&id);
                if image.nodes.is_empty() {
                    self.0.remove(&*name.0);
                }
            }
        }
    }

    /// Gives a node another id. Removing and adding it could change an image's size.
    pub fn renumber(&mut self, from: NodeId, to: NodeId, node: &Node) {
        for name in node.images().into_iter().flat_map(|image| image.names) {
            if let Some(image) = self.0.get_mut(&*name.0) {
                image.nodes.remove(&from);
                image.nodes.insert(to);
            }
        }
    }

    /// The image's size on each node in scope, or 0 where it is absent.
    pub fn column(&self, name: &str, scope: Scope, node_count: usize) -> Vec<i64> {
        let Some(Image { bytes, nodes }) = self.0.get(name) else {
            return vec![0; scope.len(node_count)];
        };
        match scope {
            Scope::Batch(batch) => batch
                .iter()
                .map(|id| if nodes.contains(id) { *bytes } else { 0 })
                .collect(),
            Scope::Cluster => {
                let mut column = vec![0; node_count];
                nodes.iter().for_each(|id| column[*id as usize] = *bytes);
                column
            }
        }
    }
}
