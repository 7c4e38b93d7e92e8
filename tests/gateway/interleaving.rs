//! No interleaving of clients misroutes a reply. A seed decides who calls, cancels and leaves, and in which order
//! the server answers. Ids and progress tokens are drawn from so few values that they always collide.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use mcpbay_tests::client::{Pending, request, text};
use mcpbay_tests::{Client, Wire};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::common::*;

const CLIENTS: usize = 6;
const STEPS: usize = 150;

struct Open<'a> {
    client: usize,
    word: String,
    call: Pending<'a>,
}

async fn finish(conductor: &Client, open: &Open<'_>) {
    release(conductor, &open.word).await;
    assert_eq!(text(&open.call.response().await), open.word);
}

async fn play(zoo: &Zoo, server: &str, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let conductor = zoo.connect(server, Wire::Http).await;
    let clients =
        join_all((0..CLIENTS).map(|index| zoo.connect(server, Wire::ALL[index % 3]))).await;
    let owner = |client: usize| format!("{server} {seed} client {client} ");
    let mut open: Vec<Open> = Vec::new();
    // A client may not use an id again while an answer to it can still come.
    let mut taken = BTreeSet::new();

    for step in 0..STEPS {
        if open.is_empty() || random.random_bool(0.6) {
            let client = random.random_range(0..CLIENTS);
            let id = (0..)
                .map(
                    |number| {
                        if random.random() { json!(number) } else { json!(number.to_string()) }
                    },
                )
                .find(|id| taken.insert((client, id.to_string())))
                .unwrap();
            let word = format!("{}step {step}", owner(client));
            let arguments =
                json!({"text": word, "after": word, "stubborn": random.random_bool(0.5)});
            let call = clients[client].send(request(
                id.clone(),
                "tools/call",
                with_progress("echo", arguments, id),
            ));
            open.push(Open { client, word, call });
            // Mostly the next step races with this call.
            if random.random_bool(0.3) {
                tokio::task::yield_now().await;
            }
        } else {
            let chosen = open.swap_remove(random.random_range(0..open.len()));
            match random.random_range(0..4) {
                0 => {
                    chosen.call.cancel().await;
                    release(&conductor, &chosen.word).await;
                }
                1 => {
                    chosen.call.disconnect();
                    release(&conductor, &chosen.word).await;
                }
                _ => {
                    finish(&conductor, &chosen).await;
                    taken.remove(&(chosen.client, chosen.call.id.to_string()));
                }
            }
        }
    }
    join_all(open.iter().map(|each| finish(&conductor, each))).await;

    for (index, client) in clients.iter().enumerate() {
        let mut seen = BTreeSet::new();
        for message in client
            .received()
            .iter()
            .filter(|message| message["id"] != "init" && message["error"].is_null())
        {
            let word = message["params"]["message"].as_str().unwrap_or_else(|| text(message));
            assert!(word.starts_with(&owner(index)), "client {index} got {message}");
            assert!(seen.insert(message.to_string()), "client {index} got {message} twice");
        }
    }
}

#[tokio::test]
async fn no_interleaving_of_clients_misroutes_a_reply() {
    let zoo = Zoo::start().await;
    for server in SERVERS {
        for seed in 0..4 {
            println!("{server} server, seed {seed}");
            play(&zoo, server, seed).await;
        }
    }
}
