//! The extended resources that a DeviceClass stands for, such as `nvidia.com/gpu`.
//!
//! A node that has none of such a resource may still offer it as devices. Plugins learn of that
//! from the pod's fact `deviceClasses`, so that NodeResourcesFit need not watch any object.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Cluster;
use crate::model::descend;
use crate::{Feature, Kind, Name, Object, Path, Pod};

/// Every class stands for the resource that has this prefix and the class's name.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// The name of a class, by the resource that it stands for.
pub(super) type DeviceClasses = BTreeMap<String, Name>;

impl Cluster {
    /// A field or fact of a pending pod, as JSON. Unlike [`Pod::raw_field`], it knows `deviceClasses`.
    pub fn pod_field<'a>(&self, pod: &'a Pod, path: Path<'_>) -> Option<Cow<'a, str>> {
        let mut rest = path;
        if rest.next() != Some(Pod::DEVICE_CLASSES) {
            return pod.raw_field(path).map(Cow::Borrowed);
        }
        let classes: BTreeMap<_, _> = self.device_classes_of(pod).collect();
        if classes.is_empty() {
            return None;
        }
        let json = serde_json::to_string(&classes).ok()?;
        Some(Cow::Owned(descend(&json, rest)?.into()))
    }

    /// Each resource that the pod requests and a class stands for, with that class.
    pub fn device_classes_of<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a str, &'a Name)> {
        let resources = pod.requests.iter();
        resources.filter_map(|(resource, _)| Some((resource, self.device_classes.get(resource)?)))
    }

    /// Catches up on the classes and the version. Returns whether any pod's fact may have changed.
    pub fn review_device_classes(&mut self) -> bool {
        let mut classes: Vec<&Object> = self.objects.all(Kind::DEVICE_CLASS).collect();
        if !self.version.has(Feature::DRAExtendedResource) {
            classes.clear();
        }
        // Of several classes for one resource the newest counts, and of those the first by name.
        classes.sort_by_key(|class| {
            (
                class.field("metadata.creationTimestamp"),
                Reverse(&class.name),
            )
        });
        let mut by_resource = DeviceClasses::new();
        for class in classes {
            let explicit = class.field("spec.extendedResourceName").map(String::from);
            let implicit = format!("{IMPLICIT_PREFIX}{}", class.name);
            for resource in explicit.into_iter().chain([implicit]) {
                by_resource.insert(resource, class.name.clone());
            }
        }
        let has_changed = by_resource != self.device_classes;
        self.device_classes = by_resource;
        has_changed
    }
}
