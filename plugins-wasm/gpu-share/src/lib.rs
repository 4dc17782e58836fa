//! Lets pods share GPUs. A pod asks for a fraction of one, and Reserve picks the device.
//!
//! It takes the fullest device with room, which keeps whole devices free for pods that need them.

use berth_sdk::gpus::{DEVICE, Gpus, SHARE, parse_share};
use berth_sdk::{
    BatchFilter, Node, Nodes, Plugin, Pod, PreFilter, Rejection, Reservation, Reserve, Reserved,
    Result, Verdict, Verdicts,
};
use serde::Deserialize;

const NO_ROOM: &str = "node(s) had no GPU with enough free share";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GpuShare {
    /// The extended resource that counts a node's devices.
    resource: String,
}

berth_sdk::export!(GpuShare: BatchFilter, Reserve);

impl Default for GpuShare {
    fn default() -> Self {
        Self {
            resource: "nvidia.com/gpu".into(),
        }
    }
}

impl Plugin for GpuShare {
    const READS: &[&str] = &[
        "pod:metadata.annotations[berth.dev/gpu-share]",
        "node:allocatable",
        "node:requested@freed",
        "node:pods@freed",
        "no-cycle-state",
    ];

    fn reads(&self) -> Vec<String> {
        vec![format!("pod:requests[{}]", self.resource)]
    }
}

impl BatchFilter for GpuShare {
    type State = Option<u64>;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Option<u64>>> {
        Ok(match pod.annotation(SHARE).map(parse_share) {
            None if pod.request(&self.resource) == 0 => PreFilter::Skip,
            Some(None) => PreFilter::Reject(Rejection::unresolvable(format!(
                "{SHARE} must be above 0 and at most 1"
            ))),
            share => PreFilter::Proceed(share.flatten()),
        })
    }

    fn filter_batch(&self, share: &Option<u64>, pod: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        let judge = |node| {
            let gpus = self.gpus(pod, node)?;
            Ok(match share {
                Some(share) => Verdict::require(gpus.fullest_for(*share).is_some(), NO_ROOM),
                None => Verdict::require(gpus.unused() >= 0, "node(s) had too few unshared GPUs"),
            })
        };
        nodes.iter().map(judge).collect()
    }
}

impl Reserve for GpuShare {
    fn reserve(&self, pod: &Pod, node: Node) -> Result<Reserved> {
        let Some(share) = pod.annotation(SHARE) else {
            return Ok(Reserved::Accept(Reservation::default()));
        };
        let gpus = self.gpus(pod, node)?;
        Ok(
            match parse_share(share).and_then(|share| gpus.fullest_for(share)) {
                Some(device) => {
                    Reserved::Accept(Reservation::default().annotate(DEVICE, device.to_string()))
                }
                None => Reserved::Reject(Rejection::new(NO_ROOM)),
            },
        )
    }
}

impl GpuShare {
    /// The node's GPUs, less those that the pod requests whole.
    fn gpus(&self, pod: &Pod, node: Node) -> Result<Gpus> {
        let mut gpus = Gpus::of(node, &self.resource)?;
        gpus.take_whole(pod.request(&self.resource));
        Ok(gpus)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, offering, requesting};
    use serde_json::Value;

    use super::*;

    fn sharing(share: &str, device: Option<&str>) -> Value {
        json!({"metadata": {"annotations": {SHARE: share, DEVICE: device}}})
    }

    fn two_gpus() -> Cluster {
        Cluster::new().node("a", offering(json!({"nvidia.com/gpu": 2})))
    }

    #[test]
    fn shares_fill_the_fullest_device_that_has_room() {
        let mut cluster = two_gpus();
        for (share, expected) in [
            ("0.7", Some("0")),
            ("0.4", Some("1")),
            ("0.1", Some("0")),
            ("200m", Some("0")),
            ("0.7", None),
            ("0.6", Some("1")),
        ] {
            let device = match cluster.reserve(&GpuShare::default(), sharing(share, None), "a") {
                Reserved::Accept(reservation) => Some(reservation.annotations()[0].1.clone()),
                Reserved::Reject(_) => None,
            };
            assert_eq!(device.as_deref(), expected, "{share}");
            if device.is_some() {
                cluster = cluster.pod_on("a", sharing(share, expected));
            }
        }
    }

    #[test]
    fn whole_devices_and_shared_ones_never_overlap() {
        let whole = || requesting(json!({"nvidia.com/gpu": 1}));
        let mut cluster = two_gpus()
            .pod_on("a", whole())
            .pod_on("a", sharing("0.5", Some("0")));
        assert_eq!(
            cluster.filter(&GpuShare::default(), whole()),
            ["node(s) had too few unshared GPUs"]
        );
        assert_eq!(
            cluster.filter(&GpuShare::default(), sharing("0.6", None)),
            [NO_ROOM]
        );
        assert_eq!(
            cluster.filter(&GpuShare::default(), sharing("0.5", None)),
            ["pass"]
        );
    }

    #[test]
    fn a_share_that_is_not_a_fraction_is_refused() {
        for share in ["0", "1.1", "half", "-0.5", ""] {
            let verdicts = two_gpus().filter(&GpuShare::default(), sharing(share, None));
            assert_eq!(
                verdicts,
                ["berth.dev/gpu-share must be above 0 and at most 1"],
                "{share}"
            );
        }
    }
}
