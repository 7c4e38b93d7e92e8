//! The volumes of one server and team.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};
use bollard::Docker;
use bollard::models::{Mount, MountType, MountVolumeOptions, Volume, VolumeCreateRequest};
use bollard::query_parameters::{
    ListVolumesOptions, RemoveVolumeOptions, UploadToContainerOptions,
};

use super::engine::{Answer, Engine};
use super::janitor::{labelled, until_gone};
use super::names::{Names, OWNER_LABEL, SERVER_LABEL, TEAM_LABEL, write_record};
use super::user::User;
use super::{container, context, pull};
use crate::runtime::{Install, Job, Limits};

pub const HOME: &str = "/mcpbay/home";

/// Returns the mounts of the team's home and of the server's named volumes, each ready to write.
pub async fn prepare(
    engine: &Engine,
    job: Job<'_>,
    install: &Install,
    team: &str,
    user: &User,
) -> Result<Vec<Mount>> {
    let named = install.paths.iter().filter(|mount| mount.is_volume());
    let named = named.map(|mount| (Some(&*mount.source), &*mount.target, mount.read_only));
    let home =
        install.paths.iter().all(|mount| mount.target != HOME).then_some((None, HOME, false));
    let mut mounts = Vec::new();
    for (name, target, read_only) in home.into_iter().chain(named) {
        let name = engine.names.volume(job.server, team, name);
        let record = engine.names.volumes(job.server).join(&name);
        let last_user = async || {
            let exists = exists(engine, &name).await?;
            anyhow::Ok(fs::read_to_string(&record).ok().filter(|_| exists))
        };
        if last_user().await? != Some(user.to_string()) {
            static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
            let _turn = ONE_AT_A_TIME.lock().await;
            match last_user().await? {
                Some(last) if last == user.to_string() => {}
                Some(_) => hand_over(engine, job, user, &name).await?,
                None => {
                    fs::remove_file(&record).ok();
                    create(&engine.api, &engine.names, job.server, team, &name).await?;
                    open_to(engine, install, user, &name, target).await?;
                }
            }
            write_record(&record, &user.to_string())?;
        }
        mounts.push(Mount { read_only: Some(read_only), ..mount(&name, target, false) });
    }
    Ok(mounts)
}

/// Deletes the server's volumes, for one team or for all.
pub async fn delete(engine: &Engine, server: &str, team: Option<&str>) -> Result<()> {
    let labels = [(SERVER_LABEL, server)].into_iter().chain(team.map(|team| (TEAM_LABEL, team)));
    let records = engine.names.volumes(server);
    for volume in list(&engine.api, &engine.names, &Vec::from_iter(labels)).await? {
        let remove = || engine.api.remove_volume(&volume.name, None::<RemoveVolumeOptions>);
        until_gone(remove).await.or_say(&format!("cannot delete its volume {}", volume.name))?;
        fs::remove_file(records.join(volume.name)).ok();
    }
    if team.is_none() && records.exists() {
        fs::remove_dir_all(&records).with_context(|| format!("cannot delete {records:?}"))?;
    }
    Ok(())
}

/// The data folder's volumes that have these labels.
pub async fn list(api: &Docker, names: &Names, labels: &[(&str, &str)]) -> Result<Vec<Volume>> {
    let filters = Some(labelled(&[&[(OWNER_LABEL, &*names.owner)], labels].concat()));
    let found = api.list_volumes(Some(ListVolumesOptions { filters })).await;
    Ok(found.or_say("cannot list its volumes")?.volumes.unwrap_or_default())
}

pub async fn exists(engine: &Engine, name: &str) -> Result<bool> {
    Ok(engine
        .api
        .inspect_volume(name)
        .await
        .if_found()
        .or_say("cannot look up a volume")?
        .is_some())
}

pub async fn create(
    api: &Docker,
    names: &Names,
    server: &str,
    team: &str,
    name: &str,
) -> Result<()> {
    let labels = [(OWNER_LABEL, &*names.owner), (SERVER_LABEL, server), (TEAM_LABEL, team)];
    let request = VolumeCreateRequest {
        name: Some(name.to_owned()),
        labels: Some(HashMap::from(labels.map(|(name, value)| (name.into(), value.into())))),
        ..Default::default()
    };
    api.create_volume(request).await.or_say("cannot create its volume").map(drop)
}

/// A new volume is root's. The engine has no call to change that, and the image may have no
/// `chmod`, so a folder is unpacked over it in a container that never starts. That container also
/// has the volume at `target`, to have it filled with what the image holds there.
async fn open_to(
    engine: &Engine,
    install: &Install,
    user: &User,
    name: &str,
    target: &str,
) -> Result<()> {
    const PARENT: &str = "/mcpbay/new";
    let hold = engine.janitor.hold()?;
    let image = install.image.as_deref().unwrap_or_default();
    let mut body = container::hardened(engine, &hold, image, Limits::default());
    body.entrypoint = Some(vec!["never-started".into()]);
    let config = body.host_config.get_or_insert_default();
    config.readonly_rootfs = Some(false);
    config.mounts =
        Some(vec![mount(name, target, true), mount(name, &format!("{PARENT}/volume"), false)]);
    let id = container::create(engine, None, body).await?;

    // Only this server mounts it, and the id of a user that has a name is not known here.
    let mut folder = context::header(tar::EntryType::Directory, 0o777, 0);
    let (uid, gid) = user.ids().unwrap_or_default();
    folder.set_uid(uid.into());
    folder.set_gid(gid.into());
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut folder, "volume/", std::io::empty())?;
    let archive = bollard::body_full(archive.into_inner()?.into());
    let options = UploadToContainerOptions { path: PARENT.into(), ..Default::default() };
    let unpacked = engine.api.upload_to_container(&id, Some(options), archive).await;
    hold.clear_containers().await;
    unpacked.or_say("cannot make its volume writable")
}

/// After an edit has changed the server's user, its files are still the last one's.
async fn hand_over(engine: &Engine, job: Job<'_>, user: &User, name: &str) -> Result<()> {
    pull::if_missing(engine, container::TOOLBOX, job.log).await?;
    let hold = engine.janitor.hold()?;
    let mut body = container::hardened(engine, &hold, container::TOOLBOX, Limits::default());
    let change = match user.ids() {
        Some((uid, gid)) => ["chown".into(), format!("{uid}:{gid}")],
        None => ["chmod".into(), "a+rwX".into()],
    };
    body.entrypoint = Some([change, ["--recursive".into(), "/volume".into()]].concat());
    body.user = Some("0:0".into());
    let config = body.host_config.get_or_insert_default();
    config.cap_add = Some(["CHOWN", "DAC_READ_SEARCH", "FOWNER"].map(String::from).into());
    config.mounts = Some(vec![mount(name, "/volume", false)]);
    let changed = container::output(engine, hold, body, job.log).await;
    changed.map(drop).with_context(|| format!("cannot hand its volume to the user {user}"))
}

pub fn mount(name: &str, target: &str, fill_from_image: bool) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(name.to_owned()),
        target: Some(target.to_owned()),
        volume_options: Some(MountVolumeOptions {
            no_copy: Some(!fill_from_image),
            ..Default::default()
        }),
        ..Default::default()
    }
}
