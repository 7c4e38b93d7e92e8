//! Counts, for Prometheus and for the panel.

use mcpbay_tests::Wire;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn calls_are_counted_and_clients_cannot_make_up_labels() {
    let host = notes(json!({})).args(["--no-audit"]).start().await;
    let client = Key::create(&host, "red", &[]).await.to(&host).connect(Wire::Http).await;
    for number in 0..3 {
        client.call(&format!("made-up-{number}"), json!({})).await;
        client.request(&format!("made-up/{number}"), json!({})).await;
        assert_works(&client).await;
    }
    host.client("notes").key("wrong").initialize().await;

    let page = metrics(&host).await;
    for line in [
        r#"requests_total{server="notes",team="red",method="tools/call",outcome="ok"} 3"#,
        r#"requests_total{server="notes",team="red",method="other",outcome="error"} 3"#,
        r#"tool_calls_total{server="notes",tool="echo"} 3"#,
        r#"tool_errors_total{server="notes",tool="echo"} 0"#,
        r#"tool_errors_total{server="notes",tool="other"} 3"#,
        r#"call_duration_seconds_bucket{server="notes",le="+Inf"} 6"#,
        r#"call_duration_seconds_count{server="notes"} 6"#,
        r#"server_status{server="notes",status="running"} 1"#,
        "unauthorized_total 1",
    ] {
        assert_mentions(&page, &[&format!("\nmcpbay_{line}\n")]);
    }
    assert!(!page.contains("made-up"));
    assert!(!host.data_dir().join("audit").exists());

    let activity = host.api_json("/servers/notes/activity?minutes=10").await;
    assert_eq!(columns(&activity["recent"], &["tool"])[1], json!(["made-up-2"]));
    let minutes = activity["minutes"].as_array().unwrap();
    let total = |name: &str| minutes.iter().map(|it| it[name].as_u64().unwrap()).sum::<u64>();
    assert_eq!((minutes.len(), total("calls"), total("errors")), (10, 6, 3));
}
