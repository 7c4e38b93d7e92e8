//! A legacy client's request to a modern server: `input_required` becomes real requests.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::asks::Asker;
use super::legacy::{LegacyCall, refuse};
use super::{Ending, Session};
use crate::protocol::modern::ClientMeta;
use crate::protocol::{Json, Object, Outcome, Request, RpcError, capabilities, code, method};
use crate::text::random_token;
use crate::upstream::{Failure, PATIENCE_WITH_PEOPLE};

const MAX_ROUNDS: usize = 32;
/// A server that asks for nothing but a retry is shedding load.
const EMPTY_ROUND_PAUSE: Duration = Duration::from_millis(100);

pub async fn translate(call: LegacyCall<'_>, mut request: Request) -> Ending {
    if !method::crosses_eras(&request.method) {
        return Ok(Err(RpcError::method_not_found(&request.method)));
    }
    let declared =
        capabilities::across_eras(&call.profile.capabilities.object().unwrap_or_default());
    let mut meta = ClientMeta::new(declared.into(), call.profile.info.clone());
    meta.log_level = call.session.state.lock().log_level;
    meta.stamp(&mut request.params);
    request.params.remove("task");

    for _ in 0..MAX_ROUNDS {
        let result;
        (request, result) = match round(&call, request).await? {
            (request, Ok(result)) => (request, result),
            (request, Err(error)) => return Ok(Err(legacy_error(error, &request))),
        };
        match result.str("resultType").as_deref() {
            None | Some("complete") => return Ok(Ok(result)),
            Some("input_required") => {}
            Some(_) => {
                return refuse(
                    code::INTERNAL_ERROR,
                    "the server's result needs a client of revision 2026-07-28",
                );
            }
        }
        let answers = match gather(&call, &result.object("inputRequests").unwrap_or_default()).await
        {
            Ok(answers) => answers,
            Err(error) => return Ok(Err(error)),
        };
        request.params.remove("inputResponses");
        request.params.remove("requestState");
        if answers.is_empty() {
            sleep(EMPTY_ROUND_PAUSE).await;
        } else {
            request.params.set("inputResponses", answers);
        }
        if let Some(state) = result.given("requestState") {
            request.params.set("requestState", state.clone());
        }
    }
    Err(Failure::OverLimit(format!(
        "it still wants input after {MAX_ROUNDS} rounds; check the server"
    )))
}

/// Sends the request once, or twice if the tool's headers have changed.
async fn round(call: &LegacyCall<'_>, mut request: Request) -> Result<(Request, Outcome), Failure> {
    let mut is_retry = false;
    loop {
        let mirrored = call.bound.instance.mirrored(&request, is_retry).await?;
        let headers =
            mirrored.map(|mirrored| mirrored.generate(&request.params)).unwrap_or_default();
        let mut exchange = call.exchange(request, headers);
        let outcome = call.follow(&mut exchange).await?;
        request = exchange.request;
        if is_retry || !outcome.as_ref().is_err_and(|error| error.code() == code::HEADER_MISMATCH) {
            return Ok((request, outcome));
        }
        is_retry = true;
    }
}

fn legacy_error(error: RpcError, request: &Request) -> RpcError {
    let names_a_resource =
        request.method == method::READ_RESOURCE && request.params.str("uri").is_some();
    match error.code() {
        code::INVALID_PARAMS if names_a_resource => error.with_code(code::RESOURCE_NOT_FOUND),
        _ => error,
    }
}

async fn gather(call: &LegacyCall<'_>, input_requests: &Object) -> Result<Object, RpcError> {
    let asking = input_requests
        .iter()
        .map(async |(key, wanted)| Ok::<_, RpcError>((key, ask(call, wanted).await?)));
    let asking: Vec<_> = asking.collect();
    let answers = try_join_all(asking).await?.into_iter();
    Ok(answers.fold(Object::default(), |all, (key, answer)| all.with(key, answer)))
}

async fn ask(call: &LegacyCall<'_>, wanted: &Json) -> Outcome {
    let wanted = wanted.object().unwrap_or_default();
    let name = wanted.str("method").unwrap_or_default();
    let Some(method) =
        [method::ELICIT, method::SAMPLE, method::LIST_ROOTS].into_iter().find(|it| *it == name)
    else {
        return Err(RpcError::new(
            code::INTERNAL_ERROR,
            format!("the server asked for `{name}`, which is no input"),
        ));
    };
    let mut request = Request::new(method, wanted.object("params").unwrap_or_default());
    if let Some(required) = call.session.lacks_capability_for(&request) {
        return Err(RpcError::missing_capability(required));
    }
    if request.params.str("mode").as_deref() == Some("url") {
        request.params.set("elicitationId", random_token().as_str());
    }
    let (sender, answer) = oneshot::channel();
    let open = Open(call.session, call.session.state.lock().asks.open(Asker::Host(sender)));
    call.outbox.push(request.encode_as(open.1));
    match timeout(PATIENCE_WITH_PEOPLE, answer).await {
        Ok(Ok(outcome)) => outcome,
        _ => Err(RpcError::new(code::TIMED_OUT, format!("the client did not answer `{method}`"))),
    }
}

/// Takes a question back from the client if its call ends first.
struct Open<'a>(&'a Session, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.withdraw(self.1);
    }
}
