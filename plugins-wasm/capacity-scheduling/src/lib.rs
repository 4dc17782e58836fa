//! ElasticQuota: a namespace is sure of its `min`, and may borrow others' idle `min` up to its `max`.
//!
//! What was borrowed is taken back by preemption, whatever the borrower's priority. Use is summed by
//! the host from the placed and nominated pods, so there is no ledger to lose.

mod quota;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use berth_sdk::pods::{self, Selection};
use berth_sdk::{
    BatchFilter, Candidate, Eviction, Node, Nodes, Plugin, Pod, PreFilter, Rejection, Result,
    Verdicts, Victims,
};
use serde::Deserialize;

use self::quota::{Amounts, Quota, Resources, add};

#[derive(Deserialize)]
struct CapacityScheduling;

berth_sdk::export!(CapacityScheduling: BatchFilter, Victims);

impl Plugin for CapacityScheduling {
    const READS: &[&str] = &[
        "pod:metadata.namespace",
        "pod:requests",
        "pod:spec.priority",
        "cluster:pods@freed",
        "cluster:nominated@freed",
        "objects:scheduling.x-k8s.io/v1alpha1/ElasticQuota",
        "no-cycle-state",
        "quota",
    ];
}

impl BatchFilter for CapacityScheduling {
    type State = ();

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<()>> {
        let namespace = pod.namespace();
        let Some(own) = Quota::of(namespace)? else {
            return Ok(PreFilter::Skip);
        };
        let resources = Resources::of(pod)?;
        let nominees = pods::nominated();
        let wanted = wanted_by(pod, &resources, &nominees)?;
        let mut own_use = use_of([namespace], &resources);
        add(&mut own_use, &wanted);
        if let Some(resource) = resources.first_over(&own_use, &own.max(&resources)) {
            let reason =
                format!("the ElasticQuota of {namespace} would be over its max of {resource}");
            return Ok(PreFilter::Reject(Rejection::new(reason)));
        }

        let quotas = Quota::all()?;
        let mut all_use = use_of(quotas.iter().map(Quota::namespace), &resources);
        add(&mut all_use, &wanted);
        let mut all_min = resources.each(|_| 0);
        for quota in &quotas {
            let min = quota.min(&resources);
            add(&mut all_min, &min);
            // A nominee of a quota that is within its min is owed its room.
            let mut owed = nominees
                .iter()
                .filter(|it| it.namespace() == quota.namespace() && it.namespace() != namespace)
                .peekable();
            if owed.peek().is_some()
                && resources
                    .first_over(&use_of([quota.namespace()], &resources), &min)
                    .is_none()
            {
                owed.for_each(|nominee| add(&mut all_use, &resources.requested_by(nominee)));
            }
        }
        Ok(match resources.first_over(&all_use, &all_min) {
            Some(resource) => PreFilter::Reject(Rejection::new(format!(
                "the ElasticQuotas together would be over their min of {resource}"
            ))),
            None => PreFilter::Skip,
        })
    }

    fn filter_batch(&self, (): &(), _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        Ok(Verdicts::passing(nodes.len()))
    }
}

impl Victims for CapacityScheduling {
    fn victims(&self, pod: &Pod, _: Node, others: &[Pod]) -> Result<Vec<Candidate>> {
        let resources = Resources::of(pod)?;
        let own = Quota::of(pod.namespace())?;
        let mut may_reclaim = false;
        if let Some(own) = &own {
            let mut own_use = use_of([pod.namespace()], &resources);
            add(
                &mut own_use,
                &wanted_by(pod, &resources, &pods::nominated())?,
            );
            may_reclaim = resources
                .first_over(&own_use, &own.min(&resources))
                .is_none();
        }

        let mut borrowed: BTreeMap<&str, Option<Amounts>> = BTreeMap::new();
        let mut answers = Vec::new();
        for other in others {
            let namespace = other.namespace();
            if !borrowed.contains_key(namespace) {
                borrowed.insert(
                    namespace,
                    Quota::of(namespace)?.map(|quota| borrowed_by(&quota, &resources)),
                );
            }
            let is_own = namespace == pod.namespace();
            let eviction = match borrowed.get_mut(namespace).and_then(Option::as_mut) {
                None if own.is_none() => Eviction::ByPriority,
                Some(_) if is_own && !may_reclaim => Eviction::ByPriority,
                Some(borrowed) if !is_own && may_reclaim => take_back(borrowed, other, &resources),
                _ => Eviction::Forbidden,
            };
            answers.push(eviction.into());
        }
        Ok(answers)
    }
}

/// What the placed pods of these namespaces request. A pod that is leaving counts until it has gone.
fn use_of<'a>(namespaces: impl IntoIterator<Item = &'a str>, resources: &Resources) -> Amounts {
    resources.used_by(&Selection::of_namespaces(namespaces).with_terminating())
}

/// The pod's requests, with those of the nominees of its namespace that it must leave room for.
fn wanted_by(pod: &Pod, resources: &Resources, nominees: &[Pod]) -> Result<Amounts> {
    let mut wanted = resources.requested_by(pod);
    let priority: i32 = pod.get("spec.priority")?;
    for nominee in nominees
        .iter()
        .filter(|it| it.namespace() == pod.namespace())
    {
        if nominee.get::<i32>("spec.priority")? >= priority {
            add(&mut wanted, &resources.requested_by(nominee));
        }
    }
    Ok(wanted)
}

/// How far the pods that will stay are over the quota's `min`.
fn borrowed_by(quota: &Quota, resources: &Resources) -> Amounts {
    let used = resources.used_by(&Selection::of_namespaces([quota.namespace()]));
    let pairs = used.into_iter().zip(quota.min(resources));
    pairs.map(|(used, min)| used.saturating_sub(min)).collect()
}

/// Allows the eviction for as long as the pod's quota has borrowed anything.
fn take_back(borrowed: &mut [i64], victim: &Pod, resources: &Resources) -> Eviction {
    if victim.field("metadata.deletionTimestamp").is_some() {
        return Eviction::Allowed;
    }
    if borrowed.iter().all(|amount| *amount <= 0) {
        return Eviction::Forbidden;
    }
    for (amount, request) in borrowed.iter_mut().zip(resources.requested_by(victim)) {
        *amount = amount.saturating_sub(request);
    }
    Eviction::Allowed
}
