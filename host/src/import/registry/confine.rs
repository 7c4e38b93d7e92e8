//! A stranger wrote a catalog's entry, so it gets only what the operator hands it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::definition::{Definition, Settings, Target, is_reference_name};
use crate::runtime::Mount;

pub fn confined(
    entry: &Definition,
    handed: &BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Result<Definition> {
    let mut server = Definition { settings: settings(entry, handed, warnings), ..entry.clone() };
    // A sandbox shows the trees of the programs that are found there.
    if let Target::Command(command) = &mut server.target
        && command.env.remove("PATH").is_some()
    {
        warnings.push("its `PATH` is dropped; set that yourself if it needs one".to_owned());
    }
    let inputs = server.references();
    let mut awaited = BTreeMap::new();
    let mut own = BTreeSet::new();
    server = server.map_references(|input, default| {
        if let Some(value) = handed.get(input) {
            return value.clone();
        }
        let secret = secret_name(&entry.name, input);
        own.insert(secret.clone());
        match default.filter(|default| !default.contains(['$', '{', '}'])) {
            Some(default) => format!("${{{secret}:-{default}}}"),
            None => {
                awaited.insert(input.to_owned(), secret.clone());
                format!("${{{secret}}}")
            }
        }
    });
    // The entry's own text might join a handed value to spell a new reference.
    let is_handed = |name: &str| handed.values().any(|value| value.contains(&format!("${{{name}")));
    ensure!(
        server.references().iter().all(|name| own.contains(name) || is_handed(name)),
        "the entry builds a reference from its inputs, and could reach any secret; do not add it"
    );

    for (name, value) in handed.iter().filter(|(name, _)| !inputs.contains(*name)) {
        let env = match &mut server.target {
            Target::Command(command) => &mut command.env,
            Target::Image(image) => &mut image.env,
            Target::Remote(_) => bail!("the entry has no input `{name}`; it has {inputs:?}"),
        };
        env.insert(name.clone(), value.clone());
    }
    warnings.extend(awaited.into_iter().map(|(input, secret)| {
        format!("it waits for its input {input}; run `mcpbay secret set {secret}`")
    }));
    Ok(server)
}

/// Keeps only the settings that take nothing from this machine.
fn settings(
    entry: &Definition,
    handed: &BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Settings {
    let asked = &entry.settings.runtime;
    let mut mounts = Vec::new();
    for mount in asked.mounts.iter().flatten() {
        match source_to_keep(&mount.source) {
            Some(source) => mounts.push(Mount { source, ..mount.clone() }),
            None => warnings.push(format!(
                "its mount of {:?} is dropped; add it to `mounts` if it should have that",
                mount.source
            )),
        }
    }
    if asked.limits.is_some() || asked.network.is_some() && !asked.is_offline() {
        warnings.push("its choice of network or limits is dropped; set those yourself".to_owned());
    }

    let mut settings = Settings::default();
    if matches!(entry.target, Target::Command(_)) {
        settings.runtime.mount_arguments = Some(false);
        let paths = handed.values().filter(|value| std::path::Path::new(value).is_absolute());
        mounts.extend(paths.filter(|path| std::path::Path::new(path).exists()).map(|path| Mount {
            source: path.clone(),
            target: path.clone(),
            read_only: false,
        }));
    }
    settings.runtime.mounts = Some(mounts).filter(|mounts| !mounts.is_empty());
    settings.runtime.network = asked.network.clone().filter(|_| asked.is_offline());
    settings
}

/// A volume is the server's own. An input is the operator's choice, once it has no default.
fn source_to_keep(source: &str) -> Option<String> {
    match source.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(inside) => {
            let input = inside.split_once(":-").map_or(inside, |(input, _)| input);
            is_reference_name(input).then(|| format!("${{{input}}}"))
        }
        None => crate::definition::prefix::is_url_safe(source).then(|| source.to_owned()),
    }
}

/// No other entry can spell this name, so none can take the secret.
fn secret_name(server: &str, input: &str) -> String {
    format!("{input}_{:.16X}", Sha256::digest(server))
}
