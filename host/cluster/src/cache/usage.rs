//! What the pods of a namespace or of a selection request in all, as a quota needs to know.
//!
//! The totals are built when a plugin first asks, and follow each pod from then on.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::sums::Sums;
use super::{Cluster, Selection};
use crate::model::Identity;
use crate::{Name, Pod};

#[derive(Default)]
pub(super) struct Usage {
    /// Replicas have one identity, so a selection costs what its workloads do.
    by_identity: HashMap<Arc<Identity>, Total>,
    /// Those of the pods that are not terminating, and then of those that are.
    by_namespace: [HashMap<Name, Total>; 2],
}

#[derive(Default)]
struct Total {
    pods: i64,
    requests: Sums,
}

impl Usage {
    /// `sign` is 1 for a pod that arrives, and -1 for one that leaves.
    pub fn charge(&mut self, pod: &Pod, sign: i64) {
        charge(&mut self.by_identity, &pod.identity, pod, sign);
        charge(
            &mut self.by_namespace[usize::from(pod.terminating)],
            &pod.namespace,
            pod,
            sign,
        );
    }
}

fn charge<K: Hash + Eq + Clone>(totals: &mut HashMap<K, Total>, key: &K, pod: &Pod, sign: i64) {
    let total = totals.entry(key.clone()).or_default();
    total.pods += sign;
    total.requests.add(&pod.requests, sign.into());
    if total.pods == 0 {
        totals.remove(key);
    }
}

impl Cluster {
    /// For each resource, the sum of the requests of the selected pods. For `pods`, their number.
    pub fn requested_by(&mut self, selection: &Selection, resources: &[String]) -> Vec<i64> {
        let usage = self.usage.get_or_insert_with(|| {
            let mut usage = Box::<Usage>::default();
            for pod in self.nodes.iter().flat_map(|node| &node.pods) {
                usage.charge(pod, 1);
            }
            usage
        });
        let mut sums = vec![0_i64; resources.len()];
        let mut add = |total: &Total| {
            for (sum, resource) in sums.iter_mut().zip(resources) {
                let amount = if resource == "pods" {
                    total.pods
                } else {
                    total.requests.get(resource)
                };
                *sum = sum.saturating_add(amount);
            }
        };
        if let Some(term) = selection.whole_namespaces() {
            for totals in usage
                .by_namespace
                .iter()
                .take(1 + usize::from(selection.include_terminating))
            {
                if term.namespace_selector.is_none() {
                    let mut names: Vec<&Name> = term.namespaces.iter().collect();
                    names.sort_unstable();
                    names.dedup();
                    names
                        .into_iter()
                        .filter_map(|name| totals.get(name))
                        .for_each(&mut add);
                    continue;
                }
                for (namespace, total) in totals {
                    if term.covers_namespace(namespace, |name| self.objects.namespace_labels(name))
                    {
                        add(total);
                    }
                }
            }
        } else {
            let identities = self.pod_index.matching(selection, &self.objects);
            identities
                .filter_map(|tally| usage.by_identity.get(&tally.key))
                .for_each(add);
        }
        sums
    }
}
