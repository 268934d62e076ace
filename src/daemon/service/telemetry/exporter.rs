//! Sends spans to a collector, by OTLP over HTTP.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, TracesData};
use prost::Message;
use tokio::sync::Mutex;

use super::spans::attribute;
use ctxfs_config::{Network, Telemetry};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_net::http::Pools;

const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// After a batch has failed for good, others are dropped for this long, so that none pile up.
const REST: Duration = Duration::from_secs(10);

pub struct Exporter {
    pub settings: Telemetry,
    pools: Pools,
    /// Its lock lets one batch go at a time.
    failed_at: Mutex<Option<Instant>>,
}

impl Exporter {
    pub fn new(settings: Telemetry, mut network: Network) -> Result<Self> {
        let read =
            |file: &PathBuf| fs::read(file).context(|| format!("cannot read {}", file.display()));
        network.ca = settings.ca_file.as_ref().map(read).transpose()?;
        let identity = settings.identity_files.iter().map(read).collect::<Result<Vec<_>>>()?;
        network.identity = (!identity.is_empty()).then(|| identity.join(&b'\n'));
        Ok(Self { settings, pools: Pools::new(&network)?, failed_at: Mutex::default() })
    }

    pub async fn send(&self, spans: Vec<Span>) {
        if spans.is_empty() {
            return;
        }
        let mut failed_at = self.failed_at.lock().await;
        if failed_at.is_some_and(|time| time.elapsed() < REST) {
            return;
        }
        let body = self.encode(spans);
        let mut outcome = self.post(&body).await;
        for pause in PAUSES {
            if let Err((_, true)) = outcome {
                tokio::time::sleep(pause).await;
                outcome = self.post(&body).await;
            }
        }
        if let (Err((error, _)), None) = (&outcome, *failed_at) {
            tracing::warn!("spans are dropped until the collector takes them again: {error}");
        }
        *failed_at = outcome.is_err().then(Instant::now);
    }

    /// `TracesData` has the same fields as the request to export.
    fn encode(&self, spans: Vec<Span>) -> Vec<u8> {
        let attributes = self
            .settings
            .resource
            .iter()
            .map(|(key, value)| attribute(key, value.as_str()))
            .collect();
        let scope = InstrumentationScope {
            name: "ctxfs".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        let data = TracesData {
            resource_spans: vec![ResourceSpans {
                resource: Some(Resource { attributes, ..Resource::default() }),
                scope_spans: vec![ScopeSpans {
                    scope: Some(scope),
                    spans,
                    ..ScopeSpans::default()
                }],
                ..ResourceSpans::default()
            }],
        };
        if self.settings.is_json {
            serde_json::json!(data).to_string().into()
        } else {
            data.encode_to_vec()
        }
    }

    /// An error comes with whether it is worth another try.
    async fn post(&self, body: &[u8]) -> Result<(), (Error, bool)> {
        let Telemetry { endpoint, is_json, headers, timeout, .. } = &self.settings;
        let client = self.pools.own(endpoint).await.map_err(|failure| (failure.into(), false))?;
        let media_type = if *is_json { "application/json" } else { "application/x-protobuf" };
        let request =
            client.post(endpoint.clone()).timeout(*timeout).header("content-type", media_type);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match request.body(body.to_vec()).send().await.map(|reply| reply.status().as_u16()) {
            Ok(200..300) => Ok(()),
            Ok(status) => {
                Err((Error::io(format!("it answered {status}")), matches!(status, 429 | 502..=504)))
            }
            Err(error) => Err((Error::io(error.without_url().to_string()), true)),
        }
    }
}
