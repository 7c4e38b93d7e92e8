//! Reads the envelope of a message in one pass, and leaves the rest as text.

use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::json::{Members, Text};
use super::{Json, Message, Notification, Object, Request, Response, RpcError, code, nesting};

const MAX_DEPTH: usize = 256;
const MAX_BATCH: usize = 1024;

pub enum Parsed {
    One(Message),
    Batch(Vec<Result<Message, Invalid>>),
}

/// Bytes that are not a message we can carry.
#[derive(Debug)]
pub struct Invalid {
    /// Null unless the bytes look like JSON-RPC and name one.
    pub id: Json,
    /// Whether they have a `method`, and so are not a response.
    pub has_method: bool,
    pub error: RpcError,
}

impl Invalid {
    fn new(code: i64, message: impl AsRef<str>) -> Self {
        Self { id: Json::NULL, has_method: false, error: RpcError::new(code, message) }
    }

    /// Finds out, by a more forgiving reading, which message `source` was meant to be.
    fn about(mut self, source: &ByteString) -> Self {
        let found = Members(source).deserialize(&mut serde_json::Deserializer::from_str(source));
        if let Ok(object) = found
            && object.get("jsonrpc").is_some()
        {
            self.id = object.get("id").filter(|id| is_id(id)).cloned().unwrap_or(Json::NULL);
            self.has_method = object.get("method").is_some();
        }
        self
    }

    pub fn into_response(self) -> Response {
        Response { id: self.id, outcome: Err(self.error) }
    }
}

pub fn parse(bytes: Bytes) -> Result<Parsed, Invalid> {
    crate::bulk::work(bytes.len(), || parse_any(bytes))
}

fn parse_any(bytes: Bytes) -> Result<Parsed, Invalid> {
    let text = ByteString::try_from(bytes).map_err(|error| {
        Invalid::new(code::PARSE_ERROR, format!("the message is not UTF-8: {error}"))
    })?;
    let text = text.slice_ref(text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']));
    if !text.starts_with('[') {
        return parse_one(&text).map(Parsed::One);
    }
    let count = serde_json::from_str::<Vec<IgnoredAny>>(&text).map_err(unreadable)?.len();
    if !(1..=MAX_BATCH).contains(&count) {
        let problem = format!("a batch must hold 1 to {MAX_BATCH} messages");
        return Err(Invalid::new(code::INVALID_REQUEST, problem));
    }
    let items: Vec<_> = serde_json::from_str(&text).map_err(unreadable)?;
    let parse_item = |item| parse_one(&Json::within(&text, item).into_source());
    Ok(Parsed::Batch(items.into_iter().map(parse_item).collect()))
}

fn parse_one(text: &ByteString) -> Result<Message, Invalid> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let envelope = reader.deserialize_map(EnvelopeOf(text)).and_then(|envelope| {
        reader.end()?;
        Ok(envelope)
    });
    let message = envelope.map_err(unreadable).and_then(|envelope| {
        if nesting::exceeds(text.as_bytes(), MAX_DEPTH) {
            let problem = format!("the message nests deeper than {MAX_DEPTH} levels; flatten it");
            return Err(Invalid::new(code::OVER_LIMIT, problem));
        }
        envelope.into_message().map_err(|problem| Invalid::new(code::INVALID_REQUEST, problem))
    });
    message.map_err(|invalid| invalid.about(text))
}

fn unreadable(error: serde_json::Error) -> Invalid {
    if error.is_data() {
        // The parser's own words would quote the payload.
        let place = format!("line {} column {}", error.line(), error.column());
        let problem = format!("the value at {place} has no place in a JSON-RPC message");
        return Invalid::new(code::INVALID_REQUEST, problem);
    }
    Invalid::new(code::PARSE_ERROR, format!("the message is not JSON: {error}"))
}

fn is_id(id: &Json) -> bool {
    id.text().starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

/// Finds the numeric id of a response that was too large to keep, from its first and last bytes.
pub fn id_at_either_end(head: &[u8], tail: &[u8]) -> Option<u64> {
    let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
    let before = ["\"result\"", "\"error\""].iter().filter_map(|key| head.find(key)).min()?;
    let before = format!("{}\"\":0}}", &head[..before]);
    // Only the envelope's own members can close an object of their own at the very end.
    let after = tail.rfind("\"id\"").map(|start| format!("{{{}", &tail[start..]));
    std::iter::once(before).chain(after).find_map(|members| {
        let members: serde_json::Value = serde_json::from_str(&members).ok()?;
        members.get("id")?.as_u64()
    })
}

#[derive(Default)]
struct Envelope {
    is_version_2: bool,
    id: Option<Json>,
    method: Option<ByteString>,
    params: Object,
    result: Option<Object>,
    error: Option<Object>,
}

impl Envelope {
    fn into_message(self) -> Result<Message, &'static str> {
        let Self { is_version_2, id, method, params, result, error } = self;
        if !is_version_2 {
            return Err("the message lacks `\"jsonrpc\": \"2.0\"`");
        }
        let outcome = match (error.filter(|error| !error.is_empty()), result) {
            (Some(error), _) => Some(Err(RpcError(error))),
            (None, result) => result.map(Ok),
        };
        match (method, id, outcome) {
            (Some(method), None, _) => Ok(Message::Notification(Notification { method, params })),
            (Some(method), Some(id), _) if is_id(&id) => {
                Ok(Message::Request(Request { id, method, params }))
            }
            (Some(_), Some(_), _) => Err("a request's `id` must be a string or a number"),
            (None, id, Some(outcome)) => {
                Ok(Message::Response(Response { id: id.unwrap_or(Json::NULL), outcome }))
            }
            (None, _, None) => Err("the message has no `method`, `result` or `error`"),
        }
    }
}

