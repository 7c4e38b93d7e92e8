//! Keeps an install, and so its versions, when the data folder has been moved or restored.
//!
//! An install knows its own path from its links and from text such as a script's first line.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::entries;

/// A script's first line has room for no longer path.
const MAX_PATH_BYTES: usize = 180;
/// What is larger is no script and no setting.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Makes the install in `folder`, which was made at `old`, fit its place. It may be repeated.
pub fn relocate(folder: &Path, old: &str) -> io::Result<()> {
    let is_plain = |path: &&str| {
        path.len() <= MAX_PATH_BYTES
            && path.chars().all(|it| it.is_alphanumeric() || "/._-+@".contains(it))
    };
    // An installer would have put any other path in quotes.
    let new = folder.to_str().filter(is_plain);
    let new =
        new.ok_or_else(|| io::Error::other("its new path is long, or has spaces or signs"))?;
    rewrite(folder, &|text| {
        let text = if new.contains(old) { text.replace(new, old) } else { text.to_owned() };
        text.replace(old, new)
    })
}

/// Gives a path within the install in `folder` the start that the install has now.
pub fn follow(path: &mut String, folder: &Path) {
    let mut last = folder.iter().rev().map(|part| part.to_string_lossy());
    let (id, server) = (last.next().unwrap_or_default(), last.next().unwrap_or_default());
    if let Some((_, inner)) = path.split_once(&format!("/{server}/{id}")) {
        *path = format!("{}{inner}", folder.display());
    }
}

/// It follows no link, and each file changes wholly or not at all.
fn rewrite(folder: &Path, change: &dyn Fn(&str) -> String) -> io::Result<()> {
    for path in Vec::from_iter(entries(folder)) {
        let found = path.symlink_metadata()?;
        if found.is_dir() {
            rewrite(&path, change)?;
        } else if found.is_symlink() {
            let target = fs::read_link(&path)?.to_string_lossy().into_owned();
            let changed = change(&target);
            if changed != target {
                let link = |at: &Path| std::os::unix::fs::symlink(&changed, at);
                tempfile::Builder::new().make_in(folder, link)?.persist(&path)?;
            }
        } else if found.is_file()
            && found.len() <= MAX_TEXT_BYTES
            && let Ok(text) = String::from_utf8(fs::read(&path)?)
            && let changed = change(&text)
            && changed != text
            && !text.contains('\0')
        {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(changed.as_bytes())?;
            draft.as_file().set_permissions(found.permissions())?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
        }
    }
    Ok(())
}
