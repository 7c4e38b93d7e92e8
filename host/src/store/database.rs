//! All that is asked of sled.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow};

use super::{CACHE_MARK, Changes, Contents};

/// No table's key, since those hold a slash.
const REVISION: &str = "revision";
const CACHE_BYTES: u64 = 2 << 20;

pub struct Database {
    sled: sled::Db,
    has_failed: AtomicBool,
}

impl Database {
    pub fn open(folder: &Path) -> Result<Self> {
        // Each commit flushes, so no timer has to.
        let config =
            sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let open = std::panic::AssertUnwindSafe(|| config.open());
        let sled = std::panic::catch_unwind(open).map_err(|_| anyhow!("sled gave up"))??;
        Ok(Self { sled, has_failed: AtomicBool::new(false) })
    }

    /// After one failed write, as on a full disk, sled still reads but never writes again.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.sled.get(key)?.map(|record| record.to_vec()))
    }

    pub fn scan(&self, prefix: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let owned = |row: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, record) = row?;
            Ok((String::from_utf8(key.to_vec())?, record.to_vec()))
        };
        self.sled.scan_prefix(prefix).map(owned).collect()
    }

    pub fn contents(&self) -> Result<Contents> {
        let mut records = self.scan("")?;
        records.retain(|key, _| !key.starts_with(CACHE_MARK));
        let revision = records.remove(REVISION).context("it is empty")?;
        Ok(Contents { revision: u64::from_be_bytes(revision[..].try_into()?), records })
    }

    pub fn apply(&self, changes: &Changes, revision: u64) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, record) in changes {
            match record {
                Some(record) => batch.insert(key.as_str(), &record[..]),
                None => batch.remove(key.as_str()),
            }
        }
        batch.insert(REVISION, &revision.to_be_bytes());
        let applied = self.sled.apply_batch(batch);
        // Once reads see the changes, they stand: the snapshot has them, flushed here or not.
        self.has_failed.store(applied.is_err() || self.sled.flush().is_err(), Relaxed);
        Ok(applied?)
    }
}
