//! The search for victims. It takes pods off a node and asks the Filters, so it honours every plugin.

use std::cmp::Reverse;
use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Name, NodeId, Object, Pod, Selector};
use berth_plugin::Failure;
use foldhash::HashSet;

use super::diagnosis::summary;
use super::{Cycle, Diagnosis};

pub(crate) enum Preempted {
    Found(Candidate),
    /// The pod may not preempt now, and keeps any nomination. The text ends its message.
    Ineligible(&'static str),
    /// No node will do. The text ends the pod's message, and the slots are the Filters that objected.
    Nowhere(String, Vec<usize>),
}

pub(crate) struct Candidate {
    pub node: NodeId,
    /// The most important first.
    pub victims: Vec<Arc<Pod>>,
    violations: usize,
}

impl Cycle<'_> {
    /// Whether there is anyone that the pod outranks.
    pub fn has_potential_victims(&self) -> bool {
        let outranks = |lowest| lowest < self.scene.pod.priority;
        self.pipeline.profile.preemption.is_some()
            && self.scene.cluster.lowest_priority().is_some_and(outranks)
    }

    /// `doomed` has the victims whose deletion was ordered, and may not show yet.
    pub fn preempt(
        &mut self,
        diagnosis: &Diagnosis,
        doomed: &HashSet<Name>,
        random: &mut fastrand::Rng,
    ) -> Result<Preempted, Failure> {
        let Some(search) = self
            .pipeline
            .profile
            .preemption
            .filter(|_| self.has_potential_victims())
        else {
            return Ok(Preempted::Nowhere(String::new(), Vec::new()));
        };
        let mut nodes = diagnosis.resolvable_nodes();
        if !self.scene.pod.may_preempt {
            return Ok(Preempted::Ineligible(
                " preemption: not eligible due to preemptionPolicy=Never.",
            ));
        }
        if self.awaits_victims(&nodes, doomed) {
            return Ok(Preempted::Ineligible(
                " preemption: not eligible due to a terminating pod on the nominated node.",
            ));
        }

        let offset = random.usize(..nodes.len().max(1));
        nodes.rotate_left(offset);
        let budgets = Budget::all(self.scene.cluster);
        let enough = search.nodes.max(nodes.len() * search.percent / 100);
        let mut candidates: Vec<Candidate> = Vec::new();
        let mut obstacles = Diagnosis::default();
        let mut without_victims = 0;
        for node in &nodes {
            if candidates.len() >= enough
                && candidates.iter().any(|candidate| candidate.violations == 0)
            {
                break;
            }
            let mut lower = self.outranked_on(*node);
            if lower.is_empty() {
                without_victims += 1;
                continue;
            }
            lower
                .iter()
                .for_each(|pod| self.scene.cluster.detach(*node, &pod.uid));
            let found = self.select_victims(*node, &mut lower, &budgets, &mut obstacles);
            lower
                .iter()
                .for_each(|pod| self.scene.cluster.attach(*node, pod));
            candidates.extend(found?);
        }
        if let Some(best) = candidates.into_iter().min_by_key(Candidate::harm) {
            return Ok(Preempted::Found(best));
        }
        let node_count = self.scene.cluster.node_count();
        let others = [
            (
                "No preemption victims found for incoming pod",
                without_victims,
            ),
            (
                "Preemption is not helpful for scheduling",
                node_count - nodes.len(),
            ),
        ];
        let summary = summary(node_count, obstacles.reasons().chain(others));
        Ok(Preempted::Nowhere(
            format!(" preemption: {summary}"),
            obstacles.slots(),
        ))
    }

    /// Whether the `wanted` Filters would pass the node without the pods that this one outranks.
    pub fn could_make_room(&mut self, node: NodeId, wanted: impl Fn(usize) -> bool) -> bool {
        let lower = self.outranked_on(node);
        lower
            .iter()
            .for_each(|pod| self.scene.cluster.detach(node, &pod.uid));
        let could = !lower.is_empty() && !matches!(self.obstacle_among(node, wanted), Ok(Some(_)));
        lower
            .iter()
            .for_each(|pod| self.scene.cluster.attach(node, pod));
        could
    }

    fn outranked_on(&self, node: NodeId) -> Vec<Arc<Pod>> {
        let pods = self.scene.cluster.pods_on(node).iter();
        pods.filter(|it| it.priority < self.scene.pod.priority)
            .cloned()
            .collect()
    }

