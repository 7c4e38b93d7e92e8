//! The part of the file system that a confined process sees. Every means of confinement reads it.

use std::env;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::entries;
use crate::runtime::Mount;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /run/current-system/sw \
    /home/linuxbrew/.linuxbrew /sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage \
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Frameworks \
    /Library/Developer /Library/Java /Applications /var/db/timezone /var/select";
/// The rest of /etc holds secrets that the host's user may be able to read.
const IN_ETC: &str = "alternatives ca-certificates crypto-policies debian_version fonts gai.conf \
    gitconfig group host.conf hosts ld.so.cache localtime mime.types nsswitch.conf os-release \
    passwd perl php pki/ca-trust pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf \
    pki/tls/openssl.d protocols resolv.conf services ssh/ssh_config ssh/ssh_known_hosts \
    ssl/cert.pem ssl/certs ssl/openssl.cnf static timezone";
const IN_ETC_BY_PREFIX: [&str; 4] = ["chromium", "java", "ld-musl", "python"];
/// Whoever reaches one of these can leave any sandbox.
const ENGINES: &str = "/run/docker.sock /run/docker /run/containerd /run/podman /run/dbus \
    /run/systemd/private /run/user";
const MAX_LINKS: usize = 40;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct View {
    pub binds: Vec<Bind>,
    /// The links on the way to the binds: where each is, and what it says.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Out of reach even inside a bind, though a bind inside one of them holds.
    pub private: Vec<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bind {
    /// Free of links.
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl View {
    pub fn new(private: &[PathBuf]) -> Self {
        let own_engine = env::var("DOCKER_HOST").ok();
        let own_engine = own_engine.as_deref().and_then(|url| url.strip_prefix("unix://"));
        let engines = ENGINES.split_whitespace().chain(own_engine).map(PathBuf::from);
        let desktop = env::home_dir()
            .map(|home| [".docker/run", ".docker/desktop"].map(|part| home.join(part)));
        let engines = engines
            .chain(desktop.into_iter().flatten())
            .filter_map(|path| path.canonicalize().ok());
        Self { private: private.iter().cloned().chain(engines).collect(), ..Self::default() }
    }

    /// Adds the system's programs, libraries and public settings. Call it last.
    pub fn add_system(&mut self) {
        let etc = Path::new("/etc");
        let is_wanted = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            IN_ETC_BY_PREFIX.iter().any(|start| name.starts_with(start))
        };
        SYSTEM.split_whitespace().for_each(|path| self.show(path.as_ref()));
        IN_ETC.split_whitespace().for_each(|name| self.show(&etc.join(name)));
        entries(etc).filter(is_wanted).for_each(|path| self.show(&path));
    }

    pub fn is_system(path: &Path) -> bool {
        SYSTEM.split_whitespace().any(|system| path.starts_with(system))
    }

    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|private| path.starts_with(private))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.binds.iter().any(|bind| bind.writable && path.starts_with(&bind.source))
    }

    /// Adds one of the process's own folders, which lie in the data folder.
    pub fn own(&mut self, folder: &Path, writable: bool) {
        self.binds.push(Bind { source: folder.to_owned(), target: folder.to_owned(), writable });
    }

    /// Adds something that the operator gave.
    pub fn mount(&mut self, source: &Path, mount: &Mount) {
        let in_place = stays_in_place(mount).then(|| self.follow(mount.target.as_ref())).flatten();
        let target = in_place.unwrap_or_else(|| mount.target.clone().into());
        self.binds.retain(|earlier| earlier.target != target);
        self.binds.push(Bind { source: source.to_owned(), target, writable: !mount.read_only });
    }

    /// Makes a path readable, if it exists and is neither private nor in view already.
    pub fn show(&mut self, path: &Path) {
        let Some(found) = self.follow(path) else { return };
        let is_covered = |bind: &Bind| {
            bind.target == found || bind.source == bind.target && found.starts_with(&bind.target)
        };
        if !self.is_private(&found) && !self.binds.iter().any(is_covered) {
            self.binds.push(Bind { source: found.clone(), target: found, writable: false });
        }
    }

    /// The private paths inside a bind, relative to it.
    pub fn private_in<'a>(&'a self, bind: &'a Bind) -> impl Iterator<Item = &'a Path> {
        let inside = self.private.iter().filter_map(|path| path.strip_prefix(&bind.source).ok());
        inside.filter(|rest| !rest.as_os_str().is_empty())
    }

    /// Resolves a path as the kernel would, and keeps the links that it meets.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        path.metadata().ok()?;
        let mut links = Vec::new();
        let found = resolve(PathBuf::from("/"), path, &mut links)?;
        // The process itself may have left such a link.
        (!links.iter().any(|(place, _)| self.is_writable(place))).then_some(())?;
        links.retain(|link| !self.links.contains(link) && !self.is_private(&link.0));
        self.links.extend(links);
        Some(found)
    }
}

/// Says whether a mount appears where it is anyway, so that it needs no mount namespace.
pub fn stays_in_place(mount: &Mount) -> bool {
    Path::new(&mount.target).canonicalize().is_ok_and(|found| found == Path::new(&mount.source))
}

fn resolve(mut at: PathBuf, path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            part => {
                at.push(part);
                if let Ok(target) = at.read_link() {
                    (links.len() < MAX_LINKS).then_some(())?;
                    links.push((at.clone(), target.clone()));
                    at = resolve(at.parent()?.to_owned(), &target, links)?;
                }
            }
        }
    }
    Some(at)
}
