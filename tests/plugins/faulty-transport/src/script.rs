//! Carries out an order. What it returns takes the order's place in the message.

use std::hint::black_box;

use mcpbay_sdk::host::{self, Failure, Level};
use mcpbay_sdk::http::{self, Request};
use mcpbay_sdk::serde_json::Value;
use mcpbay_sdk::storage;

pub fn run(order: &str) -> String {
    let words = Vec::from_iter(order.trim_start_matches("plugin:").split(' '));
    obey(&words).unwrap_or_else(|failure| Some(failure.into())).unwrap_or_else(|| order.into())
}

fn obey(words: &[&str]) -> Result<Option<String>, Failure> {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Ok(Some(match *words {
        ["trap"] => panic!("as told"),
        ["loop"] => loop {
            black_box(());
        },
        ["hoard"] => loop {
            black_box(Vec::<u8>::with_capacity(16 << 20)).leak();
        },
        ["gorge"] => loop {
            black_box(vec![1u8; 16 << 20]).leak();
        },
        ["flood", lines] => {
            (0..lines.parse().unwrap_or(0))
                .for_each(|_| host::log(Level::Warn, "a line of the flood"));
            "flooded".into()
        }
        ["setting", name] => host::settings::<Value>()?[name].as_str().unwrap_or("unset").into(),
        ["secret", name] => {
            let secret = host::secret(name)?;
            host::log(Level::Warn, &format!("the secret is {secret}."));
            secret
        }
        ["fetch", url] => text(http::fetch(&Request::get_json(url))?.body),
        ["get", key] => storage::get(key)?.map_or("nothing".into(), text),
        ["set", key, value] => storage::set(key, value).map(|()| "stored".into())?,
        ["delete", key] => storage::delete(key).map(|()| "deleted".into())?,
        ["keys"] => storage::keys()?.join(" "),
        ["fill", key, bytes] => {
            storage::set(key, vec![b'x'; bytes.parse().unwrap_or(0)]).map(|()| "stored".into())?
        }
        _ => return Ok(None),
    }))
}
