//! Turns each family into a [`Workload`]: how many pods it wants, and which of its pods fills which slot.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use berth_cluster::{Name, Node, Pod};

use super::daemon_set::{self, Daemons, Territory};
use super::deployment::Rollout;
use super::family::Family;
use super::history::History;
use super::job;
use super::replicas::{Replica, Replicas, Revision};
use super::spec::{CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET, Written};
use super::stateful_set::{self, Ordinals};
use super::workload::{Controller, Workload};
use crate::admission::Admission;
use crate::error::Error;
use crate::inventory::{Inventory, Item};

const MAX_NEW_PODS: usize = 1_000_000;
const AUTOSCALERS: [&str; 2] = [
    "autoscaling/v1/HorizontalPodAutoscaler",
    "autoscaling/v2/HorizontalPodAutoscaler",
];

/// What all families are set up against.
pub struct Setup<'a> {
    nodes: &'a [Node],
    node_names: Arc<[Name]>,
    known_nodes: HashSet<&'a str>,
    /// The namespace and the name of each pod that is neither finished nor terminating.
    live_names: HashSet<[&'a str; 2]>,
    /// The fewest and the most replicas that an autoscaler allows, by namespace, kind and name.
    bounds: HashMap<[String; 3], [usize; 2]>,
    new_pods: usize,
    /// The UIDs of the pods that fill no slot, and so are deleted.
    pub surplus: Vec<Name>,
    /// The workloads whose pods a snapshot shows too little of to rule out a rollout.
    guessed: Vec<Item>,
}

/// A controller, the slots that it wants, and the slot of each pod, if it may stay.
type Layout = (Controller, BTreeSet<usize>, Vec<Option<usize>>);

