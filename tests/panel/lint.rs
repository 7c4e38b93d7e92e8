//! The panel's sources pass the linter, the formatter and the type checker.

use std::process::Command;

use mcpbay_tests::process::run;
use mcpbay_tests::{paths, tools};

#[test]
fn scripts_and_styles_are_clean() {
    let arguments = ["ci", "--error-on-warnings", "--config-path", "tests/tools/biome-rules.json"];
    run(tools::biome().args(arguments).arg("host/panel").current_dir(paths::workspace())).success();
}

#[test]
fn types_fit() {
    run(Command::new(tools::node())
        .arg(crate::packages().join("node_modules/typescript/bin/tsc"))
        .args(["--project", "tests/panel/tsconfig.json"])
        .current_dir(paths::workspace()))
    .success();
}
