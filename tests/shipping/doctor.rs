//! `mcpbay doctor`. The container's and nginx's tests run it too.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use mcpbay_tests::authority::Authority;
use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::host::Launch;
use mcpbay_tests::process::{Background, Signal, free_port, run};
use mcpbay_tests::{Host, paths, tools};
use serde_json::{Value, json};

use crate::bed::Engine;
use crate::common::assert_finding;

/// The findings, once the exit status is known to agree with them.
pub async fn examine(command: &mut Command, flags: &[&str]) -> Value {
    let output = Background::spawn(command.args(["doctor", "--json"]).args(flags)).finish().await;
    let findings: Value =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let has_failed = findings.as_array().unwrap().iter().any(|it| it["status"] == "failed");
    assert_eq!(output.status.code(), Some(has_failed.into()), "{output:?}");
    findings
}

/// `mcpbay` as nobody, on a kernel with these flaws; see `machine.py`.
fn on_machine(launch: &Launch, flaws: &str) -> Command {
    let binary = launch.dir().join("mcpbay");
    fs::copy(paths::mcpbay(), &binary).unwrap();
    fs::set_permissions(launch.dir(), Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new("python3");
    command.arg(paths::workspace().join("tests/sandbox/machine.py")).arg(flaws).arg(binary);
    let template = launch.command();
    command.envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[tokio::test]
async fn a_good_machine_passes_and_is_left_as_it_was() {
    let launch = Engine::shared().host().env("PATH", tools::path()).env_remove("MCPBAY_CACHE_DIR");
    let mut command = launch.command();
    command.env("HOME", launch.dir()).env("TMPDIR", launch.dir());
    let findings = examine(&mut command, &[]).await;
    assert_finding(&findings, "host", "skipped", &[]);
    assert_finding(&findings, "data-folder", "ok", &["can be made"]);
    assert_finding(&findings, "cache-folder", "ok", &[]);
    assert_finding(&findings, "sandbox", "ok", &["namespaces"]);
    assert_finding(&findings, "npx", "ok", &["node v", "npm "]);
    assert_finding(&findings, "uvx", "ok", &["uv 0."]);
    assert_finding(&findings, "public-url", "skipped", &[]);
    // Which limits an engine enforces depends on the kernel.
    let version = Engine::shared().docker(&["version", "--format={{.Server.Version}}"]);
    assert!(findings.to_string().contains(&format!("Docker {version} answers")), "{findings:#}");
    assert_eq!(Vec::from_iter(fs::read_dir(launch.dir()).unwrap()).len(), 0);
}

#[tokio::test]
async fn a_missing_engine_weighs_as_much_as_the_runtime_needs_it() {
    let launch = Host::builder();
    for (runtime, status) in [("process", "skipped"), ("auto", "warning"), ("docker", "failed")] {
        let findings = examine(&mut launch.command(), &["--runtime", runtime]).await;
        assert_finding(&findings, "engine", status, &[]);
    }
    let output = run(launch.command().args(["doctor", "--runtime=docker"]));
    assert!(output.stdout.contains("next: start one, or set DOCKER_HOST"), "{output:?}");
    assert!(output.failure().contains("these checks failed: engine"));
}

#[tokio::test]
async fn launchers_are_run_and_not_only_found() {
    let launch = Host::builder();
    std::os::unix::fs::symlink("/bin/false", launch.dir().join("uv")).unwrap();
    let findings = examine(launch.command().env("PATH", launch.dir()), &[]).await;
    assert_finding(&findings, "npx", "warning", &["`node` is not on PATH"]);
    assert_finding(&findings, "uvx", "warning", &["`uv` fails"]);
}

#[tokio::test]
async fn the_sandbox_is_really_tried() {
    let launch = Host::builder();
    let findings = examine(&mut on_machine(&launch, "no-namespaces"), &[]).await;
    assert_finding(&findings, "sandbox", "warning", &["landlock", "user namespaces are denied"]);
    let findings = examine(&mut on_machine(&launch, "no-namespaces,no-landlock"), &[]).await;
    assert_finding(&findings, "sandbox", "failed", &["Landlock", "unconfined"]);
}

#[tokio::test]
async fn folders_that_a_host_could_not_use_are_named() {
    let launch = Host::builder();
    let folder = |name: &str, mode| {
        let folder = launch.dir().join(name);
        fs::create_dir(&folder).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
        folder
    };
    let (locked, shared, open) =
        (folder("locked", 0o555), folder("all", 0o1777), folder("o", 0o777));
    let file = open.join("admin.key");
    fs::write(&file, "").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o000)).unwrap();
    for (folder, words) in [
        (locked.join("data"), "Permission denied"),
        (file.join("data"), "Not a directory"),
        (shared, "all users share"),
        (open, "admin.key"),
    ] {
        let mut command = on_machine(&launch, "");
        let findings =
            examine(command.env("MCPBAY_DATA_DIR", folder).env("MCPBAY_CACHE_DIR", &locked), &[])
                .await;
        assert_finding(&findings, "data-folder", "failed", &[words]);
        assert_finding(&findings, "cache-folder", "warning", &["--cache-dir"]);
    }
}

