//! Parses what a plugin's `configure` returns, such as `pod:spec.tolerations` or
//! `node:requested@freed`.
//!
//! Declarations key the result cache, and say which changes could end a rejection, as
//! kube-scheduler's `EventsToRegister` does.

use crate::{Cluster, Facet, Facets, IntegerColumn, Kind, Path, Pod};

const MAX_DECLARATIONS: usize = 256;
const MAX_BYTES: usize = 1024;
const NO_CYCLE_STATE: &str = "no-cycle-state";
const SECTIONS: [&str; 3] = ["metadata", "spec", "status"];

/// The parts of the pod and the cluster that a plugin may read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declarations {
    /// As the plugin wrote them.
    pub written: Vec<String>,
    /// Whether it declares `*` or nothing. That covers all but watched objects and `feasible`.
    pub everything: bool,
    /// Paths into the pod.
    pub pod: Vec<Box<str>>,
    /// Paths into the pod at least one of which it must have, for the plugin to be called at all.
    only_if: Vec<Box<str>>,
    /// The kinds of objects that it reads, and that the scheduler must therefore watch.
    pub kinds: Vec<Kind>,
    /// Those of `kinds` of which it may read any object, and not only those that belong to a node.
    pub whole_kinds: Vec<Kind>,
    /// Whether its scores depend on which other nodes are feasible.
    pub feasible: bool,
    /// Whether its Score and Reserve use nothing that its PreFilter leaves in the guest.
    pub no_cycle_state: bool,
    /// Whether its PreFilter rejects pods for a limit that no further node would lift.
    pub is_quota: bool,
    /// Whether it reads the column that says when each node last got a pod.
    pub last_pod_added: bool,
    pub(super) time: bool,
    pub(super) random: bool,
    pub(super) grants: Vec<Grant>,
}

/// One `node:` or `cluster:` declaration.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Grant {
    pub facets: Facets,
    /// Set for a part of the Node object, and not for what the host derives.
    pub path: Option<Box<str>>,
    /// Set for the objects that belong to a node: their kind, and the paths that say which node.
    pub index: Option<(Kind, Box<str>)>,
    /// Whether it may be read of every node (`cluster:`), not just of those being judged (`node:`).
    pub cluster_wide: bool,
    /// `@freed`: only a change that frees room can end a rejection.
    only_when_freed: bool,
}

/// Why a plugin's declarations cannot be accepted.
#[derive(Debug, thiserror::Error)]
pub enum DeclarationError {
    #[error("it may have {MAX_DECLARATIONS} declarations of up to {MAX_BYTES} bytes")]
    TooLarge,
    #[error("the declaration {text:?} {problem}")]
    Malformed { text: String, problem: &'static str },
}

impl Declarations {
    /// A plugin that declares nothing may read everything, and its results are never cached.
    pub fn parse(declarations: &[String]) -> Result<Self, DeclarationError> {
        // Each is looked at for every pod, outside the plugin's time limit.
        if declarations.len() > MAX_DECLARATIONS
            || declarations.iter().any(|text| text.len() > MAX_BYTES)
        {
            return Err(DeclarationError::TooLarge);
        }
        let mut parsed = Self {
            written: declarations.to_vec(),
            everything: declarations
                .iter()
                .all(|text| [NO_CYCLE_STATE, "quota"].contains(&&**text)),
            ..Self::default()
        };
        for text in declarations {
            parsed
                .add(text)
                .map_err(|problem| DeclarationError::Malformed {
                    text: text.clone(),
                    problem,
                })?;
        }
        Ok(parsed)
    }

    fn add(&mut self, text: &str) -> Result<(), &'static str> {
        match text {
            "*" => self.everything = true,
            "feasible" => self.feasible = true,
            NO_CYCLE_STATE => self.no_cycle_state = true,
            "quota" => self.is_quota = true,
            "time" => self.time = true,
            "random" => self.random = true,
            _ => return self.add_scoped(text),
        }
        Ok(())
    }

