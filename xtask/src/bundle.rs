//! Keeps the built default plugins in step with their sources.
//!
//! Compilers differ in their output, so each file ends in a custom section that holds a digest
//! of its sources, and that is what gets compared.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use crate::{cargo, output_of, wasm};

const FOLDER: &str = "host/bundled";
const STAMP_SECTION: &[u8] = b"mcpbay-sources";

pub fn refresh(only: &[String], check: bool) -> Result<()> {
    let names = wasm::plugins_in("plugins")?;
    for name in only {
        ensure!(names.contains(name), "no plugin is called `{name}`; there are {names:?}");
    }
    for entry in fs::read_dir(FOLDER)? {
        let path = entry?.path();
        let has_sources = names.iter().any(|name| path.file_stem() == Some(name.as_ref()));
        ensure!(has_sources, "{} has no crate under plugins/; delete it", path.display());
    }
    let mut stale = Vec::new();
    for name in names.iter().filter(|name| only.is_empty() || only.contains(name)) {
        let path = Path::new(FOLDER).join(format!("{name}.wasm"));
        let stamp = stamp(name)?;
        if fs::read(&path).is_ok_and(|built| built.ends_with(&stamp)) {
            continue;
        }
        if check {
            stale.push(name);
        } else {
            fs::write(&path, [wasm::build(name)?, stamp].concat())?;
            println!("built {} ({} KB)", path.display(), fs::metadata(&path)?.len() / 1000);
        }
    }
    ensure!(stale.is_empty(), "{stale:?} in {FOLDER} are stale; run `cargo xtask plugins`");
    Ok(())
}

/// Returns the custom section that names the sources of a plugin as they are now.
fn stamp(name: &str) -> Result<Vec<u8>> {
    let tree = output_of(cargo().args(["tree", "--package", name, "--edges=normal"]).args([
        "--target=wasm32-unknown-unknown",
        "--prefix=none",
        "--no-dedupe",
    ]))?;
    let mut digest = Sha256::new();
    digest_folder(Path::new("wit"), &mut digest)?;
    for package in tree.lines().collect::<BTreeSet<_>>() {
        let (name_and_version, note) = package.split_once(" (").unwrap_or((package, ""));
        digest.update(name_and_version);
        let folder = Path::new(note.strip_suffix(')').unwrap_or(note));
        if folder.is_absolute() {
            digest.update(fs::read(folder.join("Cargo.toml"))?);
            digest_folder(&folder.join("src"), &mut digest)?;
        }
    }
    let content = [&[STAMP_SECTION.len() as u8], STAMP_SECTION, &digest.finalize()].concat();
    Ok([&[0, content.len() as u8], &content[..]].concat())
}

fn digest_folder(folder: &Path, digest: &mut Sha256) -> Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        digest.update(entry.file_name().as_encoded_bytes());
        if entry.path().is_dir() {
            digest_folder(&entry.path(), digest)?;
        } else {
            digest.update(fs::read(entry.path())?);
        }
    }
    Ok(())
}
