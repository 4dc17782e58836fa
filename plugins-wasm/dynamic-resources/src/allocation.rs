//! Writes out what a search has found, as a claim's `status.allocation`.

use std::rc::Rc;

use berth_sdk::host;
use serde_json::{Map, Value, json};

use crate::claim::{Alternative, Config, Request};
use crate::needs::Needs;
use crate::pools::Pool;
use crate::search::Pick;

/// The picks for one claim.
pub struct Allocation<'a> {
    pub needs: &'a Needs,
    pub requests: &'a [Request],
    pub config: &'a [Config],
    pub pools: &'a [Rc<Pool>],
    pub picks: Vec<&'a Pick>,
    pub node: &'a str,
}

impl Allocation<'_> {
    pub fn to_json(&self) -> Value {
        let results: Vec<Value> = self.picks.iter().map(|pick| self.result(pick)).collect();
        let mut timestamp = None;
        if self.needs.features.binding_conditions {
            timestamp = jiff::Timestamp::from_second(host::now() / 1000).ok();
        }
        without_empty(json!({
            "devices": without_empty(json!({"results": results, "config": self.config()})),
            "nodeSelector": self.node_selector(),
            "allocationTimestamp": timestamp,
        }))
    }

    pub fn has_binding_conditions(&self) -> bool {
        let mut devices = self
            .picks
            .iter()
            .map(|pick| self.pools[pick.pool].device(pick.offer));
        devices.any(|device| !device.binding_conditions.is_empty())
    }

    fn chosen(&self, pick: &Pick) -> (&Request, &Alternative) {
        let request = &self.requests[pick.request];
        (request, &request.alternatives()[pick.alternative])
    }

    fn result(&self, pick: &Pick) -> Value {
        let (request, alternative) = self.chosen(pick);
        let pool = &self.pools[pick.pool];
        let device = pool.device(pick.offer);
        let features = self.needs.features;
        without_empty(json!({
            "request": request.name_of(alternative),
            "driver": pool.inventory.driver,
            "pool": pool.inventory.name,
            "device": device.name,
            "adminAccess": alternative.admin_access.then_some(true),
            "tolerations": features.taints.then_some(&alternative.tolerations),
            "shareID": pick.share.as_ref().map(|_| new_uuid()),
            "consumedCapacity": pick.share.as_ref().filter(|share| !share.is_empty()),
            "bindingConditions": device.binding_conditions,
            "bindingFailureConditions": features.binding_conditions.then_some(&device.binding_failure_conditions),
        }))
    }

    /// That of each class in order of use, and then the claim's own.
    fn config(&self) -> Vec<Value> {
        let by_request = self.picks.chunk_by(|a, b| a.request == b.request);
        let chosen: Vec<_> = by_request.map(|picks| self.chosen(picks[0])).collect();
        let entry = |source, requests: &[String], opaque| {
            let is_for_all = chosen
                .iter()
                .all(|(request, alternative)| request.is_covered(alternative, requests));
            let requests = if is_for_all && self.needs.features.config_for_all_requests {
                &[]
            } else {
                requests
            };
            without_empty(json!({"source": source, "requests": requests, "opaque": opaque}))
        };

        let mut entries = Vec::new();
        let mut seen = Vec::new();
        for class in chosen
            .iter()
            .map(|(_, alternative)| &alternative.device_class_name)
        {
            if seen.contains(&class) {
                continue;
            }
            seen.push(class);
            let users = chosen
                .iter()
                .filter(|(_, alternative)| alternative.device_class_name == *class);
            let users: Vec<String> = users
                .map(|(request, alternative)| request.name_of(alternative))
                .collect();
            for config in &self.needs.classes[class].spec.config {
                entries.push(entry("FromClass", &users, &config.opaque));
            }
        }
        for Config { requests, opaque } in self.config {
            if requests.is_empty()
                || chosen
                    .iter()
                    .any(|(request, alternative)| request.is_covered(alternative, requests))
            {
                entries.push(entry("FromClaim", requests, opaque));
            }
        }
        entries
    }

    /// Where all of the devices can be used. Null stands for everywhere.
    fn node_selector(&self) -> Value {
        let mut fields = Vec::new();
        let mut expressions = Vec::new();
        for pick in &self.picks {
            let slice = &self.pools[pick.pool].slice(pick.offer).spec;
            let device = self.pools[pick.pool].device(pick.offer);
            let binds_to_node = device.binds_to_node && self.needs.features.binding_conditions;
            if slice.node_name.is_some() || device.node_name.is_some() || binds_to_node {
                let by_name =
                    json!({"key": "metadata.name", "operator": "In", "values": [self.node]});
                return json!({"nodeSelectorTerms": [{"matchFields": [by_name]}]});
            }
            if let Some(selector) = slice
                .node_selector
                .as_ref()
                .or(device.node_selector.as_ref())
            {
                // The API server allows only one term here.
                let term = &selector["nodeSelectorTerms"][0];
                add_distinct(&mut fields, &term["matchFields"]);
                add_distinct(&mut expressions, &term["matchExpressions"]);
            }
        }
        if fields.is_empty() && expressions.is_empty() {
            return Value::Null;
        }
        json!({"nodeSelectorTerms": [without_empty(json!({"matchFields": fields, "matchExpressions": expressions}))]})
    }
}

fn add_distinct<'a>(requirements: &mut Vec<&'a Value>, more: &'a Value) {
    for requirement in more.as_array().into_iter().flatten() {
        if !requirements.contains(&requirement) {
            requirements.push(requirement);
        }
    }
}

/// The object without its members that are null or an empty list.
fn without_empty(object: Value) -> Value {
    let mut members = match object {
        Value::Object(members) => members,
        _ => Map::new(),
    };
    members.retain(|_, value| {
        !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
    });
    members.into()
}

/// A random UUID, of version 4.
fn new_uuid() -> String {
    let hex = format!("{:016x}{:016x}", host::random(), host::random());
    format!(
        "{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
}
