//! One whole list of one server, in a form that is quick to merge, rename and search.

use std::sync::OnceLock;

use bytestring::ByteString;

use super::aggregate::Terms;
use crate::policy::Fingerprint;
use crate::protocol::{Era, Json, List, Object, downgrade};

pub struct Listing {
    list: List,
    /// Each page's array. They share their bytes with the list cache.
    pages: Vec<Json>,
    entries: OnceLock<Vec<Entry>>,
}

pub struct Entry {
    /// The name, URI or URI template.
    pub key: ByteString,
    list: List,
    /// All the other members.
    rest: Json,
    rest_for_legacy: Option<Json>,
    fingerprint: OnceLock<Fingerprint>,
    terms: OnceLock<Terms>,
}

impl Listing {
    pub fn new<'a>(list: List, results: impl Iterator<Item = &'a Json>) -> Self {
        let pages = results.filter_map(|result| result.object()?.remove(list.member())).collect();
        Self { list, pages, entries: OnceLock::new() }
    }

    /// False if the server refused the list, or if it was too long.
    pub fn was_given(&self) -> bool {
        !self.pages.is_empty()
    }

    /// In the order of their keys. Of two with one key, the first counts.
    pub fn entries(&self) -> &[Entry] {
        self.entries.get_or_init(|| {
            let items = self.pages.iter().filter_map(Json::items).flatten();
            let mut entries = Vec::from_iter(items.filter_map(|item| Entry::new(self.list, &item)));
            entries.sort_by(|one, other| one.key.cmp(&other.key));
            entries.dedup_by(|later, first| later.key == first.key);
            entries
        })
    }

    pub fn find(&self, key: &str) -> Option<&Entry> {
        let entries = self.entries();
        entries.binary_search_by(|entry| (*entry.key).cmp(key)).ok().map(|index| &entries[index])
    }
}

impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        self.pages == other.pages
    }
}

impl Entry {
    fn new(list: List, item: &Json) -> Option<Self> {
        let mut item = item.object()?;
        Some(Self {
            key: item.remove(list.key())?.as_shared_str()?,
            list,
            rest_for_legacy: downgrade::drop_bare_output_schema(&item).map(Json::from),
            rest: item.into(),
            fingerprint: OnceLock::new(),
            terms: OnceLock::new(),
        })
    }

    /// The entry as a client of `era` gets it, under another key.
    pub fn under(&self, key: &str, era: Era) -> Json {
        let fitted = self.rest_for_legacy.as_ref().filter(|_| era == Era::Legacy);
        fitted.unwrap_or(&self.rest).beginning_with(self.list.key(), key)
    }

    pub fn object(&self) -> Object {
        self.under(&self.key, Era::Modern).object().unwrap_or_default()
    }

    pub fn mentions(&self, text: &Json) -> bool {
        self.rest.text().contains(text.text())
    }

    pub fn fingerprint(&self) -> &Fingerprint {
        self.fingerprint.get_or_init(|| Fingerprint::of(&self.object()))
    }

    pub fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| Terms::of_tool(&self.object()))
    }
}
