//! An install is an image with a tag of ours, which keeps it whatever becomes of its other names.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};
use bollard::models::{ContainerCreateBody, ImageInspect};
use bollard::query_parameters::{RemoveImageOptions, TagImageOptions};

use super::engine::{Answer, Engine};
use super::names::write_record;
use super::user::User;
use super::{anchor, build, container, pull};
use crate::plugin::launch::Build;
use crate::runtime::{Install, Job, Limits, Recipe};

/// Builds the image that a command's recipe describes.
pub async fn build(
    engine: &Engine,
    job: Job<'_>,
    recipe: &Recipe,
    install: &mut Install,
) -> Result<()> {
    let plan = recipe.containerize().await?;
    let record = engine.names.installs(job.server).join(&install.id);
    write_record(&record.join("Dockerfile"), &plan.dockerfile)?;
    let tag = engine.names.tag(job.server, &install.id);
    let (uid, gid) = User::usual_ids(engine);
    let ids = [("MCPBAY_UID", uid), ("MCPBAY_GID", gid)];
    let arguments = HashMap::from(ids.map(|(name, id)| (name.to_owned(), id.to_string())));
    build::build(engine, job, &plan.dockerfile, &plan.files, arguments, &tag).await?;

    install.image = pull::find(engine, &tag).await?.context("the build made no image")?.id;
    if recipe.package_words().is_some() {
        let output = inspect(engine, job, &tag, &plan).await?;
        recipe.locate(&plan.folder, &output, install).await?;
        install.locked = true;
    }
    keep(engine, job.server, install).await
}

/// Takes the engine's image of that name, or pulls it.
pub async fn fetch(engine: &Engine, job: Job<'_>, name: &str, install: &mut Install) -> Result<()> {
    write_record(&engine.names.installs(job.server).join(&install.id).join("image"), name)?;
    let repository = engine.names.repository(job.server);
    // To install again the very image that the server has is to ask for an upgrade.
    let may_be_stale = |local: &ImageInspect| {
        tags(local).any(|tag| tag.starts_with(&format!("{repository}:")))
            && local.repo_digests.iter().flatten().next().is_some()
    };
    let image = match pull::find(engine, name).await? {
        Some(local) if !may_be_stale(&local) => local,
        local => {
            let pulled = pull::pull(engine, name, job.log).await?;
            if local.is_none_or(|local| engine.names.pulled(id(&local)).exists()) {
                write_record(&engine.names.pulled(id(&pulled)), &pull::with_tag(name))?;
            }
            pulled
        }
    };
    let digest = image.repo_digests.iter().flatten().find_map(|name| name.split_once('@'));
    let version = digest.map_or(id(&image), |(_, digest)| digest);
    install.versions = vec![(name.to_owned(), version.to_owned())];
    (install.image, install.locked) = (image.id, true);
    keep(engine, job.server, install).await
}

/// Gives the install's image our tag and an anchor.
pub async fn keep(engine: &Engine, server: &str, install: &Install) -> Result<()> {
    let image = install.image.as_deref().context("it has no image; install it again")?;
    let repo = Some(engine.names.repository(server));
    let tag = TagImageOptions { repo, tag: Some(install.id.clone()) };
    engine.api.tag_image(image, Some(tag)).await.or_say("cannot tag its image")?;
    anchor::cast(engine, server, &install.id, image).await
}

/// Deletes an install's record and our tag, and with that a built image. A pulled image goes too
/// once nothing else names it; one that the engine had before is not ours to delete.
pub async fn remove(engine: &Engine, server: &str, install: &str) -> Result<()> {
    anchor::lift(engine, server, install).await?;
    let tag = engine.names.tag(server, install);
    if let Some(image) = pull::find(engine, &tag).await? {
        let untag = RemoveImageOptions { force: true, ..Default::default() };
        let untagged = engine.api.remove_image(&tag, Some(untag), None).await;
        untagged.if_found().or_say("cannot delete its image")?;

        let mark = engine.names.pulled(id(&image));
        let short = |name: &str| name.rsplit('/').next().map(str::to_owned);
        if let Ok(name) = fs::read_to_string(&mark)
            && tags(&image).all(|other| *other == tag || short(other) == short(&name))
        {
            // The engine refuses while someone else's container or image needs it.
            engine.api.remove_image(id(&image), None::<RemoveImageOptions>, None).await.ok();
            fs::remove_file(mark)?;
        }
    }
    let record = engine.names.installs(server).join(install);
    if record.exists() {
        fs::remove_dir_all(&record).with_context(|| format!("cannot delete {record:?}"))?;
    }
    Ok(())
}

/// Runs the recipe's `inspect` in the new image, without a network.
async fn inspect(engine: &Engine, job: Job<'_>, image: &str, plan: &Build) -> Result<String> {
    let hold = engine.janitor.hold()?;
    let body = ContainerCreateBody {
        entrypoint: Some(plan.inspect.clone()),
        working_dir: Some(plan.folder.clone()),
        ..container::hardened(engine, &hold, image, Limits::new(None, false))
    };
    container::output(engine, hold, body, job.log).await.context("cannot list what was installed")
}

fn id(image: &ImageInspect) -> &str {
    image.id.as_deref().unwrap_or_default()
}

fn tags(image: &ImageInspect) -> impl Iterator<Item = &String> {
    image.repo_tags.iter().flatten()
}
