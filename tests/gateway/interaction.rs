//! Elicitation, sampling and roots: a server's questions go to the client that caused them, and to nobody else.

use mcpbay_tests::client::{error, result, text};
use mcpbay_tests::{Client, Wire, eventually};
use serde_json::{Value, json};

use crate::common::*;

const ELICIT: &str = "elicitation/create";

fn roots() -> Value {
    json!({"roots": [{"uri": "file:///private/project"}]})
}

#[track_caller]
fn assert_never_asked(client: &Client) {
    let is_question =
        |message: &Value| message.get("id").is_some() && message.get("method").is_some();
    assert!(!client.received().iter().any(is_question), "{:?}", client.received());
}

#[track_caller]
fn assert_failed(response: &Value) {
    assert!(response.get("error").is_some() || response["result"]["isError"] == true, "{response}");
}

#[tokio::test]
async fn only_the_caller_is_asked() {
    let zoo = Zoo::start().await;
    let completion =
        json!({"role": "assistant", "model": "none", "content": {"type": "text", "text": "sunny"}});
    for (server, wire) in all_pairs() {
        let connector = zoo.host.client(server).interactive();
        let (bystander, caller) =
            (connector.connect(Wire::Sse).await, connector.connect(wire).await);
        for (tool, method, answer) in
            [("elicit", ELICIT, &acceptance()), ("sample", "sampling/createMessage", &completion)]
        {
            let (question, response) = converse(&caller, tool, method, answer).await;
            assert_mentions(&question["params"].to_string(), &["which one?"]);
            assert_eq!(text(&response), answer.to_string());
        }
        assert_echoes(&bystander).await;
        assert_never_asked(&bystander);
    }
}

#[tokio::test]
async fn a_question_that_two_clients_could_have_caused_is_refused_and_then_they_are_parted() {
    let zoo = Zoo::start().await;
    for server in ["legacy-stdio", "legacy-sse"] {
        let connector = zoo.host.client(server).interactive();
        let (asker, other) =
            (connector.connect(Wire::Http).await, connector.connect(Wire::Sse).await);
        assert_eq!(whoami(&asker).await["session"], whoami(&other).await["session"]);

        let _busy = held(&other, "hang", json!({"label": "busy"})).await;
        assert_failed(&asker.call("elicit", json!({})).await);
        assert_never_asked(&asker);

        let (_, response) = converse(&asker, "elicit", ELICIT, &acceptance()).await;
        assert_eq!(text(&response), acceptance().to_string());
        assert_ne!(whoami(&asker).await["session"], whoami(&other).await["session"]);
        assert_never_asked(&other);
    }
}

#[tokio::test]
async fn the_only_user_of_a_process_keeps_it_when_the_server_first_asks() {
    for wire in Wire::ALL {
        let host = notes(&[], json!({})).await;
        let client = host.client("notes").interactive().connect(wire).await;
        let before = instance(&client).await;
        converse(&client, "elicit", ELICIT, &acceptance()).await;
        assert_eq!(instance(&client).await, before);
        assert_ne!(instance(&host.client("notes").connect(Wire::Http).await).await, before);
    }
}

#[tokio::test]
async fn clients_past_the_cap_on_own_processes_share_one() {
    let host = notes(&[], json!({})).await;
    let connector = host.client("notes").interactive();
    let mut clients = vec![connector.connect(Wire::Sse).await];
    converse(&clients[0], "elicit", ELICIT, &acceptance()).await;
    let mut instances = std::collections::HashSet::new();
    for _ in 0..36 {
        let client = connector.connect(Wire::Sse).await;
        instances.insert(instance(&client).await.to_string());
        clients.push(client);
    }
    // The first client has one of the 32, and the last five share the team's.
    assert_eq!(instances.len(), 31 + 1);
}