    fn add_scoped(&mut self, text: &str) -> Result<(), &'static str> {
        match text.split_once(':') {
            Some(("pod", path)) => self.pod.push(pod_path(path)?),
            Some(("only-if", read)) => {
                let path = read.strip_prefix("pod:").ok_or(
                    "names no part of a pod; write it like only-if:pod:spec.resourceClaims",
                )?;
                self.only_if.push(pod_path(path)?);
                self.pod.push(pod_path(path)?);
            }
            Some((scope @ ("node" | "cluster"), mut subject)) => {
                if subject == IntegerColumn::LAST_POD_ADDED {
                    self.last_pod_added = true;
                    subject = "requested";
                }
                let grant = Grant::parse(subject, scope == "cluster")?;
                self.kinds
                    .extend(grant.index.iter().map(|(kind, _)| kind.clone()));
                self.grants.push(grant);
            }
            Some(("objects", kind)) => match Kind::parse(kind) {
                Some(kind) => {
                    self.kinds.push(kind.clone());
                    self.whole_kinds.push(kind);
                }
                None => return Err("names no kind; write it like objects:v1/ConfigMap"),
            },
            _ => {
                return Err(
                    "is not *, feasible, no-cycle-state, quota, time or random, \
                            nor starts with pod:, node:, cluster:, objects: or only-if:",
                );
            }
        }
        Ok(())
    }

    /// Whether the plugin is to be called for this pod.
    pub fn concerns(&self, pod: &Pod, cluster: &Cluster) -> bool {
        let is_present = |path| {
            cluster
                .pod_field(pod, Path::new(path))
                .is_some_and(|json| json != "[]")
        };
        self.only_if.is_empty() || self.only_if.iter().any(|path| is_present(path))
    }

    /// What may be read of a node to judge that node.
    pub fn local(&self) -> Facets {
        self.facets(|_| true)
    }

    /// What may be read of one node to judge another.
    pub fn cluster_wide(&self) -> Facets {
        self.facets(|grant| grant.cluster_wide)
    }

    pub fn reads_device_claims(&self) -> bool {
        self.kinds
            .iter()
            .any(|kind| kind.as_str() == Kind::RESOURCE_CLAIM)
    }

    /// Whether it may read the nominated pods.
    pub fn reads_nominees(&self) -> bool {
        self.cluster_wide().intersects(Facet::Nominated)
    }

    /// Whether a verdict follows from the pod, the node and that node's pods alone.
    pub fn is_node_local(&self) -> bool {
        let is_volatile = self.time || self.random || self.last_pod_added;
        !is_volatile && self.kinds.is_empty() && self.cluster_wide().is_empty()
    }

    /// Whether a rejection could end now that these facets have changed.
    pub fn could_be_helped(&self, changed: Facets, by_freeing: bool) -> bool {
        self.facets(|grant| by_freeing || !grant.only_when_freed)
            .intersects(changed)
    }

    /// A declaration that a multi-cluster scheduler cannot serve, if there is one. It sees only
    /// samples of nodes, without their pods or any other objects.
    pub fn beyond_samples(&self) -> Option<&str> {
        let lacking = ["cluster:", "objects:", "node:pods", "node:objects:"];
        self.written
            .iter()
            .map(String::as_str)
            .find(|text| lacking.iter().any(|it| text.starts_with(it)))
    }

    /// The paths of the Node object that a sample of nodes must carry for this plugin.
    pub fn node_parts(&self) -> Vec<&str> {
        let mut parts = Vec::new();
        for grant in &self.grants {
            if let Some(path) = &grant.path {
                parts.push(&**path);
            } else if grant.facets.intersects(Facet::Images) {
                parts.push("status.images");
            }
        }
        // A sample merges nodes that look alike. These plugins need each node on its own, and
        // names keep nodes apart.
        if self.feasible || self.random {
            parts.push("metadata.name");
        }
        if self.everything {
            parts.push("");
        }
        parts
    }

    /// The facets of the grants for which `counts` is true.
    fn facets(&self, counts: impl Fn(&Grant) -> bool) -> Facets {
        let mut facets = if self.everything {
            Facets::ALL
        } else {
            Facets::NONE
        };
        for grant in &self.grants {
            if counts(grant) {
                facets = facets | grant.facets | Facet::Identity;
            }
        }
        facets
    }
}

