//! The kinds of machine that a host may run on, and a server that looks around its sandbox.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcpbay_tests::host::Launch;
use mcpbay_tests::process::run;
use mcpbay_tests::{Client, Host, Wire, fixture, paths, tools};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    /// As the tests' own user, who is root in CI.
    Plain,
    Unprivileged,
    NoNamespaces,
    /// No namespaces, and a Landlock that guards neither signals nor sockets.
    OldKernel,
    /// No means of confinement at all.
    Bare,
}

/// Runs `async fn $name(Machine)` as one test for each machine that can confine.
macro_rules! on_each_machine {
    ($name:ident) => {
        on_each_machine!($name: plain Plain, unprivileged Unprivileged, no_namespaces NoNamespaces, old_kernel OldKernel);
    };
    ($name:ident: $($test:ident $machine:ident),*) => {
        mod $name {
            $(#[tokio::test]
            async fn $test() {
                super::$name(crate::machine::Machine::$machine).await;
            })*
        }
    };
}

/// A host that has not started yet, whose user has a home folder with a secret in it.
pub struct Site {
    machine: Machine,
    launch: Launch,
}

impl Machine {
    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Plain | Self::Unprivileged)
    }

    pub fn site(self) -> Site {
        let launch = Host::builder();
        let home = launch.dir().join("home");
        let site = Site { machine: self, launch: launch.env("HOME", home) };
        site.write("home/.ssh/key", "the user's secret");
        site.write("home/probe/probe.py", include_str!("probe.py"));
        site
    }
}

impl Site {
    pub fn path(&self, name: &str) -> PathBuf {
        self.launch.dir().join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_program(&self, name: &str, content: &str) -> PathBuf {
        let path = self.write(name, content);
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Puts a copy of a file or folder where an unprivileged user can reach it.
    pub fn copy(&self, from: &Path, name: &str) -> PathBuf {
        let to = self.path("tools").join(name);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        let copy = |flags| run(Command::new("cp").arg(flags).arg(from).arg(&to));
        if !copy("-alT").status.success() {
            copy("-aT").success();
        }
        to
    }

    pub fn env(self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        Self { launch: self.launch.env(name, value), ..self }
    }

    /// The entry of a probe with these arguments and settings.
    pub fn probe(&self, arguments: Value, settings: Value) -> Value {
        let mut words = vec![json!(self.path("home/probe/probe.py"))];
        words.extend(arguments.as_array().unwrap().clone());
        fixture::with(json!({"command": "/usr/bin/python3", "args": words}), settings)
    }

    pub async fn serve(self, servers: Value) -> Host {
        self.launch(servers).start().await
    }

    pub fn launch(self, servers: Value) -> Launch {
        let flaws = match self.machine {
            Machine::Plain => return self.launch.servers(servers),
            Machine::Unprivileged => "none",
            Machine::NoNamespaces => "no-namespaces",
            Machine::OldKernel => "no-namespaces,old-landlock",
            Machine::Bare => "no-namespaces,no-landlock",
        };
        let script = paths::workspace().join("tests/sandbox/machine.py");
        let binary = self.copy(paths::mcpbay(), "mcpbay");
        let line =
            format!("#!/bin/sh\nexec /usr/bin/python3 {script:?} {flaws} {binary:?} \"$@\"\n");
        // Written by another process: a file that any thread here holds open cannot be run.
        let wrapper = self.path("wrapper");
        run(Command::new("install").arg(self.write("wrapper.txt", &line)).arg(&wrapper)).success();
        let cache = tools::root().join("unprivileged-plugin-cache");
        fs::create_dir_all(&cache).unwrap();
        if rustix::process::geteuid().is_root() {
            run(Command::new("chown").arg("65534").args([&cache, self.launch.dir()])).success();
            run(Command::new("chown").args(["-hR", "65534:65534"]).arg(self.path("home")))
                .success();
        }
        // The copies may share their files with the originals, so only the home folder changed hands.
        let reachable =
            cache.ancestors().all(|dir| dir.metadata().unwrap().permissions().mode() & 1 == 1);
        let cache = if reachable { cache } else { self.path("cache") };
        self.launch.binary(wrapper).env("MCPBAY_CACHE_DIR", cache).servers(servers)
    }
}

/// A client of a probe. In a shell line, `$1` and so on are the probe's arguments.
pub struct Probe(pub Client);

impl Probe {
    pub async fn of(host: &Host, prefix: &str) -> Self {
        Self(host.client(prefix).connect(Wire::Http).await)
    }

    /// The output of a line that must succeed.
    pub async fn can(&self, line: &str) -> String {
        let outcome = self.0.json("sh", json!({"line": line})).await;
        assert_eq!(outcome["ok"], true, "{line}: {}", outcome["output"]);
        outcome["output"].as_str().unwrap().trim().to_owned()
    }

    /// Asserts that the system refuses a line, which is not the same as a slip in the line.
    pub async fn cannot(&self, line: &str) {
        const REFUSALS: [&str; 9] = [
            "No such",
            "nonexistent",
            "denied",
            "not permitted",
            "Read-only",
            "busy",
            "refused",
            "unreachable",
            "cross-device",
        ];
        let outcome = self.0.json("sh", json!({"line": line})).await;
        let output = outcome["output"].as_str().unwrap();
        let was_refused = REFUSALS.iter().any(|refusal| output.contains(refusal));
        assert!(outcome["ok"] == false && was_refused, "{line}: {output}");
    }

    /// The error of a call that must not be answered.
    pub async fn dies_of(&self, line: &str) -> String {
        let response = self.0.call("sh", json!({"line": line})).await;
        response["error"]["message"].as_str().unwrap_or_else(|| panic!("{line}: {response}")).into()
    }
}

/// Waits for a server to fail, and asserts that its error has each of these words.
pub async fn assert_fails(host: &Host, name: &str, words: &[&str]) {
    host.wait_for_status(name, "failed").await;
    assert_has(host.server(name).await["error"].as_str().unwrap(), words);
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no `{word}` in: {text}");
    }
}
