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
        let required = self.require.as_ref();
        let has_label = required.is_none_or(|key| node.label(key).is_some());
        Verdict::require(has_label, "node(s) lacked the required label")
    }
}

impl Score for Policy {
    fn score(&self, _pod: &Pod, node: Node) -> f64 {
        let is_spot = node.label("example.com/spot") == Some("true");
        if is_spot { 100.0 } else { 0.0 }
    }
}

berth_sdk::export!(Policy: Filter, Score);

#[cfg(test)]
mod tests;
