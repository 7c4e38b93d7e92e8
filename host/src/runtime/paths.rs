//! The files and folders of this machine that a server is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Job, Mount};
use crate::definition::Target;

/// An argument such as `/dev/null` or `/bin/sh` names a part of the system, not the user's files.
const SYSTEM: [&str; 7] = ["/proc", "/sys", "/dev", "/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// A script needs what lies around it, up to the folder that holds one of these.
const PROJECT_FILES: [&str; 3] = ["package.json", "pyproject.toml", "deno.json"];
const SCRIPTS: [&str; 10] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "php", "dll", "sh"];
/// These keep a journal beside themselves.
const DATABASES: [&str; 4] = ["db", "sqlite", "sqlite3", "duckdb"];

#[derive(Default)]
pub struct Given {
    /// A source is absolute and free of links, or a volume's name. It may contain a private
    /// folder, which the runtime must then mask, but is never inside one.
    pub paths: Vec<Mount>,
    /// About paths that are named and not given.
    pub notes: Vec<String>,
}

/// The paths that the command names, then the operator's `mounts`. Unless the server `is_local`,
/// the sources of those are on another machine.
pub fn given_to(
    job: Job<'_>,
    arguments_from: usize,
    private: &[PathBuf],
    is_local: bool,
) -> Result<Given> {
    let is_private =
        |mount: &Mount| private.iter().any(|dir| Path::new(&mount.source).starts_with(dir));
    let mounts = job.settings().mounts.iter().flatten().map(|mount| checked(mount, is_local));
    let mounts = mounts.collect::<Result<Vec<_>>>()?;
    if let Some(Mount { source, .. }) = mounts.iter().find(|mount| is_private(mount)) {
        bail!(
            "cannot mount {source:?}: no server may see the host's own folder; use another place"
        );
    }

    let mut given = Given::default();
    let mut wanted = Vec::new();
    // A path below a mount's target is a path in the server's world, not in this machine's.
    let is_mounted = |path: &Path| mounts.iter().any(|mount| path.starts_with(&mount.target));
    for path in named_by(job, arguments_from)?.into_iter().filter(|path| !is_mounted(path)) {
        let database_folder = (path.parent().filter(|_| has_suffix(&path, &DATABASES)))
            .filter(|folder| folder.is_dir() && !is_shared(folder));
        let project = project_of(&path).filter(|project| !is_mounted(project));
        wanted.extend(project.map(|project| (project, true)));
        wanted.push((database_folder.unwrap_or(&path).to_owned(), false));
    }
    // Outer folders first. What lies in a writable one needs nothing more, and must not be
    // resolved: the server may have left a link there.
    wanted.sort();
    wanted.dedup_by(|later, earlier| later.0 == earlier.0);
    for (path, read_only) in wanted {
        if given.paths.iter().any(|outer| !outer.read_only && path.starts_with(&outer.target)) {
            continue;
        }
        let why_not = if path.parent().is_none() {
            "is the whole machine; name the folders that it needs"
        } else if !path.is_dir() && !path.is_file() {
            "is no file or folder; if it should be, create it and restart the server"
        } else {
            let mount = same_place(&path, read_only)?;
            if !is_private(&mount) {
                given.paths.push(mount);
                continue;
            }
            "is in the host's own folder; use another place"
        };
        // A variable's value would be masked.
        let shown = match job.given_env().iter().find(|(_, value)| Path::new(value) == path) {
            Some((name, _)) => format!("the path in {name}"),
            None => path.display().to_string(),
        };
        given.notes.push(format!("it is not given {shown}, which {why_not}"));
    }
    given.paths.extend(mounts);
    Ok(given)
}

/// Makes an argument absolute if it names a given path by way of the host's own working or home
/// folder, since the server has others.
pub fn spelled_out(job: Job<'_>, word: &str, given: &[Mount]) -> String {
    let value = value_of(word);
    let is_command = matches!(job.definition.target, Target::Command(_));
    let depends_on_host = value.starts_with('~') || !value.starts_with('/') && job.cwd().is_none();
    let is_meant = |path: &PathBuf| value.starts_with("~/") || path.exists();
    let path = as_path(value, None).filter(|path| is_command && depends_on_host && is_meant(path));
    match path.filter(|path| given.iter().any(|mount| path.starts_with(&mount.target))) {
        Some(path) => format!("{}{}", &word[..word.len() - value.len()], path.display()),
        None => word.to_owned(),
    }
}

/// The paths in a command's `cwd`, arguments and variables. Some may not exist.
fn named_by(job: Job<'_>, arguments_from: usize) -> Result<Vec<PathBuf>> {
    let Target::Command(command) = &job.definition.target else { return Ok(Vec::new()) };
    let cwd = command.cwd.as_deref().map(absolute).transpose()?;
    if let Some(cwd) = &cwd {
        ensure!(cwd.is_dir(), "its `cwd` {cwd:?} is not a folder; create it or correct it");
    }
    if !job.settings().mounts_arguments() {
        return Ok(Vec::from_iter(cwd));
    }
    let arguments = command.command.iter().skip(arguments_from).flat_map(|word| candidates(word));
    let in_arguments = arguments.filter_map(|word| {
        let path = as_path(word, cwd.as_deref())?;
        (path.exists() || word.starts_with(['/', '~']) && is_planned(&path)).then_some(path)
    });
    // Variables such as HOME and PATH describe the machine, and do not ask for a part of it.
    let in_variables = (command.env.iter())
        .filter(|(name, value)| value.starts_with('/') && !["HOME", "PATH"].contains(&&name[..]))
        .filter_map(|(_, value)| as_path(value, None))
        .filter(|path| path.is_file() || path.is_dir() && !is_shared(path) || is_planned(path));
    let mut named: Vec<_> = in_arguments.chain(in_variables).chain(cwd.clone()).collect();
    named.retain(|path| !SYSTEM.iter().any(|system| path.starts_with(system)));
    Ok(named)
}

