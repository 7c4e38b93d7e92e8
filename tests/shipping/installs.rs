//! `cargo install`, from a package and from git, of the code in the working tree.
//!
//! Both are debug builds in the workspace's build folder, so only mcpbay itself is compiled.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcpbay_tests::process::run;
use mcpbay_tests::{Host, Wire, http, paths, tools};
use serde_json::json;
use tempfile::TempDir;

use crate::common::read;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What crates.io takes.
const MAX_PACKAGE_BYTES: u64 = 10 << 20;

/// Packages a crate, and returns the folder that it unpacks to.
fn package(name: &str, folder: &Path) -> PathBuf {
    let arguments = ["package", "--locked", "--allow-dirty", "--no-verify", "--package", name];
    run(paths::cargo().args(arguments).arg("--target-dir").arg(folder)).success();
    let archive = folder.join(format!("package/{name}-{VERSION}.crate"));
    assert!(archive.metadata().unwrap().len() < MAX_PACKAGE_BYTES);
    // With the archive's fixed dates, cargo would take an earlier build for this one's.
    run(Command::new("tar").args(["--touch", "-xzf"]).arg(archive).current_dir(folder)).success();
    let unpacked = folder.join(format!("{name}-{VERSION}"));
    assert_eq!(fs::read_to_string(unpacked.join("LICENSE")).unwrap(), read("LICENSE"));
    unpacked
}

/// `cargo install` into `folder`, still lacking its source.
fn install(folder: &Path) -> Command {
    let metadata = run(paths::cargo().args(["metadata", "--no-deps", "--format-version=1"])).json();
    let mut cargo = paths::cargo();
    cargo.current_dir(folder).args([
        "install",
        "--locked",
        "--debug",
        "--root=.",
        "--target-dir=.",
    ]);
    cargo.arg(format!("--config=build.build-dir={}", metadata["build_directory"]));
    // The tests' build of tokio has this feature, and half of the dependencies rest on tokio.
    cargo.arg("--features=tokio/test-util");
    // As in a release, the panel then comes from the binary and not from its folder.
    cargo.arg("--config=profile.dev.package.mcpbay.debug-assertions=false");
    cargo.arg("--config=profile.dev.package.mcpbay.incremental=false");
    cargo
}

#[track_caller]
fn assert_same(folder: &Path, other: &Path) {
    run(Command::new("diff").arg("--recursive").args([folder, other])).success();
}

async fn assert_works(folder: &TempDir) {
    let packages = tools::npm_set("tests/bench/pins/server-everything").join("node_modules");
    let script = packages.join("@modelcontextprotocol/server-everything/dist/index.js");
    let host = Host::builder()
        .binary(folder.path().join("bin/mcpbay"))
        .servers(json!({"real": {"command": tools::node(), "args": [script]}}))
        .start()
        .await;
    let client = host.client("real").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"message": "installed"})).await, "Echo: installed");
    let panel = http().get(&host.url).send().await.unwrap().text().await.unwrap();
    assert_eq!(panel, read("host/panel/index.html"));

    // A package silently drops some files, and the templates link to the SDK.
    for kind in ["importer", "transport", "auth", "filter"] {
        let projects = [host.command(), Host::builder().command()].map(|mut mcpbay| {
            let folder = tempfile::tempdir().unwrap();
            run(mcpbay.args(["plugin", "new", "acme", "--kind", kind]).current_dir(&folder))
                .success();
            folder
        });
        assert_same(projects[0].path(), projects[1].path());
        assert_same(&projects[0].path().join("acme/sdk/src"), &paths::workspace().join("sdk/src"));
    }
}

#[tokio::test]
async fn the_package_installs_and_serves_a_real_server() {
    let folder = tempfile::tempdir().unwrap();
    let unpacked = package("mcpbay", folder.path());
    assert_eq!(fs::read_to_string(unpacked.join("README.md")).unwrap(), read("README.md"));

    // A package has none of the workspace's profiles.
    let manifest = read("Cargo.toml");
    let profiles = folder.path().join("profiles.toml");
    fs::write(&profiles, &manifest[manifest.find("[profile.").unwrap()..]).unwrap();
    run(install(folder.path()).arg("--config").arg(profiles).arg("--path").arg(&unpacked))
        .success();
    fs::remove_dir_all(unpacked).unwrap();
    assert_works(&folder).await;
}

#[tokio::test]
async fn a_git_repository_installs_and_serves_a_real_server() {
    let folder = tempfile::tempdir().unwrap();
    let repository = folder.path().join("mcpbay.git");
    let git = |arguments: &[&str]| {
        let mut git = Command::new(tools::debian("git", &["git"]));
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(arguments).current_dir(paths::workspace()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", paths::workspace());
        run(&mut git).success();
    };
    git(&["init"]);
    git(&["add", "--all"]);
    git(&["commit", "--message=The working tree"]);

    let url = url::Url::from_file_path(&repository).unwrap();
    // Cargo takes a git checkout never to change, and would reuse what an earlier run built from
    // other code. A profile that no run has had gives this one artifacts of its own.
    let units = rand::random_range(256..1_000_000_u32);
    let profile = format!("--config=profile.dev.package.mcpbay.codegen-units={units}");
    run(install(folder.path()).args([&profile, "--git", url.as_str(), "mcpbay"])).success();
    assert_works(&folder).await;
}

#[test]
fn the_sdk_package_holds_its_sources_and_the_interfaces() {
    let folder = tempfile::tempdir().unwrap();
    let unpacked = package("mcpbay-sdk", folder.path());
    for (inside, original) in [("src", "sdk/src"), ("wit", "wit")] {
        assert!(!unpacked.join(inside).is_symlink());
        assert_same(&unpacked.join(inside), &paths::workspace().join(original));
    }
}
