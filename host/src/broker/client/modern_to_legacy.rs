//! A modern client's request to a legacy server: the server's requests become `input_required`.

use super::legacy::refuse;
use super::parking::Parked;
use super::{Ending, ModernRequest};
use crate::broker::instance::{Bound, Exchange};
use crate::broker::{Outbox, Route};
use crate::protocol::{
    Json, List, Object, Outcome, Request, RpcError, capabilities, code, method, modern,
};
use crate::upstream::{Ask, CallEvent};

/// The key of the one input that a parked call waits for.
const INPUT: &str = "input";
/// Starts the keys of the URLs that a server wants visited before it takes a request.
const VISIT: &str = "visit-";

struct Translation<'a> {
    call: ModernRequest,
    route: &'a Route,
    bound: &'a Bound,
    outbox: &'a Outbox,
}

pub async fn translate(
    mut call: ModernRequest,
    route: &Route,
    bound: &Bound,
    outbox: &Outbox,
) -> Ending {
    if !method::crosses_eras(&call.request.method) {
        return Ok(Err(RpcError::method_not_found(&call.request.method)));
    }
    let params = &mut call.request.params;
    let answers = params.remove("inputResponses").and_then(|it| it.object()).unwrap_or_default();
    let state = params.remove("requestState").filter(|state| *state != Json::NULL);
    modern::strip_request(params);
    if let Some(level) = call.meta.log_level {
        bound.instance.want_logs(level).await;
    }

    let mut translation = Translation { call, route, bound, outbox };
    if let Some(state) = state {
        return Box::pin(translation.resume(&state, &answers)).await;
    }
    if let Some(result) = bound.instance.cached_answer(&translation.call.request) {
        return Ok(translation.finish(Ok(result)));
    }
    let is_accepted = |answer: &Json| {
        answer.object().is_some_and(|it| it.str("action").as_deref() == Some("accept"))
    };
    if answers.iter().any(|(key, answer)| key.starts_with(VISIT) && !is_accepted(answer)) {
        return refuse(
            code::REFUSED,
            "the server takes this request only after a visit to its URL, which was declined",
        );
    }
    let exchange = translation.call.exchange(bound, Vec::new());
    translation.follow(exchange).await
}

impl Translation<'_> {
    async fn resume(&self, state: &Json, answers: &Object) -> Ending {
        let ModernRequest { caller, request, .. } = &self.call;
        let parked =
            state.as_str().and_then(|state| self.route.parking.take(caller, &state, request));
        let Some(Parked { ask, mut exchange }) = parked else {
            return refuse(
                code::INVALID_PARAMS,
                "`requestState` is unknown, used or expired; make the request anew",
            );
        };
        let Some(answer) = answers.object(INPUT) else { return Ok(Ok(self.park(ask, exchange))) };
        exchange.resume(request.params.meta("progressToken"));
        ask.answer(Ok(answer));
        self.follow(exchange).await
    }

    async fn follow(&self, mut exchange: Exchange) -> Ending {
        loop {
            match exchange.next(None).await {
                CallEvent::End(ending) => return Ok(self.finish(ending?)),
                CallEvent::Notification(notification) => {
                    if matches!(&*notification.method, method::PROGRESS | method::LOG) {
                        self.call.pass_on(&notification, self.outbox);
                    }
                }
                CallEvent::Ask(ask) => {
                    let Some(ask) = self.bound.instance.screen(ask) else { continue };
                    if self.check_askable(&ask.request).is_ok() {
                        return Ok(Ok(self.park(ask, exchange)));
                    }
                    // The tool may well have another way.
                    let problem =
                        format!("the client does not support {} here", ask.request.method);
                    ask.refuse(code::METHOD_NOT_FOUND, &problem);
                }
            }
        }
    }

    fn check_askable(&self, request: &Request) -> Result<(), RpcError> {
        let is_input =
            matches!(&*request.method, method::ELICIT | method::SAMPLE | method::LIST_ROOTS);
        if !is_input || !method::takes_input(&self.call.request.method) {
            return Err(RpcError::new(
                code::INTERNAL_ERROR,
                "the server wants input for a request that takes none",
            ));
        }
        let declared = self.call.meta.capabilities.object().unwrap_or_default();
        capabilities::missing_for(&declared, request)
            .map(RpcError::missing_capability)
            .map_or(Ok(()), Err)
    }

    fn park(&self, ask: Ask, exchange: Exchange) -> Object {
        let inputs = Object::default().with(INPUT, as_input(&ask.request));
        let state = self.route.parking.park(&self.call.caller, Parked { ask, exchange });
        self.input_required(inputs).with("requestState", state.as_str())
    }

    fn input_required(&self, inputs: Object) -> Object {
        let result =
            modern::dress_result(Object::default(), false, &self.bound.handshake.server_info);
        result.with("resultType", "input_required").with("inputRequests", inputs)
    }

    fn finish(&self, outcome: Outcome) -> Outcome {
        let method = &self.call.request.method;
        let error = match outcome {
            Err(error) => error,
            Ok(result) => {
                let is_cacheable =
                    *method == method::READ_RESOURCE || List::asked_by(method).is_some();
                return Ok(modern::dress_result(
                    result,
                    is_cacheable,
                    &self.bound.handshake.server_info,
                ));
            }
        };
        let mut visits = Object::default();
        for (index, params) in error.url_elicitations().into_iter().enumerate() {
            let visit = Request::new(method::ELICIT, params.with("mode", "url"));
            self.check_askable(&visit)?;
            visits.set(format!("{VISIT}{index}"), as_input(&visit));
        }
        match error.code() {
            _ if !visits.is_empty() => Ok(self.input_required(visits)),
            taken if code::RESERVED_BY_MODERN.contains(&taken) => {
                Err(error.with_code(code::INTERNAL_ERROR))
            }
            code::RESOURCE_NOT_FOUND => Err(error.with_code(code::INVALID_PARAMS)),
            _ => Err(error),
        }
    }
}

fn as_input(request: &Request) -> Object {
    let mut params = request.params.clone();
    params.remove("elicitationId");
    params.edit_meta(|meta| meta.remove("progressToken"));
    Object::default().with("method", &*request.method).with("params", params)
}
