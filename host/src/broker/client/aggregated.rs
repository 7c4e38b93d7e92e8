//! What the aggregate answers by itself, in each era.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::legacy::{level_in, uninitialized};
use super::{ModernRequest, Session, aggregated_listen};
use crate::broker::Outbox;
use crate::broker::aggregate::{Aggregate, CAPABILITIES};
use crate::protocol::{Era, HOST_INFO, Handshake, List, Object, Outcome, Request, method, modern};

/// A server that takes longer to set its log level does so in the background.
const LEVEL_TIME: Duration = Duration::from_secs(1);

impl Session {
    pub(super) async fn answer_for(
        self: &Arc<Self>,
        aggregate: &Aggregate,
        request: Request,
    ) -> Outcome {
        match (&*request.method, self.profile.get()) {
            (method::PING, _) => Ok(Object::default()),
            (method::INITIALIZE, _) => {
                let revision = self.introduce(&request.params)?.revision;
                aggregate.begin_watching();
                self.hear_news();
                Ok(handshake().initialize_result(revision))
            }
            (_, None) => Err(uninitialized()),
            (method::SET_LEVEL, _) => {
                let level = level_in(&request.params)?;
                self.state.lock().log_level = Some(level);
                let telling = self.members.all().into_iter().map(|it| it.adopt_level(level));
                let _ = timeout(LEVEL_TIME, join_all(telling.map(tokio::spawn))).await;
                Ok(Object::default())
            }
            (_, Some(profile)) => aggregate.answer(&request, &self.client(profile).into()).await,
        }
    }
}

impl ModernRequest {
    pub(super) async fn answer_for(self, aggregate: &Aggregate, outbox: &Arc<Outbox>) -> Outcome {
        match &*self.request.method {
            method::DISCOVER => Ok(handshake().discover_result()),
            method::LISTEN => aggregated_listen::serve(&self, aggregate, outbox).await,
            other => {
                let result = aggregate.answer(&self.request, &self.client().into()).await?;
                Ok(modern::dress_result(result, List::asked_by(other).is_some(), &HOST_INFO))
            }
        }
    }
}

fn handshake() -> Handshake {
    let result = Object::default().with("capabilities", CAPABILITIES).with("serverInfo", HOST_INFO);
    Handshake::new(Era::Legacy, &result, "")
}
