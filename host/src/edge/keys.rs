//! The host's own keys, which it keeps in its data folder.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use subtle::ConstantTimeEq;

use crate::access::KEY_PREFIX;
use crate::broker::Caller;
use crate::definition::DEFAULT_TEAM;
use crate::text::random_token;

pub struct Keys {
    admin: Key,
    client: Key,
    metrics: String,
    anonymous: Caller,
}

struct Key {
    secret: String,
    caller: Caller,
}

impl Keys {
    pub const ADMIN_FILE: &str = "admin.key";
    pub const CLIENT_FILE: &str = "client.key";
    const METRICS_FILE: &str = "metrics.key";

    /// Reads the keys from the data folder, and makes those that are not there yet.
    pub(super) fn load(data_dir: &Path, admin_key: Option<String>) -> Result<Self> {
        let caller = |id: &str| Caller::new(id, DEFAULT_TEAM);
        let admin = match admin_key {
            Some(key) => key.trim().to_owned(),
            None => read_or_make(data_dir, Self::ADMIN_FILE)?,
        };
        Ok(Self {
            admin: Key { secret: admin, caller: caller("admin") },
            client: Key {
                secret: read_or_make(data_dir, Self::CLIENT_FILE)?,
                caller: caller("client"),
            },
            metrics: read_or_make(data_dir, Self::METRICS_FILE)?,
            anonymous: caller("anonymous"),
        })
    }

    /// The key to put in clients' configs. It cannot manage the host.
    pub fn client_key(&self) -> &str {
        &self.client.secret
    }

    pub fn admin_key(&self) -> &str {
        &self.admin.secret
    }

    pub(super) fn caller_with(&self, token: &[u8]) -> Option<Caller> {
        let key = [&self.client, &self.admin].into_iter().find(|key| is_same(&key.secret, token));
        key.map(|key| key.caller.clone())
    }

    pub(super) fn anonymous(&self) -> Caller {
        self.anonymous.clone()
    }

    pub(super) fn opens_api(&self, token: &[u8]) -> bool {
        is_same(&self.admin.secret, token)
    }

    pub(super) fn opens_metrics(&self, token: &[u8]) -> bool {
        self.opens_api(token) || is_same(&self.metrics, token)
    }
}

fn is_same(secret: &str, token: &[u8]) -> bool {
    token.ct_eq(secret.as_bytes()).into()
}

fn read_or_make(data_dir: &Path, name: &str) -> Result<String> {
    let path = data_dir.join(name);
    let make = || {
        let key = format!("{KEY_PREFIX}{}", random_token());
        // A temporary file is for its owner's eyes only, and takes its place whole or not at all.
        let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
        writeln!(file, "{key}")?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        fs::File::open(data_dir)?.sync_all().map(|()| key)
    };
    let key = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => make(),
        read => read,
    };
    let key = key.with_context(|| format!("cannot keep a key in {path:?}; check --data-dir"))?;
    let key = key.trim_start_matches('\u{feff}').trim();
    ensure!(!key.is_empty(), "{path:?} is empty; delete it to get a new key");
    Ok(key.to_owned())
}
