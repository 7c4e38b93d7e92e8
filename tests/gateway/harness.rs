//! The test equipment itself, with no host between: a failure here is no fault of the host's.

use mcpbay_tests::fixture::Remote;
use mcpbay_tests::{Client, Wire, eventually};
use serde_json::json;

#[tokio::test]
async fn the_raw_client_and_the_fixture_understand_each_other() {
    let remote = Remote::start(&["--era", "both"]);
    for wire in Wire::ALL {
        let client = Client::to(&remote.url("/mcp")).connect(wire).await;
        assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");

        let label = json!(format!("{wire:?}"));
        let is_listed = |list: &str| remote.journal()[list].as_array().unwrap().contains(&label);
        let call = client.begin_call("hang", json!({"label": label}));
        eventually("the call waits", async || is_listed("waiting")).await;
        call.cancel().await;
        eventually("the call is cancelled", async || is_listed("cancelled")).await;
    }
}
