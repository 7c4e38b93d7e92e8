//! JSON kept as text, so that unknown fields and large numbers pass through untouched.

use std::borrow::Cow;

use bytestring::ByteString;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::scanner::{Flaw, Scanner};

/// Taking an object apart costs far more memory than its text, so its width is limited.
const MAX_MEMBERS: usize = 65_536;

/// One valid JSON value. Clones share their bytes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

/// An object whose members are still text. Of duplicate keys only the last is kept, so what we
/// read is what we send on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object(IndexMap<ByteString, Json, foldhash::fast::RandomState>);

impl Json {
    pub const NULL: Self = Self::literal("null");

    /// `text` must be valid JSON.
    pub const fn literal(text: &'static str) -> Self {
        Self(ByteString::from_static(text))
    }

    pub fn of(value: impl Serialize) -> Self {
        Self(serde_json::to_string(&value).expect("our own values are all JSON").into())
    }

    pub fn array(items: impl IntoIterator<Item = Json>) -> Self {
        let mut text = String::from("[");
        for item in items {
            text.extend([if text.len() > 1 { "," } else { "" }, item.text()]);
        }
        Self((text + "]").into())
    }

    /// Adds a string before the members of an object that was written from an `Object`.
    pub fn beginning_with(&self, key: &str, value: &str) -> Self {
        let members = self.0.strip_prefix('{').unwrap_or("}");
        let mut text = String::with_capacity(key.len() + value.len() + members.len() + 7);
        text.push('{');
        write_string(key, &mut text);
        text.push(':');
        write_string(value, &mut text);
        text.extend([if members == "}" { "" } else { "," }, members]);
        Self(text.into())
    }

    /// `text` must be valid JSON, with no white space around it.
    pub(super) fn checked(text: ByteString) -> Self {
        Self(text)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Returns a copy that does not keep the whole message around it in memory.
    pub fn detached(&self) -> Self {
        Self(self.text().into())
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        Scanner::new(&self.0).string().ok()
    }

    /// Like `as_str`, for a string that must outlive this value.
    pub fn as_shared_str(&self) -> Option<ByteString> {
        Some(Scanner::new(&self.0).keep(self.as_str()?))
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn object(&self) -> Option<Object> {
        Object::scan(&mut Scanner::new(&self.0)).ok()
    }

    pub fn items(&self) -> Option<Vec<Json>> {
        let mut items = Vec::new();
        let read = Scanner::new(&self.0).items(|scanner| scanner.value().map(|it| items.push(it)));
        read.ok().map(|()| items)
    }

    pub(super) fn into_source(self) -> ByteString {
        self.0
    }
}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<RawValue>::deserialize(deserializer)?.get().into()))
    }
}

impl Object {
    pub(super) fn scan(scanner: &mut Scanner) -> Result<Self, Flaw> {
        let mut object = Self::default();
        scanner.members(|scanner, key| {
            if object.0.len() == MAX_MEMBERS {
                return Err(scanner.flaw());
            }
            object.0.insert(scanner.keep(key), scanner.value()?);
            Ok(())
        })?;
        Ok(object)
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(key)
    }

    /// Returns a member unless it is absent or null, which senders use alike.
    pub fn given(&self, key: &str) -> Option<&Json> {
        self.get(key).filter(|value| **value != Json::NULL)
    }

    pub fn str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_str()
    }

    pub fn object(&self, key: &str) -> Option<Object> {
        self.get(key)?.object()
    }

    pub fn set(&mut self, key: impl Into<ByteString>, value: impl Into<Json>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn with(mut self, key: impl Into<ByteString>, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.0.shift_remove(key)
    }

    /// Changes `_meta`, and leaves it out if that makes it empty.
    pub fn edit_meta<T>(&mut self, edit: impl FnOnce(&mut Object) -> T) -> T {
        let mut meta = self.object("_meta").unwrap_or_default();
        let returned = edit(&mut meta);
        self.set_meta(meta);
        returned
    }

    pub fn set_meta(&mut self, meta: Object) {
        if meta.is_empty() {
            self.remove("_meta");
        } else {
            self.set(ByteString::from_static("_meta"), meta);
        }
    }

    /// Returns one member of `_meta`.
    pub fn meta(&self, key: &str) -> Option<Json> {
        let meta = self.get("_meta")?;
        // Without escapes, a key that is not in the text is not in the object.
        if !meta.0.contains(key) && !meta.0.contains('\\') {
            return None;
        }
        meta.object()?.given(key).cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    /// About how long the object's text is.
    pub fn text_length(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>() + 2
    }

    pub(super) fn write(&self, text: &mut String) {
        text.push('{');
        for (index, (key, value)) in self.iter().enumerate() {
            if index > 0 {
                text.push(',');
            }
            write_string(key, text);
            text.push(':');
            text.push_str(&value.0);
        }
        text.push('}');
    }
}

pub(super) fn write_string(string: &str, text: &mut String) {
    if string.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        text.extend(["\"", string, "\""]);
    } else {
        text.push_str(Json::of(string).text());
    }
}

impl From<&Object> for Json {
    fn from(object: &Object) -> Self {
        let mut text = String::with_capacity(object.text_length());
        object.write(&mut text);
        Self(text.into())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Self::from(&object)
    }
}

impl From<&str> for Json {
    fn from(string: &str) -> Self {
        let mut text = String::with_capacity(string.len() + 2);
        write_string(string, &mut text);
        Self(text.into())
    }
}

impl From<u64> for Json {
    fn from(number: u64) -> Self {
        Self(itoa::Buffer::new().format(number).into())
    }
}
