//! Sends spans to a collector, as OTLP over HTTP in JSON.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::trace::attribute;
use crate::http_client;

pub const BATCH_SPANS: usize = 512;
const MAX_WAITING_BATCHES: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub struct Exporter {
    jobs: mpsc::Sender<Job>,
    pub dropped: Arc<AtomicU64>,
}

enum Job {
    Send { body: String, spans: u64 },
    Report(oneshot::Sender<()>),
}

impl Exporter {
    /// `headers` are written `name=value,name=value`, as OpenTelemetry's own variable has them.
    pub fn start(url: Url, headers: &str) -> Result<Self> {
        let headers = read_headers(headers)
            .context("MCPBAY_OTLP_HEADERS cannot be read; write it as name=value,name=value")?;
        let http = http_client::builder_for(&url).default_headers(headers).timeout(TIMEOUT);
        let (jobs, waiting) = mpsc::channel(MAX_WAITING_BATCHES);
        let dropped = Arc::<AtomicU64>::default();
        tokio::spawn(deliver(http.build()?, url, waiting, dropped.clone()));
        Ok(Self { jobs, dropped })
    }

    /// A slow collector loses spans, and delays nothing.
    pub fn send(&self, spans: Vec<Value>) {
        let count = spans.len() as u64;
        let service = [("service.name", "mcpbay"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let body = json!({"resourceSpans": [{
            "resource": {"attributes": service.map(|(key, text)| attribute(key, text))},
            "scopeSpans": [{"scope": {"name": "mcpbay"}, "spans": spans}],
        }]});
        if self.jobs.try_send(Job::Send { body: body.to_string(), spans: count }).is_err() {
            self.dropped.fetch_add(count, Relaxed);
        }
    }

    pub async fn flush(&self) {
        let (done, reported) = oneshot::channel();
        let flushed =
            async { self.jobs.send(Job::Report(done)).await.ok().zip(reported.await.ok()) };
        let _ = tokio::time::timeout(LAST_CHANCE, flushed).await;
    }
}

async fn deliver(
    http: reqwest::Client,
    url: Url,
    mut jobs: mpsc::Receiver<Job>,
    dropped: Arc<AtomicU64>,
) {
    let mut was_failing = false;
    while let Some(job) = jobs.recv().await {
        let (body, spans) = match job {
            Job::Send { body, spans } => (body, spans),
            Job::Report(done) => {
                let _ = done.send(());
                continue;
            }
        };
        let request = http.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body);
        let error = request.send().await.and_then(reqwest::Response::error_for_status).err();
        let is_news = !std::mem::replace(&mut was_failing, error.is_some());
        let Some(error) = error else { continue };
        dropped.fetch_add(spans, Relaxed);
        if is_news {
            let error = anyhow::Error::from(error.without_url());
            tracing::warn!("traces are being lost: {error:#}; check --otlp-endpoint");
        }
    }
}

fn read_headers(text: &str) -> Option<HeaderMap> {
    let read = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = Vec::from_iter(percent_decode_str(value.trim()));
        HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value).ok())
    };
    text.split(',').filter(|pair| !pair.trim().is_empty()).map(read).collect()
}
