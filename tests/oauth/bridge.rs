//! A client that runs `mcpbay connect`, and sees its standard streams as they are.

use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use mcpbay_tests::client::{LEGACY, MODERN, meta_key, request, result, text};
use mcpbay_tests::host::Launch;
use mcpbay_tests::{eventually, in_time};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

pub struct Bridge {
    child: Child,
    stdout: Lines,
    stderr: Lines,
    is_modern: bool,
    last_id: u64,
}

type Lines = Arc<Mutex<Vec<String>>>;

/// `mcpbay connect` for the user whose folders `home` holds. Its "browser" does nothing.
pub fn connect(home: &Launch, url: &str, flags: &[&str]) -> std::process::Command {
    let mut command = home.command();
    command.args(["connect", url]).args(flags).env("BROWSER", "true");
    command
}

impl Bridge {
    pub fn spawn(command: std::process::Command) -> Self {
        let mut command = Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let (stdout, stderr) =
            (collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap()));
        Self { child, stdout, stderr, is_modern: false, last_id: 0 }
    }

    /// Starts it and makes the legacy handshake.
    pub async fn start(home: &Launch, url: &str, flags: &[&str]) -> Self {
        let mut bridge = Self::spawn(connect(home, url, flags));
        bridge.initialize().await;
        bridge
    }

    pub fn modern(mut self) -> Self {
        self.is_modern = true;
        self
    }

    pub async fn initialize(&mut self) -> Value {
        let info = json!({"name": "tests", "version": "1"});
        let params =
            json!({"protocolVersion": LEGACY, "capabilities": {"roots": {}}, "clientInfo": info});
        let handshake = result(&self.request("initialize", params).await).clone();
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        handshake
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).await.unwrap();
    }

    pub async fn send(&mut self, message: Value) {
        self.write(format!("{message}\n").as_bytes()).await;
    }

    /// Sends a request, and returns its id.
    pub async fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        if self.is_modern {
            params["_meta"][meta_key("protocolVersion")] = json!(MODERN);
            params["_meta"][meta_key("clientCapabilities")] = json!({});
        }
        self.last_id += 1;
        self.send(request(self.last_id, method, params)).await;
        self.last_id
    }

    pub async fn begin_echo(&mut self) -> u64 {
        self.begin("tools/call", json!({"name": "echo", "arguments": {"text": "hello"}})).await
    }

    pub async fn response(&self, id: u64) -> Value {
        self.message(|message| message["id"] == id && message.get("method").is_none()).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        self.response(id).await
    }

    pub async fn echo(&mut self) -> Value {
        let id = self.begin_echo().await;
        self.response(id).await
    }

    pub async fn assert_works(&mut self) {
        assert_eq!(text(&self.echo().await), "hello");
    }

    pub async fn tool_names(&mut self) -> Vec<String> {
        let list = self.request("tools/list", json!({})).await;
        let tools = result(&list)["tools"].as_array().unwrap();
        tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// Every line of standard output so far, each of which must be JSON.
    pub fn messages(&self) -> Vec<Value> {
        self.stdout.lock().unwrap().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub async fn message(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("a message comes", async || self.messages().iter().any(&is_wanted)).await;
        self.messages().into_iter().find(is_wanted).unwrap()
    }

    pub async fn notification(&self, method: &str) -> Value {
        self.message(|message| message["method"] == method).await
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().join("\n")
    }

    pub fn login_urls(&self) -> Vec<String> {
        self.stderr().lines().filter(|line| line.starts_with("http")).map(String::from).collect()
    }

    /// Waits for the URL of a login; the first has `index` 0.
    pub async fn login_url(&self, index: usize) -> String {
        eventually("a login begins", async || self.login_urls().len() > index).await;
        self.login_urls().swap_remove(index)
    }

    pub async fn close_input(&mut self) -> ExitStatus {
        self.child.stdin.take();
        self.exit().await
    }

    /// Waits for it to end by itself, and for all its output.
    pub async fn exit(&mut self) -> ExitStatus {
        let _still_open = self.child.stdin.take();
        let status = in_time("connect ends", self.child.wait()).await.unwrap();
        let is_read = async || [&self.stdout, &self.stderr].map(Arc::strong_count) == [1, 1];
        eventually("its output is read", is_read).await;
        status
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "---- connect\n{:.4000}\n{}",
                self.stdout.lock().unwrap().join("\n"),
                self.stderr()
            );
        }
    }
}

fn collect(stream: impl AsyncRead + Unpin + Send + 'static) -> Lines {
    let (lines, mut reader) = (Lines::default(), BufReader::new(stream).lines());
    let collected = lines.clone();
    tokio::spawn(async move {
        while let Ok(Some(line)) = reader.next_line().await {
            collected.lock().unwrap().push(line);
        }
    });
    lines
}
