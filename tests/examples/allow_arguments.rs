//! The example in Python, built as its README says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcpbay_tests::client::{error, result};
use mcpbay_tests::process::run;
use mcpbay_tests::{Host, Wire, paths, tools};
use serde_json::json;

use crate::common::*;

const NAME: &str = "allow-arguments";

fn source(file: &str) -> PathBuf {
    paths::workspace().join("examples/plugins").join(NAME).join(file)
}

/// Runs one of Python's tools in `folder`, which gets the plugin's sources and the interfaces.
fn in_project(folder: &Path, commands: &[&str]) {
    for file in ["app.py", "plugin.json"] {
        fs::copy(source(file), folder.join(file)).unwrap();
    }
    let (programs, host) = (tools::venv("tests/examples/tools/componentize.txt"), Host::builder());
    for line in ["mcpbay plugin wit wit"].iter().chain(commands) {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = match program {
            "mcpbay" => host.command(),
            _ => Command::new(programs.join("bin").join(program)),
        };
        run(command.args(arguments.split(' ')).current_dir(folder)).success();
    }
}

/// No two builds are alike, and a new one takes a debug host half a minute to compile.
fn built() -> PathBuf {
    let wit = |file| paths::workspace().join("wit").join(file);
    let inputs = [source("app.py"), source("plugin.json"), wit("filter.wit"), wit("host.wit")];
    let folder =
        tools::install_once(NAME, inputs.map(|file| fs::read(file).unwrap()).concat(), |folder| {
            let build = "componentize-py -d wit -w filter componentize app -o app.wasm";
            in_project(folder, &[build, "mcpbay plugin build --from app.wasm"]);
        });
    folder.join(NAME).with_extension("wasm")
}

#[test]
fn its_types_agree_with_the_interface() {
    let bindings = "componentize-py -d wit -w filter bindings .";
    let check = "mypy --strict --follow-imports=silent app.py";
    in_project(tempfile::tempdir().unwrap().path(), &[bindings, check]);
}

#[tokio::test]
async fn only_calls_whose_arguments_match_get_through() {
    let using = |settings| filtered(json!([{"plugin": NAME, "settings": settings}]));
    let launch = Host::builder().servers(json!({
        "notes": using(json!({"owner": "acme|acme-labs", "limit": r"\d{1,2}"})),
        "broken": using(json!({"owner": "("})),
    }));
    // This compiles it, however long that takes, so that the host finds it in the cache.
    run(launch.command().args(["plugin", "install"]).arg(built())).success();
    let host = launch.start().await;

    let client = host.client("notes").connect(Wire::Http).await;
    for allowed in [json!({}), json!({"owner": ["acme", "acme-labs"], "limit": 99, "text": "é"})] {
        assert_eq!(
            result(&client.call("mirror", allowed.clone()).await)["structuredContent"],
            allowed
        );
    }
    for other in [json!({"owner": "acme2"}), json!({"a": [{"Owner": "x"}]}), json!({"limit": 100})]
    {
        assert_mentions(error(&client.call("count", other).await, REFUSED), &[NAME, "must match"]);
    }
    assert_eq!(client.text("count", json!({})).await, "1");

    assert_mentions(
        &host.server("broken").await["error"],
        &["`owner` is not a regular expression"],
    );
}
