//! JSON kept as text, so that unknown fields and large numbers pass through untouched.

use std::borrow::Cow;
use std::fmt;

use bytestring::ByteString;
use indexmap::IndexMap;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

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

    pub(super) fn within(source: &ByteString, value: &RawValue) -> Self {
        Self(source.slice_ref(value.get()))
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
        let quoted = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if quoted.contains('\\') {
            self.read::<Text>().map(|text| text.0)
        } else {
            Some(quoted.into())
        }
    }

    /// Like `as_str`, for a string that must outlive this value.
    pub fn as_shared_str(&self) -> Option<ByteString> {
        Some(Text(self.as_str()?).within(&self.0))
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn object(&self) -> Option<Object> {
        Members(&self.0).deserialize(&mut serde_json::Deserializer::from_str(&self.0)).ok()
    }

    pub fn items(&self) -> Option<Vec<Json>> {
        let items: Vec<&RawValue> = self.read()?;
        Some(items.into_iter().map(|item| Self::within(&self.0, item)).collect())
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
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<RawValue>::deserialize(deserializer)?.get().into()))
    }
}

impl Object {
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
    pub(super) fn text_length(&self) -> usize {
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

/// A string that borrows from its source unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Text<'_> {
    pub fn within(self, source: &ByteString) -> ByteString {
        match self.0 {
            Cow::Borrowed(slice) => source.slice_ref(slice),
            Cow::Owned(string) => string.into(),
        }
    }
}

/// Reads an object whose text lies within this source.
pub(super) struct Members<'a>(pub &'a ByteString);

impl<'de> DeserializeSeed<'de> for Members<'de> {
    type Value = Object;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let mut object = Object::default();
        while let Some((key, value)) = map.next_entry::<Text, &RawValue>()? {
            if object.0.len() == MAX_MEMBERS {
                return Err(de::Error::custom(format!("an object has over {MAX_MEMBERS} members")));
            }
            object.0.insert(key.within(self.0), Json::within(self.0, value));
        }
        Ok(object)
    }
}
