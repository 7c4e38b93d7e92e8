//! The plain copy of the records: a line of JSON with all of them, written atomically, and then
//! one synced line for each later commit.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{CACHE_MARK, Changes, Contents, FORMAT, check_format, files};

pub const FILE_NAME: &str = "snapshot.jsonl";
const GROWTH_ALLOWANCE: u64 = 256 * 1024;

pub struct Snapshot {
    path: PathBuf,
    revision: u64,
    first_line_length: u64,
    length: u64,
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: u8,
    revision: u64,
    records: BTreeMap<String, Option<String>>,
}

impl Snapshot {
    pub fn read(folder: &Path) -> Result<Contents> {
        #[derive(Deserialize)]
        struct AnyLine {
            format: u64,
        }

        let bytes = std::fs::read(folder.join(FILE_NAME))?;
        // A line without its end was never acknowledged.
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|l| l.ends_with(b"\n"));
        let mut contents: Option<Contents> = None;
        for line in lines {
            check_format(serde_json::from_slice::<AnyLine>(line)?.format)?;
            let Line { revision, records, .. } = serde_json::from_slice(line)?;
            ensure!(contents.as_ref().is_none_or(|c| c.revision + 1 == revision), "it has a gap");
            let contents = contents.get_or_insert_default();
            contents.revision = revision;
            for (key, record) in records {
                match record {
                    Some(record) => contents.records.insert(key, BASE64_STANDARD.decode(record)?),
                    None => contents.records.remove(&key),
                };
            }
        }
        contents.context("it is empty")
    }

    pub fn write(folder: &Path, contents: &Contents) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let mut snapshot = Self { path, revision: 0, first_line_length: 0, length: 0 };
        snapshot.rewrite(contents)?;
        Ok(snapshot)
    }

    pub fn rewrite(&mut self, contents: &Contents) -> Result<()> {
        let records = contents.records.iter().map(|(key, record)| (key, Some(record)));
        let line = encode(contents.revision, records)?;
        files::write_private(&self.path, &line)?;
        self.revision = contents.revision;
        self.first_line_length = line.len() as u64;
        self.length = self.first_line_length;
        Ok(())
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Rewriting only once the file has doubled keeps the cost of a commit constant on average.
    pub fn is_bloated(&self) -> bool {
        self.length > 2 * self.first_line_length + GROWTH_ALLOWANCE
    }

    /// Syncs `changes`, then calls `apply` with their revision. A failure of either undoes them.
    pub fn append(
        &mut self,
        changes: &Changes,
        apply: impl FnOnce(u64) -> Result<()>,
    ) -> Result<()> {
        let revision = self.revision + 1;
        let durable = changes.iter().filter(|(key, _)| !key.starts_with(CACHE_MARK));
        let line = encode(revision, durable.map(|(key, record)| (key, record.as_ref())))?;
        let mut file = File::options().write(true).open(&self.path)?;
        file.seek(SeekFrom::Start(self.length))?;
        let synced = file.write_all(&line).and_then(|()| file.sync_data());
        if let Err(error) = synced.map_err(Into::into).and_then(|()| apply(revision)) {
            file.set_len(self.length)?;
            return Err(error);
        }
        self.revision = revision;
        self.length += line.len() as u64;
        Ok(())
    }
}

fn encode<'a>(
    revision: u64,
    records: impl Iterator<Item = (&'a String, Option<&'a Vec<u8>>)>,
) -> Result<Vec<u8>> {
    let records =
        records.map(|(key, record)| (key.clone(), record.map(|r| BASE64_STANDARD.encode(r))));
    let mut line =
        serde_json::to_vec(&Line { format: FORMAT, revision, records: records.collect() })?;
    line.push(b'\n');
    Ok(line)
}
