//! What a pod's claims ask for, whatever the node.

use std::collections::BTreeMap;
use std::error::Error;

use berth_sdk::{Nodes, Pod, Rejection, Result, objects};
use serde::Deserialize;

use crate::claim::{CLAIM, CLASS, Claim, Class, Request};
use crate::extended::{Extended, Plan};
use crate::features::Features;
use crate::problem::{Fault, OpenClaim, Problem};
use crate::slice::{TAINT_RULE, TaintRule};

/// A value, or why the pod fits no node.
pub type OrRejection<T> = std::result::Result<T, Rejection>;

pub struct Needs {
    pub features: Features,
    /// The claims that the pod lists, in its order.
    pub claims: Vec<Claim>,
    pub extended: Option<Extended>,
    /// Those that the open claims and the extended resources name.
    pub classes: BTreeMap<String, Class>,
    taint_rules: Vec<TaintRule>,
}

/// An item of the pod's `spec.resourceClaims` or `status.resourceClaimStatuses`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    resource_claim_name: Option<String>,
    resource_claim_template_name: Option<String>,
}

/// Each claim that the pod lists, or why the first that cannot be used cannot.
pub fn listed_claims(pod: &Pod) -> Result<OrRejection<Vec<Claim>>> {
    let mut claims: Vec<Claim> = Vec::new();
    for entry in pod.get::<Vec<Entry>>("spec.resourceClaims")? {
        match find_claim(pod, entry)? {
            Err(reason) => return Ok(Err(Rejection::unresolvable(reason))),
            Ok(Some(claim))
                if claims
                    .iter()
                    .all(|it| it.metadata.name != claim.metadata.name) =>
            {
                claims.push(claim)
            }
            Ok(_) => {}
        }
    }
    Ok(Ok(claims))
}

/// Those of the pod's claims that exist, whatever is wrong with the others.
pub fn existing_claims(pod: &Pod) -> Result<Vec<Claim>> {
    let mut entries: Vec<Entry> = pod.get("spec.resourceClaims")?;
    entries.extend(pod.get::<Vec<Entry>>("status.resourceClaimStatuses")?);
    let mut names: Vec<String> = entries
        .into_iter()
        .filter_map(|it| it.resource_claim_name)
        .collect();
    names.sort_unstable();
    names.dedup();
    let claims = names
        .iter()
        .map(|name| objects::get(CLAIM, pod.namespace(), name));
    claims.filter_map(Result::transpose).collect()
}

/// None if the controller has found that the entry needs no claim.
fn find_claim(pod: &Pod, entry: Entry) -> Result<std::result::Result<Option<Claim>, String>> {
    let namespace = pod.namespace();
    let own_name = || format!("{namespace}/{}", pod.name());
    let is_from_template = entry.resource_claim_name.is_none();
    let mut name = entry.resource_claim_name;
    if is_from_template {
        if entry.resource_claim_template_name.is_none() {
            return Ok(Err(format!(
                "pod \"{}\", spec.resourceClaim \"{}\": it names no claim and no template",
                own_name(),
                entry.name
            )));
        }
        let statuses: Vec<Entry> = pod.get("status.resourceClaimStatuses")?;
        match statuses
            .into_iter()
            .find(|status| status.name == entry.name)
        {
            Some(status) => name = status.resource_claim_name,
            None => {
                return Ok(Err(format!(
                    "pod \"{}\": ResourceClaim not created yet",
                    own_name()
                )));
            }
        }
    }
    let Some(name) = name else {
        return Ok(Ok(None));
    };
    let claim = objects::get::<Claim>(CLAIM, namespace, &name)
        .map_err(|error| invalid(format!("claim {namespace}/{name}: {error}")))?;
    Ok(match claim {
        None => Err(format!(
            "could not find ResourceClaim \"{namespace}/{name}\""
        )),
        Some(claim) if claim.metadata.deletion_timestamp.is_some() => {
            Err(format!("resourceclaim \"{name}\" is being deleted"))
        }
        Some(claim) if is_from_template && !claim.is_owned_by(pod) => Err(format!(
            "ResourceClaim {namespace}/{name} was not created for pod {} (pod is not owner)",
            own_name()
        )),
        claim => Ok(claim),
    })
}

/// An error that the host puts down to the pod, and not to the plugin.
fn invalid(text: String) -> Box<dyn Error> {
    format!("invalid pod: {text}").into()
}

