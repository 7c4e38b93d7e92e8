//! Starting, ending and changing a login.

use mcpbay_tests::client::error;
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::{Background, Signal};
use mcpbay_tests::{Client, Host, Wire, eventually};
use reqwest::Method;
use serde_json::json;

use crate::common::*;
use crate::provider::{Provider, bearer, reply};

/// A host whose server was added by API, and so can be edited by it.
async fn managed(provider: &Provider) -> Host {
    let host = Host::builder().start().await;
    let notes = definition("notes", &provider.mcp_url(), json!({}));
    let (_, server) = api(&host, Method::POST, "/servers", notes).await;
    assert_eq!(server["status"], "needs-authorization", "{server}");
    host
}

#[tokio::test]
async fn a_bare_url_leads_to_one_login_that_lasts() {
    let provider = Provider::start().await;
    let launch = Host::builder().servers(json!({"notes": {"url": provider.mcp_url()}}));
    let mut host = launch.args(["--log-level", "debug"]).start().await;
    assert_eq!(host.server("notes").await["status"], "needs-authorization");
    let found = json!({"state": "not-authorized", "issuer": provider.url, "scope": "read"});
    assert_eq!(login(&host).await, found);
    let early = host.client("notes").connect(Wire::Modern).await;
    assert_mentions(error(&echo(&early).await, NEEDS_LOGIN), &["mcpbay server authorize notes"]);

    let mut command = Background::spawn(host.command().args(["server", "authorize", "notes"]));
    let url = command.first_line().await;
    assert_eq!(params(&url)["redirect_uri"], format!("{}/mcp-oauth/callback", host.url));
    assert_eq!(params(&url)["resource"], provider.mcp_url());
    assert_eq!(login(&host).await["state"], "pending");
    let anonymous = provider.server.seen().len();
    complete(&url).await;
    assert_mentions(command.finish().await.success(), &["logged in"]);
    host.wait_for_status("notes", "running").await;
    assert_works(&early).await;
    for wire in Wire::LEGACY {
        assert_works(&host.client("notes").connect(wire).await).await;
    }
    assert!(provider.server.seen()[anonymous..].iter().all(|seen| bearer(seen).is_some()));

    let shown = [login(&host).await, host.server("notes").await].map(|json| json.to_string());
    assert_no_token(
        &provider,
        &(shown.concat() + &host.server_logs("notes").await + &host.output()),
    );
    host.restart().await;
    assert_no_token(&provider, &contents(&host.data_dir()));
    assert_works(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(provider.asked("/token").len(), 1);
}

#[tokio::test]
async fn every_transport_and_era_of_a_server_gets_the_token() {
    for flags in [["--transport", "sse"], ["--era", "modern"]] {
        let provider = Provider::protecting(Remote::start(&flags)).await;
        let (_host, client) = logged_in(&provider, json!({})).await;
        provider.end_access_tokens();
        assert_works(&client).await;
    }
}

#[tokio::test]
async fn a_server_may_ask_for_the_login_only_at_a_call() {
    let provider = Provider::start().await;
    let open = ["", "server/discover", "initialize", "notifications/initialized", "tools/list"];
    provider.state().needs.extend(open.map(|method| (method, None)));
    let host = host_for(&provider, json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    error(&echo(&client).await, NEEDS_LOGIN);
    host.wait_for_status("notes", "needs-authorization").await;
    assert!(client.tool_names().await.contains(&"echo".into()));
    log_in(&host).await;
    assert_works(&client).await;
    host.wait_for_status("notes", "running").await;
}

#[tokio::test]
async fn a_health_check_notices_that_a_server_has_begun_to_want_a_login() {
    let provider = Provider::start().await;
    let open =
        ["", "server/discover", "initialize", "notifications/initialized", "tools/list", "ping"];
    provider.state().needs.extend(open.map(|method| (method, None)));
    let host = host_for(&provider, json!({"healthCheckInterval": 0.2})).await;
    assert_eq!(login(&host).await, json!({"state": "not-authorized"}));
    provider.state().needs.clear();
    host.wait_for_status("notes", "needs-authorization").await;
    assert_eq!(login(&host).await["issuer"], provider.url);
}

#[tokio::test]
async fn an_uninstalled_server_is_not_refreshed_and_keeps_its_login() {
    let provider = Provider::start().await;
    provider.announce_short_lives(usize::MAX, 1);
    let host = managed(&provider).await;
    log_in(&host).await;
    host.cli(&["server", "uninstall", "notes"]).await.success();
    eventually("the refreshes stop", async || {
        let before = provider.refreshes().len();
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        provider.refreshes().len() == before
    })
    .await;
    provider.state().reshape = None;
    assert_mentions(host.cli(&["server", "install", "notes"]).await.success(), &["running"]);
}

#[tokio::test]
async fn a_pending_login_holds_the_server_still_until_it_is_cancelled() {
    let provider = Provider::start().await;
    let host = managed(&provider).await;
    let callback = consent(&begin(&host).await).await;
    let edited = definition("notes", &provider.mcp_url(), json!({"callTimeout": 5}));
    let (status, reply) = api(&host, Method::PUT, "/servers/notes", edited.clone()).await;
    assert_eq!(status, 409, "{reply}");
    assert_mentions(host.cli(&["server", "uninstall", "notes"]).await.failure(), &["--cancel"]);

    host.cli(&["server", "authorize", "notes", "--cancel"]).await.success();
    assert_eq!(visit(&callback).await.0, 400);
    assert!(provider.asked("/token").is_empty());

    let mut command = Background::spawn(host.command().args(["server", "authorize", "notes"]));
    command.first_line().await;
    command.signal(Signal::INT);
    assert_mentions(command.finish().await.failure(), &["cancelled"]);
    assert_eq!(api(&host, Method::PUT, "/servers/notes", edited).await.0, 200);
}

#[tokio::test]
async fn a_callback_needs_its_own_state_and_works_once() {
    let provider = Provider::start().await;
    let host = host_for(&provider, json!({})).await;
    let callback = consent(&begin(&host).await).await;
    for wrong in [callback.replace("state=", "state=x"), callback.replace("state=", "other=")] {
        assert_mentions(visit(&wrong).await.1, &["No such login"]);
    }
    assert_eq!(visit(&callback).await.0, 200);
    assert_eq!(visit(&callback).await.0, 400);
    assert_eq!(provider.asked("/token").len(), 1);
}

#[tokio::test]
async fn a_failed_attempt_keeps_the_old_tokens_and_a_good_one_replaces_them() {
    let provider = Provider::start().await;
    let (host, client) = logged_in(&provider, json!({})).await;
    assert_works(&client).await;
    let first = provider.last_token();

    let mut command = Background::spawn(host.command().args(["server", "authorize", "notes"]));
    let asked = params(&command.first_line().await);
    assert_eq!(provider.asked("/register").len(), 1, "a client that has worked is used again");
    let denial = "error=access_denied&error_description=<script>no</script>";
    let (status, page) =
        visit(&format!("{}?state={}&{denial}", asked["redirect_uri"], asked["state"])).await;
    assert_eq!(status, 400);
    assert_mentions(page, &["The login failed", "access_denied: &lt;script&gt;no"]);
    assert_mentions(command.finish().await.failure(), &["access_denied"]);
    assert_eq!(login(&host).await["state"], "authorized");
    assert_works(&client).await;
    assert_eq!(provider.last_token(), first);

    log_in(&host).await;
    assert_works(&client).await;
    assert_ne!(provider.last_token(), first);
    assert_eq!(login(&host).await.get("error"), None);
}

#[tokio::test]
async fn a_providers_error_cannot_reveal_a_secret() {
    let provider = Provider::start().await;
    provider.state().answer = Some(Box::new(|asked| {
        let said =
            format!("{} is wrong for {}", asked.params.get("code")?, asked.params["client_secret"]);
        Some(reply(400, &json!({"error": "invalid_grant", "error_description": said})))
    }));
    provider.state().metadata["token_endpoint_auth_methods_supported"] =
        json!(["client_secret_post"]);
    let host =
        host_for(&provider, json!({"oauth": {"clientId": "app", "clientSecret": "sesame-1"}}))
            .await;
    let (_, page) = visit(&consent(&begin(&host).await).await).await;
    assert_mentions(page, &["[hidden] is wrong for [hidden]"]);
    assert_eq!(login(&host).await["state"], "error");
}

#[tokio::test]
async fn an_edit_keeps_the_login_unless_it_changes_the_url() {
    let provider = Provider::start().await;
    let host = managed(&provider).await;
    log_in(&host).await;
    let same = definition("notes", &provider.mcp_url(), json!({"callTimeout": 5}));
    assert_eq!(api(&host, Method::PUT, "/servers/notes", same).await.1["status"], "running");

    let other = Provider::start().await;
    let moved = definition("notes", &other.mcp_url(), json!({}));
    let (_, server) = api(&host, Method::PUT, "/servers/notes", moved).await;
    assert_eq!(server["status"], "needs-authorization", "{server}");
    assert!(other.server.seen().iter().all(|seen| bearer(seen).is_none()));
    log_in(&host).await;
    assert_works(&host.client("notes").connect(Wire::Http).await).await;
    assert!(other.refreshes().is_empty());
}

#[tokio::test]
async fn a_configured_client_never_goes_to_another_provider() {
    let (provider, other) = (Provider::start().await, Provider::start().await);
    let oauth = json!({"oauth": {"client_id": "app", "client_secret": "sesame-1"}});
    let (host, client) = logged_in(&provider, oauth).await;
    provider.state().resource_metadata["authorization_servers"] = json!([other.url]);
    provider.end_all_tokens();
    error(&echo(&client).await, NEEDS_LOGIN);
    assert_mentions(refusal(&host).await, &["`oauth.client_id` belongs to", &provider.url]);
    assert!(other.asked("/token").is_empty());
}

#[tokio::test]
async fn logging_out_and_purging_revoke_the_tokens() {
    let provider = Provider::start().await;
    let host = managed(&provider).await;
    log_in(&host).await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert!(client.tool_names().await.contains(&"echo".into()));
    assert_mentions(host.cli(&["server", "logout", "notes"]).await.success(), &["are revoked"]);
    assert_eq!(provider.live_tokens(), 0);
    assert_eq!(login(&host).await["state"], "not-authorized");
    error(&echo(&client).await, NEEDS_LOGIN);

    log_in(&host).await;
    assert_eq!(api(&host, Method::DELETE, "/servers/notes", json!({})).await.0, 200);
    assert_eq!(provider.live_tokens(), 0);
}

#[tokio::test]
async fn a_call_that_lacks_a_scope_asks_for_a_step_up() {
    let provider = Provider::start().await;
    provider.state().needs.insert("tools/call", Some("write"));
    let (host, client) = logged_in(&provider, json!({})).await;
    assert_mentions(error(&echo(&client).await, NEEDS_LOGIN), &["read write", "server authorize"]);
    assert!(client.tool_names().await.contains(&"echo".into()));
    assert_eq!(log_in(&host).await["scope"], "read write");
    assert_works(&client).await;
}

#[tokio::test]
async fn a_team_has_a_login_of_its_own() {
    let provider = Provider::start().await;
    let (host, client) = logged_in(&provider, json!({"teams": ["default", "sales"]})).await;
    let session = async || client.json("whoami", json!({})).await["session"].clone();
    let first_session = session().await;
    let sales = format!("{LOGIN_PATH}?team=sales");
    assert_eq!(host.api_json(&sales).await["state"], "not-authorized");
    let url = host.cli(&["server", "authorize", "notes", "--team", "sales", "--no-wait"]).await;
    complete(url.success().trim()).await;
    assert!(
        first_session.is_string() && session().await == first_session,
        "the other team is left alone"
    );
    host.cli(&["server", "logout", "notes"]).await.success();
    assert_eq!(host.api_json(&sales).await["state"], "authorized");
    let stranger = host.cli(&["server", "authorize", "notes", "--team", "legal"]).await;
    assert_mentions(stranger.failure(), &["`teams`"]);
}

#[tokio::test]
async fn under_sharing_by_key_each_caller_has_a_login_of_its_own() {
    let provider = Provider::start().await;
    let host = host_for(&provider, json!({"sharing": "key"})).await;
    let client = host.client("notes").connect(Wire::Modern).await;
    let refused = echo(&client).await;
    let command =
        error(&refused, NEEDS_LOGIN).split("`mcpbay ").nth(1).unwrap().trim_end_matches('`');
    assert_mentions(command, &["--caller"]);
    let arguments = Vec::from_iter(command.split(' ').chain(["--no-wait"]));
    complete(host.cli(&arguments).await.success().trim()).await;
    assert_works(&client).await;
    let other =
        Client::to(&host.mcp_url("notes")).key(&host.admin_key()).connect(Wire::Modern).await;
    error(&echo(&other).await, NEEDS_LOGIN);
}

#[tokio::test]
async fn discovery_over_https_trusts_what_the_machine_trusts() {
    let provider = Provider::protecting(Remote::start_tls(&[])).await;
    let launch = Host::builder().servers(json!({"notes": {"url": provider.mcp_url()}}));
    let authority = launch.dir().join("authority.pem");
    std::fs::write(&authority, provider.server.authority.as_ref().unwrap()).unwrap();
    let host = launch.env("SSL_CERT_FILE", authority).start().await;
    log_in(&host).await;
    assert_works(&host.client("notes").connect(Wire::Http).await).await;

    let stranger = Remote::start_tls(&[]);
    provider.state().resource_metadata["authorization_servers"] = json!([stranger.url("")]);
    assert_mentions(refusal(&host).await, &["certificate"]);
    assert!(stranger.seen().is_empty());
}

#[tokio::test]
async fn the_public_url_gives_the_redirect_and_the_client_id() {
    let provider = Provider::start().await;
    provider.state().metadata["client_id_metadata_document_supported"] = json!(true);
    let launch = Host::builder().servers(json!({"notes": {"url": provider.mcp_url()}}));
    let host = launch.start().await;
    host.cli(&["public-url", "https://gateway.example/tools"]).await.success();
    let asked = params(&begin(&host).await);
    assert_eq!(asked["redirect_uri"], "https://gateway.example/tools/mcp-oauth/callback");

    let path = asked["client_id"].strip_prefix("https://gateway.example/tools").unwrap();
    let (_, document) = visit(&format!("{}{path}", host.url)).await;
    let document: serde_json::Value = serde_json::from_str(&document).unwrap();
    assert_eq!(document["client_id"], asked["client_id"]);
    assert_eq!(document["redirect_uris"], json!([asked["redirect_uri"]]));
    assert!(provider.asked("/register").is_empty());
}

#[tokio::test]
async fn a_wrong_api_key_is_not_taken_for_a_missing_login() {
    let provider = Provider::start().await;
    let host = host_for(&provider, json!({"headers": {"Authorization": "Bearer mistyped"}})).await;
    assert_mentions(&host.server("notes").await["error"], &["401"]);
    assert!(provider.server.seen().iter().all(|seen| !seen.target.contains("well-known")));
}

#[tokio::test]
async fn a_server_with_no_oauth_at_all_points_to_a_header() {
    let server = Remote::start(&["--require-header", "x-api-key: 1"]);
    let host = Host::serving(json!({"notes": {"url": server.url("/mcp")}})).await;
    assert_mentions(refusal(&host).await, &["API key in a header"]);
}

#[tokio::test]
async fn a_provider_without_metadata_can_be_described_by_hand() {
    let provider = Provider::start().await;
    provider.state().metadata_path = "/nowhere".into();
    assert_mentions(
        refusal(&host_for(&provider, json!({})).await).await,
        &["oauth.token_endpoint"],
    );
    let oauth = json!({"oauth": {
        "client_id": "app",
        "authorization_endpoint": format!("{}/authorize", provider.url),
        "token_endpoint": format!("{}/token", provider.url),
        "authorization_params": {"audience": "notes", "state": "fixed"},
    }});
    let (_host, client) = logged_in(&provider, oauth).await;
    assert_works(&client).await;
    let asked = &provider.asked("/authorize")[0].params;
    assert!(asked["audience"] == "notes" && asked["state"] != "fixed");
}

#[tokio::test]
async fn a_provider_must_declare_pkce() {
    let provider = Provider::start().await;
    provider.state().metadata["code_challenge_methods_supported"].take();
    assert_mentions(refusal(&host_for(&provider, json!({})).await).await, &["oauth.assume_pkce"]);
    assert_works(&logged_in(&provider, json!({"oauth": {"assume_pkce": true}})).await.1).await;
}
