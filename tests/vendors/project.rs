//! A plugin project in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcpbay_tests::host::Launch;
use mcpbay_tests::process::{Output, run};
use mcpbay_tests::{Host, paths};

const TARGET: &str = "wasm32-unknown-unknown";

pub struct Project {
    pub name: String,
    pub launch: Launch,
}

impl Project {
    pub fn new(name: &str, kind: &str) -> Self {
        let launch = Host::builder();
        assert!(!launch.dir().starts_with(paths::workspace()));
        plugin(&launch, &["new", name, "--kind", kind]).success();
        let project = Self { name: name.into(), launch };
        // It pins the dependencies; cargo drops the entries that the project has no use for.
        fs::copy(paths::workspace().join("Cargo.lock"), project.path("Cargo.lock")).unwrap();
        // Cargo goes by these times, so every project's copy of the SDK then counts as the one
        // that is compiled already, until the binary that holds it changes.
        backdate(&project.path("sdk"));
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.launch.dir().join(&self.name).join(relative)
    }

    pub fn wasm(&self) -> PathBuf {
        self.path(&format!("{}.wasm", self.name))
    }

    /// Runs `mcpbay plugin …` in the project.
    pub fn plugin(&self, arguments: &[&str]) -> Output {
        self.run(self.launch.command().arg("plugin").args(arguments))
    }

    pub fn cargo(&self, arguments: &[&str]) -> Output {
        self.run(Command::new("cargo").args(arguments).env("CARGO_PROFILE_DEV_DEBUG", "false"))
    }

    fn run(&self, command: &mut Command) -> Output {
        if let Some(programs) = borrowed_toolchain() {
            let path = std::env::var_os("PATH").unwrap();
            let folders = [programs].into_iter().chain(std::env::split_paths(&path));
            command.env("PATH", std::env::join_paths(folders).unwrap());
        }
        run(command
            .current_dir(self.path(""))
            .env_remove("CARGO")
            .env("CARGO_TARGET_DIR", paths::target().join("vendor-projects")))
    }

    /// Puts the built file into the plugin folder of a host that has not started.
    pub fn drop_into(&self, launch: Launch) -> Launch {
        let folder = launch.data_dir().join("plugins");
        fs::create_dir_all(&folder).unwrap();
        fs::copy(self.wasm(), folder.join(self.wasm().file_name().unwrap())).unwrap();
        launch
    }
}

/// The programs that `cargo xtask test` installed, if this machine's Rust has no WebAssembly target.
fn borrowed_toolchain() -> Option<PathBuf> {
    let library = run(Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]));
    if Path::new(library.success().trim()).exists() {
        return None;
    }
    let programs = paths::target().join("tools/wasm-rust/bin");
    assert!(programs.exists(), "{programs:?} is missing; `cargo xtask test` installs it");
    Some(programs)
}

fn backdate(path: &Path) {
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| backdate(&entry.unwrap().path()));
    } else {
        let built = fs::metadata(paths::mcpbay()).unwrap().modified().unwrap();
        fs::File::open(path).unwrap().set_modified(built).unwrap();
    }
}

/// Runs `mcpbay plugin …` in the host's temporary folder.
pub fn plugin(launch: &Launch, arguments: &[&str]) -> Output {
    run(launch.command().arg("plugin").args(arguments))
}

#[track_caller]
pub fn assert_says(text: impl AsRef<str>, phrases: &[&str]) {
    let text = text.as_ref();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}

#[track_caller]
pub fn assert_ends(output: Output, code: i32, phrases: &[&str]) {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    assert_says(output.stderr, phrases);
}
