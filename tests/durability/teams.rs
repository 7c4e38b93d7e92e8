//! What a removed team leaves goes to nobody else.

use std::fs;

use mcpbay_tests::{Host, Wire, fixture};
use reqwest::Method;
use serde_json::json;

use crate::common::*;
use crate::oauth::{self, LOGIN_PATH};
use crate::provider::Provider;

#[tokio::test]
async fn a_new_team_of_the_same_name_inherits_nothing() {
    let provider = Provider::start().await;
    let probe =
        fixture::with(fixture::stdio(&[]), json!({"teams": ["*"], "env": {"A": "${KEY:-none}"}}));
    let notes = json!({"url": provider.mcp_url(), "teams": ["*"]});
    let mut host = Host::serving(json!({"probe": probe, "notes": notes})).await;
    let note = |host: &Host, team| host.data_dir().join(format!("volumes/probe/{team}/home/note"));
    let mut keys = Vec::new();
    for team in ["red", "red-2"] {
        keys.push(host.create_key(team).await);
        cli_with_input(&host, &format!("secret set KEY --team {team}"), team).await.success();
        let (_, begun) = ask(&host, Method::POST, LOGIN_PATH, json!({"team": team})).await;
        oauth::complete(begun["url"].as_str().unwrap()).await;
        let client = host.client("probe").key(keys.last().unwrap()).connect(Wire::Http).await;
        assert_eq!(variable(&client, "A").await, team);
        fs::write(note(&host, team), team).unwrap();
    }

    cli(&host, "team remove red").await.success();
    for line in ["team create red", "key create --team red"] {
        assert_says(cli(&host, line).await.failure(), &["team remove red --data"]);
    }
    assert!(note(&host, "red").exists());
    cli(&host, "team remove red --data").await.success();
    assert_eq!(provider.live_tokens(), 2);

    keys[0] = host.create_key("red").await;
    for _ in ["at once", "after a restart"] {
        for (key, team, is_old) in [(&keys[0], "red", false), (&keys[1], "red-2", true)] {
            let client = host.client("probe").key(key).connect(Wire::Http).await;
            assert_eq!(variable(&client, "A").await, if is_old { team } else { "none" });
            assert_eq!(note(&host, team).exists(), is_old);
            let login = host.api_json(&format!("{LOGIN_PATH}?team={team}")).await;
            assert_eq!(login["state"] == "authorized", is_old);
        }
        host.restart().await;
    }
}
