//! Whose each task is. A server that many callers share takes them all for one, so the duty to
//! bind a task to its caller falls to us.

use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::broker::Session;
use crate::broker::pool::Client;
use crate::policy::fold;
use crate::protocol::{Json, Object, Request, RpcError, code, method};

/// Past this many, a caller's oldest task is forgotten.
const MAX_PER_CALLER: usize = 1024;
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// By id, oldest first.
#[derive(Default)]
pub struct Tasks(Mutex<IndexMap<String, Holder>>);

struct Holder {
    caller: Arc<str>,
    /// The last to ask about the task. A task outlasts it.
    session: Weak<Session>,
}

impl Tasks {
    /// Refuses a request that names another caller's task. An id that we do not know may be older
    /// than this run of the host, and is left to the server.
    pub fn admit(&self, client: &Client, request: &Request) -> Result<(), RpcError> {
        let mut ids: Vec<String> = if is_about_tasks(request) {
            let named = request.params.iter().filter(|(key, _)| fold(key) == "taskid");
            named.map(|(_, id)| id.as_str().unwrap_or(id.text().into()).into()).collect()
        } else if request.method == method::LISTEN {
            let filter = request.params.object("notifications").unwrap_or_default();
            let ids = filter.get("taskIds").and_then(Json::items).unwrap_or_default();
            ids.iter().filter_map(Json::read).collect()
        } else {
            Vec::new()
        };
        // A legacy server sends what a related request asks to the task's holder.
        ids.extend(client.session.and_then(|_| related_in(&request.params)));
        for id in ids {
            match self.0.lock().get_mut(&id) {
                Some(holder) if holder.caller == client.caller.id => *holder = Holder::of(client),
                Some(_) => {
                    let problem = "this caller has no task with that `taskId`";
                    return Err(RpcError::new(code::INVALID_PARAMS, problem));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Leaves only the caller's own in a list of tasks, and notes a task that `request` has made.
    /// Returns whether it has made one.
    pub fn review(&self, client: &Client, request: &Request, result: &mut Object) -> bool {
        if is_about_tasks(request) {
            self.thin(client, result);
            return false;
        }
        let made = match client.session {
            Some(_) => result.object("task").and_then(|task| id_in(&task)),
            None => id_in(result).filter(|_| result.str("resultType").as_deref() == Some("task")),
        };
        made.map(|id| self.hold(id, Holder::of(client))).is_some()
    }

    /// The session, living or not, that follows the task which a server's message is about.
    pub fn follower(&self, params: &Object) -> Option<Weak<Session>> {
        let id = related_in(params).or_else(|| id_in(params))?;
        Some(self.0.lock().get(&id)?.session.clone())
    }

    fn thin(&self, client: &Client, page: &mut Object) {
        let Some(mut tasks) = page.get("tasks").and_then(Json::items) else { return };
        tasks.retain(|task| {
            let id = task.object().and_then(|task| id_in(&task)).unwrap_or_default();
            self.0.lock().get(&id).is_some_and(|holder| holder.caller == client.caller.id)
        });
        page.set("tasks", Json::array(tasks));
    }

    /// A server that has restarted may use an id again, so the newest holder counts.
    fn hold(&self, id: String, holder: Holder) {
        let mut holders = self.0.lock();
        let mut own = holders.values().enumerate().filter(|(_, it)| it.caller == holder.caller);
        if let Some((oldest, _)) = own.next()
            && 1 + own.count() >= MAX_PER_CALLER
        {
            holders.shift_remove_index(oldest);
        }
        holders.insert(id, holder);
    }
}

impl Holder {
    fn of(client: &Client) -> Self {
        let session = client.session.map_or_else(Weak::new, Arc::downgrade);
        Self { caller: client.caller.id.clone(), session }
    }
}

fn is_about_tasks(request: &Request) -> bool {
    request.method.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("tasks/"))
}

fn related_in(params: &Object) -> Option<String> {
    id_in(&params.meta(RELATED_TASK)?.object()?)
}

fn id_in(object: &Object) -> Option<String> {
    object.str("taskId").map(String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::broker::Caller;

    #[test]
    fn a_caller_with_many_tasks_forgets_only_its_own() {
        let (tasks, capabilities) = (Tasks::default(), &Json::NULL);
        let callers = ["ann", "bob"].map(|id| Caller::new(id, "red"));
        let [ann, bob] = (callers.each_ref()).map(|caller| Client {
            caller,
            session: None,
            capabilities,
            info: None,
        });
        tasks.hold("ann's".into(), Holder::of(&ann));
        (0..2 * MAX_PER_CALLER).for_each(|id| tasks.hold(id.to_string(), Holder::of(&bob)));

        assert_eq!(tasks.0.lock().len(), 1 + MAX_PER_CALLER);
        let get = Request::new("tasks/get", Json::of(json!({"taskId": "ann's"})).object().unwrap());
        assert!(tasks.admit(&ann, &get).is_ok() && tasks.admit(&bob, &get).is_err());
    }
}