impl<'a> Setup<'a> {
    pub fn new(nodes: &'a [Node], pods: &[&'a Pod], inventory: &Inventory) -> Result<Self, Error> {
        let mut bounds = HashMap::new();
        for item in AUTOSCALERS.into_iter().flat_map(|kind| inventory.all(kind)) {
            let spec = &item.value()?["spec"];
            let target = |key: &str| {
                spec["scaleTargetRef"][key]
                    .as_str()
                    .unwrap_or_default()
                    .into()
            };
            let bound = |key: &str, default| spec[key].as_u64().map_or(default, |it| it as usize);
            bounds.insert(
                [item.namespace.clone(), target("kind"), target("name")],
                [bound("minReplicas", 1), bound("maxReplicas", usize::MAX)],
            );
        }
        let live = pods.iter().filter(|pod| is_live(pod));
        Ok(Self {
            nodes,
            node_names: nodes.iter().map(|node| node.name.clone()).collect(),
            known_nodes: nodes.iter().map(|node| &*node.name).collect(),
            live_names: live.map(|pod| [&*pod.namespace, &*pod.name]).collect(),
            bounds,
            new_pods: 0,
            surplus: Vec::new(),
            guessed: Vec::new(),
        })
    }

    pub fn workload(
        &mut self,
        family: &Family,
        admission: &Admission,
        inventory: &mut Inventory,
    ) -> Result<Workload, Error> {
        let head = &family.head;
        let mut pods: Vec<&Pod> = family
            .pods
            .iter()
            .copied()
            .filter(|pod| is_live(pod))
            .collect();
        sort_for_deletion(&mut pods);
        let mut history = History::of(family, &pods, admission, inventory);
        let wanted = self.count_wanted(family, pods.len())?;
        let is_held_back = hold_back(head, &mut history, wanted);
        warn_of_oddities(head);
        if history.has_guessed {
            self.guessed.push(head.item.clone());
        }

        let (controller, slots, slot_of_pod) = match &*head.item.kind {
            STATEFUL_SET => self.ordinals(head, &pods, wanted),
            DAEMON_SET => self.daemons(family, &pods, &history)?,
            _ if head.spec.completion_mode == "Indexed" => indexed(head, &pods, wanted),
            _ => {
                let rollout = Rollout::new(wanted, &head.spec.strategy);
                (
                    Controller::Counting(rollout),
                    BTreeSet::new(),
                    (0..pods.len()).map(Some).collect(),
                )
            }
        };
        let mut replicas = Replicas::with_slots(slots);
        for ((pod, slot), revision) in pods.iter().zip(slot_of_pod).zip(history.revisions) {
            let is_ready = pod.is_ready();
            // The cluster deletes the pods of a node that is gone.
            let is_lost = pod
                .node_name
                .as_ref()
                .is_some_and(|node| !self.known_nodes.contains(&**node));
            match slot.filter(|_| !is_lost || history.template.is_none()) {
                Some(slot) => replicas.insert(
                    pod.uid.clone(),
                    Replica {
                        slot,
                        revision,
                        is_ready,
                    },
                ),
                None => self.surplus.push(pod.uid.clone()),
            }
        }
        Ok(Workload {
            item: Item {
                json: String::new(),
                replaced: None,
                ..head.item.clone()
            },
            controller,
            replicas,
            template: history.template,
            old_template: history.old_template,
            next_number: 0,
            is_held_back,
            is_on_last_try: job::is_on_last_try(head),
        })
    }

    /// How many pods of its own it should have. It is checked before any memory is spent on them.
    fn count_wanted(&mut self, family: &Family, live: usize) -> Result<usize, Error> {
        let Family { head, adopted, .. } = family;
        let item = &head.item;
        let mut wanted = match &*item.kind {
            JOB | CRON_JOB => job::wanted(head, live),
            DAEMON_SET => self.nodes.len(),
            // Applying a workload without `replicas` leaves its number as it is.
            _ => head
                .spec
                .replicas
                .map_or((live + adopted.len()).max(1), |it| it as usize),
        };
        let target = [
            item.namespace.clone(),
            item.short_kind().into(),
            item.name.clone(),
        ];
        if let Some([fewest, most]) = self.bounds.get(&target).filter(|_| wanted > 0) {
            wanted = wanted.min(*most).max(*fewest);
        }
        let is_paused_and_new = head.spec.paused && live == 0 && family.sets.is_empty();
        if is_paused_and_new {
            item.warn("it is paused, so it makes no pods".into());
        } else if head.spec.suspend && !head.is_stored() {
            item.warn("it is suspended, so it has no pods".into());
        }
        // A snapshot leaves out templates, and gives every workload 0 replicas.
        let is_outline = head.spec.template.is_none() && wanted <= live;
        if is_outline || is_paused_and_new || head.metadata.deletion_timestamp.is_some() {
            return Ok(live);
        }

        if item.kind == DEPLOYMENT
            && adopted
                .iter()
                .any(|pod| pod.labels().get("pod-template-hash").is_none())
        {
            item.warn("pods without an owner match its selector and count as its replicas here; in a cluster they would not".into());
        } else if adopted.len() > wanted {
            item.warn("it selects more pods without an owner than it wants, and those are not deleted here".into());
        }
        if item.kind != STATEFUL_SET {
            wanted = wanted.saturating_sub(adopted.len());
        }
        self.new_pods += wanted.saturating_sub(live);
        if self.new_pods > MAX_NEW_PODS {
            return Err(item.error(format!(
                "its {wanted} replicas would make more than {MAX_NEW_PODS} new pods"
            )));
        }
        Ok(wanted)
    }

    fn ordinals(&self, head: &Written, pods: &[&Pod], wanted: usize) -> Layout {
        let item = &head.item;
        let own: Vec<_> = pods
            .iter()
            .map(|pod| stateful_set::ordinal_of(&pod.name, &item.name))
            .collect();
        let mut slots: BTreeSet<usize> = own.iter().flatten().copied().collect();
        if head.spec.template.is_some() || wanted > pods.len() {
            let first = head.spec.ordinals.start as usize;
            // Some other pod may have one of its names.
            let is_free = |ordinal: &usize| {
                slots.contains(ordinal)
                    || !self
                        .live_names
                        .contains(&[&*item.namespace, &format!("{}-{ordinal}", item.name)])
            };
            slots = (first..first + wanted).filter(is_free).collect();
        }
        // A pod whose name has no ordinal is left alone.
        let slot = |ordinal: Option<usize>| {
            ordinal.map_or(Some(usize::MAX), |it| slots.contains(&it).then_some(it))
        };
        let slot_of_pod = own.into_iter().map(slot).collect();
        (
            Controller::StatefulSet(Ordinals::new(wanted, &head.spec)),
            slots,
            slot_of_pod,
        )
    }

    fn daemons(&self, family: &Family, pods: &[&Pod], history: &History) -> Result<Layout, Error> {
        let nodes_of_pods: Vec<_> = pods.iter().map(|pod| daemon_set::node_of(pod)).collect();
        let occupied: HashSet<&str> = nodes_of_pods.iter().flatten().map(String::as_str).collect();
        let adopted: HashSet<_> = family
            .adopted
            .iter()
            .filter_map(|pod| pod.node_name.as_ref())
            .collect();
        let is_going = family.head.metadata.deletion_timestamp.is_some();
        let template = history.template.as_ref().filter(|_| !is_going);
        let territory = template
            .map(|template| Territory::of(&template.pod, &family.head.item))
            .transpose()?;

        let mut slots = BTreeSet::new();
        let mut slot_of_node = HashMap::new();
        for (slot, node) in self.nodes.iter().enumerate() {
            let has_pod = occupied.contains(&*node.name);
            let is_wanted = territory
                .as_ref()
                .map_or(has_pod, |it| it.includes(node, has_pod));
            if is_wanted && (has_pod || !adopted.contains(&node.name)) {
                slots.insert(slot);
                slot_of_node.insert(&*node.name, slot);
            }
        }
        let slot = |node: &Option<String>| slot_of_node.get(node.as_deref()?).copied();
        let daemons = Daemons::new(slots.len(), &family.head.spec.strategy);
        let slot_of_pod = nodes_of_pods.iter().map(slot).collect();
        Ok((
            Controller::DaemonSet(daemons, self.node_names.clone()),
            slots,
            slot_of_pod,
        ))
    }

    pub fn warn_of_guesses(&self) {
        let Some((first, others)) = self.guessed.split_first() else {
            return;
        };
        let others = match others.len() {
            0 => String::new(),
            count => format!("; so do {count} more workloads"),
        };
        first.warn(format!(
            "it counts as unchanged{others}, but its pods cannot show that for sure. To compare templates, add `kubectl get replicasets,statefulsets,daemonsets -A -o json` before the changed manifests"
        ));
    }
}

