//! The instances of one filter for one team at one server. No other traffic reaches their memory.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use crate::plugin::Plugin;
use crate::plugin::filter::{Call, Reply, Screening, Setup, Verdict};

/// An instance is busy only while the filter works, not while the server does.
const MAX_INSTANCES: usize = 8;
/// An instance's memory cannot shrink, so it is not kept after seeing more than this at once.
const LARGE_BYTES: usize = 4 << 20;

pub struct Pool {
    plugin: Arc<Plugin>,
    server: String,
    team: String,
    settings: String,
    max_message_bytes: usize,
    places: Semaphore,
    idle: Mutex<Vec<Screening>>,
}

impl Pool {
    pub fn new(
        plugin: Arc<Plugin>,
        server: &str,
        team: &str,
        settings: Map<String, Value>,
        max_message_bytes: usize,
    ) -> Self {
        Self {
            plugin,
            server: server.to_owned(),
            team: team.to_owned(),
            settings: Value::from(settings).to_string(),
            max_message_bytes,
            places: Semaphore::new(MAX_INSTANCES),
            idle: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.plugin.name()
    }

    /// An instance that fails, or whose call is cancelled, does not come back.
    pub async fn ask(&self, call: Call<'_>, reply: Option<Reply<'_>>) -> Result<Verdict, String> {
        let _place = self.places.acquire().await.expect("it is never closed");
        let idle = self.idle.lock().pop();
        let mut instance = match idle {
            Some(instance) => instance,
            None => Box::pin(self.open()).await?,
        };
        let bytes = call.arguments.len() + reply.as_ref().map_or(0, |reply| reply.body.len());
        let verdict = instance.ask(call, reply).await.map_err(|fault| fault.to_string())?;
        if bytes < LARGE_BYTES {
            self.idle.lock().push(instance);
        }
        Ok(verdict)
    }

    async fn open(&self) -> Result<Screening, String> {
        let setup = Setup { server: &self.server, team: &self.team, settings: &self.settings };
        let opened = Screening::open(&self.plugin, self.max_message_bytes, setup).await;
        let opened = opened.map_err(|fault| fault.to_string())?;
        opened.map_err(|why| format!("the filter `{}` cannot start: {why}", self.name()))
    }
}
