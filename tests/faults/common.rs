//! What several topics share.

use std::fs;

use mcpbay_tests::client::error;
use mcpbay_tests::{Client, Host, Wire, fixture};
pub use mcpbay_tests::{assert_echoes, assert_mentions};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::{Value, json};

pub const OVER_LIMIT: i64 = -31004;
pub const MIB: usize = 1 << 20;
/// A caller's share is then 32 MiB each way, which holds four messages of [`LARGE`].
pub const SMALL_BUFFER: [&str; 2] = ["--max-message-bytes=8388608", "--max-buffer-bytes=67108864"];
/// More than a socket's buffers take.
pub const LARGE: usize = 7 * MIB;
/// What a [`Bed`]'s host may add to its memory. Each flood is of twice as much, or more.
pub const CAP: usize = 160 * MIB;

/// A host under a memory cap, with the fixture as `notes`, and a client in another team.
pub struct Bed {
    pub host: Host,
    pub bystander: Client,
}

impl Bed {
    pub async fn start(flags: &[&str]) -> Self {
        Self::serving(fixture::stdio(&[]), flags).await
    }

    pub async fn serving(entry: Value, flags: &[&str]) -> Self {
        let servers = json!({"notes": fixture::with(entry, json!({"teams": ["*"]}))});
        // Each thread brings a stack and a heap, which would make the cap depend on the machine.
        let launch = Host::builder().env("MALLOC_ARENA_MAX", "2");
        let host = launch.servers(servers).args(flags).start().await;
        let key = host.create_key("other").await;
        let bystander = host.client("notes").key(&key).connect(Wire::Http).await;
        assert_echoes(&bystander).await;
        assert_echoes(&host.client("notes").connect(Wire::Modern).await).await;

        // The kernel refuses the host any memory past this, which ends it.
        let cap = Some((memory(&host, "VmData") + CAP) as u64);
        let pid = Pid::from_raw(host.process.pid() as i32);
        prlimit(pid, Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
        Self { host, bystander }
    }

    pub async fn connect(&self, wire: Wire) -> Client {
        self.host.client("notes").connect(wire).await
    }

    pub async fn assert_others_are_served(&self) {
        assert_echoes(&self.bystander).await;
        self.host.api_json("/servers").await;
    }
}

/// A figure from the host's status, such as `VmData`, in bytes.
pub fn memory(host: &Host, name: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", host.process.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix(" kB"));
    line.expect("the host runs").trim_start_matches(':').trim().parse::<usize>().unwrap() << 10
}

pub fn descriptors(host: &Host) -> usize {
    fs::read_dir(format!("/proc/{}/fd", host.process.pid())).unwrap().count()
}

#[track_caller]
pub fn assert_over_limit(response: &Value, words: &[&str]) {
    assert_mentions(error(response, OVER_LIMIT), words);
}

/// The ids and command lines of all processes below the host, ended but uncollected ones included.
pub fn descendants(host: &Host) -> Vec<(i32, String)> {
    let read = |id: i32, file| fs::read_to_string(format!("/proc/{id}/{file}")).ok();
    let listed = fs::read_dir("/proc").unwrap().flatten();
    let parents = Vec::from_iter(listed.filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let parent =
            read(id, "stat")?.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<i32>().ok()?;
        Some((id, parent))
    }));
    let (mut found, mut unsearched) = (Vec::new(), vec![host.process.pid() as i32]);
    while let Some(next) = unsearched.pop() {
        for (id, _) in parents.iter().filter(|(_, parent)| *parent == next) {
            found.push((*id, read(*id, "cmdline").unwrap_or_default().replace('\0', " ")));
            unsearched.push(*id);
        }
    }
    found
}

/// Kills the host's processes whose command line has `mark` in it.
pub fn kill_below(host: &Host, mark: &str) {
    for (id, _) in descendants(host).iter().filter(|(_, line)| line.contains(mark)) {
        kill_process(Pid::from_raw(*id).unwrap(), Signal::KILL).ok();
    }
}
