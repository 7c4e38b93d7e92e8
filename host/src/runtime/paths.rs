//! The files and folders of this machine that a server is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Job, Mount};
use crate::definition::Target;

/// An argument such as `/dev/null` or `/bin/sh` names a part of the system, not the user's files.
const SYSTEM: [&str; 7] = ["/proc", "/sys", "/dev", "/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// A script needs what lies around it, up to the folder that holds one of these.
const PROJECT_FILES: [&str; 4] = ["package.json", "pyproject.toml", "deno.json", "node_modules"];
const SCRIPT_SUFFIXES: [&str; 9] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "php", "dll"];

/// The paths that the command names, then the operator's `mounts`.
///
/// A source is absolute and free of links, or a volume's name. It may contain a `private` folder,
/// which the runtime must then mask, but is never inside one.
pub fn given_to(job: Job<'_>, arguments_from: usize, private: &[PathBuf]) -> Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    if let Target::Command(command) = &job.definition.target {
        let cwd = command.cwd.as_deref().map(absolute).transpose()?;
        if let Some(cwd) = &cwd {
            ensure!(cwd.is_dir(), "its `cwd` {cwd:?} is not a folder; create it or correct it");
        }
        let named = command.command.iter().skip(arguments_from).flat_map(|word| candidates(word));
        let named: Vec<_> = named.filter_map(|word| existing(word, cwd.as_deref())).collect();
        for project in named.iter().filter_map(|path| project_of(path)) {
            mounts.push(same_place(&project, true)?);
        }
        for path in cwd.iter().chain(&named) {
            mounts.push(same_place(path, false)?);
        }
    }
    for mount in job.settings().mounts.iter().flatten() {
        mounts.push(checked(mount)?);
    }

    let mut given: Vec<Mount> = Vec::new();
    for mount in mounts {
        if let Some(folder) = private.iter().find(|dir| Path::new(&mount.source).starts_with(dir)) {
            bail!(
                "{:?} is in the host's own folder {folder:?}, which no server may see; \
                 use another place",
                mount.target
            );
        }
        given.retain(|earlier| earlier.target != mount.target);
        given.push(mount);
    }
    Ok(given)
}

/// Expands `~`, and resolves a relative path against the host's working folder.
pub fn absolute(path: &str) -> Result<PathBuf> {
    let expanded = match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    };
    Ok(tidy(&std::path::absolute(expanded).with_context(|| format!("{path:?} is not a path"))?))
}

/// Drops `.`, `..` and a final slash, without following links.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}

/// The parts of an argument that may be paths: `/a`, `--db=/a`, `/a,/b`, `sqlite:////a`.
fn candidates(word: &str) -> impl Iterator<Item = &str> {
    let value = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |pair| pair.1);
    let in_url = value.strip_prefix("file://").or_else(|| value.strip_prefix("sqlite:///"));
    let listed = value.split(',').filter(move |part| part.starts_with('/') && *part != value);
    [in_url.unwrap_or(value)].into_iter().chain(listed)
}

fn existing(word: &str, cwd: Option<&Path>) -> Option<PathBuf> {
    // A bare word such as `stdio`, or `/` as a URL's path, is too likely a coincidence.
    let is_path = word.contains('/') || word.contains('.') || word == "~";
    let path = match cwd {
        _ if !is_path => return None,
        Some(cwd) if !word.starts_with('~') => tidy(&cwd.join(word)),
        _ => absolute(word).ok()?,
    };
    let is_system = SYSTEM.iter().any(|system| path.starts_with(system));
    let is_plain = path.is_dir() || path.is_file();
    (is_plain && !is_system && path.parent().is_some()).then_some(path)
}

/// The folder of code that a script belongs to. It is never the home folder or a shared one.
fn project_of(script: &Path) -> Option<PathBuf> {
    let suffix = script.extension()?.to_str()?;
    (script.is_file() && SCRIPT_SUFFIXES.contains(&suffix)).then_some(())?;
    let script = script.canonicalize().ok()?;
    let mut folders = script.ancestors().skip(1).take_while(|folder| !is_shared(folder)).peekable();
    let own = *folders.peek()?;
    let holds = |folder: &Path, name: &str| folder.join(name).exists();
    // Packages are hoisted, so the nearest `node_modules` may lie above the nearest manifest.
    let with_packages = folders.clone().find(|folder| holds(folder, "node_modules"));
    let nearest = folders.find(|folder| PROJECT_FILES.iter().any(|name| holds(folder, name)));
    Some(with_packages.or(nearest).unwrap_or(own).to_owned())
}

/// Says whether a folder holds all kinds of things, so that nothing is given it unasked.
pub fn is_shared(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    let general =
        [".local", ".local/share", ".config", ".cache", "Desktop", "Documents", "Downloads"];
    folder.components().count() <= 2
        || folder == std::env::temp_dir()
        || folder.parent() == Some(Path::new("/home"))
        || home.starts_with(folder)
        || general.iter().any(|name| folder == home.join(name))
}

fn same_place(path: &Path, read_only: bool) -> Result<Mount> {
    Ok(Mount { source: text(&path.canonicalize()?)?, target: text(path)?, read_only })
}

fn checked(mount: &Mount) -> Result<Mount> {
    let Mount { source, target, read_only } = mount;
    let place = tidy(Path::new(target));
    ensure!(
        place.is_absolute() && place.parent().is_some(),
        "the mount target {target:?} must be an absolute path below /"
    );
    let is_name = source.starts_with(|first: char| first.is_ascii_alphanumeric());
    let source = if mount.is_volume() && is_name {
        source.clone()
    } else {
        let found = absolute(source)?.canonicalize();
        text(&found.with_context(|| format!("cannot mount {source:?}; create it or correct it"))?)?
    };
    Ok(Mount { source, target: text(&place)?, read_only: *read_only })
}

pub fn text(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("{path:?} is not UTF-8; rename it"))?.to_owned())
}
