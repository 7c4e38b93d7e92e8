//! Waiting for conditions, with a limit that only a real failure reaches.

use std::time::Duration;

/// How long a test waits for anything.
pub const PATIENCE: Duration = Duration::from_secs(90);
/// For what may download packages or compile plugins first, and for whole programs.
pub const LONG_PATIENCE: Duration = Duration::from_secs(300);

/// Awaits `future`, and panics with `what` if it takes longer than [`PATIENCE`].
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    within(PATIENCE, what, future).await
}

/// Tries `condition` until it holds: `eventually("it has slept", async || asleep().await).await`.
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PATIENCE, what, condition).await;
}

pub async fn eventually_within(
    limit: Duration,
    what: &str,
    mut condition: impl AsyncFnMut() -> bool,
) {
    within(limit, what, async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
    })
    .await;
}

async fn within<T>(limit: Duration, what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(limit, future).await.unwrap_or_else(|_| panic!("gave up waiting: {what}"))
}
