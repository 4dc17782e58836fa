use berth_sdk::{Filter, Node, Plugin, Pod, Score, Verdict};

/// Its fields are the plugin's configuration.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Policy {
    /// A label that a node must have.
    require: Option<String>,
}

impl Plugin for Policy {
    const READS: &[&str] = &["pod:metadata.labels", "node:metadata.labels"];
}

impl Filter for Policy {
    fn filter(&self, _pod: &Pod, node: Node) -> Verdict {
        let has_label = self
            .require
            .as_ref()
            .is_none_or(|key| node.label(key).is_some());
        Verdict::require(has_label, "node(s) lacked the required label")
    }
}

impl Score for Policy {
    fn score(&self, _pod: &Pod, node: Node) -> f64 {
        if node.label("example.com/spot") == Some("true") {
            100.0
        } else {
            0.0
        }
    }
}

berth_sdk::export!(Policy: Filter, Score);

#[cfg(test)]
mod tests;
