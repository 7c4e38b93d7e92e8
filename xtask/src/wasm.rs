//! Builds the workspace's plugin crates into components.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::compile::{self, BARE_TARGET as TARGET, Compiled};
use crate::{cargo, run, target_dir};

const CONDA_RUST: &str = "1.96.0";
const TEST_PLUGIN_FOLDERS: [&str; 2] = ["tests/plugins", "examples/plugins"];

/// Names the crates under `folder` that build a plugin. Each is named after its own folder.
pub fn plugins_in(folder: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let manifest = entry.path().join("Cargo.toml");
        if manifest.exists() && fs::read_to_string(manifest)?.contains("cdylib") {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// Builds the tests' plugins and the examples into `target/test-plugins`; all, if `only` is empty.
pub fn build_test_plugins(only: &[String]) -> Result<()> {
    let mut names = Vec::new();
    for folder in TEST_PLUGIN_FOLDERS {
        names.extend(plugins_in(folder)?);
    }
    for name in only {
        ensure!(names.contains(name), "no plugin is called `{name}`; there are {names:?}");
    }
    let mut cargo = cargo_build(if only.is_empty() { &names } else { only })?;
    // These are not shipped, so they share their dependencies' code rather than optimise it anew.
    for setting in ["lto='off'", "opt-level=1", "codegen-units=16"] {
        cargo.arg(format!("--config=profile.plugin.{setting}"));
    }
    let output = target_dir().join("test-plugins");
    fs::create_dir_all(&output)?;
    for Compiled { folder, component } in compile::components(&mut cargo)? {
        let name = folder.file_name().context("a crate has no folder")?;
        fs::write(output.join(name).with_extension("wasm"), component)?;
    }
    Ok(())
}

/// Builds one default plugin. They are built apart so that they do not share features.
pub fn build(name: &str) -> Result<Vec<u8>> {
    let compiled = compile::components(&mut cargo_build(&[name.to_owned()])?)?;
    let own = compiled.into_iter().find(|compiled| compiled.folder.ends_with(name));
    Ok(own.with_context(|| format!("`{name}` made no .wasm file"))?.component)
}

fn cargo_build(packages: &[String]) -> Result<Command> {
    let mut cargo = cargo();
    if let Some(toolchain) = borrowed_toolchain()? {
        cargo.env("RUSTC", toolchain.join("bin/rustc"));
    }
    cargo
        .args(["build", "--lib", "--profile", "plugin", "--target", TARGET])
        .args(packages.iter().map(|name| format!("--package={name}")))
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags()?.join("\x1f"));
    Ok(cargo)
}

fn rustflags() -> Result<Vec<String>> {
    let mut flags = vec!["-Ctarget-feature=+simd128".to_owned()];
    // Panic messages would otherwise carry the builder's home folder.
    let home = env::var_os("CARGO_HOME").context("run this through `cargo xtask`")?;
    for registry in fs::read_dir(Path::new(&home).join("registry/src"))? {
        flags.push(format!("--remap-path-prefix={}=crates", registry?.path().display()));
    }
    flags.push(format!("--remap-path-prefix={}=.", env::current_dir()?.display()));
    Ok(flags)
}

/// Returns a toolchain from conda-forge, if the installed one lacks the target and cannot add it.
fn borrowed_toolchain() -> Result<Option<PathBuf>> {
    if compile::has_target(Path::new("."), TARGET)? {
        return Ok(None);
    }
    let folder = std::path::absolute(target_dir().join("tools/wasm-rust"))?;
    if !folder.join("lib/rustlib").join(TARGET).exists() {
        run(Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(&folder)
            .args([format!("rust={CONDA_RUST}"), format!("rust-std-{TARGET}={CONDA_RUST}")]))
        .with_context(|| format!("Rust lacks a wasm target; run `rustup target add {TARGET}`"))?;
    }
    Ok(Some(folder))
}