#[tokio::test]
async fn a_question_on_a_calls_own_response_needs_no_quiet() {
    let zoo = Zoo::with(json!({"sharing": "team"}), &[]).await;
    for (server, wire) in pairs(&["legacy-http", "modern-stdio", "modern-http"], &Wire::ALL) {
        let connector = zoo.host.client(server).interactive();
        let (asker, other) = (connector.connect(wire).await, connector.connect(Wire::Sse).await);
        let _busy = held(&other, "hang", json!({"label": "busy"})).await;
        assert_eq!(
            text(&converse(&asker, "elicit", ELICIT, &acceptance()).await.1),
            acceptance().to_string()
        );
        assert_never_asked(&other);
    }
}

#[tokio::test]
async fn a_client_that_declared_nothing_is_not_asked() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let client = zoo.connect(server, wire).await;
        assert_failed(&client.call("elicit", json!({})).await);
        assert_never_asked(&client);
    }
}

#[tokio::test]
async fn another_session_cannot_answer_a_question() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http]) {
        let connector = zoo.host.client(server).interactive();
        let (asker, meddler) = (connector.connect(wire).await, connector.connect(wire).await);
        let call = asker.begin_call("elicit", json!({}));
        let question = asker.next(ELICIT).await;
        let forged =
            json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}});
        meddler.post(forged).send().await.unwrap();
        asker.answer(&question, acceptance()).await;
        assert_eq!(text(&call.response().await), acceptance().to_string());
    }
}

#[tokio::test]
async fn roots_never_reach_a_shared_legacy_server() {
    let host = notes(&["--ask-roots"], json!({})).await;
    for wire in Wire::ALL {
        let client = host.client("notes").interactive().connect(wire).await;
        client.open_stream().await;
        let capabilities = whoami(&client).await["capabilities"].take();
        assert!(capabilities["roots"].is_null(), "{capabilities}");
        assert!(
            capabilities["sampling"].is_object() && capabilities["elicitation"].is_object(),
            "{capabilities}"
        );
        assert_failed(&client.call("roots", json!({})).await);
        assert_never_asked(&client);
    }
}

#[tokio::test]
async fn a_request_for_roots_waits_for_the_get_stream_and_the_next_client_inherits_nothing() {
    let host = notes(&["--ask-roots"], json!({"sharing": "session"})).await;
    let client = host.client("notes").interactive().connect(Wire::Http).await;
    // The server asks as it starts, which is before it answers this.
    assert_echoes(&client).await;
    client.open_stream().await;
    client.answer(&client.next("roots/list").await, roots()).await;
    eventually("the server has the roots", async || {
        whoami(&client).await["roots"] == roots()["roots"]
    })
    .await;

    client.notify("notifications/roots/list_changed", json!({})).await;
    client.answer(&client.next("roots/list").await, json!({"roots": []})).await;
    eventually("the server has the new roots", async || {
        whoami(&client).await["roots"] == json!([])
    })
    .await;

    assert_eq!(whoami(&host.client("notes").connect(Wire::Http).await).await["roots"], Value::Null);
}

#[tokio::test]
async fn a_call_can_ask_for_roots_when_the_server_is_modern_or_the_clients_own() {
    for (settings, servers) in
        [(json!({}), &MODERN_SERVERS[..]), (json!({"sharing": "session"}), &LEGACY_SERVERS)]
    {
        let zoo = Zoo::with(settings, &[]).await;
        for (server, wire) in pairs(servers, &Wire::ALL) {
            let client = zoo.host.client(server).interactive().connect(wire).await;
            assert_eq!(
                text(&converse(&client, "roots", "roots/list", &roots()).await.1),
                roots().to_string()
            );
        }
    }
}

