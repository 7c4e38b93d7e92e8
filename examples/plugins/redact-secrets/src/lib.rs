//! Keeps secrets out of tool results and errors, and so out of a model's context.
//!
//! ```json
//! "filters": [{ "plugin": "redact-secrets", "settings": { "prefixes": ["acme_"], "refuseCalls": true } }]
//! ```
//!
//! Both settings are optional. It knows secrets by their shape, so a bare password gets through.

mod shapes;

use mcpbay_sdk::filter::{Call, Filter, Reply, Setup, Verdict};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Redactor {
    /// How your own tokens begin.
    prefixes: Vec<String>,
    /// Also keeps clients from sending secrets. Redacted arguments could overwrite good data, so
    /// such a call is refused.
    refuse_calls: bool,
}

impl Filter for Redactor {
    fn open(setup: &Setup) -> Result<Self, String> {
        setup.settings()
    }

    fn on_call(&mut self, call: &Call) -> Result<Verdict, String> {
        if self.refuse_calls && self.redact_json(&call.arguments).is_some() {
            return Ok(Verdict::Refuse("its arguments hold a secret; leave that out".into()));
        }
        Ok(Verdict::Pass)
    }

    fn on_result(&mut self, _: &Call, reply: &Reply) -> Result<Verdict, String> {
        Ok(self.redact_json(&reply.body).map_or(Verdict::Pass, Verdict::Change))
    }
}

impl Redactor {
    /// Rewrites only the strings that hold a secret, so that large numbers keep their digits.
    fn redact_json(&self, json: &str) -> Option<String> {
        let (mut redacted, mut copied, mut read) = (String::new(), 0, 0);
        while let Some(start) = json[read..].find('"').map(|offset| read + offset) {
            let literal = <&RawValue>::deserialize(&mut Deserializer::from_str(&json[start..]));
            let literal = literal.expect("the host sends valid JSON").get();
            read = start + literal.len();
            if let Some(clean) = self.redact_literal(literal) {
                redacted.extend([&json[copied..start], &clean]);
                copied = read;
            }
        }
        (copied > 0).then(|| redacted + &json[copied..])
    }

    fn redact_literal(&self, literal: &str) -> Option<String> {
        let redact = |text: &str| shapes::redact(text, &self.prefixes);
        match serde_json::from_str::<String>(literal) {
            Ok(text) => Some(Value::from(redact(&text)?).to_string()),
            // JavaScript can cut a string in the middle of an emoji, which Rust cannot hold.
            Err(_) => Some(format!("\"{}\"", redact(&literal[1..literal.len() - 1])?)),
        }
    }
}

mcpbay_sdk::export_filter!(Redactor);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_the_secrets_stays_as_it_was_written() {
        let json = r#"{"n": 1e400, "a": ["\u00e9\"", "\u0067hp_0123456789abcdefghij"], "cut": "hf_0123456789abcdefghij \ud83d"}"#;
        let clean = r#"{"n": 1e400, "a": ["\u00e9\"", "[redacted]"], "cut": "[redacted] \ud83d"}"#;
        assert_eq!(Redactor::default().redact_json(json).unwrap(), clean);
        assert_eq!(Redactor::default().redact_json(clean), None);
    }
}
