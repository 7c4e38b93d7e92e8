//! Who is calling.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::Refusal;
use crate::access::Access;
use crate::broker::Caller;
use crate::definition::DEFAULT_TEAM;
use crate::protocol::code;
use crate::text::random_token;

pub struct Keys {
    admin: Key,
    client: Key,
    anonymous: Caller,
}

struct Key {
    secret: String,
    caller: Caller,
}

impl Keys {
    pub const ADMIN_FILE: &str = "admin.key";
    pub const CLIENT_FILE: &str = "client.key";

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
            anonymous: caller("anonymous"),
        })
    }

    /// The key to put in clients' configs. It cannot manage the host.
    pub fn client_key(&self) -> &str {
        &self.client.secret
    }

    pub(super) fn caller(
        &self,
        headers: &HeaderMap,
        access: &Access,
        allow_anonymous: bool,
    ) -> Result<Caller, Refusal> {
        let known = [&self.client, &self.admin].into_iter().find(|key| key.is_in(headers));
        let caller =
            known.map(|key| key.caller.clone()).or_else(|| access.caller_with(bearer(headers)?));
        caller
            .or_else(|| allow_anonymous.then(|| self.anonymous.clone()))
            .ok_or_else(|| unauthorized(headers, Self::CLIENT_FILE))
    }

    pub(super) fn check_admin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        self.admin
            .is_in(headers)
            .then_some(())
            .ok_or_else(|| unauthorized(headers, Self::ADMIN_FILE))
    }
}

impl Key {
    fn is_in(&self, headers: &HeaderMap) -> bool {
        bearer(headers).is_some_and(|token| token.ct_eq(self.secret.as_bytes()).into())
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

fn unauthorized(headers: &HeaderMap, file: &str) -> Refusal {
    let cause = if headers.contains_key(AUTHORIZATION) {
        "the key is not valid here"
    } else {
        "a key is needed"
    };
    let problem = format!(
        "{cause}; send `Authorization: Bearer KEY`, with the key in {file} in the host's data folder"
    );
    Refusal::new(StatusCode::UNAUTHORIZED, code::REFUSED, &problem)
        .with_header(WWW_AUTHENTICATE, "Bearer realm=\"mcpbay\"")
}

fn read_or_make(data_dir: &Path, name: &str) -> Result<String> {
    let path = data_dir.join(name);
    let make = || {
        let key = format!("mcpbay_{}", random_token());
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
