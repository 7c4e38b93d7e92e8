//! Lets a session outlive the host, since the official clients do not initialize anew after a 404.
//!
//! What is kept is the requests that set the session up. When its client comes back they are made
//! again, through the gate and with the rights that the caller has then.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Session;
use crate::broker::{Caller, Route};
use crate::protocol::{Json, Message, Object, Request, Revision, method, modern};

/// A session with more is not kept, and its client is told to initialize anew.
const MAX_SETUP_BYTES: usize = 16 << 10;

/// The parameters of the requests whose effects last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Setup {
    initialize: Option<Json>,
    set_level: Option<Json>,
    /// By URI.
    subscribe: BTreeMap<String, Json>,
    #[serde(skip)]
    is_too_large: bool,
}

/// A session of an earlier host.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Dormant {
    owner: Owner,
    setup: Setup,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Owner {
    caller: String,
    team: String,
    prefix: String,
    is_search: bool,
}

impl Setup {
    pub fn is_changed_by(request: &Request) -> bool {
        use method::{INITIALIZE, SET_LEVEL, SUBSCRIBE, UNSUBSCRIBE};
        matches!(&*request.method, INITIALIZE | SET_LEVEL | SUBSCRIBE | UNSUBSCRIBE)
    }

    pub fn note(&mut self, Request { method, params, .. }: &Request) {
        let uri = || params.str("uri").unwrap_or_default().into_owned();
        match &**method {
            _ if self.is_too_large => {}
            method::INITIALIZE => drop(self.initialize.get_or_insert_with(|| params.into())),
            method::SET_LEVEL => self.set_level = Some(params.into()),
            method::SUBSCRIBE => drop(self.subscribe.insert(uri(), params.into())),
            _ => drop(self.subscribe.remove(&uri())),
        }
        if self.size() > MAX_SETUP_BYTES {
            *self = Self { is_too_large: true, ..Self::default() };
        }
    }

    fn size(&self) -> usize {
        self.requests().map(|(_, params)| params.text().len()).sum()
    }

    fn requests(&self) -> impl Iterator<Item = (&'static str, &Json)> {
        let initialize = self.initialize.iter().map(|params| (method::INITIALIZE, params));
        let set_level = self.set_level.iter().map(|params| (method::SET_LEVEL, params));
        initialize.chain(set_level).chain(self.subscribe.values().map(|it| (method::SUBSCRIBE, it)))
    }
}

impl Owner {
    fn of(caller: &Caller, route: &Route) -> Self {
        Self {
            caller: caller.id.to_string(),
            team: caller.team.to_string(),
            prefix: route.description().prefix.clone(),
            is_search: route.aggregate.as_ref().is_some_and(|aggregate| aggregate.is_search),
        }
    }
}

impl Dormant {
    pub fn of(session: &Session) -> Option<Self> {
        let setup = session.state.lock().setup.clone();
        let owner = Owner::of(session.caller(), &session.route);
        setup.initialize.is_some().then_some(Self { owner, setup })
    }

    pub fn caller(&self) -> &str {
        &self.owner.caller
    }

    /// About how much it takes to keep.
    pub fn size(&self) -> usize {
        200 + self.setup.size()
    }

    pub fn is_for(&self, caller: &Caller, route: &Route) -> bool {
        self.owner == Owner::of(caller, route)
    }

    /// The session takes requests at once, and the rest of its setup follows.
    pub fn revive_as(self, session: &Arc<Session>) {
        let requests = self.setup.requests();
        let requests = requests.filter_map(|(method, it)| Some(Request::new(method, it.object()?)));
        let requests = Vec::from_iter(requests);
        if let Some(initialize) = requests.first() {
            session.introduce(&initialize.params).ok();
        }
        session.state.lock().carry_on(self.setup);
        let session = session.clone();
        tokio::spawn(async move {
            for request in requests {
                session.call(request, session.standalone().clone()).await;
            }
        });
    }
}

impl Session {
    /// An HTTP+SSE client opens its stream anew by itself, but neither initializes again nor says
    /// which session it had. It goes on as a client without capabilities or subscriptions.
    pub async fn presume_initialized(self: &Arc<Self>, revision: Revision, next: &Message) {
        let Message::Request(next) = next else { return };
        if self.revision().is_none()
            && !matches!(&*next.method, method::INITIALIZE | method::PING)
            && !modern::is_marked(&next.params)
        {
            let params = Object::default().with("protocolVersion", revision.as_str());
            self.call(Request::new(method::INITIALIZE, params), self.standalone().clone()).await;
        }
    }
}
