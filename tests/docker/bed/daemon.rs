//! A `dockerd` of our own, on a private socket.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use mcpbay_tests::process::{run, unique_word};
use mcpbay_tests::{PATIENCE, tools};

use super::{Engine, USERS_ENGINE};

/// Runs the engine until its own input ends, so that not even a killed test leaves one behind.
const KEEPER: &str = r#"
folder=$1; shift
"$@" & engine=$!
read -r word
kill $engine; wait $engine
[ "$word" = keep ] || { umount "$folder/exec/netns/default"; rm -rf --one-file-system "$folder"; }
"#;

pub struct Daemon {
    folder: PathBuf,
    /// Whether it has a network namespace of its own, and a bridge there.
    apart: bool,
    keeper: Option<Child>,
}

impl Daemon {
    /// In this machine's network, which it leaves as it is.
    pub(super) fn without_bridge() -> Self {
        assert!(
            !Path::new("/sys/class/net/docker0").exists(),
            "a second engine would delete this machine's `docker0`; \
             set {USERS_ENGINE}=unix:///var/run/docker.sock to test with the engine that runs here"
        );
        Self::new(false)
    }

    /// With a bridge, in a network namespace that reaches nothing.
    pub fn apart() -> Self {
        Self::new(true)
    }

    fn new(apart: bool) -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "the Docker tests start engines of their own, which takes root; run them with sudo"
        );
        let folder = tempfile::Builder::new().prefix("mcpbay-engine-").tempdir().unwrap().keep();
        fs::write(folder.join("daemon.json"), "{}").unwrap();
        let mut daemon = Self { folder, apart, keeper: None };
        daemon.start();
        daemon
    }

    pub fn engine(&self) -> Engine {
        Engine { address: format!("unix://{}/engine.sock", self.folder.display()) }
    }

    pub fn start(&mut self) {
        let dockerd = tools::debian("dockerd", &["docker.io"]);
        let log = self.folder.join("log");
        let mut keeper = Command::new("sh");
        keeper.args(["-c", KEEPER, "keeper"]).arg(&self.folder);
        if self.apart {
            keeper.args(["unshare", "--net"]).arg(dockerd);
        } else {
            keeper.arg(dockerd).args(["--bridge=none", "--ip-forward=false"]);
        }
        for (flag, name) in [
            ("--config-file", "daemon.json"),
            ("--data-root", "data"),
            ("--exec-root", "exec"),
            ("--pidfile", "pid"),
        ] {
            keeper.arg(flag).arg(self.folder.join(name));
        }
        keeper
            .args(["--host", &self.engine().address, "--iptables=false", "--ip-masq=false"])
            .args(["--shutdown-timeout=2", "--containerd-namespace", &unique_word()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(&log).unwrap())
            .process_group(0);
        self.keeper = Some(keeper.spawn().unwrap());

        let deadline = Instant::now() + PATIENCE;
        while !run(self.engine().command().arg("version")).status.success() {
            let log = fs::read_to_string(&log).unwrap();
            let failed = log.contains("failed to start daemon") || Instant::now() > deadline;
            assert!(!failed, "dockerd did not start:\n{log}");
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Stops the engine and keeps what it holds.
    pub fn stop(&mut self) {
        self.tell_keeper("keep");
    }

    fn tell_keeper(&mut self, word: &str) {
        if let Some(mut keeper) = self.keeper.take() {
            writeln!(keeper.stdin.take().unwrap(), "{word}").ok();
            keeper.wait().ok();
        }
    }

    /// `program`, to be run in the engine's network, as a process on its machine would be.
    pub fn beside(&self, program: &str) -> Command {
        let pid = fs::read_to_string(self.folder.join("pid")).unwrap();
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", pid.trim(), program]);
        command
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.tell_keeper("remove");
        fs::remove_dir_all(&self.folder).ok();
    }
}
