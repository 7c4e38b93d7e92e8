//! The machine's files and folders in a container, and its scratch space.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bollard::models::{HostConfig, MountType};

use super::engine::Engine;
use super::idmap::{self, Views};
use super::user::User;
use crate::runtime::{Install, Job, Mount, mentions_an_engine_socket, paths, places_to_mask};

const SCRATCH: [&str; 2] = ["/tmp", "/var/tmp"];
pub const DRIVES_DOCKER: &str = "it drives Docker itself, which no container may; \
    give it as a command with `\"unconfined\": true` if you trust it with this machine";

/// Refuses what cannot be given, and notes what the server may be unable to write.
pub fn assess(engine: &Engine, job: Job<'_>, install: &mut Install, user: &User) -> Result<()> {
    for Mount { source, target, read_only } in install.paths.iter().filter(|m| !m.is_volume()) {
        let path = Path::new(source);
        let is_engine = engine.socket.as_deref() == Some(path) || mentions_an_engine_socket(source);
        ensure!(!is_engine, DRIVES_DOCKER);
        if engine.socket.is_none() {
            let mut asked_for = job.settings().mounts.iter().flatten();
            ensure!(
                asked_for.any(|mount| paths::tidy(Path::new(&mount.target)) == Path::new(target)),
                "it needs {target:?}, and the Docker engine is on another machine; \
                 set `\"runtime\": \"process\"`, or name that machine's path in `mounts`"
            );
        } else if !read_only
            && let Some(ids) = user.ids().filter(|_| rustix::process::geteuid().is_root())
            && idmap::is_needed(path, ids)
            && !(engine.takes_idmapped_mounts && idmap::is_possible(path, ids))
        {
            install.notes.push(format!(
                "it runs as user {user}, who may be unable to write {target}; \
                 give that user the right, or set `user`"
            ));
        }
    }
    Ok(())
}

/// Adds the mounts and the scratch space. The result must be kept until the container has started.
pub fn mount(
    engine: &Engine,
    install: &Install,
    user: &User,
    private: &[PathBuf],
    config: &mut HostConfig,
) -> Result<Views> {
    let mut given = Vec::from_iter(install.paths.iter().filter(|m| !m.is_volume()).cloned());
    let mut tmpfs = HashMap::new();
    let mounts = config.mounts.get_or_insert_default();
    let is_free =
        |place: &Path| install.paths.iter().all(|mount| Path::new(&mount.target) != place);
    let hidden = [private, engine.socket.as_slice()].concat();
    let mut masked_files = BTreeSet::new();
    for (mount, hidden) in given.clone().iter().flat_map(|m| hidden.iter().map(move |h| (m, h))) {
        // A served config that an argument names by itself was meant to be given.
        let places = places_to_mask(mount, std::slice::from_ref(hidden));
        for place in places.iter().filter(|_| *hidden != Path::new(&mount.source)) {
            if hidden.is_dir() {
                tmpfs.insert(paths::text(place)?, format!("ro,size=4k{}", owned_by(user)));
            } else if hidden.exists() && is_free(place) {
                masked_files.insert(paths::text(place)?);
            }
            // A mount point cannot be renamed, which would move things from under their mask.
            let between =
                place.ancestors().skip(1).take_while(|up| *up != Path::new(&mount.target));
            for folder in between.filter(|_| !mount.read_only) {
                let source = Path::new(&mount.source).join(folder.strip_prefix(&mount.target)?);
                let (source, target) = (paths::text(&source)?, paths::text(folder)?);
                if given.iter().all(|other| other.target != target) {
                    given.push(Mount { source, target, read_only: false });
                }
            }
        }
    }
    mounts.extend(masked_files.into_iter().map(|place| bind("/dev/null".into(), place, true)));

    let mut views = Views::new(&engine.names.host);
    for Mount { mut source, target, read_only } in given.iter().cloned() {
        let path = Path::new(&source);
        if engine.socket.is_some() {
            match path.canonicalize() {
                Ok(real) if real == path => {}
                Ok(_) => bail!("{source:?} has become a link since it was given; check it"),
                Err(error) => bail!("cannot mount {source:?} ({error}); restore it"),
            }
        }
        if let Some(ids) = user.ids().filter(|_| engine.takes_idmapped_mounts)
            && idmap::is_needed(path, ids)
            && let Ok(view) = views.add(path, ids)
        {
            source = paths::text(&view)?;
        }
        mounts.push(bind(source, target, read_only));
    }

    for place in SCRATCH.into_iter().filter(|place| is_free(Path::new(place))) {
        // Scratch space counts as memory.
        tmpfs.insert(place.into(), format!("exec,mode=1777{}", owned_by(user)));
    }
    // In an image, only root may pass through its own home.
    let root = Path::new("/root");
    if is_free(root)
        && !user.is_root()
        && given.iter().any(|m| Path::new(&m.target).starts_with(root))
    {
        tmpfs.insert("/root".into(), format!("mode=755{}", owned_by(user)));
    }
    config.tmpfs = Some(tmpfs);
    Ok(views)
}

fn owned_by(user: &User) -> String {
    user.ids().map(|(uid, gid)| format!(",uid={uid},gid={gid}")).unwrap_or_default()
}

fn bind(source: String, target: String, read_only: bool) -> bollard::models::Mount {
    bollard::models::Mount {
        typ: Some(MountType::BIND),
        source: Some(source),
        target: Some(target),
        read_only: Some(read_only),
        ..Default::default()
    }
}
