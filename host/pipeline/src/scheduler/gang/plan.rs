//! What should become of a gang. Only a gang that fits changes anything, and only if it is asked to.

use std::sync::Arc;

use berth_cluster::{Cluster, Facet, Facets, Name, NodeId, Placement, Pod};
use berth_plugin::{ExtensionPoint, Failure};

use super::Scheduler;
use super::eviction::Eviction;
use super::roster::Roster;
use super::topology::Domain;
use super::trial::{Planner, Trial};
use crate::framework::Diagnosis;
use crate::node_set::NodeSet;
use crate::preemption::may_preempt;

pub(super) enum Plan {
    Fits(Trial),
    Lacks(Shortfall),
}

/// Why a gang does not fit, and what can be done about it.
pub(super) struct Shortfall {
    pub cause: Cause,
    pub remedy: Remedy,
}

pub(super) enum Cause {
    /// The nodes together have less free than the group's `minResources`.
    MinResources {
        resource: String,
        needed: i64,
        free: i64,
    },
    /// A quota admits only so many members, wherever they go.
    Quota {
        admitted: usize,
        diagnosis: Diagnosis,
    },
    /// The try that got furthest, and how many nodes it had.
    Room(Trial, usize),
}

pub(super) enum Remedy {
    None,
    Evict(Eviction),
    AwaitVictims,
    Hold(Vec<(usize, NodeId)>),
    /// It is starving, and holding room would not help.
    NeverFits,
}

impl Scheduler {
    /// With `may_commit`, the members of a gang that fits stay on their nodes, with their writes.
    pub(super) fn plan(&mut self, roster: &Roster, may_commit: bool) -> Result<Plan, Failure> {
        let leaving = self.leaving_victims(roster);
        let is_starving = self.is_starving(roster);

        // The members would otherwise be in each other's way. They remember their nodes.
        let mut pods: Vec<Arc<Pod>> = roster.members.iter().map(|it| it.pod.clone()).collect();
        pods.extend(self.holders_that_yield_to(roster));
        let cluster = &mut self.core.cache.cluster;
        let mut nominated = Vec::new();
        for pod in pods {
            let node = self.nominations.remove(cluster, &pod.uid);
            nominated.extend(node.map(|node| (pod, node)));
        }
        let mut planner = Planner {
            roster,
            framework: &mut self.core.profiles.frameworks[roster.profile],
            cycles: &mut self.core.cycles,
            nominations: &self.nominations,
            gangs: &self.gangs,
            past_searches: &mut self.past_searches,
            pending_victims: &self.pending_victims,
            is_witnessed: may_commit && self.testimonies.is_some(),
        };
        let plan = planner.plan(cluster, may_commit, &leaving, is_starving);
        for (pod, node) in nominated {
            self.nominations.insert(cluster, pod, node);
        }
        plan
    }

    /// A starving gang may be waiting for this one to end, which it cannot do while it lacks members.
    fn holders_that_yield_to(&self, roster: &Roster) -> Vec<Arc<Pod>> {
        let Some((holder, priority)) = &self.gangs.holder else {
            return Vec::new();
        };
        if roster.settled() == 0 || *priority > roster.members[0].pod.priority {
            return Vec::new();
        }
        let members = self.waiting_members(holder);
        members.iter().map(|it| it.pod.clone()).collect()
    }

    /// The gang's victims that are still there. After a restart, only their nodes tell.
    fn leaving_victims(&self, roster: &Roster) -> Vec<Name> {
        let cluster = self.core.cluster();
        let known = self
            .gangs
            .get(&roster.key)
            .into_iter()
            .flat_map(|gang| &gang.victims);
        let known = known.filter_map(|uid| Some(&cluster.placement(uid)?.pod));
        let nodes = roster.members.iter().filter_map(|member| member.nominated);
        let nodes = NodeSet::of(cluster.node_count(), nodes).to_vec();
        let pods = known.chain(nodes.iter().flat_map(|node| cluster.pods_on(*node)));
        let leaving = pods.filter(|pod| {
            (pod.terminating && pod.preempted) || self.pending_victims.contains(&pod.uid)
        });
        leaving.map(|pod| pod.uid.clone()).collect()
    }

    /// Whether it is this gang's turn to have freed room held for it.
    fn is_starving(&self, roster: &Roster) -> bool {
        let (Some(gang), Some(settings)) = (self.gangs.get(&roster.key), self.core.profiles.gangs)
        else {
            return false;
        };
        let nodes =
            Facets::from(Facet::Identity) | Facet::Labels | Facet::Spec | Facet::Allocatable;
        let is_free = |(holder, priority): &(_, i32)| {
            *holder == roster.key || *priority < roster.members[0].pod.priority
        };
        gang.starving_since
            .is_some_and(|since| self.now() >= since + settings.hold_room_after)
            && gang
                .never_fits_since
                .is_none_or(|since| self.core.cluster().has_changed(nodes, since))
            && self.gangs.holder.as_ref().is_none_or(is_free)
    }
}

