//! Opens the database and the snapshot, and mends either one from the other.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::snapshot::{self, Snapshot};
use super::{Contents, Database, Sealer, TooNew, check_format, unseal};

const DATABASE: &str = "db";

pub fn open(folder: &Path) -> Result<(Database, Contents)> {
    let (database_path, snapshot_path) = (folder.join(DATABASE), folder.join(snapshot::FILE_NAME));
    if !database_path.exists() && !snapshot_path.exists() {
        Snapshot::write(folder, &Contents::default())?;
    }
    let mut saved = match Snapshot::read(folder) {
        Err(error) if error.is::<TooNew>() => return Err(error),
        saved => saved,
    };
    let is_first_start = saved.as_ref().is_ok_and(|saved| saved.revision == 0);
    let live = read_database(&database_path);
    // Damage within a record leaves the file readable, and shows only when the record is opened.
    if let (Ok((_, live)), Ok(copy)) = (&live, &saved)
        && live.revision == copy.revision
        && live != copy
        && !opens(folder, copy)
        && opens(folder, live)
    {
        saved = Err(anyhow!("a record in it is damaged"));
    }
    let (database, contents) = match (live, saved) {
        (Ok((database, live)), Ok(saved)) if live == saved || live.revision > saved.revision => {
            (database, live)
        }
        (live, Ok(saved)) => {
            let problem = live.err().map_or("it lacks changes".into(), |error| error.to_string());
            if !is_first_start {
                tracing::warn!("the database is rebuilt from its snapshot: {problem}");
            }
            (rebuild(folder, &saved)?, saved)
        }
        (Ok(live), Err(error)) => {
            tracing::warn!("the snapshot is written anew from the database: {error:#}");
            if snapshot_path.exists() {
                fs::rename(&snapshot_path, snapshot_path.with_extension("damaged"))?;
            }
            live
        }
        (Err(database_error), Err(snapshot_error)) => bail!(
            "neither {database_path:?} ({database_error:#}) nor {snapshot_path:?} \
             ({snapshot_error:#}) can be read; restore either from a backup, or move both away to \
             start with no servers"
        ),
    };
    for format in contents.records.values().filter_map(|record| record.first()) {
        check_format((*format).into())?;
    }
    Ok((database, contents))
}

fn opens(folder: &Path, contents: &Contents) -> bool {
    let sealer = Sealer::existing(folder);
    sealer.is_ok_and(|it| {
        contents.records.iter().all(|(key, record)| unseal(&it, key, record).is_ok())
    })
}

fn read_database(path: &Path) -> Result<(Database, Contents)> {
    anyhow::ensure!(path.exists(), "it is missing");
    let database = Database::open(path)?;
    let contents = database.contents()?;
    Ok((database, contents))
}

pub fn rebuild(folder: &Path, contents: &Contents) -> Result<Database> {
    let path = &folder.join(DATABASE);
    if path.exists() {
        fs::remove_dir_all(path).with_context(|| format!("cannot replace {path:?}"))?;
    }
    let database = Database::open(path).with_context(|| format!("cannot create {path:?}"))?;
    let changes = contents.records.iter().map(|(key, record)| (key.clone(), Some(record.clone())));
    database.apply(&changes.collect(), contents.revision)?;
    Ok(database)
}
