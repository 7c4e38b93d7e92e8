//! Servers that are killed at a bad moment.

use mcpbay_tests::{Host, Wire, eventually, fixture};
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn a_server_that_is_killed_during_its_handshake_keeps_its_era() {
    let entry = fixture::stdio(&["--era", "both", "--start-delay-ms", "1000"]);
    let entry = fixture::with(entry, json!({"idleTimeout": 1}));
    let host = Host::serving(json!({"notes": entry})).await;
    host.wait_for_status("notes", "sleeping").await;
    let starts = async || host.server_logs("notes").await.matches("fixture started").count();
    let (client, before) = (host.client("notes").connect(Wire::Modern).await, starts().await);

    let call = client.begin_call("whoami", json!({}));
    eventually("it starts", async || starts().await > before).await;
    kill_below(&host, "--start-delay-ms");
    call.response().await;
    eventually("it answers", async || client.call("echo", json!({})).await["error"].is_null())
        .await;
    assert_eq!(client.json("whoami", json!({})).await["era"], "modern");
}
