use berth_sdk::k8s::{LabelSelector, RequiredNodeAffinity, Requirement, Taint, Toleration};
use berth_sdk::pods::Selection;
use berth_sdk::{Nodes, Pod, Result};
use serde::Deserialize;

use crate::Constraints;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraint {
    pub max_skew: u32,
    pub topology_key: String,
    pub when_unsatisfiable: When,
    pub label_selector: Option<LabelSelector>,
    pub min_domains: Option<usize>,
    match_label_keys: Vec<String>,
    node_affinity_policy: Option<Policy>,
    node_taints_policy: Option<Policy>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum When {
    #[default]
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Policy {
    Honor,
    Ignore,
}

/// The matching pods in each domain, by the id of the domain's label value.
pub struct Domains {
    pub pods: Vec<u32>,
    /// Whether the domain has an eligible node.
    pub exists: Vec<bool>,
}

impl Constraint {
    pub fn soft(key: &str, max_skew: u32) -> Self {
        Self {
            max_skew,
            topology_key: key.into(),
            when_unsatisfiable: When::ScheduleAnyway,
            ..Self::default()
        }
    }

    pub fn apply_match_label_keys(&mut self, pod: &Pod) {
        let same = self
            .match_label_keys
            .iter()
            .filter_map(|key| Some(Requirement::equals(key, pod.label(key)?)));
        if let Some(selector) = &mut self.label_selector {
            selector.match_expressions.extend(same);
        }
    }

    /// For each node. As in kube-scheduler, an empty selector counts nothing.
    pub fn count_pods(&self, pod: &Pod, nodes: &Nodes) -> Vec<u32> {
        match self
            .label_selector
            .as_ref()
            .filter(|selector| !selector.is_empty())
        {
            Some(selector) => nodes.count_pods(&Selection::new(pod.namespace(), selector.clone())),
            None => vec![0; nodes.len()],
        }
    }

    /// Sums over the nodes that are `keyed` and that the inclusion policies admit.
    pub fn count_domains(&self, pod: &Pod, all: &Nodes, keyed: &[bool]) -> Result<Domains> {
        let mut eligible = keyed.to_vec();
        let mut narrow = |admitted: Vec<bool>| {
            eligible
                .iter_mut()
                .zip(admitted)
                .for_each(|(it, also)| *it &= also)
        };
        if self.node_affinity_policy != Some(Policy::Ignore)
            && let Some(affinity) = RequiredNodeAffinity::of(pod)?
        {
            narrow(affinity.select(all));
        }
        if self.node_taints_policy == Some(Policy::Honor) {
            let tolerations: Vec<Toleration> = pod.get("spec.tolerations")?;
            narrow(all.field("spec.taints").map(|taints| {
                Ok(!Taint::list(taints)?
                    .iter()
                    .any(|it| it.repels(&tolerations)))
            })?);
        }

        let column = all.label(&self.topology_key);
        let limit = column.id_limit();
        let mut domains = Domains {
            pods: vec![0; limit],
            exists: vec![false; limit],
        };
        for ((id, pods), eligible) in column
            .ids()
            .iter()
            .zip(self.count_pods(pod, all))
            .zip(eligible)
        {
            if eligible {
                domains.exists[*id as usize] = true;
                if pods > 0 {
                    domains.pods[*id as usize] += pods;
                }
            }
        }
        Ok(domains)
    }
}

impl Constraints {
    /// For each node, whether it has the labels that it needs in order to take part.
    pub fn keyed(&self, nodes: &Nodes) -> Vec<bool> {
        let mut keyed = vec![true; nodes.len()];
        for constraint in self.list.iter().filter(|_| self.needs_every_key) {
            let ids = nodes.label(&constraint.topology_key).ids();
            keyed
                .iter_mut()
                .zip(ids)
                .for_each(|(keyed, id)| *keyed &= *id != 0);
        }
        keyed
    }
}
