//! The machine's CA, proxy and registry settings, which installs get and servers do not.
//!
//! The list is the host's, because a recipe that could name variables could read any secret.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Job;
use crate::server_log::ServerLog;

const NAMES: [&str; 13] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NPM_TOKEN",
    "NODE_AUTH_TOKEN",
    "NODE_USE_SYSTEM_CA",
];
const FAMILIES: [&str; 3] = ["NPM_CONFIG_", "PIP_", "UV_"];
/// Members of the families that say where things go, which is not theirs to say here.
const PLACES: [&str; 9] =
    ["_DIR", "_CACHE", "PREFIX", "_TARGET", "_USER", "_GLOBAL", "VIRTUALENV", "_ROOT", "_LOCATION"];
const HOME_FILES: [&str; 4] =
    [".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"];

/// It has no `Debug`, because it may hold a registry's password.
pub struct DownloadSettings {
    /// The host's variables of this kind, and over them the entry's.
    pub env: BTreeMap<String, String>,
    /// The package managers' own config files: the path below `HOME`, and the content.
    pub home_files: Vec<(&'static str, String)>,
}

impl DownloadSettings {
    /// Collects the settings, and hides their secrets in the job's log.
    pub fn for_job(job: Job<'_>) -> Self {
        let machine = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let own = job.given_env().clone().into_iter().filter(|_| job.settings().mounts_arguments());
        let env = machine.chain(own).filter(|(name, _)| is_wanted(name));
        let read =
            |name| Some((name, std::fs::read_to_string(std::env::home_dir()?.join(name)).ok()?));
        let home_files = HOME_FILES.into_iter().filter_map(read).collect();
        let settings = Self { env: env.collect(), home_files };
        settings.pairs().for_each(|(name, value)| hide_secrets(name, value, job.log));
        settings
    }

    /// The existing files and folders that the settings name, such as a CA bundle.
    pub fn paths(&self) -> Vec<PathBuf> {
        let values = self.pairs().filter(|(name, _)| !is_place(name)).map(|(_, value)| value);
        let paths = values.flat_map(|value| value.split([':', ' ']).chain([value]));
        let paths = paths.filter(|path| path.starts_with('/') && !path.starts_with("//"));
        let mut paths: Vec<_> = paths.map(PathBuf::from).filter(|path| path.exists()).collect();
        paths.retain(|path| path.parent().is_some());
        paths.sort();
        paths.dedup();
        paths
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.home_files.iter().flat_map(|(_, text)| text.lines());
        (lines.filter_map(|line| line.split_once('=')))
            .map(|(name, value)| (name.trim(), value.trim().trim_matches('"')))
            .chain(self.env.iter().map(|(name, value)| (name.as_str(), value.as_str())))
    }
}

fn is_wanted(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    NAMES.contains(&name.as_str())
        || FAMILIES.iter().any(|family| name.starts_with(family))
            && !is_place(&name)
            && !name.starts_with("UV_PUBLISH")
}

fn is_place(name: &str) -> bool {
    let name = format!("_{}", name.to_ascii_uppercase().replace('-', "_"));
    name != "_SSL_CERT_DIR" && PLACES.iter().any(|place| name.ends_with(place))
}

fn hide_secrets(name: &str, value: &str, log: &ServerLog) {
    let name = name.to_ascii_lowercase();
    if ["token", "password", "_auth"].iter().any(|word| name.contains(word)) {
        log.hide(value);
    }
    for url in value.split(' ').filter_map(|word| url::Url::parse(word).ok()) {
        log.hide(url.password().unwrap_or(url.username()));
    }
}