#[tokio::test]
async fn the_state_of_a_parked_call_is_good_once_and_only_for_its_caller_and_request() {
    let host = notes(&[], json!({})).await;
    let connector = host.client("notes").interactive();
    let stranger = connector.clone().key(&host.admin_key()).connect(Wire::Modern).await;
    let client = connector.connect(Wire::Modern).await;
    let mut retry = json!({"name": "elicit", "arguments": {}});
    let asking = client.request("tools/call", retry.clone()).await;
    add_answer(&mut retry, &asking, &acceptance());
    let changed = |field: &str, value: Value| {
        let mut params = retry.clone();
        params[field] = value;
        params
    };

    error(&client.request("tools/call", changed("requestState", json!("made up"))).await, -32602);
    error(&client.request("tools/call", changed("name", json!("sample"))).await, -32602);
    error(&stranger.request("tools/call", retry.clone()).await, -32602);

    let asking_again = client.request("tools/call", changed("inputResponses", json!({}))).await;
    add_answer(&mut retry, &asking_again, &acceptance());
    assert_eq!(text(&client.request("tools/call", retry.clone()).await), acceptance().to_string());
    error(&client.request("tools/call", retry).await, -32602);
}

#[tokio::test]
async fn a_modern_server_that_never_stops_asking_is_given_up_on() {
    let host = notes(&["--era", "modern"], json!({})).await;
    let client = host.client("notes").interactive().connect(Wire::Http).await;
    let call = client.begin_call("elicit", json!({"forever": true}));
    for _ in 0..200 {
        tokio::select! {
            question = client.next(ELICIT) => client.answer(&question, acceptance()).await,
            response = call.response() => return assert_mentions(error(&response, OVER_LIMIT), &["notes"]),
        }
    }
    panic!("the rounds have no limit");
}

#[tokio::test]
async fn a_visit_to_a_url_is_asked_for_in_the_clients_era() {
    let zoo = Zoo::start().await;
    for (server, wire, has_id) in
        [("legacy-stdio", Wire::Modern, false), ("modern-stdio", Wire::Http, true)]
    {
        let client = zoo.host.client(server).interactive().connect(wire).await;
        let (question, response) =
            converse(&client, "sign_in", ELICIT, &json!({"action": "accept"})).await;
        assert_eq!(question["params"]["mode"], "url");
        assert_eq!(question["params"]["url"], "https://example.com/sign-in");
        assert_eq!(question["params"]["elicitationId"].is_string(), has_id, "{question}");
        assert!(result(&response)["content"].is_array(), "{response}");
    }
}

#[tokio::test]
async fn the_host_answers_a_servers_ping() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&LEGACY_SERVERS, &Wire::ALL) {
        assert_eq!(zoo.connect(server, wire).await.text("ping_client", json!({})).await, "{}");
    }
}

#[tokio::test]
async fn a_call_that_has_the_only_turn_can_be_answered() {
    let zoo = Zoo::with(json!({"maxConcurrency": 1}), &[]).await;
    for (server, wire) in all_pairs() {
        let client = zoo.host.client(server).interactive().connect(wire).await;
        assert_eq!(
            text(&converse(&client, "elicit", ELICIT, &acceptance()).await.1),
            acceptance().to_string()
        );
        assert_echoes(&client).await;
    }
}

#[tokio::test]
async fn a_call_cancelled_in_the_middle_of_a_question_frees_its_turn() {
    let zoo = Zoo::with(json!({"maxConcurrency": 1, "sharing": "team"}), &[]).await;
    for (server, wire) in pairs(&SERVERS, &Wire::LEGACY) {
        let asker = zoo.host.client(server).interactive().connect(wire).await;
        let call = asker.begin_call("elicit", json!({}));
        asker.next(ELICIT).await;
        call.cancel().await;
        assert_echoes(&zoo.connect(server, wire).await).await;
    }
}

#[tokio::test]
async fn a_clients_refusal_to_answer_ends_the_call() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &Wire::LEGACY) {
        let client = zoo.host.client(server).interactive().connect(wire).await;
        let call = client.begin_call("sample", json!({}));
        let question = client.next("sampling/createMessage").await;
        let refusal = json!({"code": -1, "message": "the user said no"});
        client
            .post(json!({"jsonrpc": "2.0", "id": question["id"], "error": refusal}))
            .send()
            .await
            .unwrap();
        let response = call.response().await;
        assert_failed(&response);
        assert_mentions(&response.to_string(), &["the user said no"]);
    }
}
