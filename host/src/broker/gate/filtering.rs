//! Takes a tool call through its filters, and closes the ways around them.
//!
//! A task's result would come back apart from its call, so a filtered server offers no tasks.

use std::sync::Arc;

use super::{Chain, Incoming, STATE, ToolCall, Visit, tools};
use crate::policy::fold;
use crate::protocol::{Json, Object, Outcome, RpcError, capabilities, code, method};

const RESULT_TYPE: &str = "resultType";

/// A request to a server that has filters.
pub struct Filtered {
    chain: Arc<dyn Chain>,
    /// Absent for any other request.
    call: Option<ToolCall>,
}

impl Filtered {
    pub async fn begin(
        chain: Arc<dyn Chain>,
        incoming: &mut impl Incoming,
        visit: &Visit,
    ) -> Result<Self, RpcError> {
        tools::check_names(incoming.request(), visit.tool.as_deref())?;
        if visit.method != method::CALL_TOOL {
            keep_from_tasks(&visit.method, &mut incoming.request().params)?;
            return Ok(Self { chain, call: None });
        }
        incoming.forgo_tasks();
        let params = &mut incoming.request().params;
        let arguments = params.given("arguments").cloned().unwrap_or(Json::literal("{}"));
        if !arguments.is_object() {
            return Err(RpcError::new(code::INVALID_PARAMS, "`arguments` must be an object"));
        }
        let tool = visit.tool.clone().ok_or_else(tools::unnamed)?;
        let mut call =
            ToolCall { caller: visit.caller.clone(), tool, arguments: arguments.clone() };
        chain.call(&mut call).await?;
        if !std::ptr::eq(call.arguments.text(), arguments.text()) {
            params.set("arguments", call.arguments.clone());
            incoming.forget_headers();
        }
        Ok(Self { chain, call: Some(call) })
    }

    pub async fn end(self, visit: &Visit, outcome: &mut Outcome) -> Result<(), RpcError> {
        match (&self.call, &mut *outcome) {
            (Some(call), Err(_)) => self.chain.reply(call, outcome).await?,
            (Some(call), Ok(result)) => {
                // These two belong to the protocol, so no filter has to take care of them.
                let (state, is_typed) = (result.remove(STATE), result.get(RESULT_TYPE).is_some());
                self.chain.reply(call, outcome).await?;
                let Ok(result) = outcome else { return Ok(()) };
                match (result.get(RESULT_TYPE), state) {
                    (None, _) if is_typed => result.set(RESULT_TYPE, "complete"),
                    (Some(_), Some(state)) => result.set(STATE, state),
                    _ => {}
                }
            }
            (None, Ok(result)) => {
                let is_greeting = matches!(&*visit.method, method::INITIALIZE | method::DISCOVER);
                if is_greeting && let Some(offered) = result.object("capabilities") {
                    result.set("capabilities", capabilities::without_tasks(&offered));
                }
            }
            (None, Err(_)) => {}
        }
        Ok(())
    }
}

/// The server may have tasks from before its filters, or make one unasked.
fn keep_from_tasks(method: &str, params: &mut Object) -> Result<(), RpcError> {
    if fold(method).starts_with("tasks/") {
        return Err(RpcError::method_not_found(method));
    }
    if method == method::LISTEN
        && let Some(wishes) = params.object("notifications")
    {
        let others = wishes.iter().filter(|(key, _)| !fold(key).starts_with("task"));
        let kept = others.fold(Object::default(), |kept, (key, wish)| kept.with(key, wish.clone()));
        params.set("notifications", kept);
    }
    Ok(())
}
