//! Allocates the open claims on the chosen node, and lists the pod in each of its claims.

use berth_sdk::{
    Node, ObjectRef, Pod, Rejection, Reservation, Reserve, Reserved, Result, Wait, host, objects,
};
use serde_json::{Value, json};

use crate::DynamicResources;
use crate::allocation::Allocation;
use crate::budget::Budget;
use crate::claim::{CLAIM, Claim, FINALIZER};
use crate::extended::Plan;
use crate::needs::Needs;
use crate::search::{self, Found};

/// The API server takes no more in `reservedFor`.
const MAX_USERS: usize = 256;
/// A generated name has at most 63 characters, of which the last five are random.
const MAX_PREFIX: usize = 58;

impl Reserve for DynamicResources {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        let needs = match Needs::of(pod)? {
            Ok(needs) => needs,
            Err(rejection) => return Ok(Reserved::Reject(rejection)),
        };
        if needs
            .allocated()
            .any(|claim| claim.other_users(pod).len() >= MAX_USERS)
        {
            return Ok(Reserved::Reject(Rejection::unresolvable(
                "resourceclaim in use",
            )));
        }
        let (nodes, position) = node.in_batch();
        let plan = needs
            .extended
            .as_ref()
            .and_then(|extended| extended.plans(nodes).pop()?.0);
        let earlier = needs
            .extended
            .as_ref()
            .and_then(|extended| extended.claim.as_ref());
        let problem = needs.problem(plan.as_ref().filter(|_| earlier.is_none()));
        let pools = self
            .memory
            .borrow_mut()
            .pools(needs.features, nodes, position)?;
        let picks = match search::run(&problem, &pools, &mut Budget::default())
            .map_err(|fault| needs.blame(fault))?
        {
            Found::Picks(picks) => picks,
            Found::Unfinished => return Ok(Reserved::Reject(crate::unfinished())),
            Found::Nothing(reason) => return Ok(Reserved::Reject(Rejection::unresolvable(reason))),
        };
        let allocation_of = |position: usize, config| Allocation {
            needs: &needs,
            requests: &problem.claims[position].requests,
            config,
            pools: &pools,
            picks: picks.iter().filter(|pick| pick.claim == position).collect(),
            node: node.name(),
        };

        let mut unready = Vec::new();
        for claim in needs.allocated() {
            join(claim, pod);
            unready.extend(claim.first_unmet_condition().map(|_| claim.reference()));
        }
        for (position, claim) in needs.open().enumerate() {
            let allocation = allocation_of(position, &claim.spec.devices.config);
            protect(claim);
            allocate(&claim.reference(), &allocation, pod);
            unready.extend(
                allocation
                    .has_binding_conditions()
                    .then(|| claim.reference()),
            );
        }
        match (plan, earlier) {
            (Some(plan), Some(claim)) => record(&plan, &claim.metadata.name, pod),
            (Some(plan), None) => {
                let name = new_claim_name(pod);
                let claim = ObjectRef::new(CLAIM, pod.namespace(), &name);
                let allocation = allocation_of(problem.claims.len() - 1, &[]);
                objects::create(&claim, &plan.manifest(pod));
                allocate(&claim, &allocation, pod);
                record(&plan, &name, pod);
                unready.extend(allocation.has_binding_conditions().then_some(claim));
            }
            (None, _) => {}
        }

        // Each wait is over at once. The host then asks the Filter, whose rejection lasts until the devices are ready.
        let wait =
            |claim| Wait::new(claim, self.binding_timeout()).as_long_as("status.allocation", None);
        Ok(Reserved::Accept(
            unready
                .into_iter()
                .map(wait)
                .fold(Reservation::default(), Reservation::wait),
        ))
    }
}

/// Without the finalizer, the cluster's controller would never free the claim's devices.
fn protect(claim: &Claim) {
    let mut finalizers = claim.metadata.finalizers.clone();
    if !finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
        finalizers.push(FINALIZER.into());
        objects::patch(
            &claim.reference(),
            &json!({"metadata": {"finalizers": finalizers}}),
        );
    }
}

fn allocate(claim: &ObjectRef, allocation: &Allocation, pod: &Pod) {
    let status = json!({"allocation": allocation.to_json(), "reservedFor": [as_user(pod)]});
    objects::patch_status(claim, &json!({"status": status}));
}

fn join(claim: &Claim, pod: &Pod) {
    if !claim.is_reserved_for(pod) {
        let mut users = claim.status.reserved_for.clone();
        users.push(as_user(pod));
        objects::patch_status(
            &claim.reference(),
            &json!({"status": {"reservedFor": users}}),
        );
    }
}

fn as_user(pod: &Pod) -> Value {
    json!({"resource": "pods", "name": pod.name(), "uid": pod.field("metadata.uid")})
}

/// Tells the kubelet which of the claim's requests stand for each container's extended resources.
fn record(plan: &Plan, claim: &str, pod: &Pod) {
    let status = json!({"extendedResourceClaimStatus": {"resourceClaimName": claim, "requestMappings": plan.mappings}});
    // With the UID, the write cannot land on a namesake.
    let patch = json!({"metadata": {"uid": pod.field("metadata.uid")}, "status": status});
    objects::patch_status(
        &ObjectRef::new("v1/Pod", pod.namespace(), pod.name()),
        &patch,
    );
}

fn new_claim_name(pod: &Pod) -> String {
    let prefix: String = format!("{}-extended-resources-", pod.name())
        .chars()
        .take(MAX_PREFIX)
        .collect();
    format!("{prefix}{:05x}", host::random() & 0xfffff)
}
