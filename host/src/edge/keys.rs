//! The host's own keys, which it keeps in its data folder.

use std::path::Path;

use anyhow::Result;
use subtle::ConstantTimeEq;

use crate::access::KEY_PREFIX;
use crate::broker::Caller;
use crate::definition::DEFAULT_TEAM;
use crate::store::files::read_or_generate_key;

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
        let key_in = |file| read_or_generate_key(&data_dir.join(file), KEY_PREFIX);
        let admin = match admin_key {
            Some(key) => key.trim().to_owned(),
            None => key_in(Self::ADMIN_FILE)?,
        };
        Ok(Self {
            admin: Key { secret: admin, caller: caller("admin") },
            client: Key { secret: key_in(Self::CLIENT_FILE)?, caller: caller("client") },
            metrics: key_in(Self::METRICS_FILE)?,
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
