use std::fs::File;

use mcpbay_tests::Host;
use mcpbay_tests::process::run;
use serde_json::json;

use crate::support::{assert_mentions, check, config, dry_run};

const LIMIT: usize = 10 << 20;

fn many(count: usize) -> String {
    config((0..count).map(|number| (format!("s{number}"), json!({"command": "x"}))).collect())
}

#[test]
fn ten_mebibytes_are_read_and_a_byte_more_is_not() {
    let text = many(1);
    let padded = |length: usize| format!("{text}{}", " ".repeat(length - text.len()));
    check(&padded(LIMIT), json!({"name": "s0"}));
    assert_mentions(&dry_run(padded(LIMIT + 1)).failure(), &["10 MiB"]);
}

#[test]
fn a_huge_file_is_refused_without_being_read() {
    let launch = Host::builder();
    // It is sparse, and far more than would fit in memory.
    File::create(launch.config_file()).unwrap().set_len(1 << 40).unwrap();
    let message = run(launch.command().args(["import", "config.json", "--dry-run"])).failure();
    assert_mentions(&message, &["10 MiB"]);
}

#[test]
fn an_alias_bomb_is_refused_by_the_importer_and_not_by_its_memory_limit() {
    let mut text = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..30 {
        text += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    }
    for text in [format!("{text}mcpServers: *a29\n"), text] {
        let message = dry_run(text).failure();
        assert_mentions(&message, &["aliases expand"]);
        assert!(!message.contains("plugin"), "{message}");
    }
}

#[test]
fn a_thousand_servers_are_read_and_too_many_are_refused() {
    assert_eq!(dry_run(many(1000)).json()["servers"].as_array().unwrap().len(), 1000);
    assert_mentions(&dry_run(many(10_001)).failure(), &["over 10000 servers"]);
}

#[test]
fn extreme_shapes_get_an_answer_from_the_importer_itself() {
    let entry = |members: String| format!(r#"{{"mcpServers": {{"a": {{{members}}}}}}}"#);
    let big = "x".repeat(1 << 20);
    let texts = [
        entry(format!(r#""command": "x", "limits": {}"#, "[".repeat(100_000))),
        entry(format!(r#""command": "x", "limits": {}{}"#, "[".repeat(500), "]".repeat(500))),
        entry(format!(r#""command": "x", "args": [{}0]"#, "0,".repeat(4_000_000))),
        entry(format!(r#""command": "{}""#, "x ".repeat(4_000_000))),
        entry(format!(r#""command": "{}""#, "x && ".repeat(2_000_000))),
        entry(format!(r#""command": "{}x""#, "cmd /c ".repeat(1000))),
        entry(format!(r#""url": "{}", "env": {{"A": "{big}"}}"#, "${A}".repeat(1000))),
        format!("mcpServers: {}", "[".repeat(100_000)),
        format!("mcpServers:\n{}x", "- ".repeat(1_000_000)),
        format!("mcpServers:\n{}", format!("{}x\n", "- ".repeat(50)).repeat(90_000)),
        format!("mcp_servers = {}", "[".repeat(100_000)),
        format!("[mcp_servers]\n{}", "a.".repeat(4_000_000)),
        String::from_iter(
            (0..60_000).map(|n| format!("mcp_servers.s{n}{} = 1\n", ".a".repeat(70))),
        ),
        String::from_iter((0..5400).map(|n| format!("mcp_servers.s{n}{} = 1\n", ".a".repeat(70)))),
        format!("mcp_servers.a.args = [{}]", "{},".repeat(199_000)),
        entry(format!(r#""args": [{}0]"#, "[],".repeat(199_000))),
        entry(format!(r#""command": "cmd", "args": ["/c", "{}"]"#, "%".repeat(9_000_000) + " | x")),
        format!("claude mcp add a -- {}", "x ".repeat(4_000_000)),
    ];
    for text in texts {
        let message = dry_run(&text).failure();
        assert!(!message.contains("plugin"), "{}: {message}", &text[..60]);
    }
}
