//! The parts of a pod's containers that bear on placement: resources, host ports and images.

use serde::{Deserialize, Serialize};

use super::decode::{Decoder, or_default};
use super::document::{Members, Text};

/// One container of a pod's spec. It borrows from the pod's JSON, and lives only during decoding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(crate) struct Container<'a> {
    pub name: Text<'a>,
    #[serde(deserialize_with = "or_default")]
    pub resources: Requirements<'a>,
    #[serde(deserialize_with = "or_default")]
    image: Text<'a>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port<'a>>,
    #[serde(deserialize_with = "or_default")]
    restart_policy: Text<'a>,
}

impl Container<'_> {
    /// For an init container: whether it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.0 == "Always"
    }
}

/// Kubernetes' `ResourceRequirements`, with the quantities not yet parsed.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(crate) struct Requirements<'a> {
    #[serde(deserialize_with = "or_default")]
    pub requests: Members<'a>,
    #[serde(deserialize_with = "or_default")]
    pub limits: Members<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Port<'a> {
    #[serde(rename = "hostPort", deserialize_with = "or_default")]
    host_port: i32,
    #[serde(rename = "hostIP", deserialize_with = "or_default")]
    host_ip: Text<'a>,
    #[serde(deserialize_with = "or_default")]
    protocol: Text<'a>,
}

/// A port that a pod takes on its node, as plugins read it in `hostPorts`.
#[derive(Serialize)]
pub(crate) struct HostPort<'a> {
    ip: &'a str,
    protocol: &'a str,
    port: i32,
}

/// A pod's `initContainers` and `containers`.
pub(crate) struct Containers<'a> {
    pub init: Vec<Container<'a>>,
    pub regular: Vec<Container<'a>>,
}

impl<'a> Containers<'a> {
    pub fn decode(decoder: &mut Decoder<'a>) -> Self {
        Self {
            init: decoder.read("spec", "initContainers"),
            regular: decoder.read("spec", "containers"),
        }
    }

    /// Ordinary init containers have exited before the pod runs, so their ports do not count.
    pub fn host_ports(&self) -> Vec<HostPort<'_>> {
        fn or<'t>(Text(text): &'t Text, default: &'t str) -> &'t str {
            if text.is_empty() { default } else { text }
        }
        let running = self
            .init
            .iter()
            .filter(|container| container.is_sidecar())
            .chain(&self.regular);
        running
            .flat_map(|container| &container.ports)
            .filter(|port| port.host_port > 0)
            .map(|port| HostPort {
                ip: or(&port.host_ip, "0.0.0.0"),
                protocol: or(&port.protocol, "TCP"),
                port: port.host_port,
            })
            .collect()
    }

    /// Each container's image, named as nodes list it: `latest` is added if it has no tag.
    pub fn images(&self) -> Vec<String> {
        let tagged = |container: &Container| {
            let image = &*container.image.0;
            // A colon before the last slash belongs to a registry's port.
            let has_tag = image.rfind(':') > image.rfind('/');
            let tag = if has_tag { "" } else { ":latest" };
            [image, tag].concat()
        };
        self.init.iter().chain(&self.regular).map(tagged).collect()
    }
}
