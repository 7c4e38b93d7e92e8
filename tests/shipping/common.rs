use std::fs;

use mcpbay_tests::paths;
use serde_json::Value;

/// A file of the workspace.
pub fn read(path: &str) -> String {
    fs::read_to_string(paths::workspace().join(path)).unwrap()
}

/// A file of the workspace with the changes that its reader would make, each of which must apply.
pub fn adapted(path: &str, changes: &[(&str, &str)]) -> String {
    changes.iter().fold(read(path), |text, (old, new)| {
        assert!(text.contains(old), "{path} no longer has {old:?}");
        text.replace(old, new)
    })
}

/// Asserts that `doctor --json` found this of a check, in these words.
#[track_caller]
pub fn assert_finding(findings: &Value, check: &str, status: &str, words: &[&str]) {
    let finding = findings.as_array().unwrap().iter().find(|finding| finding["check"] == check);
    let finding = finding.unwrap_or_else(|| panic!("no {check} in {findings:#}"));
    assert_eq!(finding["status"], status, "{finding:#}");
    let wants_step = ["warning", "failed"].contains(&status);
    assert_eq!(finding["nextStep"].is_string(), wants_step, "{finding:#}");
    for word in words {
        assert!(finding.to_string().contains(word), "no {word:?} in {finding:#}");
    }
}
