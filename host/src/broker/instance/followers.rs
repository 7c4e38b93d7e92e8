//! The sessions that wait for more about something after its call has ended: the progress of a
//! legacy task, or a visit to a URL.

use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::broker::Session;
use crate::protocol::{Json, Notification, Object, Request, method};

const MAX_FOLLOWED: usize = 1024;

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Elicitation(String),
    /// By the token that the server knows.
    Progress(u64),
}

struct Follower {
    session: Weak<Session>,
    progress_token: Option<Json>,
}

#[derive(Default)]
pub struct Followers(Mutex<IndexMap<Subject, Follower>>);

impl Followers {
    /// A task reports under the token of `request`, which the server knew as `call`.
    pub fn note_task(&self, session: &Arc<Session>, request: &Request, call: Option<u64>) {
        if let (Some(call), Some(token)) = (call, request.params.meta("progressToken")) {
            self.follow(Subject::Progress(call), session, Some(token.detached()));
        }
    }

    pub fn note_elicitation(&self, session: &Arc<Session>, params: &Object) {
        elicitation_in(params).into_iter().for_each(|subject| self.follow(subject, session, None));
    }

    fn follow(&self, subject: Subject, session: &Arc<Session>, progress_token: Option<Json>) {
        let mut followed = self.0.lock();
        if followed.len() == MAX_FOLLOWED {
            followed.shift_remove_index(0);
        }
        followed.insert(subject, Follower { session: Arc::downgrade(session), progress_token });
    }

    /// A new connection numbers its calls from the start.
    pub fn forget_calls(&self) {
        self.0.lock().retain(|subject, _| !matches!(subject, Subject::Progress(_)));
    }

    /// Passes a notification to the session that follows its subject, or else gives it back.
    pub fn deliver(&self, mut notification: Notification) -> Option<Notification> {
        let params = &mut notification.params;
        let subject = match &*notification.method {
            method::PROGRESS => {
                params.get("progressToken").and_then(Json::read).map(Subject::Progress)
            }
            _ => elicitation_in(params),
        };
        let followed = self.0.lock();
        let Some(follower) = subject.and_then(|subject| followed.get(&subject)) else {
            return Some(notification);
        };
        follower.progress_token.iter().for_each(|token| params.set("progressToken", token.clone()));
        let session = follower.session.upgrade()?;
        drop(followed);
        session.pass_on(&notification, session.standalone());
        None
    }
}

fn elicitation_in(params: &Object) -> Option<Subject> {
    Some(Subject::Elicitation(params.str("elicitationId")?.into_owned()))
}
