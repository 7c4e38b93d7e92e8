//! Waiting for conditions, with a limit that only a real failure reaches.

use std::time::Duration;

/// How long a test waits for anything.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Awaits `future`, and panics with `what` if it takes longer than [`PATIENCE`].
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting: {what}"))
}

/// Tries `condition` until it holds: `eventually("it has slept", async || asleep().await).await`.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    in_time(what, async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
    })
    .await;
}
