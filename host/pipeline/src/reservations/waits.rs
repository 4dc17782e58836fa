//! Whether the objects that a reservation waits for are as its plugins expect.

use std::time::Duration;

use berth_cluster::{Name, Object, Objects, Time};
use berth_plugin::{Expectation, ObjectRef, Wait};

/// A plugin chooses a field's path, and it ends up in the pod's message.
const MAX_FIELD_CHARS: usize = 256;

/// Why a wait can no longer end well.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WaitError {
    #[error("{0} does not exist")]
    Missing(ObjectRef),
    #[error("{field:.MAX_FIELD_CHARS$} of {object} changed while the pod waited for it")]
    Changed { field: String, object: ObjectRef },
    #[error("{0} is being deleted")]
    Terminating(ObjectRef),
    #[error("the pod waited for {0}, whose kind is no longer watched")]
    Unwatched(ObjectRef),
    #[error("timed out waiting for {field:.MAX_FIELD_CHARS$} of {object}")]
    TimedOut { field: String, object: ObjectRef },
}

/// When the first of the unfinished waits times out, or None if all are over.
pub(super) fn next_deadline(
    waits: &[(Name, Wait)],
    objects: &Objects,
    since: Time,
    now: Time,
) -> Result<Option<Time>, WaitError> {
    let mut deadlines = Vec::new();
    for (_, wait) in waits {
        deadlines.extend(deadline_of(wait, objects, since, now)?);
    }
    Ok(deadlines.into_iter().min())
}

/// When the longest of the waits times out.
pub(super) fn last_deadline(waits: &[(Name, Wait)], since: Time) -> Time {
    let longest = waits.iter().map(|(_, wait)| wait.timeout_ms).max();
    since + Duration::from_millis(longest.unwrap_or(0).into())
}

fn deadline_of(
    wait: &Wait,
    objects: &Objects,
    since: Time,
    now: Time,
) -> Result<Option<Time>, WaitError> {
    let ObjectRef {
        kind,
        namespace,
        name,
    } = &wait.object;
    let Some(object) = objects.get(kind, namespace, name) else {
        return Err(WaitError::Missing(wait.object.clone()));
    };
    if let Some(field) = first_unmet(&wait.as_long_as, object) {
        return Err(WaitError::Changed {
            field: field.into(),
            object: wait.object.clone(),
        });
    }
    let deadline = since + Duration::from_millis(wait.timeout_ms.into());
    match first_unmet(&wait.until, object) {
        None => Ok(None),
        Some(_) if object.field("metadata.deletionTimestamp").is_some() => {
            Err(WaitError::Terminating(wait.object.clone()))
        }
        Some(_) if now < deadline => Ok(Some(deadline)),
        Some(field) => Err(WaitError::TimedOut {
            field: field.into(),
            object: wait.object.clone(),
        }),
    }
}

/// The field of the first expectation that the object does not meet.
fn first_unmet<'a>(expectations: &'a [Expectation], object: &Object) -> Option<&'a str> {
    let is_met =
        |expectation: &Expectation| match (object.field(&expectation.field), &expectation.value) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(actual), Some(expected)) => actual == **expected,
        };
    let unmet = expectations
        .iter()
        .find(|expectation| !is_met(expectation))?;
    Some(&unmet.field)
}
