//! The sessions that wait for more about something after its call has ended: a legacy task, or a
//! visit to a URL.

use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::broker::Session;
use crate::protocol::{Json, Notification, Object, Outcome, Request, method};

const MAX_FOLLOWED: usize = 1024;
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Task(String),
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
    /// Notes what the outcome of `request`, which the server knew as `call`, set going.
    pub fn note_outcome(
        &self,
        session: &Arc<Session>,
        request: &Request,
        call: Option<u64>,
        outcome: &Outcome,
    ) {
        match outcome {
            Ok(result) => {
                let Some(task) = result.object("task").and_then(|task| task_in(&task)) else {
                    return;
                };
                self.follow(task, session, None);
                if let (Some(call), Some(token)) = (call, request.params.meta("progressToken")) {
                    self.follow(Subject::Progress(call), session, Some(token.detached()));
                }
            }
            Err(error) => {
                error
                    .url_elicitations()
                    .iter()
                    .for_each(|params| self.note_elicitation(session, params));
            }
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

    /// The session whose task a message names.
    pub fn of_task_in(&self, params: &Object) -> Option<Arc<Session>> {
        self.0.lock().get(&task_in(params)?)?.session.upgrade()
    }

    /// Passes a notification to the session that follows its subject, or else gives it back.
    pub fn deliver(&self, mut notification: Notification) -> Option<Notification> {
        let params = &mut notification.params;
        let subject = match &*notification.method {
            method::PROGRESS => {
                params.get("progressToken").and_then(Json::read).map(Subject::Progress)
            }
            _ => task_in(params).or_else(|| elicitation_in(params)),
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

fn task_in(params: &Object) -> Option<Subject> {
    let related = params.meta(RELATED_TASK).and_then(|related| related.object());
    Some(Subject::Task(related.as_ref().unwrap_or(params).str("taskId")?.into_owned()))
}

fn elicitation_in(params: &Object) -> Option<Subject> {
    Some(Subject::Elicitation(params.str("elicitationId")?.into_owned()))
}
