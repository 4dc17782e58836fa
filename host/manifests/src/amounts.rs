//! Reads amounts of resources from JSON values, and writes them for people to read.

use berth_cluster::Resources;
use serde_json::Value;

/// A quantity, which may be a string or a number, in the unit of its resource.
pub fn amount(resource: &str, quantity: &Value) -> Option<i64> {
    Resources::amount(resource, &crate::json::text(quantity))
}

/// An amount of a resource, as Kubernetes users write it. Bytes are rounded up.
pub fn written(resource: &str, amount: i64) -> String {
    let is_bytes =
        ["memory", "ephemeral-storage"].contains(&resource) || resource.starts_with("hugepages-");
    let size = amount.unsigned_abs();
    match resource {
        "cpu" if amount % 1000 == 0 => (amount / 1000).to_string(),
        "cpu" => format!("{amount}m"),
        _ if !is_bytes || amount < 1 << 20 => amount.to_string(),
        _ if size.is_multiple_of(1 << 30) => format!("{}Gi", size >> 30),
        _ => format!("{}Mi", size.div_ceil(1 << 20)),
    }
}

#[cfg(test)]
mod tests {
    use super::written;

    #[test]
    fn amounts_take_the_largest_unit_that_does_not_understate_them() {
        let amounts = [
            ("cpu", 2000),
            ("cpu", 1500),
            ("memory", 2 << 30),
            ("memory", (1 << 30) + 1),
            ("a/gpu", 1 << 20),
        ];
        assert_eq!(
            amounts.map(|(name, amount)| written(name, amount)),
            ["2", "1500m", "2Gi", "1025Mi", "1048576"]
        );
    }
}
