//! Folders and files that only this user can read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::text::random_token;

const STICKY: u32 = 0o1000;

/// Creates `folder` if need be, and gives it mode 0700.
pub fn make_private_folder(folder: &Path) -> Result<()> {
    let make = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mode = fs::metadata(folder)?.permissions().mode();
        ensure!(mode & STICKY == 0, "all users share it; name a folder inside it");
        if mode & 0o077 != 0 {
            fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        }
        Ok(())
    };
    make().with_context(|| format!("cannot make {folder:?} a private folder"))
}

/// Replaces `path` with a file of mode 0600: durably, and wholly or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    place(path, bytes, |draft| draft.persist(path))
        .with_context(|| format!("cannot write {path:?}"))
}

/// Reads the key in `path`, which is generated first if there is none. Processes that race to do
/// so all get the same key.
pub fn read_or_generate_key(path: &Path) -> Result<String> {
    if !path.exists() {
        let line = random_token() + "\n";
        match place(path, line.as_bytes(), |draft| draft.persist_noclobber(path)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            placed => placed.with_context(|| format!("cannot write {path:?}"))?,
        }
    }
    read_key(path)
}

pub fn read_key(path: &Path) -> Result<String> {
    let key = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
    ensure!(!key.trim().is_empty(), "{path:?} is empty; put the key back");
    Ok(key.trim().to_owned())
}

fn place(
    path: &Path,
    bytes: &[u8],
    rename: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    rename(draft)?;
    File::open(folder)?.sync_all()
}
