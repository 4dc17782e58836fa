//! What the host's counts of each node's volumes settle by themselves.

use berth_sdk::Nodes;

use crate::volume::Volume;

/// Of several drivers' bounds, the greatest decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Bounds {
    Fits,
    /// It turns on volumes that are being detached, or on in-tree ones that a driver has taken over.
    Unclear,
    Exceeds,
}

/// One driver's columns.
pub struct Counts<'a> {
    pub driver: &'a str,
    limit: &'a [i64],
    used: &'a [i64],
    attached: &'a [i64],
    /// The attached volumes that name no CSI driver.
    others: &'a [i64],
    /// For each of the pod's volumes, whether the node's pods use it already.
    uses: Vec<&'a [i64]>,
}

impl<'a> Counts<'a> {
    /// For each driver of the wanted volumes that has a limit on one of the nodes.
    pub fn of_limited_drivers(wanted: &'a [Volume], nodes: &'a Nodes) -> Vec<Self> {
        let column = |family, key: &str| nodes.integer_column(&[family, "[", key, "]"].concat());
        let mut all: Vec<Self> = Vec::new();
        for Volume { driver, .. } in wanted {
            let limit = column("volumeLimit", driver);
            if all.iter().any(|it| it.driver == driver) || limit.iter().all(|limit| *limit < 0) {
                continue;
            }
            let own = wanted.iter().filter(|volume| volume.driver == *driver);
            all.push(Self {
                driver,
                limit,
                used: column("volumes", driver),
                attached: column("attachedVolumes", driver),
                others: column("attachedVolumes", ""),
                uses: own
                    .map(|it| column("usesVolume", &[driver, "/", &it.handle].concat()))
                    .collect(),
            });
        }
        all
    }

    pub fn limit(&self, node: usize) -> Option<usize> {
        self.limit[node].try_into().ok()
    }

    pub fn bounds(&self, node: usize) -> Bounds {
        let limit = self.limit[node];
        let new = self.uses.iter().filter(|uses| uses[node] == 0).count() as i64;
        if limit < 0 || new == 0 || self.attached[node] + self.others[node] + new <= limit {
            Bounds::Fits
        } else if self.others[node] == 0 && self.used[node] + new > limit {
            Bounds::Exceeds
        } else {
            Bounds::Unclear
        }
    }
}
