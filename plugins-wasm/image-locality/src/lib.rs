//! Prefers nodes that hold the pod's images already.

use berth_sdk::{BatchScore, Nodes, Plugin, Pod, Result, host};

const MIB: f64 = (1 << 20) as f64;
/// Most images lie between these sizes, so the score has its full range there.
const SMALLEST: f64 = 23.0 * MIB;
const LARGEST: f64 = 1000.0 * MIB;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct ImageLocality {}

struct Images {
    /// Those that some node holds, each with its size times the share of nodes that hold it.
    /// Without that share, the first node to pull an image would attract every replica.
    worth: Vec<(String, f64)>,
    /// How many the pod names, counting each container and volume.
    count: usize,
}

berth_sdk::export!(ImageLocality: BatchScore);

impl Plugin for ImageLocality {
    const READS: &[&str] = &["pod:images", "pod:volumeImages", "cluster:imageBytes"];
}

impl BatchScore for ImageLocality {
    type State = Images;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Images>> {
        let mut images: Vec<String> = pod.get("images")?;
        if host::feature("ImageVolumeLocality") {
            images.extend(pod.get::<Vec<String>>("volumeImages")?);
        }
        let all = Nodes::all();
        let count = images.len().max(1);
        let worth = images.into_iter().filter_map(|image| {
            let sizes = all.image_bytes(&image);
            let holders = sizes.iter().filter(|size| **size > 0).count();
            let size = *sizes
                .iter()
                .take_while(|_| holders > 0)
                .find(|size| **size > 0)?;
            Some((image, size as f64 * holders as f64 / all.len() as f64))
        });
        Ok(Some(Images {
            worth: worth.collect(),
            count,
        }))
    }

    fn score_batch(&self, images: &Images, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; nodes.len()];
        if images.worth.is_empty() {
            return Ok(sums);
        }
        for (image, worth) in &images.worth {
            let sizes = nodes.image_bytes(image);
            sums.iter_mut()
                .zip(sizes)
                .for_each(|(sum, size)| *sum += if *size > 0 { *worth } else { 0.0 });
        }
        let largest = LARGEST * images.count as f64;
        sums.iter_mut().for_each(|sum| {
            *sum = (sum.clamp(SMALLEST, largest) - SMALLEST) / (largest - SMALLEST) * 100.0
        });
        Ok(sums)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json};

    use super::ImageLocality;

    #[test]
    fn an_image_is_worth_more_the_more_nodes_hold_it() {
        let holder =
            || json!({"status": {"images": [{"names": ["app:latest"], "sizeBytes": 1023 << 20}]}});
        let pod = || json!({"spec": {"containers": [{"image": "app"}]}});
        let mut cluster = Cluster::new().node("a", holder()).node("b", json!({}));
        assert_eq!(cluster.score(&ImageLocality {}, pod()), [50.0, 0.0]);
        assert_eq!(
            cluster.node("b", holder()).score(&ImageLocality {}, pod()),
            [100.0, 100.0]
        );
    }
}