#[tokio::test]
async fn a_running_host_gives_its_settings_and_its_failed_servers() {
    let servers = json!({"broken": fixture::stdio(&["--exit-at-start", "no luck"])});
    let mut host = Host::builder().servers(servers).args(["--runtime=auto"]).start().await;
    host.wait_for_status("broken", "failed").await;
    let mut command = host.command();
    let findings =
        examine(command.env_remove("MCPBAY_URL").env_remove("MCPBAY_RUNTIME"), &[]).await;
    assert_finding(&findings, "host", "ok", &[host.url.trim_start_matches("http://")]);
    assert_finding(&findings, "server", "warning", &["no luck", "mcpbay server logs broken"]);
    assert_finding(&findings, "engine", "warning", &[]);
    assert_finding(&findings, "data-folder", "ok", &["is writable"]);

    let findings = examine(host.command().env("MCPBAY_ADMIN_KEY", "wrong"), &[]).await;
    assert_finding(&findings, "host", "failed", &["refused the admin key"]);
    host.process.signal(Signal::STOP);
    let findings = examine(&mut host.command(), &[]).await;
    host.process.signal(Signal::CONT);
    assert_finding(&findings, "host", "failed", &["does not answer"]);
}

#[tokio::test]
async fn a_public_url_that_leads_elsewhere_fails_and_gets_no_key() {
    let stranger = Remote::start(&[]);
    let host = Host::builder().args(["--public-url", &stranger.url("/tools")]).start().await;
    let findings = examine(&mut host.command(), &[]).await;
    assert_finding(&findings, "public-url", "failed", &["not as a host does"]);
    let seen = stranger.seen();
    assert!(!seen.is_empty() && seen.iter().all(|it| !it.headers.contains_key("authorization")));

    let findings = examine(&mut host.command(), &["--public-url", &host.url]).await;
    assert_finding(&findings, "public-url", "failed", &["another URL"]);
    let untrusted = Remote::start_tls(&[]);
    let findings = examine(&mut host.command(), &["--public-url", &untrusted.url("")]).await;
    assert_finding(&findings, "public-url", "failed", &["invalid peer certificate"]);

    let findings =
        examine(&mut Host::builder().command(), &["--public-url", &stranger.url("")]).await;
    assert_finding(&findings, "public-url", "warning", &["start the host"]);
}

#[tokio::test]
async fn a_public_url_that_needs_no_key_is_warned_of() {
    let address = format!("127.0.0.1:{}", free_port());
    let public = format!("http://{address}");
    let flags = ["--listen", &address, "--public-url", &public, "--allow-anonymous"];
    let host = Host::builder().args(flags).start().await;
    let findings = examine(&mut host.command(), &[]).await;
    assert_finding(&findings, "public-url", "warning", &["without a key"]);
}

#[tokio::test]
async fn a_hosts_own_certificate_is_judged_as_a_client_would() {
    let (launch, authority) = (Host::builder(), Authority::default());
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    for (name, pem) in
        [("chain", certificate.pem()), ("key", key.serialize_pem()), ("authority", authority.pem())]
    {
        fs::write(launch.dir().join(name), pem).unwrap();
    }
    let host = launch.args(["--tls-cert=chain", "--tls-key=key"]).listen().await;
    let findings = examine(&mut host.command(), &[]).await;
    assert_finding(&findings, "host", "ok", &[]);
    assert_finding(&findings, "public-url", "failed", &["invalid peer certificate"]);
    let findings = examine(host.command().env("SSL_CERT_FILE", "authority"), &[]).await;
    assert_finding(&findings, "public-url", "ok", &[&host.url]);
}
