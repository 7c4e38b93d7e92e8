//! Reads a POST's messages, within the limits.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::Refusal;
use crate::protocol::{self, Parsed, code};

const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// A sender that is cut off mid-body sees a reset rather than our error, so we read on a while.
const COURTESY_TIME: Duration = Duration::from_secs(5);
/// A declared length is only a promise, so no more than this is set aside on its word.
const MAX_RESERVED: usize = 4 << 20;

pub async fn read_messages(
    headers: &HeaderMap,
    body: Incoming,
    limit: usize,
) -> Result<Parsed, Refusal> {
    let media_type = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
    if !media_type.is_some_and(|found| found.trim_ascii().eq_ignore_ascii_case(b"application/json"))
    {
        let problem = "send the message with `Content-Type: application/json`";
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            code::INVALID_REQUEST,
            problem,
        ));
    }
    Ok(protocol::parse(read(body, limit).await?)?)
}

async fn read(mut body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let mut joined = Vec::new();
    loop {
        let still_to_come = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if joined.len().saturating_add(still_to_come) > limit {
            return Err(too_large(body, limit));
        }
        let chunk = match timeout(SILENCE_TIMEOUT, body.frame()).await {
            Ok(None) => return Ok(joined.into()),
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(_))) => return Err(Refusal::bad_request("the request broke off")),
            Err(_) => {
                let problem =
                    format!("no more of the request came for {} s", SILENCE_TIMEOUT.as_secs());
                return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, code::TIMED_OUT, &problem));
            }
        };
        if joined.is_empty() && chunk.len() == still_to_come && body.is_end_stream() {
            return Ok(chunk);
        }
        joined.reserve(still_to_come.min(MAX_RESERVED));
        joined.extend_from_slice(&chunk);
    }
}

fn too_large(mut body: Incoming, limit: usize) -> Refusal {
    tokio::spawn(timeout(
        COURTESY_TIME,
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
    let problem = format!(
        "the request is larger than {limit} bytes; send less, or raise `--max-message-bytes`"
    );
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, code::OVER_LIMIT, &problem)
        .with_header(CONNECTION, "close")
}