    fn awaits_victims(&self, resolvable: &[NodeId], doomed: &HashSet<Name>) -> bool {
        let (cluster, pod) = (&self.scene.cluster, self.scene.pod);
        let nominated = self
            .nominations
            .node_of(&pod.uid)
            .and_then(|name| cluster.node_id(name));
        let is_leaving = |it: &Arc<Pod>| it.terminating && it.preempted || doomed.contains(&it.uid);
        nominated.is_some_and(|node| {
            resolvable.contains(&node)
                && cluster
                    .pods_on(node)
                    .iter()
                    .any(|it| it.priority < pod.priority && is_leaving(it))
        })
    }

    /// Puts back each of the `removed` pods that can stay, and leaves the others in the list.
    fn select_victims(
        &mut self,
        node: NodeId,
        removed: &mut Vec<Arc<Pod>>,
        budgets: &[Budget],
        obstacles: &mut Diagnosis,
    ) -> Result<Option<Candidate>, Failure> {
        if let Some(obstacle) = self.obstacle(node)? {
            obstacles.groups.push(obstacle);
            return Ok(None);
        }
        removed.sort_by(|a, b| {
            (Reverse(a.priority), start(a), &a.uid).cmp(&(Reverse(b.priority), start(b), &b.uid))
        });
        let mut allowed: Vec<_> = budgets.iter().map(|budget| budget.allowed).collect();
        let mut turns: Vec<_> = removed
            .iter()
            .map(|pod| (violates(pod, budgets, &mut allowed), pod.clone()))
            .collect();
        turns.sort_by_key(|(violates, _)| !violates);

        let mut violations = 0;
        for (violates, pod) in turns {
            self.scene.cluster.attach(node, &pod);
            match self.obstacle(node) {
                Ok(None) => removed.retain(|other| other.uid != pod.uid),
                blocked => {
                    self.scene.cluster.detach(node, &pod.uid);
                    blocked?;
                    violations += usize::from(violates);
                }
            }
        }
        Ok((!removed.is_empty()).then(|| Candidate {
            node,
            victims: removed.clone(),
            violations,
        }))
    }
}

impl Candidate {
    /// kube-scheduler's order of preference.
    fn harm(&self) -> impl Ord + use<> {
        // The offset makes each victim add to the sum, even at a negative priority.
        let sum: i64 = self
            .victims
            .iter()
            .map(|pod| i64::from(pod.priority) + (1 << 31))
            .sum();
        let top = self.victims.first();
        (
            self.violations,
            top.map(|pod| pod.priority),
            sum,
            self.victims.len(),
            Reverse(top.map(|pod| start(pod))),
        )
    }
}

/// A pod that has not started counts as the youngest.
fn start(pod: &Pod) -> i128 {
    pod.started.map_or(i128::MAX, |time| time.as_nanosecond())
}

struct Budget {
    namespace: Name,
    selector: Selector,
    allowed: i64,
    /// Pods that the API server has charged to the budget already.
    disrupted: serde_json::Map<String, serde_json::Value>,
}

impl Budget {
    fn all(cluster: &Cluster) -> Vec<Self> {
        cluster
            .objects()
            .all(Kind::disruption_budget().as_str())
            .filter_map(Self::parse)
            .collect()
    }

    fn parse(object: &Object) -> Option<Self> {
        fn field<T: serde::de::DeserializeOwned>(object: &Object, path: &str) -> Option<T> {
            serde_json::from_str(&object.field(path)?).ok()
        }
        Some(Self {
            namespace: object.namespace.clone(),
            selector: field(object, "spec.selector")
                .filter(|selector: &Selector| !selector.is_empty())?,
            allowed: field(object, "status.disruptionsAllowed").unwrap_or(0),
            disrupted: field(object, "status.disruptedPods").unwrap_or_default(),
        })
    }
}

/// Charges a pod to each budget that covers it, and returns whether one is overdrawn.
fn violates(pod: &Pod, budgets: &[Budget], allowed: &mut [i64]) -> bool {
    let covers = |budget: &Budget| {
        budget.namespace == pod.namespace
            && !pod.labels().is_empty()
            && budget.selector.matches(pod.labels())
            && !budget.disrupted.contains_key(&*pod.name)
    };
    let charged = budgets
        .iter()
        .zip(allowed)
        .filter(|(budget, _)| covers(budget));
    charged.fold(false, |overdrawn, (_, allowed)| {
        *allowed = allowed.saturating_sub(1);
        overdrawn | (*allowed < 0)
    })
}