fn is_live(pod: &Pod) -> bool {
    !pod.finished && !pod.terminating
}

fn indexed(job: &Written, pods: &[&Pod], wanted: usize) -> Layout {
    let own: Vec<_> = pods.iter().map(|pod| job::index_of(pod)).collect();
    let unindexed = own.iter().filter(|index| index.is_none()).count();
    let running = own.iter().flatten().copied().collect();
    let slots = job::indexes(job, wanted.saturating_sub(unindexed), running);
    let slot = |index: Option<usize>| {
        index.map_or(Some(usize::MAX), |it| slots.contains(&it).then_some(it))
    };
    let slot_of_pod = own.into_iter().map(slot).collect();
    (Controller::IndexedJob, slots, slot_of_pod)
}

/// Where a change rolls nothing out, says so, and lets the old pods count as current.
///
/// Returns whether a pod's replacement would have the new template all the same.
fn hold_back(head: &Written, history: &mut History, wanted: usize) -> bool {
    let old = history.old_pods();
    let partition = head.spec.strategy.rolling_update.partition;
    let why = match &*head.item.kind {
        _ if old == 0 || wanted == 0 => return false,
        DEPLOYMENT if head.spec.paused => "it is paused",
        STATEFUL_SET | DAEMON_SET if head.spec.strategy.r#type == "OnDelete" => {
            "its strategy is OnDelete"
        }
        STATEFUL_SET if partition > 0 => {
            head.item.warn(format!(
                "its first {partition} pods keep their old template, because of its partition"
            ));
            return false;
        }
        DEPLOYMENT | STATEFUL_SET | DAEMON_SET => return false,
        JOB => "a Job's template cannot change",
        _ => "this kind has no rollouts",
    };
    head.item.warn(format!(
        "{old} of its pods keep their old template, since {why}"
    ));
    history.revisions.fill(Revision::Current);
    if head.spec.paused {
        history.template = history.old_template.take();
    }
    !head.spec.paused
}

fn warn_of_oddities(workload: &Written) {
    if let Some(defect) = workload.defect() {
        workload.item.warn(format!(
            "{defect}, so a cluster refuses it; it is simulated all the same"
        ));
    }
    let names_node = workload
        .template()
        .is_some_and(|it| it["spec"]["nodeName"].is_string());
    if names_node && !workload.is_stored() {
        workload.item.warn("its template names a node, so its pods go there unchecked; the kubelet may refuse them".into());
    }
}

/// Puts last the pods that a ReplicaSet deletes first: the cheap, the crowded and then the young.
fn sort_for_deletion(pods: &mut [&Pod]) {
    const COST: &str = "metadata.annotations[controller.kubernetes.io/pod-deletion-cost]";
    let mut on_node = HashMap::<_, usize>::new();
    for pod in pods.iter() {
        *on_node.entry(pod.node_name.clone()).or_default() += 1;
    }
    pods.sort_by_cached_key(|pod| {
        let cost = pod.field(COST).and_then(|it| it.parse::<i64>().ok());
        let is_pending = pod.node_name.is_none();
        (
            is_pending,
            Reverse(cost.unwrap_or(0)),
            on_node[&pod.node_name],
            pod.created(),
        )
    });
}
