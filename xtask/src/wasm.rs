//! Builds plugin crates into components.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{cargo, output_of, run, target_dir};

const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_RUST: &str = "1.96.0";

/// Names the crates under `folder` that build a plugin. Each is named after its own folder.
pub fn plugins_in(folder: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if fs::read_to_string(entry.path().join("Cargo.toml"))?.contains("cdylib") {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// Builds the plugins that only tests use into `target/test-plugins`.
pub fn build_test_plugins() -> Result<()> {
    let folder = target_dir().join("test-plugins");
    fs::create_dir_all(&folder)?;
    for name in plugins_in("tests/plugins")? {
        fs::write(folder.join(format!("{name}.wasm")), build(&name)?)?;
    }
    Ok(())
}

/// Builds one plugin. Plugins are built apart so that they do not share features.
pub fn build(name: &str) -> Result<Vec<u8>> {
    let mut cargo = cargo();
    if let Some(toolchain) = borrowed_toolchain()? {
        cargo.env("RUSTC", toolchain.join("bin/rustc"));
    }
    run(cargo
        .args(["build", "--profile", "plugin", "--target", TARGET, "--package", name])
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags()?.join("\x1f")))?;
    let file = format!("{TARGET}/plugin/{}.wasm", name.replace('-', "_"));
    let module = fs::read(target_dir().join(file))?;
    wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()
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
    let library =
        output_of(Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]))?;
    if Path::new(library.trim()).exists() {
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
