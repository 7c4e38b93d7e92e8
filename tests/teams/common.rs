//! A host whose one server, `notes`, is open to every team.

pub use mcpbay_tests::assert_mentions;
use mcpbay_tests::client::{Connector, Events, request};
use mcpbay_tests::host::Launch;
use mcpbay_tests::{Client, Host, Wire, fixture, http};
use reqwest::Method;
use serde_json::{Value, json};

pub struct Key {
    pub id: String,
    pub secret: String,
}

pub fn notes(settings: Value) -> Launch {
    let entry = fixture::with(fixture::stdio(&[]), json!({"teams": ["*"]}));
    Host::builder().servers(json!({"notes": fixture::with(entry, settings)}))
}

impl Key {
    pub async fn create(host: &Host, team: &str, flags: &[&str]) -> Self {
        let command = [&["key", "create", "--json", "--team", team], flags].concat();
        let created = host.cli(&command).await.json();
        let field = |name: &str| created[name].as_str().unwrap().to_owned();
        Self { id: field("id"), secret: field("key") }
    }

    pub fn to(&self, host: &Host) -> Connector {
        host.client("notes").key(&self.secret)
    }
}

pub async fn echo(client: &Client, text: &str) -> Value {
    client.call("echo", json!({"text": text})).await
}

pub async fn assert_works(client: &Client) {
    assert_eq!(mcpbay_tests::client::text(&echo(client, "hello").await), "hello");
}

/// One stream of each kind that has no end of its own, and the client of the first.
pub async fn open_streams(connector: &Connector) -> (Client, [Events; 3]) {
    let (legacy, modern) =
        (connector.connect(Wire::Http).await, connector.connect(Wire::Modern).await);
    let wanted = json!({"notifications": {"toolsListChanged": true}});
    let listen = modern.post(request(1, "subscriptions/listen", wanted));
    let requests = [legacy.http(Method::GET), connector.get_sse(), listen];
    (
        legacy,
        futures_util::future::join_all(requests.map(Events::open)).await.try_into().ok().unwrap(),
    )
}

pub async fn metrics(host: &Host) -> String {
    let key = std::fs::read_to_string(host.data_dir().join("metrics.key")).unwrap();
    let response = http().get(format!("{}/metrics", host.url)).bearer_auth(key.trim()).send().await;
    response.unwrap().error_for_status().unwrap().text().await.unwrap()
}

/// These fields of each item, as an array of arrays.
pub fn columns(items: &Value, names: &[&str]) -> Value {
    let row = |item: &Value| Value::from_iter(names.iter().map(|name| item[name].clone()));
    items.as_array().unwrap().iter().map(row).collect()
}
