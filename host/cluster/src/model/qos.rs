//! The `status.qosClass` that the API server gives a new pod.

use super::container::{Container, Requirements};
use super::decode::Decoder;
use super::document::{Document, Members, unquoted};
use super::quantity::Quantity;

/// As JSON. The requests must have their defaults already.
pub(crate) fn class_of(pod: &Document) -> &'static str {
    let mut decoder = Decoder::new(pod);
    let mut parts = Vec::new();
    if pod.member("spec", "resources").is_some() {
        parts.push(decoder.read::<Requirements>("spec", "resources"));
    } else {
        for list in ["initContainers", "containers"] {
            let containers: Vec<Container> = decoder.read("spec", list);
            parts.extend(containers.into_iter().map(|it| it.resources));
        }
    }

    let mut has_any = false;
    let mut is_guaranteed = true;
    for Requirements { requests, limits } in &parts {
        for resource in ["cpu", "memory"] {
            let request = positive(requests, resource);
            let limit = positive(limits, resource);
            has_any |= request.is_some() || limit.is_some();
            is_guaranteed &= limit.is_some() && request == limit;
        }
    }
    match (has_any, is_guaranteed) {
        (false, _) => "\"BestEffort\"",
        (true, false) => "\"Burstable\"",
        (true, true) => "\"Guaranteed\"",
    }
}

fn positive(list: &Members, resource: &str) -> Option<Quantity> {
    let (_, json) = list.0.iter().find(|(name, _)| name == resource)?;
    let quantity = Quantity::parse(&unquoted(json)).ok()?;
    (quantity > Quantity::default()).then_some(quantity)
}
