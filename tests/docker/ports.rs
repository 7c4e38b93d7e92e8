//! Images that serve HTTP, and who can reach them.

use futures_util::future::join_all;
use mcpbay_tests::process::{free_port, run};
use mcpbay_tests::{Wire, eventually};
use serde_json::json;

use crate::bed::{Daemon, images};
use crate::common::{Holdings, assert_echoes, assert_mentions, built, connect};

#[tokio::test]
async fn an_http_image_is_reached_through_the_host_and_no_other_way() {
    let (engine, port) = (images::with_debian(), free_port());
    let (image, listen) = (images::fixture(&engine, &[]), format!("127.0.0.1:{port}"));
    let serving = |transport: &str, path: &str| {
        let arguments = ["--listen", &listen, "--transport", transport];
        json!({"image": image, "args": arguments, "port": port, "path": path})
    };
    let servers = json!({"http": serving("http", "/mcp"), "sse": serving("sse", "/sse")});
    let mut host = built(engine.host().servers(servers)).await;
    for (name, wire) in ["http", "sse"].into_iter().flat_map(|name| Wire::ALL.map(|w| (name, w))) {
        connect(&host, name).await;
        assert_echoes(&host.client(name).connect(wire).await).await;
    }
    let client = connect(&host, "http").await;
    join_all((0..16).map(|_| assert_echoes(&client))).await;
    assert_eq!(client.text("big", json!({"bytes": 5_000_000})).await.len(), 5_000_000);
    assert!(std::net::TcpStream::connect(&listen).is_err());

    client.call("crash", json!({"text": "out of luck"})).await;
    eventually("it is back", async || {
        client.call("echo", json!({"text": ""})).await.get("result").is_some()
    })
    .await;
    assert_mentions(&host.server_logs("http").await, &["out of luck", &format!("http://{listen}")]);
    let held = Holdings::of(&host, &engine);
    host.kill().await;
    eventually("its containers are gone", async || held.containers().is_empty()).await;

    on_a_bridge_its_port_is_closed_even_to_the_engines_machine(&engine).await;
}

/// The engine here reaches no mirror, so it is handed the relay that `builder` has.
async fn on_a_bridge_its_port_is_closed_even_to_the_engines_machine(builder: &crate::bed::Engine) {
    let daemon = Daemon::apart();
    let (engine, launch) = (daemon.engine(), daemon.engine().host());
    let archive = launch.dir().join("relay.tar");
    builder.docker(&["save", "--output", archive.to_str().unwrap(), "mcpbay-relay"]);
    engine.docker(&["load", "--input", archive.to_str().unwrap()]);
    let image = images::fixture(&engine, &[]);
    let listen = ["--listen", "0.0.0.0:8000"];
    let host =
        built(launch.servers(json!({"notes": {"image": image, "args": listen, "port": 8000}})))
            .await;
    assert_echoes(&connect(&host, "notes").await).await;
    assert_eq!(host.server("notes").await["install"]["notes"], json!([]));

    let is_open = |container: &str, port: u16| {
        let described = engine.inspect(container);
        let address = described["NetworkSettings"]["Networks"]["bridge"]["IPAddress"].as_str()?;
        let connect = format!("exec 3<>/dev/tcp/{address}/{port}");
        Some(run(daemon.beside("timeout").args(["3", "bash", "-c", &connect])).status.success())
    };
    let held = Holdings::of(&host, &engine).containers();
    let relay =
        held.iter().find(|id| engine.inspect(id)["HostConfig"]["NetworkMode"] == "bridge").unwrap();
    // Another port at the same address answers, so the way there is sound.
    let beside = format!("--network=container:{relay}");
    let control = engine.docker(&["run", "--detach", &beside, &image, "--listen", "0.0.0.0:8001"]);
    eventually("the control answers", async || is_open(relay, 8001) == Some(true)).await;
    assert_eq!(is_open(relay, 8000), Some(false));
    engine.docker(&["rm", "--force", &control]);
}
