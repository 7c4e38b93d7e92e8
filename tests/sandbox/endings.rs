//! Nothing outlives the host, or the server that started it.

use std::fs;

use mcpbay_tests::process::{unique_word, with_argument};
use mcpbay_tests::{Host, eventually};
use serde_json::json;

use crate::machine::{Machine, Probe, assert_has};

/// Leaves an orphan in a session of its own that ignores SIGTERM, and returns its mark.
async fn detach(host: &Host, server: &str) -> String {
    let mark = unique_word();
    let stubborn = "trap \"\" TERM; sleep 200; true";
    let line = format!("setsid sh -c '{stubborn}' {mark} >/dev/null 2>&1 &");
    Probe::of(host, server).await.can(&line).await;
    eventually("the orphan runs", async || !with_argument(&mark).is_empty()).await;
    mark
}

async fn assert_gone(marks: &[String]) {
    let are_gone = async || marks.iter().all(|mark| with_argument(mark).is_empty());
    eventually("the marked processes are gone", are_gone).await;
}

on_each_machine!(nothing_is_left_behind: unprivileged Unprivileged, old_kernel OldKernel);
async fn nothing_is_left_behind(machine: Machine) {
    let (site, own) = (machine.site(), unique_word());
    let servers = json!({
        "a": site.probe(json!([own]), json!({})),
        "free": site.probe(json!([own]), json!({"unconfined": true})),
    });
    let mut host = site.serve(servers).await;

    let marks = [detach(&host, "a").await, detach(&host, "free").await, own.clone()];
    host.kill().await;
    assert_gone(&marks).await;
    let scratch: Vec<_> = fs::read_dir(host.data_dir().join("run")).unwrap().flatten().collect();
    assert!(!scratch.is_empty());

    host.restart().await;
    assert!(scratch.iter().all(|folder| !folder.path().exists()));
    let mark = detach(&host, "a").await;
    assert_has(&Probe::of(&host, "a").await.dies_of("kill -9 $PPID").await, &["signal 9"]);
    assert_gone(&[mark]).await;

    let marks = [detach(&host, "free").await, own];
    host.stop().await.success();
    assert_gone(&marks).await;
}

#[tokio::test]
async fn a_server_gets_sigterm_and_time_to_save() {
    let site = Machine::Plain.site();
    let saved = site.write("home/state/file", "");
    let line = format!(
        "trap 'echo saved > $1; exit' TERM; /usr/bin/python3 {:?}; sleep 200 & wait",
        site.path("home/probe/probe.py")
    );
    let entry =
        json!({"command": "sh", "args": ["-c", line, "sh", saved], "cwd": site.path("home/probe")});
    let mut host = site.serve(json!({"a": entry})).await;
    Probe::of(&host, "a").await.can("true").await;
    host.stop().await.success();
    eventually("it has saved", async || fs::read(&saved).unwrap() == b"saved\n").await;
}

#[tokio::test]
async fn a_servers_pipes_are_large_and_lead_straight_to_the_host() {
    let site = Machine::Plain.site();
    let servers = json!({"a": site.probe(json!([]), json!({}))});
    let host = site.serve(servers).await;
    let a = Probe::of(&host, "a").await;
    let descriptors = fs::read_dir(format!("/proc/{}/fd", host.process.pid())).unwrap().flatten();
    let pipes = a.can("readlink /proc/$PPID/fd/0 /proc/$PPID/fd/1").await;
    let ends: Vec<_> = (descriptors.map(|entry| entry.path()))
        .filter(|end| end.read_link().is_ok_and(|to| pipes.lines().any(|pipe| to == *pipe)))
        .collect();
    assert_eq!(ends.len(), 2, "{pipes}");
    for end in ends {
        let size = rustix::pipe::fcntl_getpipe_size(fs::File::open(end).unwrap()).unwrap();
        assert_eq!(size, 512 << 10);
    }
}
