//! Starts one server's container.

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use tokio::io::AsyncRead;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::network::Network;
use super::relay::Relay;
use super::streams::Input;
use super::user::User;
use super::watch::Watch;
use super::{command, container, files, pull, streams, volumes};
use crate::runtime::{Access, Exit, Install, Job, Running, safe_name};
use crate::server_log::ServerLog;

/// The engine's 64 MiB are too few for a browser. What is used counts as memory.
const BROWSER_SHARED_MEMORY: i64 = 1 << 30;

pub async fn start(
    engine: &Engine,
    job: Job<'_>,
    install: &Install,
    team: &str,
    private: &[PathBuf],
) -> Result<Running> {
    let image_id = install.image.as_deref().context("it has no image; install it again")?;
    let (image, (network, _)) =
        tokio::try_join!(pull::find(engine, image_id), Network::for_server(engine, job))?;
    let image = image.with_context(|| {
        format!(
            "its image is gone from the Docker engine; run `mcpbay server upgrade {}`",
            job.server
        )
    })?;
    let image = image.config.unwrap_or_default();
    let user = User::choose(engine, job, install, image.user.as_deref().unwrap_or_default());

    let hold = engine.janitor.hold()?;
    let mut body = container::hardened(engine, &hold, image_id, install.limits);
    body.user = Some(user.to_string());
    command::set(job, install, &image, &mut body)?;
    let config = body.host_config.get_or_insert_default();
    config.shm_size = install.defaults.headed.then_some(BROWSER_SHARED_MEMORY);
    config.mounts = Some(volumes::prepare(engine, job, install, team, &user).await?);
    let views = files::mount(engine, install, &user, private, config)?;
    let relay = match job.settings().port {
        Some(port) => Some(Relay::start(engine, job, &hold, &network, port.get()).await?),
        None => None,
    };
    match &relay {
        Some(relay) => config.network_mode = Some(format!("container:{}", relay.container)),
        None => network.join(job, config),
    }

    let name = format!("mcpbay-{}.{}.{}", safe_name(job.server), safe_name(team), hold.id);
    let log_start = job.log.position();
    let (container, attached) = container::run(engine, Some(name), body).await?;
    drop(views);

    let (stdout, streams) = streams::split(attached.output, job.log.clone());
    let stdin = Input::new(attached.input);
    let access = match &relay {
        None => Access::Stdio { stdin: Box::new(stdin), stdout: Box::new(stdout) },
        Some(relay) => {
            tokio::spawn(log_output(stdin, stdout, job.log.clone()));
            relay.access(engine, job)?
        }
    };
    let (keep_alive, dropped) = oneshot::channel();
    let (api, log) = (engine.api.clone(), job.log.clone());
    let watch = Watch { api, container, limits: install.limits, log, log_start };
    let ended = tokio::spawn(async move {
        let exit = watch.until_end(streams, dropped).await;
        drop(relay);
        hold.clear_containers().await;
        exit
    });
    let exit = ended.map(|exit| exit.unwrap_or_else(|_| Exit("was stopped".into()))).boxed();
    Ok(Running { access, keep_alive, exit })
}

/// For a server on a port. Its input stays open, since some take the end of it for a signal.
async fn log_output(_stdin: Input, stdout: impl AsyncRead + Unpin, log: ServerLog) {
    log.copy_from(stdout).await;
}
