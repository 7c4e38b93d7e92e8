//! The HTTP headers that mirror a modern request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Request, RpcError, code, method};

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const PARAM_PREFIX: &str = "mcp-param-";

/// Names in lower case, and values as they go on the wire.
pub type Headers = Vec<(String, String)>;

/// The value that `Mcp-Name` mirrors, for the requests that have one.
pub fn name_of(request: &Request) -> Option<Cow<'_, str>> {
    request.params.str(match &*request.method {
        method::CALL_TOOL | method::GET_PROMPT => "name",
        method::READ_RESOURCE => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return None,
    })
}

/// Checks the standard headers against the body.
pub fn validate(headers: &HeaderMap, request: &Request, version: &str) -> Result<(), RpcError> {
    let expect = |name: HeaderName, wanted: &str, may_be_encoded: bool| {
        let mut values = headers.get_all(&name).iter();
        let found = match (values.next().map(HeaderValue::to_str), values.next()) {
            (None, _) => return Err(mismatch(name.as_str(), "is missing")),
            (Some(Ok(value)), None) if may_be_encoded => decode(value),
            (Some(Ok(value)), None) => Some(value.into()),
            _ => None,
        };
        match found {
            Some(found) if found == wanted => Ok(()),
            Some(_) => Err(mismatch(name.as_str(), "differs from the request's body")),
            None => Err(mismatch(name.as_str(), "is malformed")),
        }
    };
    expect(VERSION, version, false)?;
    expect(METHOD, &request.method, false)?;
    name_of(request).map_or(Ok(()), |name| expect(NAME, &name, true))
}

/// Returns the `Mcp-Param-*` headers, which an intermediary forwards even if it knows none.
pub fn params_in(headers: &HeaderMap) -> Result<Headers, RpcError> {
    let params = headers.iter().filter(|(name, _)| name.as_str().starts_with(PARAM_PREFIX));
    params
        .map(|(name, value)| match value.to_str() {
            Ok(value) => Ok((name.to_string(), value.to_owned())),
            Err(_) => Err(mismatch(name.as_str(), "is malformed")),
        })
        .collect()
}

pub(super) fn mismatch(header: &str, problem: &str) -> RpcError {
    RpcError::new(code::HEADER_MISMATCH, format!("header mismatch: `{header}` {problem}"))
}

pub fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && value.trim() == value
        && between_markers(value).is_none();
    if is_plain {
        value.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(value))
    }
}

pub(super) fn decode(value: &str) -> Option<Cow<'_, str>> {
    match between_markers(value) {
        None => Some(value.into()),
        Some(encoded) => {
            Some(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?.into())
        }
    }
}

fn between_markers(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_a_header() {
        assert_eq!(encode("eu-north 2"), "eu-north 2");
        for text in ["naïve", " lead", "a\r\nSet-Cookie: b", "=?base64?x?="] {
            let encoded = encode(text);
            assert!(between_markers(&encoded).is_some() && HeaderValue::from_str(&encoded).is_ok());
            assert_eq!(decode(&encoded).unwrap(), text);
        }
        assert_eq!(decode("=?base64?no padding?="), None);
    }
}