impl Needs {
    pub fn of(pod: &Pod) -> Result<OrRejection<Self>> {
        let claims = match listed_claims(pod)? {
            Ok(claims) => claims,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let features = Features::ask();
        let mut classes = BTreeMap::new();
        for claim in claims
            .iter()
            .filter(|claim| claim.status.allocation.is_none())
        {
            for request in &claim.spec.devices.requests {
                if let Some(reason) = add_classes(request, &mut classes)? {
                    return Ok(Err(Rejection::unresolvable(reason)));
                }
            }
        }
        let extended = Extended::of(pod)?;
        for name in extended.iter().flat_map(Extended::classes) {
            classes.insert(
                name.clone(),
                objects::get(CLASS, "", name)?.unwrap_or_default(),
            );
        }
        let mut taint_rules = Vec::new();
        if features.taint_rules && !classes.is_empty() {
            taint_rules = objects::select(TAINT_RULE, &[], "spec")?;
        }
        Ok(Ok(Self {
            features,
            claims,
            extended,
            classes,
            taint_rules,
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.extended.is_none()
    }

    /// The claims that have their devices, with one that an earlier attempt made for extended resources.
    pub fn allocated(&self) -> impl Iterator<Item = &Claim> {
        let earlier = self.extended.iter().filter_map(|it| it.claim.as_ref());
        self.claims
            .iter()
            .chain(earlier)
            .filter(|claim| claim.status.allocation.is_some())
    }

    pub fn open(&self) -> impl Iterator<Item = &Claim> {
        self.claims
            .iter()
            .filter(|claim| claim.status.allocation.is_none())
    }

    /// Whether nodes can differ in score. As in kube-scheduler, all score 0 if nothing is left to allocate.
    pub fn has_open_alternatives(&self) -> bool {
        let mut requests = self
            .claims
            .iter()
            .flat_map(|claim| &claim.spec.devices.requests);
        (self.open().next().is_some() || self.extended.is_some())
            && requests.any(|request| request.exactly.is_none())
    }

    /// The nodes' positions, grouped by the claim that would have to be made there for extended resources.
    pub fn variants(&self, nodes: &Nodes) -> Vec<(Option<Plan>, Vec<usize>)> {
        match &self.extended {
            Some(extended) if extended.claim.is_none() => extended.plans(nodes),
            _ => vec![(None, (0..nodes.len()).collect())],
        }
    }

    pub fn problem(&self, extended: Option<&Plan>) -> Problem {
        let listed = self.open().map(|claim| OpenClaim {
            requests: claim.spec.devices.requests.clone(),
            constraints: claim.spec.devices.constraints.clone(),
        });
        let extended = extended.map(|plan| OpenClaim {
            requests: plan.requests(),
            constraints: Vec::new(),
        });
        let classes = self
            .classes
            .iter()
            .map(|(name, class)| (name.clone(), class.spec.selectors.clone()));
        Problem {
            features: self.features,
            claims: listed.chain(extended).collect(),
            classes: classes.collect(),
            taint_rules: self.taint_rules.clone(),
        }
    }

    /// The error of the call in which a search failed.
    pub fn blame(&self, fault: Fault) -> Box<dyn Error> {
        match fault {
            Fault::OfClaim(position, text) => invalid(match self.open().nth(position) {
                Some(Claim { metadata, .. }) => {
                    format!("claim {}/{}{text}", metadata.namespace, metadata.name)
                }
                None => format!("claim for extended resources{text}"),
            }),
            Fault::OfObject(text) => invalid(text),
            Fault::Unreadable(error) => error,
        }
    }
}

/// Fetches the classes of a request, and returns why it cannot be met anywhere, if it cannot.
fn add_classes(request: &Request, classes: &mut BTreeMap<String, Class>) -> Result<Option<String>> {
    if request.alternatives().is_empty() {
        return Ok(Some(format!(
            "request {}: unknown request type",
            request.name
        )));
    }
    for alternative in request.alternatives() {
        let name = &alternative.device_class_name;
        let complaint = |text: &str| {
            Ok(Some(format!(
                "request {}: {text}",
                request.name_of(alternative)
            )))
        };
        if alternative.derived_attributes.is_some() {
            return complaint("it has derivedAttributes, which Berth does not support");
        }
        if !["", "ExactCount", "All"].contains(&&*alternative.allocation_mode) {
            return complaint(&format!(
                "unsupported count mode {}",
                alternative.allocation_mode
            ));
        }
        if !classes.contains_key(name) {
            match objects::get(CLASS, "", name)
                .map_err(|error| invalid(format!("class {name}: {error}")))?
            {
                Some(class) => classes.insert(name.clone(), class),
                None => return complaint(&format!("device class {name} does not exist")),
            };
        }
    }
    Ok(None)
}
