use std::fs;

use serde_json::Value;

use crate::support::{case_folder, cases, dry_run, input_of};

#[test]
fn every_case_gives_its_expected_servers_or_refusal() {
    let cases = cases();
    assert!(cases.len() >= 47, "cases are missing");
    for case in cases {
        let expected = fs::read(case_folder().join(&case).join("expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let output = dry_run(input_of(&case));
        if let Some(words) = expected["error_mentions"].as_array() {
            let message = output.failure().to_lowercase();
            let is_said = |word: &Value| message.contains(word.as_str().unwrap());
            assert!(words.iter().any(is_said), "{case}: {message}");
            continue;
        }
        let servers = output.json()["servers"].take();
        let (servers, expected) =
            (servers.as_array().unwrap(), expected["servers"].as_array().unwrap());
        assert_eq!(servers.len(), expected.len(), "{case}");
        for (server, expected) in servers.iter().zip(expected) {
            assert!(includes(server, expected), "{case}: {server} lacks some of {expected}");
            assert_eq!(server["enabled"], expected["enabled"], "{case}");
        }
    }
}

fn includes(actual: &Value, expected: &Value) -> bool {
    match expected.as_object() {
        Some(members) => members.iter().all(|(key, member)| includes(&actual[key], member)),
        None => actual == expected,
    }
}
