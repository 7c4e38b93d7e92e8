//! `docs/migrating.md`, against the programs that it is about.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use mcpbay_tests::process::run;
use mcpbay_tests::tools;

use crate::common::read;

/// Asserts that a section of the page names each flag in `words`.
fn check<'a>(section: &str, words: impl Iterator<Item = &'a str>) {
    let page = read("docs/migrating.md");
    let text = page.split("\n## ").find(|text| text.starts_with(section)).unwrap();
    let named = BTreeSet::from_iter(text.split(['`', ' ']).chain(["--help", "--version"]));
    let is_flag = |word: &&str| {
        let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '-');
        word.strip_prefix("--")
            .is_some_and(|name| name.starts_with(char::is_alphabetic) && is_name(name))
    };
    let flags = BTreeSet::from_iter(words.filter(is_flag));
    assert!(flags.len() > 10, "{flags:?}");
    assert_eq!(Vec::from_iter(flags.difference(&named)), [&""; 0]);
}

#[test]
fn every_flag_of_supergateway_is_covered() {
    let set = tools::npm_set("tests/bench/pins/supergateway");
    let script = set.join("node_modules/supergateway/dist/index.js");
    let help = run(Command::new(tools::node()).arg(script).arg("--help")).success();
    check(
        "From supergateway",
        help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()),
    );
}

/// Its `--help` names one flag, so they are taken from the strings in its code.
#[test]
fn every_flag_of_mcp_remote_is_covered() {
    let folder = tools::npm_set("tests/bench/pins/mcp-remote").join("node_modules/mcp-remote/dist");
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let scripts = files.filter(|path| path.extension().is_some_and(|it| it == "js"));
    let code = String::from_iter(scripts.map(|path| fs::read_to_string(path).unwrap()));
    check("From mcp-remote", code.split('"'));
}
