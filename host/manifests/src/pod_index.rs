//! Finds the pods that a label selector matches, without a look at each.

use std::collections::HashMap;

use berth_cluster::{Pod, Selector};

/// Some pods, by their labels.
pub struct PodIndex<'a> {
    pods: Vec<&'a Pod>,
    /// Positions in `pods`, by a namespace and a label's key and value.
    by_label: HashMap<[&'a str; 3], Vec<usize>>,
}

impl<'a> PodIndex<'a> {
    pub fn new(pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let pods = Vec::from_iter(pods);
        let mut by_label = HashMap::<_, Vec<_>>::new();
        for (position, pod) in pods.iter().enumerate() {
            for (key, value) in pod.labels().iter() {
                let label = [&*pod.namespace, key, value];
                by_label.entry(label).or_default().push(position);
            }
        }
        Self { pods, by_label }
    }

    /// In the order in which they were given.
    pub fn select(&self, namespace: &str, selector: &Selector) -> Vec<&'a Pod> {
        let by_label: &HashMap<[&str; 3], _> = &self.by_label;
        let mut shortest: Option<Vec<&Vec<usize>>> = None;
        let length = |lists: &[&Vec<usize>]| lists.iter().map(|list| list.len()).sum::<usize>();
        for (key, values) in selector.listings() {
            let lists = values
                .iter()
                .filter_map(|value| by_label.get(&[namespace, key, value]));
            let lists: Vec<_> = lists.collect();
            if shortest
                .as_ref()
                .is_none_or(|best| length(&lists) < length(best))
            {
                shortest = Some(lists);
            }
        }
        let mut positions: Vec<usize> = match shortest {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => (0..self.pods.len()).collect(),
        };
        positions.sort_unstable();
        positions.dedup();
        let pods = positions.into_iter().map(|position| self.pods[position]);
        pods.filter(|pod| *pod.namespace == *namespace && selector.matches(pod.labels()))
            .collect()
    }
}
