//! Whose lists are wanted, and which of a server's processes has them.

use std::sync::Arc;

use super::listing::Listing;
use super::pool::Client;
use super::{Caller, Route, Server, Session};
use crate::definition::Sharing;
use crate::protocol::{Era, Json, List};

/// A client that outlasts its request.
#[derive(Clone)]
pub struct Viewer {
    pub caller: Caller,
    session: Option<Arc<Session>>,
    capabilities: Json,
    info: Option<Json>,
}

impl From<Client<'_>> for Viewer {
    fn from(Client { caller, session, capabilities, info }: Client) -> Self {
        Self {
            caller: caller.clone(),
            session: session.cloned(),
            capabilities: capabilities.clone(),
            info: info.cloned(),
        }
    }
}

impl Viewer {
    pub fn client(&self) -> Client<'_> {
        let Self { caller, session, capabilities, info } = self;
        Client { caller, session: session.as_ref(), capabilities, info: info.as_ref() }
    }

    pub fn era(&self) -> Era {
        self.client().era()
    }

    /// A client of the aggregate, as the server at `route` knows it.
    pub fn at(&self, route: &Arc<Route>) -> Self {
        let member = self.session.as_ref().and_then(|session| session.members.at(route));
        Self { session: member.or_else(|| self.session.clone()), ..self.clone() }
    }
}

impl Server {
    /// The list of the process that serves `client` or, before there is one, of its team's.
    pub(super) async fn listing(
        self: &Arc<Self>,
        client: &Client<'_>,
        list: List,
    ) -> Option<Arc<Listing>> {
        let (own, team) = (self.instance_of(client), &client.caller.team);
        if let Some(own) = own.as_ref().filter(|own| own.known_handshake().is_some())
            && (own.shelved(list).is_some() || own.is_running())
            && let Some(listing) = own.listing(list).await
        {
            return Some(listing);
        }
        if self.spec.settings.sharing != Some(Sharing::Key) {
            return self.team_instance(team).ok()?.listing(list).await;
        }
        // Lists may vary by credential, but a program's tools are not worth a process to find out.
        let may_stand_in = !self.spec.is_remote && list != List::Resources;
        let stand_in = self.team_instance(team).ok().filter(|_| may_stand_in);
        match stand_in.and_then(|instance| instance.shelved(list)) {
            Some(listing) => Some(listing),
            None => self.key_instance(client.caller).ok()?.listing(list).await,
        }
    }
}
