//! Keeps pods near their target location, and prefers the nearest nodes.

use berth_sdk::{
    BatchFilter, BatchScore, Nodes, Plugin, Pod, PreFilter, Rejection, Result, Verdicts,
};
use serde::Deserialize;

const LOCATION: &str = "polaris-slo-cloud.github.io/geo-location";
const TARGET: &str = "polaris-slo-cloud.github.io/geo-location.target-location";
const MAX_DISTANCE: &str = "polaris-slo-cloud.github.io/geo-location.max-distance-km";
const DEFAULT_MAX_KM: f64 = 10.0;
const EARTH_RADIUS_KM: f64 = 6371.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GeoLocation {}

/// In radians.
struct Point {
    latitude: f64,
    longitude: f64,
}

struct Area {
    centre: Point,
    max_km: f64,
}

berth_sdk::export!(GeoLocation: BatchFilter, BatchScore);

impl Plugin for GeoLocation {
    const READS: &[&str] = &["no-cycle-state"];

    fn reads(&self) -> Vec<String> {
        let labels = [("pod", TARGET), ("pod", MAX_DISTANCE), ("node", LOCATION)];
        labels
            .map(|(owner, key)| format!("{owner}:metadata.labels[{key}]"))
            .into()
    }
}

impl Point {
    fn parse(label: &str) -> Option<Self> {
        let degrees = |text: &str, limit| text.parse().ok().filter(|it: &f64| it.abs() <= limit);
        let (latitude, longitude) = label.split_once('_')?;
        Some(Self {
            latitude: degrees(latitude, 90.0)?.to_radians(),
            longitude: degrees(longitude, 180.0)?.to_radians(),
        })
    }

    fn km_to(&self, other: &Self) -> f64 {
        let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
        let across = self.latitude.cos()
            * other.latitude.cos()
            * haversine(other.longitude - self.longitude);
        2.0 * EARTH_RADIUS_KM
            * (haversine(other.latitude - self.latitude) + across)
                .sqrt()
                .min(1.0)
                .asin()
    }
}

impl Area {
    fn of(pod: &Pod) -> std::result::Result<Option<Self>, String> {
        let Some(target) = pod.label(TARGET) else {
            return Ok(None);
        };
        let centre =
            Point::parse(target).ok_or(format!("the label {TARGET} is not LATITUDE_LONGITUDE"))?;
        let max_km = pod
            .label(MAX_DISTANCE)
            .map_or(Some(DEFAULT_MAX_KM), |text| text.parse().ok());
        let max_km = max_km
            .filter(|km| *km >= 0.0)
            .ok_or(format!("the label {MAX_DISTANCE} is not a distance"))?;
        Ok(Some(Self { centre, max_km }))
    }

    fn km_to(&self, location: Option<&str>) -> Option<f64> {
        Some(self.centre.km_to(&Point::parse(location?)?))
    }
}

impl BatchFilter for GeoLocation {
    type State = Area;

    fn pre_filter(&self, pod: &Pod) -> Result<PreFilter<Area>> {
        Ok(match Area::of(pod) {
            Ok(area) => area.map_or(PreFilter::Skip, PreFilter::Proceed),
            Err(cause) => PreFilter::Reject(Rejection::unresolvable(cause)),
        })
    }

    fn filter_batch(&self, area: &Area, _: &Pod, nodes: &Nodes) -> Result<Verdicts> {
        nodes.label(LOCATION).judge(|location| {
            let reason = match area.km_to(location) {
                None => Some("node(s) had no valid location"),
                Some(km) => (km > area.max_km).then_some("node(s) were too far away"),
            };
            Ok(reason.map(Rejection::unresolvable).into())
        })
    }
}

impl BatchScore for GeoLocation {
    type State = Option<Area>;

    fn pre_score(&self, pod: &Pod) -> Result<Option<Self::State>> {
        Ok(Area::of(pod).ok())
    }

    fn score_batch(&self, area: &Self::State, _: &Pod, nodes: &Nodes) -> Result<Vec<f64>> {
        let Some(area) = area else {
            return Ok(vec![100.0; nodes.len()]);
        };
        let score = |km: f64| {
            if km == 0.0 {
                100.0
            } else {
                (100.0 - 99.0 * km / area.max_km).ceil().max(0.0)
            }
        };
        nodes
            .label(LOCATION)
            .map(|location| Ok(area.km_to(location).map_or(0.0, score)))
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::testing::{Cluster, json, labelled};

    use super::*;

    /// A degree of latitude is 111.19 km.
    fn cluster() -> Cluster {
        let places = ["48_16", "48.05_16", "49_16", "91_16"];
        places.into_iter().fold(Cluster::new(), |it, at| {
            it.node(at, labelled(json!({LOCATION: at})))
        })
    }

    #[test]
    fn nodes_within_the_distance_pass_and_nearer_ones_score_higher() {
        let pod = labelled(json!({TARGET: "48_16"}));
        let expected = [
            "pass",
            "pass",
            "node(s) were too far away",
            "node(s) had no valid location",
        ];
        assert_eq!(cluster().filter(&GeoLocation {}, pod.clone()), expected);
        assert_eq!(
            cluster().score(&GeoLocation {}, pod),
            [100.0, 45.0, 0.0, 0.0]
        );
        let within = |km| labelled(json!({TARGET: "48_16", MAX_DISTANCE: km}));
        assert_eq!(
            cluster().score(&GeoLocation {}, within("111.2")),
            [100.0, 96.0, 2.0, 0.0]
        );
        assert_eq!(
            cluster().score(&GeoLocation {}, within("0")),
            [100.0, 0.0, 0.0, 0.0]
        );
    }

    #[test]
    fn a_pod_with_no_target_goes_anywhere_and_one_with_a_bad_label_nowhere() {
        assert_eq!(cluster().filter(&GeoLocation {}, json!({})), ["pass"; 4]);
        assert_eq!(cluster().score(&GeoLocation {}, json!({})), [100.0; 4]);
        for labels in [
            json!({TARGET: "here"}),
            json!({TARGET: "1_1", MAX_DISTANCE: "NaN"}),
        ] {
            assert!(
                cluster().filter(&GeoLocation {}, labelled(labels))[0].starts_with("the label")
            );
        }
    }
}
