use std::fs;
use std::path::Path;

use mcpbay_tests::host::Launch;
use mcpbay_tests::{Host, fixture, paths};
use serde_json::{Value, json};

pub const PLUGIN_FAULT: i64 = -31002;
pub const REFUSED: i64 = -31005;
pub const SCRIPTED: &str = "scripted-filter";

/// A host that has these built plugins in its folder.
pub fn with_plugins(names: &[&str]) -> Launch {
    let launch = Host::builder();
    for name in names {
        drop_in(&launch.data_dir(), name, &fs::read(paths::test_plugin(name)).unwrap());
    }
    launch
}

/// Puts a plugin in the folder all at once.
pub fn drop_in(data_dir: &Path, name: &str, bytes: &[u8]) {
    let (draft, folder) = (data_dir.join("draft"), data_dir.join("plugins"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(&draft, bytes).unwrap();
    fs::rename(draft, folder.join(format!("{name}.wasm"))).unwrap();
}

/// A fixture of both eras behind these filters.
pub fn filtered(filters: Value) -> Value {
    fixture::with(fixture::stdio(&["--era", "both"]), json!({"filters": filters}))
}

/// The scripted filter, which adds `mark` to calls and its upper case to replies.
pub fn marking(mark: &str) -> Value {
    json!({"plugin": SCRIPTED, "settings": {"mark": mark}})
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in {text}");
}
