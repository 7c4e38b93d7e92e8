//! JSON-RPC errors.

use serde_json::Value;

use super::{Json, Object};

pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;

    // The legacy era alone.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    // The modern era alone.
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// A legacy server was free to give these its own meanings.
    pub const RESERVED_BY_MODERN: std::ops::RangeInclusive<i64> = -32099..=-32020;

    // Ours, outside the range that JSON-RPC reserves.
    pub const UNAVAILABLE: i64 = -31000;
    pub const TIMED_OUT: i64 = -31001;
    pub const PLUGIN_FAULT: i64 = -31002;
    pub const NEEDS_AUTHORIZATION: i64 = -31003;
    pub const OVER_LIMIT: i64 = -31004;
    pub const REFUSED: i64 = -31005;
}

/// The `error` of a response, with whatever else its sender put there.
#[derive(Debug, Clone, PartialEq)]
pub struct RpcError(pub Object);

impl RpcError {
    pub fn new(code: i64, message: impl AsRef<str>) -> Self {
        Self(Object::default().with("code", Json::of(code)).with("message", message.as_ref()))
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format!("method not found: {method}"))
    }

    pub fn with_data(self, data: Value) -> Self {
        Self(self.0.with("data", Json::of(data)))
    }

    pub fn with_code(self, code: i64) -> Self {
        Self(self.0.with("code", Json::of(code)))
    }

    pub fn code(&self) -> i64 {
        self.0.get("code").and_then(Json::read).unwrap_or(code::INTERNAL_ERROR)
    }

    pub fn message(&self) -> String {
        self.0.str("message").unwrap_or_default().into_owned()
    }

    /// Passes its texts through `mask`, but for data that the protocol has clients act on.
    pub fn masked(mut self, mask: impl Fn(&str) -> String) -> Self {
        use code::{MISSING_CAPABILITY, UNSUPPORTED_VERSION, URL_ELICITATION_REQUIRED};
        let is_acted_on = matches!(
            self.code(),
            URL_ELICITATION_REQUIRED | MISSING_CAPABILITY | UNSUPPORTED_VERSION
        );
        for (name, json) in
            self.0.clone().iter().filter(|(name, _)| *name != "data" || !is_acted_on)
        {
            // What is too deep to read, or has half a surrogate pair, is masked as one text.
            let given = json.read().unwrap_or_else(|| Value::from(json.text()));
            let masked = map_texts(&given, &mask);
            if masked != given {
                self.0.set(name.to_owned(), Json::of(masked));
            }
        }
        self
    }

    /// The URLs that a legacy server wants visited before it takes the request.
    pub fn url_elicitations(&self) -> Vec<Object> {
        let data = self.0.object("data").filter(|_| self.code() == code::URL_ELICITATION_REQUIRED);
        let elicitations =
            data.and_then(|data| data.get("elicitations")?.items()).unwrap_or_default();
        elicitations.iter().filter_map(Json::object).collect()
    }

    pub fn missing_capability(required: Value) -> Self {
        Self::new(
            code::MISSING_CAPABILITY,
            "the server needs a capability that the client has not declared",
        )
        .with_data(serde_json::json!({ "requiredCapabilities": required }))
    }
}

fn map_texts(value: &Value, map: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => map(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, map)).collect(),
        Value::Object(members) => {
            members.iter().map(|(name, value)| (map(name), map_texts(value, map))).collect()
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_is_masked_but_a_url_to_visit() {
        let masked = |code, data| {
            let error = RpcError::new(code, "bad hunter22");
            let error = RpcError(error.0.with("data", Json::literal(data)));
            let error = error.masked(|text| text.replace("hunter22", "*"));
            assert_eq!(error.message(), "bad *");
            error.0.get("data").unwrap().text().to_owned()
        };
        assert_eq!(masked(1, r#"{"a": ["hunte\u007222"]}"#), r#"{"a":["*"]}"#);
        assert_eq!(masked(1, "[1.10, 1e999]"), "[1.10, 1e999]");
        assert!(!masked(1, r#""hunter22 \ud800""#).contains("hunter22"));
        assert_eq!(masked(code::URL_ELICITATION_REQUIRED, r#""hunter22""#), r#""hunter22""#);
    }
}
