//! Puts a server's requests to a session's client, and takes them back.

use super::Session;
use crate::broker::Outbox;
use crate::broker::client::asks::Asker;
use crate::protocol::{Json, Notification, Object, Request, capabilities, code, method};
use crate::upstream::Ask;

impl Session {
    /// Sends the client a legacy server's request, if it can answer it.
    pub(in crate::broker) fn ask_for_server(&self, ask: Ask, outbox: &Outbox) {
        let request = ask.request.clone();
        if self.lacks_capability_for(&request).is_some() {
            return ask.refuse(
                code::METHOD_NOT_FOUND,
                &format!("the client does not support {}", request.method),
            );
        }
        if outbox.is_backed_up() {
            return ask.refuse(code::OVER_LIMIT, "the client is not reading its stream");
        }
        let id = self.state.lock().asks.open(Asker::Server(ask));
        outbox.push(request.encode_as(id));
    }

    pub(in crate::broker::client) fn lacks_capability_for(
        &self,
        request: &Request,
    ) -> Option<serde_json::Value> {
        let declared = self.profile.get().and_then(|profile| profile.capabilities.object());
        capabilities::missing_for(&declared.unwrap_or_default(), request)
    }

    /// A server has cancelled its request `id`, which this client may have been sent.
    pub(in crate::broker) fn withdraw_ask(&self, connection: u64, id: &Json) {
        let ours = self.state.lock().asks.id_of(connection, id);
        ours.into_iter().for_each(|id| self.withdraw(id));
    }

    pub(in crate::broker::client) fn withdraw(&self, id: u64) {
        let Some(asker) = self.state.lock().asks.take(id) else { return };
        if let Asker::Server(ask) = asker {
            ask.forget();
        }
        let params = Object::default().with("requestId", id);
        self.standalone.push_notification(Notification::new(method::CANCELLED, params).encode());
    }
}
