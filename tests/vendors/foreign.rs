//! Components that come without a manifest, as those of other languages do.

use std::fs;

use mcpbay_tests::{Host, paths};
use serde_json::json;

use crate::project::{assert_ends, plugin};

/// An importer whose manifest section has been given another name.
fn bare_component() -> Vec<u8> {
    let mut bytes = fs::read(paths::test_plugin("scripted-importer")).unwrap();
    let name = b"mcpbay-manifest";
    let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[at] = b'x';
    bytes
}

#[test]
fn a_manifest_file_makes_a_component_a_plugin() {
    let launch = Host::builder();
    let write = |name, content: &[u8]| fs::write(launch.dir().join(name), content).unwrap();
    let build = |from| plugin(&launch, &["build", "--from", from]);
    let manifest =
        |kind| json!({"name": "arrows", "version": "2.0.0", "kind": kind, "storage": true});
    write("app.wasm", &bare_component());
    assert_ends(plugin(&launch, &["inspect", "app.wasm"]), 1, &["mcpbay-manifest"]);
    assert_ends(build("app.wasm"), 1, &["plugin.json", "is missing"]);
    write("plugin.json", manifest("exporter").to_string().as_bytes());
    assert_ends(build("app.wasm"), 1, &["plugin.json", "`exporter`"]);
    assert_ends(build("plugin.json"), 1, &["not a WebAssembly component"]);

    write("plugin.json", format!("\u{feff}{:#}\r\n", manifest("importer")).as_bytes());
    assert_eq!(build("app.wasm").success(), "./arrows.wasm\n");
    let shown = plugin(&launch, &["inspect", "arrows.wasm", "--json"]).json();
    assert_eq!((&shown["version"], &shown["asks"]["storage"]), (&json!("2.0.0"), &json!(true)));
    write("sample", b"notes -> https://example.com/mcp");
    assert_eq!(
        plugin(&launch, &["test", "arrows.wasm", "sample"]).json()["servers"][0]["name"],
        "notes"
    );
    assert_ends(build("arrows.wasm"), 1, &["has a manifest already"]);
}

#[test]
fn the_binary_holds_the_wit_files() {
    let launch = Host::builder();
    plugin(&launch, &["wit"]).success();
    for entry in fs::read_dir(paths::workspace().join("wit")).unwrap().flatten() {
        let written = fs::read(launch.dir().join("wit").join(entry.file_name())).unwrap();
        assert!(written == fs::read(entry.path()).unwrap(), "{entry:?}");
    }
}
