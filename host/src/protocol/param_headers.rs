//! Tool arguments that a schema's `x-mcp-header` mirrors into `Mcp-Param-*` headers.

use std::borrow::Cow;

use serde_json::Value;

use super::headers::{self, Headers, PARAM_PREFIX};
use super::{Json, Object, RpcError};

pub const ANNOTATION: &str = "x-mcp-header";

/// The mirrored arguments of one tool.
#[derive(Debug, Default)]
pub struct ParamHeaders(Vec<Mirrored>);

#[derive(Debug)]
struct Mirrored {
    header: String,
    path: Vec<String>,
}

impl ParamHeaders {
    /// Reads a tool's `inputSchema`, or says which rule its annotations break.
    pub fn of(schema: &Json) -> Result<Self, &'static str> {
        let mut found = Self::default();
        if schema.text().contains(ANNOTATION) {
            found.collect(&schema.read().ok_or("its schema nests too deeply")?, Some(&[]))?;
        }
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `path` is absent once the way from the root has left `properties`.
    fn collect(&mut self, schema: &Value, path: Option<&[String]>) -> Result<(), &'static str> {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => return schemas.iter().try_for_each(|s| self.collect(s, None)),
            _ => return Ok(()),
        };
        for (keyword, value) in keywords {
            match keyword.as_str() {
                ANNOTATION => self.add(value, &schema["type"], path)?,
                // These hold data, not schemas.
                "const" | "default" | "enum" | "examples" => {}
                "properties" | "patternProperties" | "dependentSchemas" | "$defs"
                | "definitions" => {
                    for (name, schema) in value.as_object().into_iter().flatten() {
                        let path = path.filter(|_| keyword == "properties");
                        let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                        self.collect(schema, path.as_deref())?;
                    }
                }
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &Value,
        kind: &Value,
        path: Option<&[String]>,
    ) -> Result<(), &'static str> {
        let path = path.filter(|path| !path.is_empty()).ok_or("it is not on a plain property")?;
        let name = name.as_str().and_then(|name| http::HeaderName::try_from(name).ok());
        let header = format!("{PARAM_PREFIX}{}", name.ok_or("its name is not an HTTP token")?);
        let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
        let is_primitive =
            |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
        if !kinds.iter().any(is_primitive) || !kinds.iter().all(|k| is_primitive(k) || k == "null")
        {
            return Err("its property is not a string, an integer or a boolean");
        }
        if self.0.iter().any(|other| other.header == header) {
            return Err("its name is used twice");
        }
        self.0.push(Mirrored { header, path: path.to_vec() });
        Ok(())
    }

    /// Makes the headers for a call with these params.
    pub fn generate(&self, params: &Object) -> Headers {
        let header = |mirrored: &Mirrored| {
            Some((mirrored.header.clone(), headers::encode(&as_text(&mirrored.value_in(params)?))))
        };
        self.0.iter().filter_map(header).collect()
    }

    /// Checks the headers that a client sent against the params of its call.
    pub fn validate(&self, params: &Object, sent: &Headers) -> Result<(), RpcError> {
        for mirrored in &self.0 {
            let mut values = sent.iter().filter(|(name, _)| *name == mirrored.header);
            let problem = match (mirrored.value_in(params), values.next(), values.next()) {
                (None, None, _) => continue,
                (Some(_), None, _) => "is missing",
                (Some(value), Some((_, text)), None) if matches(&value, text) => continue,
                _ => "differs from the request's body",
            };
            return Err(headers::mismatch(&mirrored.header, problem));
        }
        Ok(())
    }
}

impl Mirrored {
    fn value_in(&self, params: &Object) -> Option<Json> {
        let arguments = params.get("arguments")?.clone();
        let value =
            self.path.iter().try_fold(arguments, |at, key| at.object()?.given(key).cloned());
        value.filter(|value| !value.text().starts_with(['{', '[']))
    }
}

fn as_text(value: &Json) -> Cow<'_, str> {
    let number = || value.read::<f64>().map(|number| number.to_string().into());
    value.as_str().or_else(number).unwrap_or(value.text().into())
}

fn matches(value: &Json, header: &str) -> bool {
    headers::decode(header).is_some_and(|text| match value.read::<f64>() {
        Some(number) => text.parse() == Ok(number),
        None => text == as_text(value),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(properties: Value) -> Result<ParamHeaders, &'static str> {
        ParamHeaders::of(&Json::of(json!({ "type": "object", "properties": properties })))
    }

    #[test]
    fn nested_arguments_are_mirrored_and_checked() {
        let tool = of(json!({
            "zone": { "type": "string", ANNOTATION: "Zone" },
            "page": { "properties": { "size": { "type": "integer", ANNOTATION: "Size" } } },
            ANNOTATION: { "type": "number" },
        }))
        .unwrap();
        let params =
            Json::literal(r#"{"arguments":{"zone":null,"page":{"size":4.0}}}"#).object().unwrap();
        let size = |text: &str| vec![("mcp-param-size".to_owned(), text.to_owned())];
        assert_eq!(tool.generate(&params), size("4"));
        assert!(tool.validate(&params, &size("4.00")).is_ok());
        assert!(tool.validate(&params, &size("5")).is_err());
        assert!(tool.validate(&params, &Vec::new()).is_err());
    }

    #[test]
    fn annotations_that_break_a_rule_are_refused() {
        let string = |name: &str| json!({ "type": "string", ANNOTATION: name });
        assert!(of(json!({ "a": string("") })).is_err());
        assert!(of(json!({ "a": string("two words") })).is_err());
        assert!(of(json!({ "a": string("Id"), "b": string("id") })).is_err());
        assert!(of(json!({ "a": { "type": "number", ANNOTATION: "A" } })).is_err());
        assert!(of(json!({ "a": { "items": string("A") } })).is_err());
    }
}
