//! Where sources and built programs are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::process::run;

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are a folder of the workspace")
}

/// Cargo's output folder.
pub fn target() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A built plugin from `tests/plugins`.
pub fn test_plugin(name: &str) -> PathBuf {
    let file = target().join(format!("test-plugins/{name}.wasm"));
    assert!(file.exists(), "{} is missing; `cargo xtask test` builds it", file.display());
    file
}

/// The `mcpbay` under test: the one that `MCPBAY_TEST_BINARY` names, or else a fresh debug build.
pub fn mcpbay() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("MCPBAY_TEST_BINARY").map_or_else(build_mcpbay, PathBuf::from)
    });
    &BINARY
}

/// Cargo builds no other package's binary for a test, so without this a stale one could pass.
fn build_mcpbay() -> PathBuf {
    // `--examples` selects the features that `cargo test` does, so no dependency is built twice.
    run(cargo().args(["build", "--workspace", "--bin", "mcpbay", "--examples"])).success();
    target().join("debug/mcpbay")
}

/// `cargo`, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace());
    // Build scripts watch these, and would run again on seeing this package's values.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}