impl Planner<'_> {
    fn plan(
        &mut self,
        cluster: &mut Cluster,
        may_commit: bool,
        leaving: &[Name],
        is_starving: bool,
    ) -> Result<Plan, Failure> {
        if let Some(cause) = self.lack_of_min_resources(cluster) {
            return Ok(Plan::Lacks(Shortfall {
                cause,
                remedy: Remedy::None,
            }));
        }
        let domains = self.domains(cluster)?;
        // With no domain at all, this says that nobody fits.
        let mut best = (self.trial(cluster, false, |_, _, _| Ok(()))?, 0);
        for domain in &domains.tries {
            let among = domain.nodes(cluster);
            let trial = self.place(cluster, &among, may_commit)?;
            if trial.is_whole() {
                return Ok(Plan::Fits(trial));
            }
            if best.1 == 0 || trial.seats.len() > best.0.seats.len() {
                best = (trial, among.len());
            }
        }

        let cause = self
            .excess_over_quota(cluster)?
            .unwrap_or(Cause::Room(best.0, best.1));
        let is_starving = is_starving && matches!(cause, Cause::Room(..));
        let remedy = self.remedy(cluster, &domains.allowed, leaving, is_starving)?;
        Ok(Plan::Lacks(Shortfall { cause, remedy }))
    }

    fn remedy(
        &mut self,
        cluster: &mut Cluster,
        domains: &[Domain],
        leaving: &[Name],
        is_starving: bool,
    ) -> Result<Remedy, Failure> {
        // The domain that its members are nominated to comes first.
        if let Some(domain) = domains.first().filter(|_| !leaving.is_empty()) {
            let among = domain.nodes(cluster);
            if self
                .fits_without(cluster, leaving.iter().cloned(), &among)?
                .is_some()
            {
                return Ok(Remedy::AwaitVictims);
            }
        }
        let mut pods = self.roster.members.iter().map(|member| &member.pod);
        if pods.any(|pod| may_preempt(self.framework, cluster, pod)) {
            for domain in domains {
                if let Some(eviction) = self.find_victims(cluster, &domain.nodes(cluster))? {
                    return Ok(Remedy::Evict(eviction));
                }
            }
        }
        if !is_starving {
            return Ok(Remedy::None);
        }
        for domain in domains {
            if let Some(seats) = self.find_room_to_hold(cluster, &domain.nodes(cluster))? {
                return Ok(Remedy::Hold(seats));
            }
        }
        Ok(Remedy::NeverFits)
    }

    /// A leader must not start alone where the workers that it will create cannot follow.
    fn lack_of_min_resources(&self, cluster: &mut Cluster) -> Option<Cause> {
        let Roster {
            group,
            members,
            demand,
            ..
        } = self.roster;
        let first = &members[0].pod;
        let amount = |pod: &Pod, resource: &str| match resource {
            "pods" => 1,
            _ => pod.requests.get(resource),
        };
        for (resource, needed) in group
            .min_resources
            .iter()
            .filter(|_| self.roster.settled() == 0)
        {
            let tried = members
                .iter()
                .take(demand.total)
                .map(|it| amount(&it.pod, resource));
            // The trial is the better test.
            if tried.fold(0, i64::saturating_add) >= *needed {
                continue;
            }
            let mut free = cluster
                .free(resource)
                .into_iter()
                .fold(0, i64::saturating_add);
            if free < *needed && may_preempt(self.framework, cluster, first) {
                let outranked = cluster
                    .placements()
                    .filter(|it| it.pod.priority < first.priority);
                free = outranked
                    .map(|it| amount(&it.pod, resource))
                    .fold(free, i64::saturating_add);
            }
            if free < *needed {
                return Some(Cause::MinResources {
                    resource: resource.clone(),
                    needed: *needed,
                    free,
                });
            }
        }
        None
    }

    /// Asks the quotas alone about the whole minimum, since more nodes would not help a gang that is over one.
    fn excess_over_quota(&mut self, cluster: &mut Cluster) -> Result<Option<Cause>, Failure> {
        let framework = &self.framework;
        let quotas = framework
            .lists
            .filters_where(|plugin| framework.declared(plugin).is_quota);
        let Some(any_node) = cluster.nodes().next().map(|node| node.name.clone()) else {
            return Ok(None);
        };
        if quotas[ExtensionPoint::Filter].is_empty() {
            return Ok(None);
        }
        let mut piled_up = cluster.begin();
        for member in 0..self.roster.demand.total {
            let mut cycle = self.cycle_of(member);
            if let Some(rejected) =
                self.framework
                    .check_node(&mut piled_up, &mut cycle, &quotas, None, 0)?
            {
                let diagnosis = Diagnosis {
                    groups: vec![rejected],
                    is_outright: true,
                };
                return Ok(Some(Cause::Quota {
                    admitted: member,
                    diagnosis,
                }));
            }
            piled_up.add_pod(Placement {
                pod: cycle.pod,
                node: any_node.clone(),
                assumed: true,
            });
        }
        Ok(None)
    }
}
