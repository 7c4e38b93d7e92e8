//! One prefix. Its sessions outlive the versions of the server behind it.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::client::Parking;
use super::instance::Bound;
use super::pool::Client;
use super::{Caller, Server};
use crate::definition::Settings;
use crate::protocol::RpcError;
use crate::upstream::Failure;

#[derive(Clone, Default)]
pub enum Availability {
    /// Calls wait.
    #[default]
    Preparing,
    Unavailable(Failure),
    Serving(Arc<Server>),
}

#[derive(Default)]
pub struct Route {
    described: RwLock<(String, Settings)>,
    availability: watch::Sender<Availability>,
    pub(super) parking: Parking,
}

impl Route {
    pub(super) fn describe(&self, name: &str, settings: &Settings) {
        let Settings { teams, sharing, .. } = settings.clone();
        *self.described.write() =
            (name.to_owned(), Settings { teams, sharing, ..Settings::default() });
    }

    pub(super) fn admits(&self, caller: &Caller) -> bool {
        self.described.read().1.admits(&caller.team)
    }

    /// Sessions move to a new server when they next call, or when the old one is stopped.
    pub fn set(&self, availability: Availability) {
        self.availability.send_replace(availability);
    }

    pub(super) fn close(&self) {
        self.set(Availability::Unavailable(Failure::Unavailable("it has been removed".to_owned())));
    }

    /// Finds the process or connection that serves `client`.
    pub(super) async fn bind(&self, client: &Client<'_>) -> Result<Bound, Failure> {
        loop {
            let server = self.server().await?;
            match server.bind(client).await {
                Err(_) if server.is_stopped() && !self.is_serving(&server) => {}
                bound => return bound,
            }
        }
    }

    async fn server(&self) -> Result<Arc<Server>, Failure> {
        let mut changes = None;
        loop {
            match &*self.availability.borrow() {
                Availability::Serving(server) => return Ok(server.clone()),
                Availability::Unavailable(failure) => return Err(failure.clone()),
                Availability::Preparing => {}
            }
            let changes = changes.get_or_insert_with(|| self.availability.subscribe());
            let _ = changes.wait_for(|now| !matches!(now, Availability::Preparing)).await;
        }
    }

    fn is_serving(&self, server: &Arc<Server>) -> bool {
        matches!(&*self.availability.borrow(), Availability::Serving(now) if Arc::ptr_eq(now, server))
    }

    /// What a client is told about a failure here.
    pub(super) fn explain(&self, failure: &Failure) -> RpcError {
        let (name, settings) = &*self.described.read();
        failure.to_error(name, settings.has_one_tenant())
    }
}