impl Grant {
    fn parse(text: &str, cluster_wide: bool) -> Result<Self, &'static str> {
        if let Some(index) = text.strip_prefix("objects:") {
            return Self::of_objects(index, cluster_wide);
        }
        let subject = text.strip_suffix("@freed").unwrap_or(text);
        let only_when_freed = subject != text;
        let (facets, path) = match subject {
            "requested" => (Facet::Requested.into(), None),
            "pods" => (Facets::from(Facet::Pods) | Facet::Terms, None),
            "nominated" if cluster_wide => (Facet::Nominated.into(), None),
            _ if only_when_freed => {
                return Err(
                    "has @freed, which goes only with requested, pods and cluster:nominated",
                );
            }
            "allocatable" => (Facet::Allocatable.into(), None),
            "imageBytes" => (Facet::Images.into(), None),
            path if names_a_part(path, &[]) => (Facet::of_path(path).into(), Some(path.into())),
            _ => {
                return Err(
                    "names no part of a node; write it like node:spec.taints or node:allocatable",
                );
            }
        };
        Ok(Self {
            facets,
            path,
            index: None,
            cluster_wide,
            only_when_freed,
        })
    }

    fn of_objects(text: &str, cluster_wide: bool) -> Result<Self, &'static str> {
        let is_path = |path: &str| {
            !path.is_empty() && !path.contains([':', '@', '?']) && Path::new(path).is_well_formed()
        };
        let index = text
            .split_once('@')
            .filter(|(_, paths)| paths.split('|').all(is_path));
        let index = index.and_then(|(kind, paths)| Some((Kind::parse(kind)?, paths.into())));
        if index.is_none() {
            return Err(
                "names no kind and index; write it like node:objects:storage.k8s.io/v1/VolumeAttachment@spec.nodeName",
            );
        }
        Ok(Self {
            facets: Facet::Objects.into(),
            path: None,
            index,
            cluster_wide,
            only_when_freed: false,
        })
    }
}

fn pod_path(path: &str) -> Result<Box<str>, &'static str> {
    if names_a_part(path, &Pod::FACTS) || names_a_part(path, &[Pod::DEVICE_CLASSES]) {
        Ok(path.into())
    } else {
        Err("names no part of a pod; write it like pod:metadata.labels[app]")
    }
}

/// Whether a path is empty, or starts with a section of the object or with one of `facts`.
fn names_a_part(path: &str, facts: &[&str]) -> bool {
    let mut path = Path::new(path);
    path.is_well_formed()
        && path
            .next()
            .is_none_or(|first| SECTIONS.contains(&first) || facts.contains(&first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Declarations, DeclarationError> {
        Declarations::parse(&[text.to_owned()])
    }

    #[test]
    fn a_declaration_that_could_never_match_a_read_is_an_error() {
        for text in [
            "labels",
            "pod:labels",
            "node:taints",
            "node:spec..a",
            "node:spec@freed",
            "objects:Secret",
            "node:objects:v1/Secret",
            "node:objects:v1/Secret@a|",
            "node:nominated",
            "only-if:node:spec",
        ] {
            assert!(
                parse(text).unwrap_err().to_string().contains(text),
                "{text}"
            );
        }
    }

    #[test]
    fn no_cycle_state_is_not_a_read() {
        let declared = parse("no-cycle-state").unwrap();
        assert!(declared.no_cycle_state && declared.everything);
    }

    #[test]
    fn declarations_are_bounded() {
        assert!(Declarations::parse(&vec!["pod:".into(); MAX_DECLARATIONS]).is_ok());
        assert!(Declarations::parse(&vec!["pod:".into(); MAX_DECLARATIONS + 1]).is_err());
    }

    #[test]
    fn with_freed_only_a_departure_can_help() {
        let declared = parse("node:requested@freed").unwrap();
        assert!(declared.could_be_helped(Facets::PODS, true));
        assert!(!declared.could_be_helped(Facets::PODS, false));
        assert!(!declared.could_be_helped(Facet::Labels.into(), true));
    }
}
