//! Tentative changes to the cluster, for questions such as "would the pod fit without these?".

use std::ops::{Deref, DerefMut};

use super::Cluster;
use super::history::Permanence::{Lasting, Tentative};
use super::objects::ObjectKey;
use super::overlay::WriterId;
use super::pods::Placement;
use crate::{DecodeError, Edit, Name};

/// Pods added or removed, and writes laid over objects, until it is dropped or committed.
///
/// It dereferences to the cluster, so plugins see its changes in every total and index. Dropping
/// it undoes them, and results that were cached before it began are still usable afterwards.
///
/// Transactions nest. Committing an inner one hands its changes to the outer one.
#[must_use = "a transaction is undone when it is dropped"]
pub struct Transaction<'a> {
    cluster: &'a mut Cluster,
    /// Where its own entries start in the journal.
    start: usize,
}

/// How to undo the changes of the open transactions, oldest first.
#[derive(Default)]
pub(super) struct Journal {
    entries: Vec<Undo>,
    open_transactions: usize,
}

enum Undo {
    RemovePod(Name),
    RestorePod(Placement),
    WithdrawWrite {
        writer: WriterId,
        kind: Name,
        namespace: Name,
        name: Name,
    },
}

impl Cluster {
    /// Starts a transaction. It costs nothing until it changes something.
    pub fn begin(&mut self) -> Transaction<'_> {
        self.journal.open_transactions += 1;
        Transaction {
            start: self.journal.entries.len(),
            cluster: self,
        }
    }
}

impl Transaction<'_> {
    /// Puts a pod on a node, and takes it off the one that it was on.
    pub fn add_pod(&mut self, placement: Placement) {
        let uid = placement.pod.uid.clone();
        let undo = match self.cluster.place(placement, Tentative) {
            Some(previous) => Undo::RestorePod(previous),
            None => Undo::RemovePod(uid),
        };
        self.cluster.journal.entries.push(undo);
    }

    /// Takes a pod off its node, and returns where it was.
    pub fn remove_pod(&mut self, uid: &str) -> Option<Placement> {
        let placement = self.cluster.unplace(uid, Tentative)?;
        let undo = Undo::RestorePod(placement.clone());
        self.cluster.journal.entries.push(undo);
        Some(placement)
    }

    /// Shows a write to the object's readers.
    ///
    /// Once committed, it stays until the watch shows it or the writer withdraws it.
    pub fn write(
        &mut self,
        writer: WriterId,
        key: ObjectKey,
        edit: Edit,
    ) -> Result<(), DecodeError> {
        self.cluster.overlay(writer, key, edit, Tentative)?;
        self.cluster.journal.entries.push(Undo::WithdrawWrite {
            writer,
            kind: key.kind.into(),
            namespace: key.namespace.into(),
            name: key.name.into(),
        });
        Ok(())
    }

    /// Keeps the changes.
    pub fn commit(mut self) {
        let cluster = &mut *self.cluster;
        let is_outermost = cluster.journal.open_transactions == 1;
        if is_outermost && !cluster.journal.entries.is_empty() {
            cluster.history.keep_tentative();
            for undo in std::mem::take(&mut cluster.journal.entries) {
                if let Undo::WithdrawWrite { kind, .. } = undo {
                    cluster.touch_kind(&kind, Lasting);
                }
            }
        }
        // Nothing is left for `drop` to undo.
        self.start = cluster.journal.entries.len();
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let cluster = &mut *self.cluster;
        let own_entries = cluster.journal.entries.split_off(self.start);
        for undo in own_entries.into_iter().rev() {
            undo.apply(cluster);
        }
        cluster.journal.open_transactions -= 1;
        if cluster.journal.entries.is_empty() {
            cluster.history.forget_tentative();
        }
    }
}

