//! Every plugin's view of one pod, for `berth explain`.
//!
//! Nothing is placed, and no later decision changes: the random numbers are the caller's.

use std::sync::Arc;

use berth_cluster::{Name, NodeId, Pod};
use berth_plugin::{ExtensionPoint, Failure, Failures};

use super::Scheduler;
use crate::devices::{self, Device};
use crate::framework::{Detail, Framework, NodeVerdict, Nodes, Request, Shortlist};
use crate::messages::Preemption;
use crate::policy::PluginLists;
use crate::preemption::{PostFilter, Search};
use crate::profiles::ProfileId;

/// The API server's message for a pod with scheduling gates.
pub const GATED: &str = "Scheduling is blocked due to non-empty scheduling gates";

/// Something that another thread wants to know of a running scheduler. It must change nothing.
pub type Question = Box<dyn FnOnce(&mut Scheduler) + Send>;

/// Where a pod would go and why, or why it would stay pending.
#[derive(Default)]
pub struct Explanation {
    pub node: Option<Name>,
    /// Why there is no node.
    pub message: Option<String>,
    /// Empty if a plugin failed.
    pub nodes: Vec<NodeVerdict>,
    /// What would make room for a pod that fits nowhere.
    pub preemption: Option<Preemption>,
    /// The devices that it would get on `node`.
    pub devices: Vec<Device>,
}

/// One Filter's verdict on every node. An attempt knows only each node's first rejection.
pub struct Objections {
    pub plugin: Name,
    /// Empty if every node passes.
    pub groups: Result<Vec<Objection>, Failure>,
    /// Whether it rejects the pod whatever the node.
    pub is_outright: bool,
}

/// Reasons, and the nodes that they hold for.
type Objection = (Vec<String>, Vec<NodeId>);

impl Explanation {
    fn pending(message: impl ToString) -> Self {
        Self {
            message: Some(message.to_string()),
            ..Self::default()
        }
    }
}

impl Scheduler {
    /// Evaluates a pod on every node, and scores all that pass.
    pub fn explain(&mut self, pod: &Arc<Pod>, random: &mut fastrand::Rng) -> Explanation {
        let Some(profile) = self.core.profiles.find(pod) else {
            let name = &pod.scheduler_name;
            return Explanation::pending(format!("no profile has the schedulerName {name}"));
        };
        let explained = self
            .explain_ungated(profile, pod, random)
            .and_then(|explanation| {
                Ok(match self.gate_of(profile, pod)? {
                    None => explanation,
                    Some(message) => Explanation {
                        nodes: explanation.nodes,
                        ..Explanation::pending(message)
                    },
                })
            });
        let alone = explained.unwrap_or_else(Explanation::pending);
        // A gang's trial draws its samples as a real one does.
        let next_in_turn = self.core.profiles.frameworks[profile].next_in_turn;
        let explanation = self.explain_in_gang(pod, alone);
        self.core.profiles.frameworks[profile].next_in_turn = next_in_turn;
        explanation
    }

    /// Answers a question. A call that times out meanwhile does not pause its plugin for real pods.
    pub fn answer(&mut self, question: Question) {
        let frameworks = self.core.profiles.frameworks.iter_mut();
        let saved: Vec<_> = frameworks
            .flat_map(Framework::breakers)
            .map(|it| *it)
            .collect();
        question(self);
        let frameworks = self.core.profiles.frameworks.iter_mut();
        for (breakers, saved) in frameworks.flat_map(Framework::breakers).zip(saved) {
            *breakers = saved;
        }
    }

    pub fn is_pending(&self, uid: &str) -> bool {
        self.queue.get(uid).is_some()
    }

    /// Answers a question as if the pod were on no node.
    pub fn without_pod<T>(&mut self, uid: &str, question: impl FnOnce(&mut Self) -> T) -> T {
        self.review_gangs();
        let mut cluster = std::mem::take(&mut self.core.cache.cluster);
        let mut transaction = cluster.begin();
        transaction.remove_pod(uid);
        // The transaction borrows the cluster, so that is lent back for as long as the question takes.
        std::mem::swap(&mut *transaction, &mut self.core.cache.cluster);
        let answer = question(self);
        std::mem::swap(&mut *transaction, &mut self.core.cache.cluster);
        drop(transaction);
        self.core.cache.cluster = cluster;
        answer
    }

    /// The pending pods, and then the others, each with the node that it is bound to or assumed on.
    pub fn pods(&self) -> impl Iterator<Item = (&Arc<Pod>, Option<&Name>)> {
        let placed = self
            .core
            .cluster()
            .placements()
            .map(|it| (&it.pod, Some(&it.node)));
        self.queue
            .pods()
            .map(|queued| (&queued.pod, None))
            .chain(placed)
    }

