//! An npm registry on loopback, for what a public one cannot do: publish, stall and go away.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use mcpbay_tests::process::run;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::RwLock;

/// Serves the files in its folder.
pub struct Registry {
    pub url: String,
    pub requests: Arc<AtomicUsize>,
    /// No request is answered while this is locked for writing.
    pub gate: Arc<RwLock<()>>,
    folder: TempDir,
}

impl Registry {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let folder = TempDir::new().unwrap();
        let registry = Self { url, requests: Arc::default(), gate: Arc::default(), folder };
        let shared = (registry.path(""), registry.requests.clone(), registry.gate.clone());
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (folder, requests, gate) = shared.clone();
            async move {
                requests.fetch_add(1, SeqCst);
                let _open = gate.read().await;
                let file = fs::read(folder.join(&request.uri().path()[1..]));
                let status = if file.is_ok() { StatusCode::OK } else { StatusCode::NOT_FOUND };
                let body = Full::new(Bytes::from(file.unwrap_or_default()));
                Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap())
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        registry
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes this the only version of a package, whose program is the probe.
    pub fn publish(&self, mut manifest: Value) {
        let work = TempDir::new().unwrap();
        write_package(&work.path().join("package"), &mut manifest);
        let [name, version] =
            ["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        let file = format!("{name}-{version}.tgz");
        let mut tar = Command::new("tar");
        run(tar.arg("czf").arg(self.path(&file)).arg("package").current_dir(&work)).success();
        manifest["dist"] = json!({"tarball": format!("{}/{file}", self.url)});
        let all = json!({"name": name, "dist-tags": {"latest": version}, "versions": {&version: manifest}});
        fs::write(self.path(&name), all.to_string()).unwrap();
    }

    /// Puts a package in a git repository, and returns its address and its commit.
    pub fn commit(&self, mut manifest: Value) -> (String, String) {
        let folder = self.path("repository");
        write_package(&folder, &mut manifest);
        let git = |line: &str| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
            run(git.args(line.split(' ')).current_dir(&folder)).success()
        };
        for line in ["init", "add .", "commit -m first", "update-server-info"] {
            git(line);
        }
        (format!("git+{}/repository/.git", self.url), git("rev-parse HEAD").trim().into())
    }
}

fn write_package(folder: &Path, manifest: &mut Value) {
    manifest["bin"] = json!({manifest["name"].as_str().unwrap(): "probe.py"});
    fs::create_dir(folder).unwrap();
    fs::write(folder.join("package.json"), manifest.to_string()).unwrap();
    let program = format!("#!/usr/bin/python3\n{}", include_str!("probe.py"));
    fs::write(folder.join("probe.py"), program).unwrap();
}
