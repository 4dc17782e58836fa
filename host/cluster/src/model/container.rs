//! The parts of a pod's containers that bear on placement: resources, host ports, images
//! and the features that they need of a node.

use serde::de::IgnoredAny;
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
    #[serde(deserialize_with = "or_default")]
    restart_policy_rules: Vec<RestartRule<'a>>,
    #[serde(deserialize_with = "or_default")]
    volume_mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct RestartRule<'a> {
    action: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    #[serde(deserialize_with = "or_default")]
    bind_mount_options: Vec<IgnoredAny>,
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

    pub fn images(&self) -> Vec<String> {
        self.all()
            .map(|container| tagged(&container.image.0))
            .collect()
    }

    /// What a node must list in `status.declaredFeatures` in order to run the pod.
    pub fn required_features(&self, decoder: &mut Decoder) -> Vec<&'static str> {
        let mut features = Vec::new();
        let mut rules = self.all().flat_map(|it| &it.restart_policy_rules);
        if rules.any(|rule| rule.action.0 == "RestartAllContainers") {
            features.push("RestartAllContainersOnContainerExits");
        }
        if decoder.read::<Option<bool>>("spec", "hostUsers") == Some(false)
            && decoder.read("spec", "hostNetwork")
        {
            features.push("UserNamespacesHostNetworkSupport");
        }
        let mut mounts = self.all().flat_map(|it| &it.volume_mounts);
        if mounts.any(|mount| !mount.bind_mount_options.is_empty()) {
            features.push("VolumeBindMountOptions");
        }
        features
    }

    fn all(&self) -> impl Iterator<Item = &Container<'a>> {
        self.init.iter().chain(&self.regular)
    }
}

/// An image as nodes list it: `latest` is added if it has no tag.
pub(crate) fn tagged(image: &str) -> String {
    // A colon before the last slash belongs to a registry's port.
    let has_tag = image.rfind(':') > image.rfind('/');
    let tag = if has_tag { "" } else { ":latest" };
    [image, tag].concat()
}