    /// Whether the pod has device claims, or requests a resource that a device class stands for.
    pub fn needs_devices(&self, pod: &Pod) -> bool {
        devices::are_needed_by(pod, self.core.cluster())
    }

    /// The calls that have failed since this was last asked, by plugin. Shadows are included.
    pub fn take_failures(&mut self) -> Vec<Failures> {
        let frameworks = self.core.profiles.frameworks.iter_mut();
        frameworks.flat_map(Framework::take_failures).collect()
    }

    /// Why the pod would not be attempted at all.
    fn gate_of(&mut self, profile: ProfileId, pod: &Arc<Pod>) -> Result<Option<String>, Failure> {
        if !pod.gates.is_empty() {
            return Ok(Some(GATED.into()));
        }
        if let Some(message) = self.why_unsupported(profile, pod) {
            return Ok(Some(message));
        }
        let cycle = self.core.cycles.start_seeded(pod, self.seed);
        let framework = &mut self.core.profiles.frameworks[profile];
        let hold = framework.pre_enqueue(&mut self.core.cache.cluster, &cycle)?;
        Ok(hold.map(|(plugin, hold)| framework.hold_message(plugin, &hold)))
    }

    fn explain_ungated(
        &mut self,
        profile: ProfileId,
        pod: &Arc<Pod>,
        random: &mut fastrand::Rng,
    ) -> Result<Explanation, Failure> {
        let mut ties = random.fork();
        self.review_gangs();
        let domain = self.confines_of(pod).required;
        let mut cycle = self.core.cycles.start_seeded(pod, random.u64(..));
        let framework = &mut self.core.profiles.frameworks[profile];
        let cluster = &mut self.core.cache.cluster;
        let request = Request {
            plugins: &framework.lists.clone(),
            nodes: domain.map_or(Nodes::All, |(_, nodes)| Nodes::Among(nodes)),
            nominations: Some(&self.nominations),
            detail: Detail::Everything,
        };
        let mut decision =
            framework.evaluate(cluster, &mut cycle, request, |_, _| Shortlist::All)?;
        let mut explanation = Explanation {
            nodes: decision.verdicts(cluster),
            ..Explanation::default()
        };
        if let Some(best) = decision.ranking.take_best(&mut ties) {
            explanation.node = Some(cluster.node(best).name.clone());
            explanation.devices = framework.devices_on(cluster, &cycle, best);
            return Ok(explanation);
        }

        let mut search = Search {
            profile,
            framework,
            memory: &mut self.past_searches,
            cycle: &mut cycle,
            nominations: &self.nominations,
            gangs: &self.gangs,
            pending_victims: &self.pending_victims,
            failed_nodes: &[],
        };
        let post_filter = search.run(cluster, &decision.diagnosis, &mut ties)?;
        explanation.message =
            Some(decision.diagnosis.message(cluster.node_count()) + &post_filter.message(cluster));
        if let PostFilter::Found(candidate) = post_filter {
            explanation.preemption = Some(Preemption {
                pod: pod.clone(),
                node: cluster.node(candidate.node).name.clone(),
                victims: candidate.victims,
            });
        }
        Ok(explanation)
    }

    /// Runs each Filter on its own, on every node.
    pub fn survey(&mut self, pod: &Arc<Pod>, random: &mut fastrand::Rng) -> Vec<Objections> {
        let Some(profile) = self.core.profiles.find(pod) else {
            return Vec::new();
        };
        let mut cycle = self.core.cycles.start_seeded(pod, random.u64(..));
        let framework = &mut self.core.profiles.frameworks[profile];
        let mut objections = Vec::new();
        for plugin in framework.lists.clone().at(ExtensionPoint::Filter) {
            let request = Request {
                plugins: &PluginLists::of_filters([plugin]),
                nodes: Nodes::All,
                nominations: None,
                detail: Detail::Rejections,
            };
            let decision = framework.filter(&mut self.core.cache.cluster, &mut cycle, request);
            let is_outright = decision.as_ref().is_ok_and(|it| it.diagnosis.is_outright);
            let groups = decision.map(|decision| {
                let groups = decision.diagnosis.groups.into_iter();
                groups
                    .map(|group| (group.rejection.reasons, group.nodes))
                    .collect()
            });
            objections.push(Objections {
                plugin: framework.name_of(plugin).clone(),
                groups,
                is_outright,
            });
        }
        objections
    }
}
