//! One version of one server, with all its processes or connections.

use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::instance::Instance;
use super::memory::Recollection;
use super::pool::{Owner, Pool};
use super::{Memory, Route};
use crate::definition::{Protocol, Settings, Sharing};
use crate::policy::Pins;
use crate::protocol::{Era, List};
use crate::server_log::ServerLog;
use crate::upstream::{Failure, Phase, Plan, Provider, Tenant};

pub struct ServerSpec {
    pub name: String,
    /// With the launch recipe's defaults filled in.
    pub settings: Settings,
    pub log: ServerLog,
    pub provider: Arc<dyn Provider>,
    /// Whether the server runs elsewhere.
    pub is_remote: bool,
    pub max_message_bytes: usize,
    pub memory: Option<Arc<dyn Memory>>,
}

pub struct Server {
    pub(super) spec: ServerSpec,
    pub(super) recollection: Recollection,
    pub(super) pool: Mutex<Pool>,
    /// Absent while this version is only being tried.
    route: OnceLock<Weak<Route>>,
    pins: OnceLock<Arc<Pins>>,
}

#[derive(Debug, Clone)]
pub enum Status {
    Sleeping,
    Starting,
    Running,
    Restarting(Failure),
    NeedsAuthorization(Failure),
    Failed(Failure),
}

impl Server {
    /// Starts nothing yet.
    pub fn new(spec: ServerSpec) -> Arc<Self> {
        let recollection = Recollection::new(spec.memory.clone());
        if spec.settings.protocol == Some(Protocol::Legacy) {
            recollection.dialect.lock().era = Some(Era::Legacy);
        }
        Arc::new(Self {
            spec,
            recollection,
            pool: Mutex::default(),
            route: OnceLock::new(),
            pins: OnceLock::new(),
        })
    }

    /// Has `pins` review every list of tools. It must come before the server's first start.
    pub fn pin_with(&self, pins: Arc<Pins>) {
        self.pins.get_or_init(|| pins);
    }

    pub fn pins(&self) -> Option<&Arc<Pins>> {
        self.pins.get()
    }

    /// Tells the clients of every endpoint to list the tools again.
    pub fn announce_tools(&self) {
        self.instances().iter().for_each(|instance| instance.audience.announce(List::Tools));
        self.route().inspect(|route| route.news.tell_all(route.description(), Some(List::Tools)));
    }

    pub(super) fn serve_at(&self, route: &Arc<Route>) {
        if self.route.set(Arc::downgrade(route)).is_ok() && route.news.is_wanted() {
            self.begin_watching();
        }
    }

    pub(super) fn route(&self) -> Option<Arc<Route>> {
        self.route.get()?.upgrade()
    }

    pub(super) fn is_watched(&self) -> bool {
        self.pins().is_some() || self.route().is_some_and(|route| route.news.is_wanted())
    }

    pub(super) fn begin_watching(&self) {
        self.instances().iter().for_each(Instance::begin_watching);
    }

    pub(super) fn offers(&self, list: List) -> bool {
        let mut handshakes = self.instances().into_iter().filter_map(|it| it.known_handshake());
        handshakes.any(|handshake| handshake.offers(list.capability()))
    }

    /// Says whether the handshake and the lists are known from an earlier run of the host.
    pub fn is_remembered(&self) -> bool {
        self.recollection.read(|known| !known.facts.is_empty())
    }

    /// Starts or reaches the server, greets it, and learns its lists.
    pub async fn verify(self: &Arc<Self>) -> Result<(), Failure> {
        let settings = &self.spec.settings;
        let instance = self.team_instance(settings.first_team())?;
        let ready = instance.upstream.ready().await?;
        instance.know_lists(&ready).await?;
        if ready.handshake.era == Era::Modern
            && self.spec.memory.is_some()
            && !self.recollection.dialect.lock().refuses_legacy
        {
            self.learn_legacy_era(&instance.team).await;
        }
        // Under these modes no client will use the team's process.
        if !self.spec.is_remote && matches!(settings.sharing, Some(Sharing::Key | Sharing::Session))
        {
            instance.upstream.put_to_sleep();
        }
        Ok(())
    }

    pub fn status(&self) -> Status {
        let ranked = self.instances().into_iter().map(|instance| {
            let status = match instance.upstream.phase() {
                Phase::Asleep | Phase::Stopped => Status::Sleeping,
                Phase::Starting => Status::Starting,
                Phase::Running(ready) => {
                    ready.connection.trouble().map_or(Status::Running, Status::after)
                }
                Phase::Restarting(failure) => Status::Restarting(failure),
                Phase::Failed(failure, _) => Status::after(failure),
            };
            // One client's own process does not speak for the server while others work.
            let is_shared = instance.owner() == Owner::Team && instance.plan == Plan::Newest;
            let rank = match status {
                Status::Sleeping => 0,
                Status::Starting => 2,
                Status::Running => 3,
                _ if is_shared => 4,
                _ => 1,
            };
            (rank, status)
        });
        ranked.max_by_key(|(rank, _)| *rank).map_or(Status::Sleeping, |(_, status)| status)
    }

    /// How many tools the server had when it was last asked.
    pub fn tool_count(&self) -> Option<usize> {
        let running = self.instances().iter().filter_map(|instance| instance.tool_count()).max();
        running.or_else(|| {
            self.recollection.read(|known| {
                known.facts.values().flat_map(|all| all.values()).find_map(|facts| facts.tool_count)
            })
        })
    }

    /// Lets failed processes and connections start again, for instance after a login.
    pub fn forgive(&self) {
        self.instances().iter().for_each(|instance| instance.upstream.forgive());
    }

    /// Ends one tenant's connections, after a change of its login, and leaves the others' alone.
    pub fn reconnect(&self, tenant: &Tenant) {
        let instances = self.instances().into_iter().filter(|it| it.upstream.tenant() == tenant);
        instances.for_each(|instance| instance.start_afresh());
    }

    /// Ends the processes that nothing relies on, without waiting for their idle time.
    pub fn sleep(&self) {
        self.instances().iter().for_each(|instance| instance.upstream.sleep_if_unused());
    }

    /// Ends the server for good. Calls in flight get ten seconds; then nothing of it is left.
    pub async fn stop(&self) {
        let instances = self.pool.lock().stop();
        join_all(instances.iter().map(|instance| instance.retire())).await;
    }

    pub(super) fn instances(&self) -> Vec<Arc<Instance>> {
        self.pool.lock().instances()
    }
}

impl Status {
    fn after(failure: Failure) -> Self {
        match failure {
            Failure::NeedsAuthorization(_) => Self::NeedsAuthorization(failure),
            _ => Self::Failed(failure),
        }
    }
}
