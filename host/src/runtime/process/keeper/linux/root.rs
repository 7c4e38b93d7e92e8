//! Builds a root file system that holds a view and nothing else.
//!
//! Every source is opened first and the old root is dropped before anything is attached. So a
//! link that a server has left in one of its folders can lead nowhere but into the new root.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::{Order, checked, masks};

pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// Root may write to these without any capability.
const KERNEL_CONTROLS: [&str; 7] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"];
pub const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub enum Item {
    /// A detached copy of a file or folder.
    Tree(OwnedFd),
    Link(PathBuf),
    /// An empty folder, which becomes read-only once all that is below it is in place.
    Mask,
}

pub fn build(order: &Order) -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).context("mounts are denied")?;
    let items = gather(order)?;
    switch_root(order).context("cannot make its root folder")?;

    // Paths are ordered part by part, so each comes before those inside it.
    for (place, item) in &items {
        attach(place, item)
            .with_context(|| format!("cannot show it {place:?}; check its `mounts`"))?;
    }
    let _ = fs::create_dir_all(&order.cwd);
    let masks =
        items.iter().filter(|(_, item)| matches!(item, Item::Mask)).map(|(place, _)| &**place);
    // A write to a place that will be gone must fail, and not seem to succeed.
    for place in masks.chain([Path::new("/")]) {
        mount::mount_remount(place, PLAIN | MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    Ok(())
}

fn gather(order: &Order) -> Result<BTreeMap<PathBuf, Item>> {
    let view = &order.view;
    let mut items = BTreeMap::new();
    let links = DEVICE_LINKS.iter().map(|(place, target)| (place.into(), target.into()));
    for (place, target) in links.chain(view.links.iter().cloned()) {
        items.insert(place, Item::Link(target));
    }
    for device in DEVICES {
        items.insert(device.into(), Item::Tree(copy(device.as_ref(), libc::MOUNT_ATTR_RDONLY)?));
    }
    for bind in &view.binds {
        items.insert(
            bind.target.clone(),
            Item::Tree(copy(&bind.source, attributes(bind.writable))?),
        );
    }
    for bind in &view.binds {
        view.private_in(bind).try_for_each(|rest| masks::add(view, bind, rest, &mut items))?;
    }
    // Folders that only lead to a mount point must not take writes, in the scratch space either.
    if let Some(scratch) = view.binds.iter().find(|bind| bind.source == order.scratch) {
        let first_step = |place: &PathBuf| {
            Some(scratch.target.join(place.strip_prefix(&scratch.target).ok()?.iter().next()?))
        };
        for place in Vec::from_iter(items.keys().filter_map(first_step)) {
            items.entry(place).or_insert(Item::Mask);
        }
    }
    Ok(items)
}

pub fn attributes(writable: bool) -> u64 {
    libc::MOUNT_ATTR_NODEV | if writable { 0 } else { libc::MOUNT_ATTR_RDONLY }
}

pub fn copy(source: &Path, attributes: u64) -> Result<OwnedFd> {
    let copy = || -> io::Result<OwnedFd> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_EMPTY_PATH;
        let tree = mount::open_tree(open_without_links(source)?, "", flags)?;
        let change = libc::mount_attr {
            attr_set: attributes | libc::MOUNT_ATTR_NOSUID,
            attr_clr: 0,
            propagation: 0,
            userns_fd: 0,
        };
        let (flags, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&change));
        // SAFETY: the pointers are to a C string and to a structure of the size given.
        checked(unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                tree.as_raw_fd(),
                c"".as_ptr(),
                flags,
                &change,
                size,
            )
        })?;
        Ok(tree)
    };
    copy().with_context(|| cannot_give(source))
}

/// A source had no link in it when it was checked, so one that has now was tampered with.
pub fn open_without_links(source: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, source, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn cannot_give(source: &Path) -> String {
    format!(
        "cannot give it {source:?}; check that the path is still there and has not become a link"
    )
}

fn switch_root(order: &Order) -> io::Result<()> {
    mount::mount("root", &order.scratch, "tmpfs", PLAIN, c"mode=755")?;
    std::env::set_current_dir(&order.scratch)?;
    for folder in ["proc", "dev", "dev/shm", "dev/pts"] {
        fs::create_dir(folder)?;
    }
    mount::mount("proc", "proc", "proc", PLAIN | MountFlags::NOEXEC, None)?;
    for name in KERNEL_CONTROLS {
        let place = Path::new("proc").join(name);
        if place.exists() {
            mount::mount_bind(&place, &place)?;
            mount::mount_remount(
                &place,
                PLAIN | MountFlags::NOEXEC | MountFlags::BIND | MountFlags::RDONLY,
                "",
            )?;
        }
    }
    let size = CString::new(format!("size={}", order.limits.memory.unwrap_or(1 << 30)))?;
    mount::mount("shm", "dev/shm", "tmpfs", PLAIN, &*size)?;
    mount::mount("pts", "dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=666")?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

fn attach(place: &Path, item: &Item) -> io::Result<()> {
    let exists = place.symlink_metadata().is_ok();
    if let Some(parent) = place.parent().filter(|_| !exists) {
        fs::create_dir_all(parent)?;
    }
    match item {
        Item::Link(_) if exists => Ok(()),
        Item::Link(target) => symlink(target, place),
        Item::Mask if exists => Ok(mount::mount("mask", place, "tmpfs", PLAIN, c"mode=755")?),
        Item::Mask => {
            fs::create_dir(place)?;
            attach(place, item)
        }
        Item::Tree(tree) => {
            match FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode) {
                _ if exists => {}
                FileType::Directory => fs::create_dir(place)?,
                _ => drop(File::create_new(place)?),
            }
            Ok(mount::move_mount(tree, "", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
        }
    }
}
