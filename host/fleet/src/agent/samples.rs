//! Answers a request for a sample: some nodes that pass the Filters, each with its score.

use std::sync::Arc;

use berth_cluster::Pod;
use berth_pipeline::{Draw, Strategy};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::ClusterAgent;
use super::driver::EngineDriver;
use crate::submission::{InvalidPod, Submission};
use crate::wire::compact::{self, CompactSample, SampleOptions};
use crate::wire::{Envelope, InvalidRequest, plain};

/// A sample, in the form that its scheduler reads.
#[derive(Serialize)]
#[serde(untagged)]
pub enum SampleBody {
    Compact { berth: CompactSample },
    Plain(Value),
}

/// Why a request got no sample, not even an empty one.
#[derive(Debug, thiserror::Error)]
pub enum SampleError {
    #[error(transparent)]
    Request(#[from] InvalidRequest),
    #[error(transparent)]
    Plugin(#[from] berth_plugin::Failure),
    #[error(transparent)]
    Encode(#[from] serde_json::Error),
}

struct Request {
    pod: Arc<Pod>,
    basis_points: u32,
    /// Only a Berth scheduler sends them.
    options: Option<SampleOptions>,
}

enum Format {
    Plain,
    Compact {
        options: SampleOptions,
        ticket: String,
    },
}

struct Encoded {
    body: SampleBody,
    is_empty: bool,
}

impl ClusterAgent {
    pub(super) async fn sample(
        &self,
        strategy: Strategy,
        body: &[u8],
    ) -> Result<SampleBody, SampleError> {
        let request = Request::parse(body)?;
        let _permit = self.sample_permits.acquire().await;
        let draw = Draw {
            strategy,
            basis_points: request.basis_points,
            only_with_room: request.options.is_some(),
        };
        let format = match request.options {
            Some(options) => Format::Compact {
                options,
                ticket: self.tickets.issue(),
            },
            None => Format::Plain,
        };
        let pod = request.pod;
        let outcome = self
            .driver
            .ask(move |driver| draw_and_encode(driver, &pod, draw, format))
            .await;
        self.metrics.count_sample(match &outcome {
            Ok(encoded) if encoded.is_empty => "empty",
            Ok(_) => "found",
            Err(_) => "error",
        });
        Ok(outcome?.body)
    }
}

impl Request {
    fn parse(body: &[u8]) -> Result<Self, InvalidRequest> {
        let envelope = Envelope::parse(body)?;
        let pod_info: Envelope = envelope.required("podInfo")?;
        let json: &RawValue = pod_info.required("pod")?;
        let options: Option<SampleOptions> = envelope.optional("berth")?;
        let pod = if options.as_ref().is_some_and(|options| options.defaulted) {
            Pod::parse(json.get()).map_err(InvalidPod::Decode)?
        } else {
            let mut submission = Submission::parse(json.get().as_bytes())?;
            if !submission.has_name() {
                submission.set_name("unnamed");
            }
            submission.into_pod(Some("sampled"))?
        };
        Ok(Self {
            pod: Arc::new(pod),
            basis_points: envelope.optional("nodesToSampleBp")?.unwrap_or_default(),
            options,
        })
    }
}

/// Both happen on the engine's thread, since a sample's node ids hold only until the cache changes.
fn draw_and_encode(
    driver: &mut EngineDriver,
    pod: &Arc<Pod>,
    draw: Draw,
    format: Format,
) -> Result<Encoded, SampleError> {
    let sample = driver.sample(pod, draw)?;
    let is_empty = sample.nodes.is_empty();
    let cluster = driver.cluster();
    let body = match format {
        Format::Compact { options, ticket } => {
            let berth = compact::encode(sample, cluster, &options, ticket)?;
            SampleBody::Compact { berth }
        }
        Format::Plain if is_empty => SampleBody::Plain(Value::Null),
        Format::Plain => {
            let is_committing = |pod: &Pod| driver.is_committing(pod);
            SampleBody::Plain(plain::encode(&sample, cluster, is_committing)?)
        }
    };
    Ok(Encoded { body, is_empty })
}
