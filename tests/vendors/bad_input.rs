//! Mistakes, and machines that lack something.

use std::fs;
use std::process::Command;

use mcpbay_tests::Host;
use mcpbay_tests::host::Launch;
use mcpbay_tests::process::{Output, run};
use serde_json::json;

use crate::project::{assert_ends, assert_says, plugin};
use crate::samples::default_plugin;

#[test]
fn a_bad_name_or_kind_makes_nothing() {
    let launch = Host::builder();
    for name in ["", "My Plugin", "../up", "a/b", "9lives", "naïve", "a\"b", &"a".repeat(65)] {
        assert_ends(plugin(&launch, &["new", name, "--kind", "auth"]), 1, &["lower-case letters"]);
    }
    for name in ["test", "mcpbay_sdk"] {
        assert_ends(plugin(&launch, &["new", name, "--kind", "auth"]), 1, &["choose another"]);
    }
    let kinds = "importer, transport, auth, filter";
    assert_ends(plugin(&launch, &["new", "mine", "--kind", "exporter"]), 2, &[kinds]);
    assert_eq!(fs::read_dir(launch.dir()).unwrap().count(), 0);
}

#[test]
fn a_folder_must_be_new_or_empty() {
    let launch = Host::builder();
    let new = |name| plugin(&launch, &["new", name, "--kind", "filter"]);
    fs::create_dir_all(launch.dir().join("cloned/.git")).unwrap();
    new("cloned").success();
    let source = launch.dir().join("cloned/src/lib.rs");
    fs::write(&source, "my work").unwrap();
    assert_ends(new("cloned"), 1, &["is not empty", "--folder"]);
    assert_eq!(fs::read_to_string(source).unwrap(), "my work");
    fs::write(launch.dir().join("file"), "").unwrap();
    assert_ends(new("file"), 1, &["exists"]);
}

#[test]
fn what_is_not_a_plugin_is_named() {
    let launch = Host::builder();
    let whole = fs::read(default_plugin("sse")).unwrap();
    for (content, cause) in [
        (&b"text"[..], "not a WebAssembly component"),
        (b"\0asm\x01\0\0\0", "not a WebAssembly component"),
        (&whole[..whole.len() / 2], "cut off"),
    ] {
        fs::write(launch.dir().join("x.wasm"), content).unwrap();
        for command in ["inspect", "test"] {
            assert_ends(plugin(&launch, &[command, "x.wasm"]), 1, &["x.wasm", cause]);
        }
    }
    assert_ends(
        plugin(&launch, &["inspect", "nowhere.wasm"]),
        1,
        &["nowhere.wasm", "check the path"],
    );
    assert_ends(plugin(&launch, &["build"]), 1, &["no Cargo.toml", "mcpbay plugin new"]);
}

/// Builds a new project with nothing on `PATH` but these shell scripts.
fn build_with(launch: &Launch, programs: &[(&str, &str)], flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, script) in programs {
        // A file that this process wrote may still be open in another test's fork, and so not run.
        let draft = launch.dir().join("script");
        fs::write(&draft, format!("#!/bin/sh\n{script}\n")).unwrap();
        run(Command::new("install").arg(draft).arg(folder.path().join(name))).success();
    }
    let mut command = launch.command();
    run(command
        .args(["plugin", "build", "mine"])
        .args(flags)
        .env("PATH", folder.path())
        .env_remove("RUSTC"))
}

#[test]
fn a_missing_compiler_or_target_comes_with_the_next_step() {
    let launch = Host::builder();
    plugin(&launch, &["new", "mine", "--kind", "transport"]).success();
    assert_ends(build_with(&launch, &[], &[]), 1, &["cannot run rustc", "rustup.rs"]);
    let rustc = [("rustc", "echo /nowhere/$3")];
    assert_ends(build_with(&launch, &rustc, &[]), 1, &["rustup target add wasm32-unknown-unknown"]);
    let chosen = build_with(&launch, &rustc, &["--target", "wasm32-wasip2"]);
    assert_ends(chosen, 1, &["rustup target add wasm32-wasip2"]);
}

/// The compiler is a stand-in, since conda-forge has no standard library for WASIp2.
#[test]
fn wasip2_is_used_where_it_is_the_only_target_and_its_component_is_kept() {
    let launch = Host::builder();
    plugin(&launch, &["new", "mine", "--kind", "transport"]).success();
    fs::create_dir(launch.dir().join("wasm32-wasip2")).unwrap();
    let manifest = launch.dir().join("mine/Cargo.toml");
    let artifact = json!({"manifest_path": manifest, "filenames": [default_plugin("sse")]});
    let rustc = format!("echo {}/$3", launch.dir().display());
    let cargo = format!("echo \"$@\" >&2; echo '{artifact}'");
    let built = build_with(&launch, &[("rustc", &rustc), ("cargo", &cargo)], &["-o", "out.wasm"]);
    assert_says(&built.stderr, &["--target wasm32-wasip2"]);
    built.success();
    assert!(
        fs::read(launch.dir().join("out.wasm")).unwrap()
            == fs::read(default_plugin("sse")).unwrap()
    );
}
