//! The public URL that Settings changes, through the command line and the API.

use mcpbay_tests::client::{Events, endpoint};
use mcpbay_tests::{Host, fixture, http};
use reqwest::Method;
use serde_json::json;

async fn answers_at(host: &Host, name: &str) -> bool {
    let status = async |header, value| {
        let request = http().get(format!("{}/healthz", host.url)).header(header, value);
        request.send().await.unwrap().status()
    };
    let by_name = status("host", name.to_owned()).await;
    assert_eq!(by_name, status("origin", format!("https://{name}")).await);
    by_name == 200
}

#[tokio::test]
async fn a_change_is_in_force_at_once_and_lasts_unless_a_flag_overrides_it() {
    let mut host = Host::serving(json!({"notes": fixture::stdio(&[])})).await;
    assert!(!answers_at(&host, "gateway.example").await);
    for wrong in ["gateway.example", "ftp://gateway.example", "https://:word@gateway.example"] {
        assert!(host.cli(&["public-url", wrong]).await.failure().contains("expected a URL"));
    }
    host.cli(&["public-url", "https://gateway.example/tools/"]).await.success();
    for _ in ["at once", "after a restart"] {
        assert!(answers_at(&host, "gateway.example").await);
        let url = "https://gateway.example/tools/mcp/notes/mcp";
        assert_eq!(host.server("notes").await["url"], url);
        assert!(host.cli(&["client-config", "cursor"]).await.success().contains(url));
        let endpoint = endpoint(&mut Events::open(host.client("notes").get_sse()).await).await;
        assert!(endpoint.starts_with("/tools/mcp/notes/sse?"), "{endpoint}");
        host.restart().await;
    }

    let launch = host.into_builder().await.env("MCPBAY_PUBLIC_URL", "https://fixed.example");
    let host = launch.start().await;
    assert_eq!(host.cli(&["public-url"]).await.success(), "https://fixed.example\n");
    assert_eq!(host.api_json("/host").await["publicUrlIsFixed"], true);
    assert!(host.cli(&["public-url", "--unset"]).await.failure().contains("MCPBAY_PUBLIC_URL"));
    assert!(!answers_at(&host, "gateway.example").await);
}

#[tokio::test]
async fn the_address_that_a_mistake_came_through_still_works() {
    let mut host = Host::builder().start().await;
    let set = async |host: &Host, url: &str, (header, value): (&str, &str)| {
        let request = host.api(Method::PUT, "/host/public-url").header(header, value);
        let reply = request.body(json!({"url": url}).to_string()).send().await.unwrap();
        assert_eq!(reply.status(), 200);
    };
    host.cli(&["public-url", "https://old.example"]).await.success();
    set(&host, "https://typo.example", ("origin", "https://old.example")).await;
    host.restart().await;
    set(&host, "https://new.example", ("host", "old.example")).await;
    assert!(answers_at(&host, "old.example").await && !answers_at(&host, "typo.example").await);

    set(&host, "https://new.example", ("origin", "https://new.example")).await;
    assert!(answers_at(&host, "new.example").await && !answers_at(&host, "old.example").await);
    assert_eq!(host.cli(&["public-url", "--unset"]).await.success().trim(), host.url);
    assert!(!answers_at(&host, "new.example").await);
}
