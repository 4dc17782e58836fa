//! Lets pods share GPUs. A pod asks for a fraction of one, and Reserve picks the device.
//!
//! What is in use is read from the annotations of the node's pods, so no state can be lost.

use berth_sdk::k8s::Quantity;
use berth_sdk::{
    BatchFilter, Node, Nodes, Plugin, Pod, PreFilter, Rejection, Reservation, Reserve, Reserved,
    Result, Verdict, Verdicts,
};
use serde::Deserialize;

const SHARE: &str = "berth.dev/gpu-share";
const DEVICE: &str = "berth.dev/gpu-device";
const SHARES_IN_USE: &str =
    "pods:metadata.annotations[berth.dev/gpu-share],metadata.annotations[berth.dev/gpu-device]";
const NO_ROOM: &str = "node(s) had no GPU with enough free share";
/// Shares are whole millionths, so that ten tenths fill a device exactly.
const WHOLE: u64 = 1_000_000;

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
            let devices = self.devices(pod, node)?;
            Ok(match share {
                Some(share) => Verdict::require(devices.pick(*share).is_some(), NO_ROOM),
                None => Verdict::require(devices.unused >= 0, "node(s) had too few unshared GPUs"),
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
        let devices = self.devices(pod, node)?;
        Ok(
            match parse_share(share).and_then(|share| devices.pick(share)) {
                Some(device) => {
                    Reserved::Accept(Reservation::default().annotate(DEVICE, device.to_string()))
                }
                None => Reserved::Reject(Rejection::new(NO_ROOM)),
            },
        )
    }
}

impl GpuShare {
    fn devices(&self, pod: &Pod, node: Node) -> Result<Devices> {
        let unused = node
            .free(&self.resource)
            .saturating_sub(pod.request(&self.resource));
        let mut devices = Devices {
            count: node.allocatable(&self.resource),
            unused,
            shared: Vec::new(),
        };
        let Some(rows) = node.field(SHARES_IN_USE) else {
            return Ok(devices);
        };
        let rows: Vec<(serde_json::Value, Option<String>)> = serde_json::from_str(rows)?;
        let mut unassigned = Vec::new();
        for (share, device) in rows {
            // A share that cannot be read might be all of the device.
            let share = share.as_str().and_then(parse_share).unwrap_or(WHOLE);
            match device.and_then(|device| device.parse().ok()) {
                Some(device) => devices.charge(device, share),
                None => unassigned.push(share),
            }
        }
        // A nominated pod has no device yet, and room must be kept for it all the same.
        for share in unassigned {
            devices.charge(devices.pick(share).unwrap_or(devices.count), share);
        }
        Ok(devices)
    }
}

struct Devices {
    count: i64,
    /// Neither shared nor requested whole.
    unused: i64,
    /// Each shared device, with the share in use.
    shared: Vec<(i64, u64)>,
}

impl Devices {
    /// The fullest device with room, which keeps whole devices free for pods that need them.
    fn pick(&self, share: u64) -> Option<i64> {
        let has_room = |(device, used): &&(i64, u64)| {
            (0..self.count).contains(device) && used + share <= WHOLE
        };
        let fullest = self
            .shared
            .iter()
            .filter(has_room)
            .max_by_key(|(device, used)| (*used, -device));
        let fresh = || {
            (0..self.count).find(|device| self.shared.iter().all(|(shared, _)| shared != device))
        };
        match fullest {
            Some((device, _)) => (self.unused >= 0).then_some(*device),
            None => fresh().filter(|_| self.unused > 0),
        }
    }

    fn charge(&mut self, device: i64, share: u64) {
        match self.shared.iter_mut().find(|(shared, _)| *shared == device) {
            Some((_, used)) => *used += share,
            None => {
                self.shared.push((device, share));
                self.unused = self.unused.saturating_sub(1);
            }
        }
    }
}

/// Rounds up, less what the binary fraction adds.
fn parse_share(text: &str) -> Option<u64> {
    let Quantity(share) =
        Quantity::parse(text).filter(|Quantity(share)| *share > 0.0 && *share <= 1.0)?;
    Some(((share * WHOLE as f64 - 1e-6).ceil() as u64).max(1))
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
