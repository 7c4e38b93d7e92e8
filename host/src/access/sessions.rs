//! Keeps callers' sessions in the store, for the next host to take up.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::Access;
use crate::protocol::Json;
use crate::store::Table;

const SESSIONS: Table<Json> = Table::cache("sessions");
const ALL: &str = "all";
/// A host that is killed loses the sessions that began within this time.
const INTERVAL: Duration = Duration::from_secs(2);

impl Access {
    pub(super) fn take_up_sessions(self: &Arc<Self>) {
        if let Ok(Some(kept)) = self.store.get(&SESSIONS, ALL) {
            self.broker.sessions.expect(&kept);
        }
        let access = self.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let is_stopping = access.is_stopping.lock().await;
                if *is_stopping {
                    return;
                }
                if access.broker.sessions.take_change()
                    && let Err(error) = access.save_sessions().await
                {
                    tracing::debug!("sessions are not kept: {error:#}");
                }
            }
        });
    }

    /// Keeps the sessions as they are now, before the host's end closes them.
    pub async fn hand_over_sessions(&self) {
        let mut is_stopping = self.is_stopping.lock().await;
        *is_stopping = true;
        if let Err(error) = self.save_sessions().await {
            tracing::warn!("clients will have to connect anew: {error:#}");
        }
    }

    async fn save_sessions(&self) -> Result<()> {
        let sessions = self.broker.sessions.clone();
        let kept = tokio::task::spawn_blocking(move || sessions.describe()).await?;
        self.store.put(&SESSIONS, ALL, &kept).await
    }
}
