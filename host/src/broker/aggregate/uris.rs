//! The aggregate's URIs for resources: `mcpbay://{prefix}/{the server's own URI}`.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::protocol::downgrade::edit_each;
use crate::protocol::{Json, Object, method};

const SCHEME: &str = "mcpbay://";

static URI_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"uri\""));

pub fn qualify(prefix: &str, uri: &str) -> String {
    [SCHEME, prefix, "/", uri].concat()
}

/// Returns the prefix and the server's own URI.
pub fn split(uri: &str) -> Option<(&str, &str)> {
    uri.strip_prefix(SCHEME)?.split_once('/')
}

/// Qualifies the `uri` member of an object.
pub fn qualify_in(holder: &Object, prefix: &str) -> Option<Object> {
    Some(holder.clone().with("uri", &*qualify(prefix, &holder.str("uri")?)))
}

/// A quick look, which spares most results the work of `qualify_result`.
pub fn may_be_in(result: &Object, method: &str) -> bool {
    let member = match method {
        method::CALL_TOOL => "content",
        method::GET_PROMPT => "messages",
        _ => return method == method::READ_RESOURCE,
    };
    let has_uri = |json: &Json| URI_KEY.find(json.text().as_bytes()).is_some();
    result.get(member).is_some_and(has_uri)
}

/// Makes the resources that a result names readable through the aggregate.
pub fn qualify_result(result: &mut Object, method: &str, prefix: &str) {
    match method {
        method::READ_RESOURCE => edit_each(result, "contents", |it| qualify_in(it, prefix)),
        method::CALL_TOOL => edit_each(result, "content", |block| qualify_block(block, prefix)),
        _ => edit_each(result, "messages", |message| {
            let content = qualify_block(&message.object("content")?, prefix)?;
            Some(message.clone().with("content", content))
        }),
    }
}

fn qualify_block(block: &Object, prefix: &str) -> Option<Object> {
    // A client fetches web addresses by itself, and knows an app's page by its scheme.
    let qualified = |holder: &Object| {
        let is_kept =
            matches!(holder.str("uri")?.split_once(':'), Some(("http" | "https" | "ui", _)));
        if is_kept { None } else { qualify_in(holder, prefix) }
    };
    match &*block.str("type")? {
        "resource_link" => qualified(block),
        "resource" => Some(block.clone().with("resource", qualified(&block.object("resource")?)?)),
        _ => None,
    }
}
