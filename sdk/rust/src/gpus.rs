//! The GPUs of a node whose pods may each take a share of one, as the stock plugins count them.
//!
//! What is in use is read from the annotations of the node's pods, so no state can be lost.

use crate::k8s::Quantity;
use crate::{Node, Result};

/// The annotation by which a pod asks for a fraction of one GPU.
pub const SHARE: &str = "berth.dev/gpu-share";
/// The annotation that has the number of the GPU that it was given.
pub const DEVICE: &str = "berth.dev/gpu-device";
/// Shares are whole millionths, so that ten tenths fill a device exactly.
pub const WHOLE: u64 = 1_000_000;

const SHARES_IN_USE: &str =
    "pods:metadata.annotations[berth.dev/gpu-share],metadata.annotations[berth.dev/gpu-device]";

/// None unless it is above 0 and at most 1.
pub fn parse_share(text: &str) -> Option<u64> {
    let Quantity(share) =
        Quantity::parse(text).filter(|Quantity(share)| *share > 0.0 && *share <= 1.0)?;
    // It rounds up, less what the binary fraction adds.
    Some(((share * WHOLE as f64 - 1e-6).ceil() as u64).max(1))
}

/// One node's GPUs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gpus {
    count: i64,
    unused: i64,
    /// Each shared device, with the share in use.
    shared: Vec<(i64, u64)>,
}

impl Gpus {
    /// `resource` counts the devices. Reads `node:allocatable`, `node:requested` and `node:pods`.
    pub fn of(node: Node, resource: &str) -> Result<Self> {
        let mut gpus = Self {
            count: node.allocatable(resource),
            unused: node.free(resource),
            shared: Vec::new(),
        };
        let Some(rows) = node.field(SHARES_IN_USE) else {
            return Ok(gpus);
        };
        let rows: Vec<(serde_json::Value, Option<String>)> = serde_json::from_str(rows)?;
        let mut unassigned = Vec::new();
        for (share, device) in rows {
            // A share that cannot be read might be all of the device.
            let share = share.as_str().and_then(parse_share).unwrap_or(WHOLE);
            match device.and_then(|device| device.parse().ok()) {
                Some(device) => gpus.take_share(device, share),
                None => unassigned.push(share),
            }
        }
        // A nominated pod has no device yet, and room must be kept for it all the same.
        for share in unassigned {
            gpus.take_share(gpus.fullest_for(share).unwrap_or(gpus.count), share);
        }
        Ok(gpus)
    }

    /// How many are neither shared nor requested whole. It is negative on an overcommitted node.
    pub fn unused(&self) -> i64 {
        self.unused
    }

    /// What is left of each shared device.
    pub fn remainders(&self) -> impl Iterator<Item = u64> {
        self.shared
            .iter()
            .map(|(_, used)| WHOLE.saturating_sub(*used))
    }

    /// The devices that have room for a share: the shared ones, the fullest first, and then one that is unused.
    pub fn choices_for(&self, share: u64) -> Vec<i64> {
        let has_room = |(device, used): &&(i64, u64)| {
            (0..self.count).contains(device) && used + share <= WHOLE
        };
        let mut shared = Vec::from_iter(
            self.shared
                .iter()
                .filter(has_room)
                .filter(|_| self.unused >= 0),
        );
        shared.sort_unstable_by_key(|(device, used)| (WHOLE - used, *device));
        let is_fresh = |device: &i64| self.shared.iter().all(|(shared, _)| shared != device);
        let fresh = (0..self.count).find(is_fresh).filter(|_| self.unused > 0);
        shared
            .into_iter()
            .map(|(device, _)| *device)
            .chain(fresh)
            .collect()
    }

    /// The first of [`choices_for`](Self::choices_for).
    pub fn fullest_for(&self, share: u64) -> Option<i64> {
        self.choices_for(share).first().copied()
    }

    pub fn take_whole(&mut self, count: i64) {
        self.unused = self.unused.saturating_sub(count);
    }

    pub fn take_share(&mut self, device: i64, share: u64) {
        match self.shared.iter_mut().find(|(shared, _)| *shared == device) {
            Some((_, used)) => *used += share,
            None => {
                self.shared.push((device, share));
                self.take_whole(1);
            }
        }
    }
}