/// Says whether a path is yet to be made. `/mcp` is more likely a part of a URL.
fn is_planned(path: &Path) -> bool {
    !path.exists()
        && path.parent().is_some_and(|folder| folder.parent().is_some() && folder.is_dir())
}

/// Expands `~`, and resolves a relative path against the host's working folder.
pub fn absolute(path: &str) -> Result<PathBuf> {
    let expanded = match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    };
    Ok(tidy(&std::path::absolute(expanded).with_context(|| format!("{path:?} is not a path"))?))
}

/// Where a program is that the command names by a path.
pub fn of_program(job: Job<'_>, program: &str) -> Result<PathBuf> {
    match job.cwd().filter(|_| !program.starts_with('~')) {
        Some(cwd) => Ok(tidy(&absolute(cwd)?.join(program))),
        None => absolute(program),
    }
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
fn candidates(word: &str) -> Vec<&str> {
    let value = value_of(word);
    let in_url =
        ["file://", "git+file://", "sqlite:///"].iter().find_map(|url| value.strip_prefix(url));
    match in_url {
        None if value.contains(",/") => value.split(',').collect(),
        _ => vec![in_url.unwrap_or(value)],
    }
}

fn value_of(word: &str) -> &str {
    word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |(_, value)| value)
}

fn as_path(word: &str, cwd: Option<&Path>) -> Option<PathBuf> {
    match cwd {
        // A bare word such as `run` is too likely a coincidence.
        _ if !word.contains(['/', '.', '~']) => None,
        Some(cwd) if !word.starts_with('~') => Some(tidy(&cwd.join(word))),
        _ => absolute(word).ok(),
    }
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    path.extension().is_some_and(|found| suffixes.iter().any(|suffix| found == *suffix))
}

/// The folder of code that a script belongs to. It is never the home folder or a shared one.
pub fn project_of(script: &Path) -> Option<PathBuf> {
    (script.is_file() && has_suffix(script, &SCRIPTS)).then_some(())?;
    let folders = script.ancestors().skip(1).take_while(|folder| !is_shared(folder));
    let nearest_with = |names: &[&str]| {
        folders.clone().find(|folder| names.iter().any(|name| folder.join(name).exists()))
    };
    // An installed package's dependencies lie beside it, even if it has some of its own.
    if let Some(installed) =
        folders.clone().filter(|folder| folder.ends_with("node_modules")).last()
    {
        return Some(installed.to_owned());
    }
    // Packages are hoisted, so they may lie above the nearest manifest.
    let project = nearest_with(&["node_modules"]).or_else(|| nearest_with(&PROJECT_FILES));
    Some(project.or(folders.clone().next())?.to_owned())
}

/// Says whether a folder holds all kinds of things, so that nothing is given it unasked.
pub fn is_shared(folder: &Path) -> bool {
    let home = std::env::home_dir().unwrap_or_default();
    let general =
        [".local", ".local/share", ".config", ".cache", "Desktop", "Documents", "Downloads"];
    let of_machine = [
        "/", "/tmp", "/var", "/var/tmp", "/etc", "/usr", "/opt", "/srv", "/mnt", "/run", "/home",
        "/Users",
    ];
    let mut shared = (of_machine.iter().map(PathBuf::from))
        .chain([std::env::temp_dir()])
        .chain(general.iter().map(|name| home.join(name)));
    // Either side may be named through a link.
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let real_folder = real(folder);
    [folder, &real_folder].iter().any(|it| it.parent() == Some(Path::new("/home")))
        || home.starts_with(folder)
        || real(&home).starts_with(&real_folder)
        || shared.any(|place| real(&place) == real_folder)
}

fn same_place(path: &Path, read_only: bool) -> Result<Mount> {
    Ok(Mount { source: text(&path.canonicalize()?)?, target: text(path)?, read_only })
}

fn checked(mount: &Mount, is_local: bool) -> Result<Mount> {
    let Mount { source, target, read_only } = mount;
    let place = tidy(Path::new(target));
    ensure!(
        place.is_absolute() && place.parent().is_some(),
        "the mount target {target:?} must be an absolute path below /"
    );
    let is_name = source.starts_with(|first: char| first.is_ascii_alphanumeric());
    let source = if mount.is_volume() && is_name {
        source.clone()
    } else if !is_local && source.starts_with('/') {
        text(&tidy(Path::new(source)))?
    } else {
        let found = absolute(source)?.canonicalize();
        text(&found.with_context(|| format!("cannot mount {source:?}; create it or correct it"))?)?
    };
    Ok(Mount { source, target: text(&place)?, read_only: *read_only })
}

pub fn text(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("{path:?} is not UTF-8; rename it"))?.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::project_of;

    #[test]
    fn a_script_in_an_installed_package_gets_the_packages_beside_it() {
        let folder = tempfile::tempdir().unwrap();
        let installed = folder.path().join("node_modules");
        let script = installed.join("@scope/server/index.js");
        fs::create_dir_all(installed.join("@scope/server/node_modules/own")).unwrap();
        fs::write(&script, "").unwrap();
        assert_eq!(project_of(&script), Some(installed));
    }
}
