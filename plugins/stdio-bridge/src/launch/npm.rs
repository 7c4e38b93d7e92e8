//! Packages from npm, as `npx` and its kin name them.

use std::collections::BTreeMap;

use mcpbay_sdk::launch::{Installed, Method, Step};
use serde::Deserialize;

use super::strings;
use super::words::{Words, is_local};

#[derive(Debug, Default, PartialEq)]
pub struct Package {
    /// What to install, as npm spells it.
    pub specs: Vec<String>,
    /// The program to run, when `--package` named the specs.
    pub command: Option<String>,
    /// Passed on to `npm install`.
    pub options: Vec<String>,
}

#[derive(Deserialize)]
struct Lockfile {
    packages: BTreeMap<String, Locked>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Locked {
    version: String,
    resolved: String,
    bin: BTreeMap<String, String>,
    dependencies: BTreeMap<String, String>,
}

impl Package {
    pub fn read(words: &mut Words) -> Option<Self> {
        let mut package = Self::default();
        while let Some(flag) = words.flag() {
            match flag.name {
                "-y"
                | "--yes"
                | "-q"
                | "--quiet"
                | "-s"
                | "--silent"
                | "--prefer-online"
                | "--prefer-offline"
                | "--ignore-existing"
                | "--no-update-notifier"
                | "--no-fund"
                | "--no-audit" => {}
                "--loglevel" | "--cache" => drop(words.value_of(&flag)?),
                "-p" | "--package" => package.specs.push(words.value_of(&flag)?.to_owned()),
                "--ignore-scripts" | "--legacy-peer-deps" | "--force" => {
                    package.options.push(format!("{}={}", flag.name, flag.joined.unwrap_or("true")))
                }
                name if name == "--before" || name.ends_with("registry") => {
                    package.options.push(format!("{name}={}", words.value_of(&flag)?));
                }
                _ => return None,
            }
        }
        words.skip("--");
        let word = words.next()?.to_owned();
        if package.specs.is_empty() {
            package.specs.push(word);
        } else {
            package.command = Some(word);
        }
        (!package.specs.iter().any(|spec| spec.is_empty() || is_local(spec))).then_some(package)
    }

    /// Unlike `npx`, `npm exec` keeps every option before `--` for itself.
    pub fn read_npm_exec(words: &mut Words) -> Option<Self> {
        let before = words.rest();
        let package = Self::read(words)?;
        let was_separated = before[..before.len() - words.rest().len()].contains(&"--".into());
        let is_plain = words.rest().iter().all(|word| !word.starts_with('-'));
        (was_separated || words.skip("--") || is_plain).then_some(package)
    }

    pub fn name(&self) -> Option<&str> {
        let spec = self.specs.first()?;
        let name = spec.rfind('@').filter(|&at| at > 0).map_or(&spec[..], |at| &spec[..at]);
        let is_address = spec.contains(':') || name.contains('/') && !name.starts_with('@');
        (!is_address).then_some(name)
    }

    /// `npx` prefers what the project in its folder has installed, unless a version is asked for.
    pub fn local_copy(&self) -> Option<String> {
        let name = self.name().filter(|name| *name == self.specs[0])?;
        let folder = if name.starts_with('@') { "node_modules" } else { "node_modules/.bin" };
        Some(format!("{folder}/{name}"))
    }

    pub fn method(&self) -> Method {
        let mut argv = strings(&["npm", "install", "--prefix=.", "--save", "--save-exact"]);
        argv.extend(strings(&[
            "--package-lock",
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
        ]));
        argv.extend(self.options.iter().cloned());
        argv.push("--".into());
        argv.extend(self.specs.iter().cloned());
        Method {
            needs: strings(&["node", "npm"]),
            may_use: strings(&["git", "python3", "make"]),
            steps: vec![Step { argv, env: Vec::new() }],
            inspect: strings(&["cat", "package-lock.json"]),
        }
    }

    pub fn locate(&self, folder: &str, lockfile: &str) -> Result<Installed, String> {
        let Lockfile { packages } = serde_json::from_str(lockfile)
            .map_err(|error| format!("npm's lock file is unreadable ({error}); update npm"))?;
        let wanted = packages.get("").map(|root| &root.dependencies);
        let own = self.name().or(wanted.and_then(|all| all.keys().next()).map(String::as_str));
        let (name, own) = own
            .and_then(|name| Some((name, packages.get(&format!("node_modules/{name}"))?)))
            .ok_or("npm did not install the package; check its name")?;

        let programs = format!("{folder}/node_modules/.bin");
        let entry = match &self.command {
            Some(command) if !packages.values().any(|any| any.bin.contains_key(command)) => {
                command.clone()
            }
            Some(command) => format!("{programs}/{command}"),
            None => format!("{programs}/{}", own.default_program(name)?),
        };
        let mut versions: Vec<_> = (packages.iter())
            .filter_map(|(place, locked)| {
                Some((place.strip_prefix("node_modules/")?.to_owned(), locked.exact_version()))
            })
            .collect();
        let own_position = versions.iter().position(|(place, _)| place == name).unwrap_or(0);
        versions[..=own_position].rotate_right(1);
        Ok(Installed { entry: vec![entry], path: vec![programs], versions })
    }
}

impl Locked {
    /// Chooses as `npx` does: the only program, or the one named after the package.
    fn default_program<'a>(&'a self, name: &'a str) -> Result<&'a str, String> {
        let Some((first, file)) = self.bin.first_key_value() else {
            return Err(format!("the package `{name}` has no program to run; check its name"));
        };
        let unscoped = name.rsplit('/').next().unwrap_or(name);
        if self.bin.contains_key(unscoped) {
            Ok(unscoped)
        } else if self.bin.values().all(|other| other == file) {
            Ok(first)
        } else {
            let all = Vec::from_iter(self.bin.keys().cloned()).join(", ");
            Err(format!("`{name}` has several programs ({all}); use `npx -p {name} {first}`"))
        }
    }

    fn exact_version(&self) -> String {
        match self.resolved.rsplit_once('#') {
            Some((_, commit)) => format!("{}#{commit}", self.version),
            None => self.version.clone(),
        }
    }
}
