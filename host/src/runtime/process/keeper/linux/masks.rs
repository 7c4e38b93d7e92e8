//! Keeps the host's own folders and files out of a server's root when a bind holds them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::mount::{self, MountFlags};

use super::root::{DEVICES, Item, PLAIN, attributes, copy};
use crate::runtime::process::entries;
use crate::runtime::process::view::{Bind, View};

/// Each entry that is shown by itself takes a descriptor until the root is built.
const MAX_ENTRIES: usize = 400;

/// The places of the private files in a view.
///
/// Editors save by renaming, and the kernel then drops the mount that covered the old file.
pub struct Files(Vec<PathBuf>);

/// Covers the private path that lies at `rest` inside `bind`.
pub fn add(
    view: &View,
    bind: &Bind,
    rest: &Path,
    items: &mut BTreeMap<PathBuf, Item>,
) -> Result<()> {
    let Ok(found) = bind.source.join(rest).metadata() else { return Ok(()) };
    let mut folders = rest.ancestors().skip(1).filter(|above| {
        let place = bind.target.join(above);
        let around = view.binds.iter().filter(|any| place.starts_with(&any.target));
        let nearest = around.max_by_key(|any| any.target.as_os_str().len());
        nearest.is_some_and(|nearest| nearest.target == bind.target)
            && !view.is_private(&bind.source.join(above))
    });
    if bind.writable {
        // A mount point cannot be renamed. Without these, a server could move the path from under
        // its mask, and read it at its next start.
        for above in folders {
            let pin = Item::Tree(copy(&bind.source.join(above), attributes(true))?);
            items.entry(bind.target.join(above)).or_insert(pin);
        }
    } else if let Some(folder) =
        folders.next().filter(|&own| found.is_file() && Some(own) == rest.parent())
    {
        show_entry_by_entry(view, &bind.source.join(folder), &bind.target.join(folder), items)?;
    }
    let cover = match found.is_dir() {
        true => Item::Mask,
        false => Item::Tree(copy(DEVICES[0].as_ref(), attributes(false))?),
    };
    items.entry(bind.target.join(rest)).or_insert(cover);
    Ok(())
}

/// Replaces a read-only folder with its present entries, so that no later file appears in it.
fn show_entry_by_entry(
    view: &View,
    folder: &Path,
    place: &Path,
    items: &mut BTreeMap<PathBuf, Item>,
) -> Result<()> {
    let all: Vec<_> = entries(folder).filter(|entry| !view.is_private(entry)).collect();
    if all.len() <= MAX_ENTRIES {
        items.insert(place.to_owned(), Item::Mask);
        for entry in all {
            let shown = entry.read_link().map(Item::Link);
            // An entry that is gone by now is left out.
            if let Ok(item) = shown.or_else(|_| copy(&entry, attributes(false)).map(Item::Tree)) {
                items.entry(place.join(entry.strip_prefix(folder)?)).or_insert(item);
            }
        }
    }
    Ok(())
}

impl Files {
    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// Call it in the old root.
    pub fn of(view: &View) -> Self {
        let in_bind = |bind| {
            let files = view.private_in(bind).filter(|rest| bind.source.join(rest).is_file());
            files.map(|rest| bind.target.join(rest))
        };
        Self(view.binds.iter().flat_map(in_bind).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Call it in the new root.
    pub fn cover_again(&self) {
        let is_bare =
            |place: &&PathBuf| place.symlink_metadata().is_ok_and(|found| found.is_file());
        for place in self.0.iter().filter(is_bare) {
            let closed = PLAIN | MountFlags::BIND | MountFlags::RDONLY;
            let _ = mount::mount_bind(DEVICES[0], place)
                .and_then(|()| mount::mount_remount(place, closed, ""));
        }
    }
}
