//! Checks that many suites make.

use serde_json::json;

use crate::Client;
use crate::process::unique_word;

/// The client's server must be the fixture.
pub async fn assert_echoes(client: &Client) {
    let word = unique_word();
    assert_eq!(client.text("echo", json!({"text": word})).await, word);
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "expected {word:?} in {text:.5000}");
    }
}
