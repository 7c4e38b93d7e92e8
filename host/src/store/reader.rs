//! The records as they stand, for a command that does not own the data folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::snapshot::{self, Snapshot};
use super::{Sealer, Table, decode};

/// It takes no lock, writes nothing, and needs the secret key only for a record that is there.
pub struct Reader {
    folder: PathBuf,
    records: BTreeMap<String, Vec<u8>>,
}

impl Reader {
    pub fn open(folder: &Path) -> Result<Self> {
        let has_records = folder.join(snapshot::FILE_NAME).exists();
        let records = if has_records { Snapshot::read(folder)?.records } else { BTreeMap::new() };
        Ok(Self { folder: folder.to_owned(), records })
    }

    pub fn get<T: DeserializeOwned>(&self, table: &Table<T>, key: &str) -> Result<Option<T>> {
        let key = table.key(key);
        let open = |record: &Vec<u8>| decode(&Sealer::existing(&self.folder)?, &key, record);
        self.records.get(&key).map(open).transpose()
    }

    /// The records whose keys begin with `prefix`, in the order of their keys.
    pub fn scan<T: DeserializeOwned>(&self, table: &Table<T>, prefix: &str) -> Result<Vec<T>> {
        let (prefix, table_part) = (table.key(prefix), table.key("").len());
        let keys = self.records.keys().filter(|key| key.starts_with(&prefix));
        keys.filter_map(|key| self.get(table, &key[table_part..]).transpose()).collect()
    }
}
