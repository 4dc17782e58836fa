//! The key `kubernetesVersion`.

use berth_cluster::KubernetesVersion;
use serde_json::Value;

use crate::{Error, Place};

/// YAML reads `1.37` as a number, and `1.40` as 1.4.
pub(crate) fn convert(written: &Value, root: &Place) -> Result<Option<KubernetesVersion>, Error> {
    let text = match written {
        Value::Null => return Ok(None),
        Value::String(text) if text.is_empty() => return Ok(None),
        Value::String(text) => text.clone(),
        other => other
            .as_f64()
            .filter(|number| number.to_string().len() == 3)
            .map_or_else(|| other.to_string(), |number| format!("{number:.2}")),
    };
    text.parse()
        .map(Some)
        .map_err(|error| root.key("kubernetesVersion").error(format!("{error}")))
}
