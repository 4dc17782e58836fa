//! Keeps a pod off the nodes whose kubelets do not declare a feature that it needs.

use berth_sdk::{BatchFilter, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts, host};

const MISSING: &str = "node(s) didn't match Pod's required features";
/// The only one that came later than this plugin.
const BIND_MOUNT_OPTIONS: &str = "VolumeBindMountOptions";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeDeclaredFeatures {}

berth_sdk::export!(NodeDeclaredFeatures: BatchFilter);

impl Plugin for NodeDeclaredFeatures {
    fn reads(&self) -> Vec<String> {
        include_str!("../declarations.txt")
            .lines()
            .map(String::from)
            .collect()
    }
}

impl BatchFilter for NodeDeclaredFeatures {
    type State = Vec<String>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Vec<String>>> {
        let mut required: Vec<String> = pod.get("requiredFeatures")?;
        required
            .retain(|feature| feature != BIND_MOUNT_OPTIONS || host::feature(BIND_MOUNT_OPTIONS));
        if required.is_empty() || !host::feature("NodeDeclaredFeatures") {
            return Ok(PreFilter::Skip);
        }
        Ok(PreFilter::Proceed(required))
    }

    fn filter_batch(&self, required: &Vec<String>, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        nodes.field("status.declaredFeatures").judge(|declared| {
            let declared: Vec<String> = serde_json::from_str(declared.unwrap_or("[]"))?;
            let lacks_one = required.iter().any(|feature| !declared.contains(feature));
            Ok(lacks_one.then(|| Rejection::unresolvable(MISSING)).into())
        })
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::*;

    #[test]
    fn a_node_must_declare_what_the_version_knows_the_pod_to_need() {
        let declaring = |features: &[&str]| json!({"status": {"declaredFeatures": features}});
        let restart = "RestartAllContainersOnContainerExits";
        let pod = json!({"spec": {"initContainers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}],
            "containers": [{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}]}});
        for (version, expected) in [
            ("1.35", ["pass"; 3]),
            ("1.36", [MISSING, "pass", "pass"]),
            ("1.37", [MISSING, MISSING, "pass"]),
        ] {
            let mut cluster = Cluster::new()
                .kubernetes(version)
                .node("a", json!({}))
                .node("b", declaring(&[restart]))
                .node("c", declaring(&[restart, BIND_MOUNT_OPTIONS]));
            assert_eq!(
                cluster.filter(&NodeDeclaredFeatures {}, pod.clone()),
                expected
            );
        }
    }
}
