//! Tool policy, applied to calls and to lists.

use bytestring::ByteString;

use crate::broker::{Caller, Description};
use crate::policy::{Rules, fold};
use crate::protocol::{Json, List, Object, Request, RpcError, code, method};
use crate::text::one_line;

/// Comparing names loosely takes time in proportion to their length.
const MAX_NAME_BYTES: usize = 1024;

/// Makes `tool`, which the client wrote, the name that the server knows, and checks it.
pub fn admit(
    server: &Description,
    caller: &Caller,
    request: &mut Request,
    tool: &mut Option<ByteString>,
) -> Result<(), RpcError> {
    let rules = server.rules_for(caller);
    if rules.is_empty() && !server.settings.pins_tools() {
        return Ok(());
    }
    check_names(request, tool.as_deref())?;
    if request.method != method::CALL_TOOL {
        return Ok(());
    }
    let shown = tool.clone().ok_or_else(unnamed)?;
    let real = rules.tool_behind(&shown).ok_or_else(|| denied(server, &shown))?;
    if real != &*shown {
        request.params.set("name", real);
        *tool = Some(real.into());
    }
    if rules.permit(real) { Ok(()) } else { Err(denied(server, &shown)) }
}

/// Refuses a method that only a lenient server would take for one about tools.
pub fn check_names(request: &Request, tool: Option<&str>) -> Result<(), RpcError> {
    if request.method.len().max(tool.map_or(0, str::len)) > MAX_NAME_BYTES {
        let problem =
            format!("the method or the tool's name is over {MAX_NAME_BYTES} bytes; check it");
        return Err(RpcError::new(code::OVER_LIMIT, problem));
    }
    let guarded = [method::CALL_TOOL, List::Tools.method()];
    if !guarded.contains(&&*request.method) && guarded.contains(&&*fold(&request.method)) {
        return Err(RpcError::method_not_found(&request.method));
    }
    Ok(())
}

/// Some JSON readers, Go's for one, take `Name` for `name`, and would act on what we never saw.
pub fn refuse_lookalikes(params: &Object) -> Result<(), RpcError> {
    let is_lookalike = |key: &str| {
        !matches!(key, "name" | "arguments" | "_meta" | "requestState")
            && matches!(&*fold(key).replace('_', ""), "name" | "arguments" | "requeststate")
    };
    match params.iter().find(|(key, _)| key.len() > MAX_NAME_BYTES || is_lookalike(key)) {
        None => Ok(()),
        Some((key, _)) => Err(RpcError::new(
            code::INVALID_PARAMS,
            format!("`params` has the misspelt member `{}`; remove it", one_line(key)),
        )),
    }
}

/// Leaves in a page of tools those that are offered, under the names that clients see.
pub fn thin(page: &mut Object, rules: &Rules, is_approved: impl Fn(&Object) -> bool) {
    let offer = |tool: &Json| {
        let tool = tool.object().filter(&is_approved)?;
        let shown = Json::from(rules.offered_as(&tool.str("name")?)?);
        Some(Json::from(tool.with("name", shown)))
    };
    let tools = page.get("tools").and_then(Json::items).unwrap_or_default();
    page.set("tools", Json::array(tools.iter().filter_map(offer)));
}

pub fn unnamed() -> RpcError {
    RpcError::new(code::INVALID_PARAMS, "`name` must be a string")
}

fn denied(server: &Description, tool: &str) -> RpcError {
    let (server, tool) = (&server.name, one_line(tool));
    let problem = format!(
        "server `{server}`: policy does not offer you the tool `{tool}`; use a listed one, or ask \
         the operator"
    );
    RpcError::new(code::REFUSED, problem)
}
