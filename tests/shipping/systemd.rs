//! `deploy/mcpbay.service`

use std::process::Command;

use mcpbay_tests::process::run;
use mcpbay_tests::{paths, tools};

use crate::common::adapted;

#[test]
fn systemd_finds_no_fault_in_the_unit() {
    let folder = tempfile::tempdir().unwrap();
    let (file, binary) = (folder.path().join("mcpbay.service"), paths::mcpbay().to_str().unwrap());
    let unit = adapted("deploy/mcpbay.service", &[("/usr/local/bin/mcpbay", binary)]);
    std::fs::write(&file, unit).unwrap();
    let analyze = tools::debian("systemd-analyze", &["systemd"]);
    let output = run(Command::new(analyze).arg("verify").arg(file));
    // A misspelt key is only a warning.
    assert!(!output.stderr.contains("mcpbay"), "{}", output.stderr);
    output.success();
}
