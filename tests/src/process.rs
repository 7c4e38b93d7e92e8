//! Programs that a test runs, to their end or in the background.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub use rustix::process::Signal;

use crate::{LONG_PATIENCE, eventually_within};

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.status.success(),
            "{} failed, {}\n{}\n{}",
            self.command,
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }

    /// The standard error of a program that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(
            !self.status.success(),
            "{} succeeded\n{}\n{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self.stderr
    }

    /// [`Self::success`], read as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.success();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text}"))
    }
}

/// Runs a program to its end, blocking the thread for as long as that takes.
pub fn run(command: &mut Command) -> Output {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", describe(command)));
    Output {
        command: describe(command),
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

fn describe(command: &Command) -> String {
    format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>())
}

/// A running program. Dropping it ends the program, and shows its output if the test is failing.
pub struct Background {
    command: String,
    child: Child,
    captured: TempDir,
}

impl Background {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_input(command, b"")
    }

    pub fn spawn_with_input(command: &mut Command, input: &[u8]) -> Self {
        let captured = tempfile::tempdir().unwrap();
        let path = |name| captured.path().join(name);
        fs::write(path("stdin"), input).unwrap();
        let child = command
            .stdin(Stdio::from(File::open(path("stdin")).unwrap()))
            .stdout(File::create(path("stdout")).unwrap())
            .stderr(File::create(path("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", describe(command)));
        Self { command: describe(command), child, captured }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Everything written to standard output so far.
    pub fn stdout(&self) -> String {
        read_lossy(self.captured.path().join("stdout"))
    }

    /// Everything written to standard error so far.
    pub fn stderr(&self) -> String {
        read_lossy(self.captured.path().join("stderr"))
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Waits for the first line of standard output.
    pub async fn first_line(&mut self) -> String {
        let what = format!("{} prints a line", self.command);
        eventually_within(LONG_PATIENCE, &what, async || {
            !self.is_running() || self.stdout().contains('\n')
        })
        .await;
        let line = self.stdout().lines().next().map(str::to_owned);
        line.unwrap_or_else(|| panic!("{} ended at once", self.command))
    }

    /// Waits for the program to end.
    pub async fn finish(&mut self) -> Output {
        eventually_within(LONG_PATIENCE, &format!("{} ends", self.command), async || {
            !self.is_running()
        })
        .await;
        let status = self.child.wait().unwrap();
        Output {
            command: self.command.clone(),
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("---- {}\n{}\n{}", self.command, tail(&self.stdout()), tail(&self.stderr()));
        }
        self.signal(Signal::TERM);
        let deadline = Instant::now() + Duration::from_secs(20);
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        self.signal(Signal::KILL);
        self.child.wait().ok();
    }
}

fn read_lossy(path: PathBuf) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(12_000))..]
}

/// A loopback port that is free now, for programs that cannot be given port 0.
///
/// It is below those that the system hands out, so no other test's connection or listener is given it meanwhile.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    loop {
        let port =
            (20_000 + (std::process::id() * 101 + TRIED.fetch_add(1, Relaxed)) % 7_000) as u16;
        // It does not listen, since it could live on for a moment in another thread's new process.
        let trial = TcpSocket::new_v4().unwrap();
        trial.set_reuseaddr(true).unwrap();
        if trial.bind(([127, 0, 0, 1], port).into()).is_ok() {
            return port;
        }
    }
}

/// The command lines of the live processes that have `argument` as one of theirs.
///
/// A sandboxed server cannot tell its own process id as this machine knows it, so tests mark servers with an argument.
pub fn with_argument(argument: &str) -> Vec<Vec<String>> {
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| {
            read_lossy(entry.path().join("cmdline"))
                .split('\0')
                .map(str::to_owned)
                .collect::<Vec<_>>()
        })
        .filter(|arguments| arguments.iter().any(|each| each == argument))
        .collect()
}

/// A word that no other test uses.
pub fn unique_word() -> String {
    format!("w{:016x}", rand::random::<u64>())
}