impl Undo {
    fn apply(self, cluster: &mut Cluster) {
        match self {
            Self::RemovePod(uid) => {
                cluster.unplace(&uid, Tentative);
            }
            Self::RestorePod(placement) => {
                cluster.place(placement, Tentative);
            }
            Self::WithdrawWrite {
                writer,
                kind,
                namespace,
                name,
            } => {
                let key = ObjectKey {
                    kind: &kind,
                    namespace: &namespace,
                    name: &name,
                };
                cluster.change_overlay(key, Tentative, |entry| entry.withdraw_writes(writer));
            }
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

/// Reading needs `&mut` too, because columns are built as they are read.
impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Cluster {
        self.cluster
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::{Facets, Generation, IntegerColumn, Kind, Node, NodeId, Object, Pod, Scope};

    const LEDGER: ObjectKey = ObjectKey {
        kind: "v1/ConfigMap",
        namespace: "default",
        name: "ledger",
    };

    fn one_cpu(name: &str, node: &str) -> Placement {
        let containers = json!([{"resources": {"requests": {"cpu": "1"}}}]);
        let pod =
            json!({"metadata": {"name": name, "uid": name}, "spec": {"containers": containers}});
        Placement {
            pod: Arc::new(Pod::parse(&pod.to_string()).unwrap()),
            node: node.into(),
            assumed: false,
        }
    }

    /// The nodes `a` and `b`, the pod `old` on `a`, and a ConfigMap.
    fn cluster() -> Cluster {
        let mut cluster = Cluster::default();
        for name in ["a", "b"] {
            let node = json!({"metadata": {"name": name}});
            cluster.apply_node(Node::parse(&node.to_string()).unwrap());
        }
        let old = one_cpu("old", "a");
        cluster.confirm(old.pod, old.node);
        let ledger = json!({"metadata": {"name": "ledger", "namespace": "default"}});
        let ledger = Object::parse(&ledger.to_string()).unwrap();
        cluster.apply_object(&Kind::parse(LEDGER.kind).unwrap(), ledger);
        cluster
    }

    fn cpu(cluster: &mut Cluster) -> Vec<i64> {
        let column = IntegerColumn::parse("requested[cpu]").unwrap();
        cluster.integers(column, Scope::Cluster).to_vec()
    }

    fn owner(cluster: &Cluster) -> Option<String> {
        let ledger = cluster.objects().get(LEDGER.kind, "default", "ledger");
        ledger.unwrap().field("data.owner").map(String::from)
    }

    fn changed(cluster: &Cluster, since: Generation) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        cluster.changed_nodes(Facets::ALL, since, |node| nodes.push(node));
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    fn change_everything(transaction: &mut Transaction) {
        transaction.remove_pod("old");
        transaction.add_pod(one_cpu("new", "b"));
        let patch = json!({"data": {"owner": "new"}});
        transaction.write(1, LEDGER, Edit::Patch(patch)).unwrap();
    }

    #[test]
    fn dropping_undoes_pods_and_writes() {
        let mut cluster = cluster();
        let mut transaction = cluster.begin();
        change_everything(&mut transaction);
        assert_eq!(cpu(&mut transaction), [0, 1000]);
        assert_eq!(owner(&transaction).as_deref(), Some("new"));
        drop(transaction);

        assert_eq!(cpu(&mut cluster), [1000, 0]);
        assert_eq!(owner(&cluster), None);
        assert!(!cluster.placement("old").unwrap().assumed);
        assert!(cluster.placement("new").is_none());
    }

    #[test]
    fn only_those_who_looked_meanwhile_hear_of_undone_changes() {
        let mut cluster = cluster();
        let before = cluster.generation();
        let mut transaction = cluster.begin();
        change_everything(&mut transaction);
        assert_eq!(changed(&transaction, before), [0, 1]);
        assert!(transaction.kind_has_changed(LEDGER.kind, before));
        let during = transaction.generation();
        drop(transaction);

        assert!(changed(&cluster, before).is_empty());
        assert!(!cluster.has_changed(Facets::ALL, before));
        assert!(!cluster.kind_has_changed(LEDGER.kind, before));
        assert_eq!(changed(&cluster, during), [0, 1]);
        assert!(cluster.has_changed(Facets::PODS, during));
        assert!(cluster.kind_has_changed(LEDGER.kind, during));
    }

    #[test]
    fn everyone_hears_of_committed_changes() {
        let mut cluster = cluster();
        assert_eq!(cpu(&mut cluster), [1000, 0]);
        let before = cluster.generation();
        let mut transaction = cluster.begin();
        change_everything(&mut transaction);
        transaction.commit();

        assert_eq!(cpu(&mut cluster), [0, 1000]);
        assert_eq!(owner(&cluster).as_deref(), Some("new"));
        assert_eq!(changed(&cluster, before), [0, 1]);
        assert!(cluster.kind_has_changed(LEDGER.kind, before));
    }

    #[test]
    fn an_outer_transaction_undoes_what_an_inner_one_committed() {
        let mut cluster = cluster();
        let mut outer = cluster.begin();
        let mut kept = outer.begin();
        kept.add_pod(one_cpu("old", "b"));
        kept.commit();
        let mut undone = outer.begin();
        undone.add_pod(one_cpu("new", "b"));
        drop(undone);
        assert_eq!(cpu(&mut outer), [0, 1000]);
        drop(outer);

        assert_eq!(cpu(&mut cluster), [1000, 0]);
    }
}
