//! The key or person behind a client.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::policy::Scope;

/// Two callers are the same if their id, team and scope are. So a session never has more rights
/// than the credentials that it is used with.
#[derive(Clone)]
pub struct Caller(Arc<Identity>);

pub struct Identity {
    /// Unique among all teams.
    pub id: Arc<str>,
    pub team: Arc<str>,
    pub scope: Scope,
    /// Whatever the maker of the caller wants to find again, as a watcher.
    pub attachment: Option<Arc<dyn Any + Send + Sync>>,
}

impl Caller {
    /// A caller that may use all that its team may.
    pub fn new(id: &str, team: &str) -> Self {
        Identity { id: id.into(), team: team.into(), scope: Scope::default(), attachment: None }
            .into()
    }
}

impl From<Identity> for Caller {
    fn from(identity: Identity) -> Self {
        Self(Arc::new(identity))
    }
}

impl Deref for Caller {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.0
    }
}

impl PartialEq for Caller {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (&self.id, &self.team, &self.scope) == (&other.id, &other.team, &other.scope)
    }
}

impl Eq for Caller {}

impl Hash for Caller {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