struct EnvelopeOf<'a>(&'a ByteString);

impl<'de> Visitor<'de> for EnvelopeOf<'de> {
    type Value = Envelope;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Envelope, A::Error> {
        let (source, mut envelope) = (self.0, Envelope::default());
        while let Some(Text(key)) = map.next_key()? {
            match &*key {
                "jsonrpc" => envelope.is_version_2 = map.next_value::<Text>()?.0 == "2.0",
                "id" => envelope.id = Some(Json::within(source, map.next_value()?)),
                "method" => envelope.method = Some(map.next_value::<Text>()?.within(source)),
                "params" => envelope.params = map.next_value_seed(EmptyIfNull(source))?,
                "result" => envelope.result = Some(map.next_value_seed(EmptyIfNull(source))?),
                "error" => envelope.error = Some(map.next_value_seed(EmptyIfNull(source))?),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(envelope)
    }
}

/// Some SDKs write null where the specification wants an empty object, or nothing.
struct EmptyIfNull<'a>(&'a ByteString);

impl<'de> DeserializeSeed<'de> for EmptyIfNull<'de> {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for EmptyIfNull<'de> {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_none<E>(self) -> Result<Object, E> {
        Ok(Object::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
        Members(self.0).deserialize(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Message, Invalid> {
        match parse(Bytes::copy_from_slice(text.as_bytes()))? {
            Parsed::One(message) => Ok(message),
            Parsed::Batch(_) => panic!("one message was expected"),
        }
    }

    #[track_caller]
    fn check_forwarded(params: &str, expected: &str) {
        let text = format!(r#"{{"params":{params},"method":"m","id":"a","jsonrpc":"2.0"}}"#);
        let Ok(Message::Request(request)) = read(&text) else { panic!("not a request") };
        let expected = format!(r#"{{"jsonrpc":"2.0","id":7,"method":"m","params":{expected}}}"#);
        assert_eq!(request.encode_as(7), expected);
    }

    #[track_caller]
    fn check_refused(text: &str, code: i64, id: &str) {
        let invalid = read(text).unwrap_err();
        assert_eq!((invalid.error.code(), invalid.id.text()), (code, id));
    }

    #[test]
    fn values_pass_through_as_they_were_written() {
        let params =
            r#"{"big":123456789012345678901234567890,"f":1.10,"s":"\ud800\u00e9","o":{ "a" : 1 }}"#;
        check_forwarded(params, params);
        check_forwarded("null", "{}");
    }

    #[test]
    fn the_server_gets_only_the_duplicate_key_that_we_read() {
        check_forwarded(r#"{"name":"a","n\u0061me":"b","q\"":1}"#, r#"{"name":"b","q\"":1}"#);
    }

    #[test]
    fn a_bad_message_keeps_its_id_where_it_has_one() {
        check_refused(r#"{"jsonrpc":"2.0","#, code::PARSE_ERROR, "null");
        check_refused(r#"{"level":"info","id":4}"#, code::INVALID_REQUEST, "null");
        check_refused(r#"{"result":5,"jsonrpc":"2.0","id":4}"#, code::INVALID_REQUEST, "4");
        check_refused(r#"{"jsonrpc":"2.0","id":null,"method":"m"}"#, code::INVALID_REQUEST, "null");
        check_refused("[]", code::INVALID_REQUEST, "null");
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth: usize| {
            let (open, close) = ("[".repeat(depth - 2), "]".repeat(depth - 2));
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"m","params":{{"a":{open}{close}}}}}"#)
        };
        assert!(read(&nested(MAX_DEPTH)).is_ok());
        check_refused(&nested(MAX_DEPTH + 1), code::OVER_LIMIT, "1");
        check_refused(&nested(1_000_000), code::OVER_LIMIT, "1");
    }

    #[test]
    fn an_oversized_response_is_known_by_the_envelopes_own_id() {
        let id = |head: &str, tail: &str| id_at_either_end(head.as_bytes(), tail.as_bytes());
        assert_eq!(id(r#"{"jsonrpc":"2.0","id":4,"result":{"id":9,"#, r#""id":9}}"#), Some(4));
        assert_eq!(id(r#"{"result":{"id":9,"#, r#""id":9},"id":4,"jsonrpc":"2.0"}"#), Some(4));
        assert_eq!(id(r#"{"result":{"id":9,"#, r#"x","id":9}}"#), None);
        assert_eq!(id(r#"{"id":4,"method":"m","params":{"result":"#, "}}"), None);
    }
}
