//! Changes a claim's finalizers or its users without re-encoding anything else in it.
//!
//! The API server compares a claim's opaque parameters byte for byte. A JSON patch makes it encode
//! them anew, and if their author spelled them another way, it refuses the patch as a change to an
//! immutable field. In protobuf they are plain bytes, which pass through here untouched.

use prost::encoding::{self, DecodeContext, WireType};
use serde_json::Value;

const MAGIC: &[u8] = b"k8s\0";

// The numbers of fields, from Kubernetes' generated.proto files.
const OBJECT: u32 = 2;
const METADATA: u32 = 1;
const RESOURCE_VERSION: u32 = 6;
const FINALIZERS: u32 = 14;
const STATUS: u32 = 3;
const RESERVED_FOR: u32 = 2;
const OF_CONSUMER: [(u32, &str); 4] = [(1, "apiGroup"), (3, "resource"), (4, "name"), (5, "uid")];

/// The claim with a merge patch applied. None if the patch sets any other field, or the claim is garbled.
pub fn patched(encoded: &[u8], patch: &Value) -> Option<Vec<u8>> {
    let mut envelope = encoded.strip_prefix(MAGIC)?.to_vec();
    for (section, members) in patch.as_object()? {
        for (key, value) in members.as_object()? {
            let items = value.as_array().into_iter().flatten();
            let (path, values): (_, Option<Vec<_>>) = match (&**section, &**key) {
                ("metadata", "resourceVersion") => (
                    [OBJECT, METADATA, RESOURCE_VERSION],
                    text(value).map(|it| vec![it]),
                ),
                ("metadata", "finalizers") => {
                    ([OBJECT, METADATA, FINALIZERS], items.map(text).collect())
                }
                ("status", "reservedFor") => (
                    [OBJECT, STATUS, RESERVED_FOR],
                    Some(items.map(consumer).collect()),
                ),
                _ => return None,
            };
            envelope = replaced(&envelope, &path, &values?)?;
        }
    }
    Some([MAGIC, &envelope].concat())
}

fn text(value: &Value) -> Option<Vec<u8>> {
    Some(value.as_str()?.into())
}

fn consumer(reference: &Value) -> Vec<u8> {
    let mut message = Vec::new();
    for (number, key) in OF_CONSUMER {
        if let Some(value) = text(&reference[key]) {
            encoding::bytes::encode(number, &value, &mut message);
        }
    }
    message
}

/// The message with these values for the field at a path of field numbers.
fn replaced(mut message: &[u8], path: &[u32], values: &[Vec<u8>]) -> Option<Vec<u8>> {
    let (wanted, rest) = path.split_first()?;
    let mut kept = Vec::new();
    let mut inner = Vec::new();
    while !message.is_empty() {
        let start = message;
        let (number, wire_type) = encoding::decode_key(&mut message).ok()?;
        if number == *wanted && wire_type == WireType::LengthDelimited {
            encoding::bytes::merge(
                wire_type,
                &mut inner,
                &mut message,
                DecodeContext::default(),
            )
            .ok()?;
        } else {
            encoding::skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
            kept.extend_from_slice(&start[..start.len() - message.len()]);
        }
    }
    if rest.is_empty() {
        encoding::bytes::encode_repeated(*wanted, values, &mut kept);
    } else {
        encoding::bytes::encode(*wanted, &replaced(&inner, rest, values)?, &mut kept);
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_garbled_claim_or_another_field_is_refused() {
        let finalizers = json!({"metadata": {"finalizers": ["a"]}});
        assert!(patched(b"k8s\0", &finalizers).is_some());
        for garbled in [&b"{}"[..], b"k8s\0\x12\x7f", b"k8s\0\xff"] {
            assert_eq!(patched(garbled, &finalizers), None);
        }
        assert_eq!(
            patched(b"k8s\0", &json!({"metadata": {"labels": {}}})),
            None
        );
    }
}
