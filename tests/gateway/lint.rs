//! The JavaScript and Python among the tests and examples pass their linters and formatters.

use std::process::Command;

use mcpbay_tests::process::run;
use mcpbay_tests::{paths, tools};

fn check(command: &mut Command) {
    let folders =
        ["tests", "examples"].into_iter().filter(|folder| paths::workspace().join(folder).exists());
    run(command.args(folders).current_dir(paths::workspace())).success();
}

#[test]
fn javascript_is_clean() {
    check(tools::biome().args([
        "ci",
        "--error-on-warnings",
        "--config-path",
        "tests/tools/biome-rules.json",
    ]));
}

#[test]
fn python_is_clean() {
    for task in [&["check"][..], &["format", "--check"]] {
        check(tools::ruff().args(task).args(["--no-cache", "--config", "tests/tools/ruff.toml"]));
    }
}
