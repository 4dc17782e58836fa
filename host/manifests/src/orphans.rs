//! Live pods with no owner. The first workload that selects one adopts it.

use std::collections::HashMap;

use berth_cluster::{Pod, Selector};

#[derive(Default)]
pub struct Orphans<'a> {
    /// None once it is adopted.
    pods: Vec<Option<&'a Pod>>,
    /// Positions in `pods`, by a label's key and value.
    by_label: HashMap<&'a str, HashMap<&'a str, Vec<usize>>>,
}

impl<'a> Orphans<'a> {
    pub fn add(&mut self, pod: &'a Pod) {
        for (key, value) in pod.labels().iter() {
            let by_value = self.by_label.entry(key).or_default();
            by_value.entry(value).or_default().push(self.pods.len());
        }
        self.pods.push(Some(pod));
    }

    /// Takes those that a selector matches, and returns their number.
    pub fn adopt(&mut self, namespace: &str, selector: &Selector) -> usize {
        let with_any_of = |(key, values): (&str, &[Box<str>])| -> Vec<&Vec<usize>> {
            values
                .iter()
                .filter_map(|value| self.by_label.get(key)?.get(&**value))
                .collect()
        };
        let count = |lists: &Vec<&Vec<usize>>| lists.iter().map(|list| list.len()).sum::<usize>();
        let candidates: Vec<usize> = match selector.listings().map(with_any_of).min_by_key(count) {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => (0..self.pods.len()).collect(),
        };
        let is_selected =
            |pod: &mut &Pod| *pod.namespace == *namespace && selector.matches(pod.labels());
        candidates
            .into_iter()
            .filter_map(|position| self.pods[position].take_if(is_selected))
            .count()
    }
}
