//! A strict OAuth provider that a test can bend, and an MCP server that it protects.
//!
//! It checks PKCE, redirect URIs and resources. Refresh tokens rotate, and reusing one ends every login.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mcpbay_tests::fixture::{Remote, Seen};
use mcpbay_tests::process::unique_word;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::watch;
use url::{Url, form_urlencoded};

pub type Params = BTreeMap<String, String>;
pub type Override = Box<dyn FnMut(&Asked) -> Option<Response<String>> + Send>;
pub type Reshape = Box<dyn Fn(u16, Value) -> Response<String> + Send>;

/// It runs on the test's runtime, so the test must not block.
pub struct Provider {
    pub url: String,
    pub server: Remote,
    state: Arc<Mutex<State>>,
    /// While false, token requests wait.
    pub answers_tokens: watch::Sender<bool>,
}

/// A request that the provider received.
#[derive(Clone, Debug)]
pub struct Asked {
    pub path: String,
    /// The query, or the form in the body.
    pub params: Params,
    /// The body, if it is JSON.
    pub json: Value,
    pub headers: HeaderMap,
}

#[derive(Default)]
pub struct State {
    pub metadata: Value,
    pub metadata_path: String,
    pub resource_metadata: Value,
    /// Where the server's challenge says that its metadata is.
    pub resource_metadata_url: String,
    /// The seconds that new access tokens last.
    pub lifetime: u64,
    /// The scope that a method needs. `None` opens the method to all.
    pub needs: HashMap<&'static str, Option<&'static str>>,
    /// Sees each request first, and may answer it.
    pub answer: Option<Override>,
    /// Rewrites the token endpoint's replies.
    pub reshape: Option<Reshape>,
    /// Makes the server refuse even good tokens.
    pub refuses_all: bool,
    /// Every token that was ever given out.
    pub issued: Vec<String>,
    pub reuses: usize,
    asked: Vec<Asked>,
    codes: HashMap<String, Params>,
    access: HashMap<String, (String, Instant)>,
    refresh: HashMap<String, Params>,
}

impl Provider {
    pub async fn start() -> Self {
        Self::protecting(Remote::start(&[])).await
    }

    pub async fn protecting(server: Remote) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            metadata: json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "registration_endpoint": format!("{url}/register"),
                "revocation_endpoint": format!("{url}/revoke"),
                "code_challenge_methods_supported": ["S256"],
            }),
            metadata_path: "/.well-known/oauth-authorization-server".into(),
            resource_metadata: json!({
                "resource": server.url("/mcp"),
                "authorization_servers": [url],
                "scopes_supported": ["read"],
            }),
            resource_metadata_url: server.url("/.well-known/oauth-protected-resource/mcp"),
            lifetime: 3600,
            ..State::default()
        }));
        let guarding = state.clone();
        server.intercept(move |seen| guarding.lock().unwrap().guard(seen));
        let (answers_tokens, gate) = watch::channel(true);
        tokio::spawn(accept(listener, state.clone(), gate));
        Self { url, server, state, answers_tokens }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn mcp_url(&self) -> String {
        self.server.url("/mcp")
    }

    /// Gives the issuer and its endpoints another host name than the server has for them.
    pub fn take_another_name(&self) -> String {
        let (other, mut state) = (self.url.replace("127.0.0.1", "localhost"), self.state());
        state.metadata = state.metadata.to_string().replace(&self.url, &other).parse().unwrap();
        other
    }

    pub fn asked(&self, path: &str) -> Vec<Asked> {
        self.state().asked.iter().filter(|asked| asked.path == path).cloned().collect()
    }

    pub fn refreshes(&self) -> Vec<Asked> {
        let all = self.state().asked.clone();
        all.into_iter().filter(Asked::is_refresh).collect()
    }

    /// The token in the server's last request.
    pub fn last_token(&self) -> Option<String> {
        self.server.seen().last().and_then(bearer)
    }

    /// Says that the next `count` tokens last `seconds`. The server takes them for longer, so that
    /// a slow machine does not turn a renewal into a refusal.
    pub fn announce_short_lives(&self, count: usize, seconds: u64) {
        let told = AtomicUsize::new(0);
        self.state().reshape = Some(Box::new(move |status, mut tokens| {
            if told.fetch_add(1, Ordering::Relaxed) < count {
                tokens["expires_in"] = json!(seconds);
            }
            reply(status, &tokens)
        }));
    }

    pub fn end_access_tokens(&self) {
        self.state().access.clear();
    }

    pub fn end_all_tokens(&self) {
        self.end_access_tokens();
        self.state().refresh.clear();
    }

    pub fn live_tokens(&self) -> usize {
        let state = self.state();
        state.access.len() + state.refresh.len()
    }
}

impl Asked {
    pub fn is_refresh(&self) -> bool {
        self.params.get("grant_type").is_some_and(|grant| grant == "refresh_token")
    }
}

impl State {
    fn guard(&mut self, seen: &Seen) -> Option<Response<String>> {
        if seen.target.starts_with("/.well-known/") {
            let is_known = self.resource_metadata_url.ends_with(&seen.target);
            return Some(reply(if is_known { 200 } else { 404 }, &self.resource_metadata));
        }
        let needed = self.needs.get(seen.rpc_method.as_str()).copied().unwrap_or(Some(""))?;
        let live = bearer(seen).and_then(|token| self.access.get(&token));
        let (status, detail) = match live.filter(|(_, end)| Instant::now() < *end) {
            Some(_) if self.refuses_all => (401, String::new()),
            Some((scope, _)) if scope.contains(needed) => return None,
            Some(_) => (403, format!(r#", error="insufficient_scope", scope="{needed}""#)),
            None => (401, String::new()),
        };
        let challenge =
            format!(r#"Bearer resource_metadata="{}"{detail}"#, self.resource_metadata_url);
        let response = Response::builder().status(status).header("www-authenticate", challenge);
        Some(response.body(String::new()).unwrap())
    }

    fn respond(&mut self, asked: &Asked) -> Response<String> {
        if let Some(response) = self.answer.as_mut().and_then(|answer| answer(asked)) {
            return response;
        }
        let is = |endpoint: &str| {
            self.metadata[endpoint].as_str().is_some_and(|url| url.ends_with(&asked.path))
        };
        if asked.path == self.metadata_path {
            reply(200, &self.metadata)
        } else if is("registration_endpoint") {
            reply(201, &json!({"client_id": unique_word()}))
        } else if is("authorization_endpoint") {
            let code = unique_word();
            self.codes.insert(code.clone(), asked.params.clone());
            let back = [("code", &code), ("state", &asked.params["state"])];
            redirect(Url::parse_with_params(&asked.params["redirect_uri"], back).unwrap().as_str())
        } else if is("token_endpoint") {
            let (status, body) = match self.grant(&asked.params) {
                Some(tokens) => (200, tokens),
                None => (400, json!({"error": "invalid_grant"})),
            };
            self.reshape.as_ref().map_or(reply(status, &body), |reshape| reshape(status, body))
        } else if is("revocation_endpoint") {
            self.access.remove(&asked.params["token"]);
            self.refresh.remove(&asked.params["token"]);
            reply(200, &json!({}))
        } else {
            reply(404, &json!({}))
        }
    }

    fn grant(&mut self, params: &Params) -> Option<Value> {
        let original = match params.get("grant_type")?.as_str() {
            "authorization_code" => self.codes.remove(&params["code"]).filter(|original| {
                let challenge =
                    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&params["code_verifier"]));
                original["code_challenge"] == challenge
                    && original["redirect_uri"] == params["redirect_uri"]
            })?,
            "refresh_token" => {
                let token = &params["refresh_token"];
                if !self.refresh.contains_key(token) && self.issued.contains(token) {
                    self.reuses += 1;
                    self.refresh.clear();
                }
                self.refresh.remove(token)?
            }
            _ => params.clone(),
        };
        if original.get("resource") != params.get("resource") {
            return None;
        }
        let (access, refresh) = (unique_word(), unique_word());
        let scope = original.get("scope").cloned().unwrap_or_default();
        self.access
            .insert(access.clone(), (scope, Instant::now() + Duration::from_secs(self.lifetime)));
        self.refresh.insert(refresh.clone(), original);
        self.issued.extend([access.clone(), refresh.clone()]);
        Some(json!({
            "access_token": access,
            "token_type": "Bearer",
            "expires_in": self.lifetime,
            "refresh_token": refresh,
        }))
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>, gate: watch::Receiver<bool>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (state, gate) = (state.clone(), gate.clone());
        let service = service_fn(move |request| respond(request, state.clone(), gate.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    request: Request<Incoming>,
    state: Arc<Mutex<State>>,
    mut gate: watch::Receiver<bool>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let form = head.uri.query().map_or(&body[..], str::as_bytes);
    let asked = Asked {
        path: head.uri.path().into(),
        params: form_urlencoded::parse(form).into_owned().collect(),
        json: serde_json::from_slice(&body).unwrap_or_default(),
        headers: head.headers,
    };
    // The tokens rotate first, so a client that gives up on the reply has lost them.
    let response = {
        let mut state = state.lock().unwrap();
        state.asked.push(asked.clone());
        state.respond(&asked)
    };
    if asked.params.contains_key("grant_type") {
        gate.wait_for(|is_open| *is_open).await.ok();
    }
    Ok(response.map(Full::from))
}

pub fn reply(status: u16, body: &Value) -> Response<String> {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(body.to_string()).unwrap()
}

pub fn redirect(location: &str) -> Response<String> {
    Response::builder().status(302).header("location", location).body(String::new()).unwrap()
}

pub fn bearer(seen: &Seen) -> Option<String> {
    seen.header("authorization")?.strip_prefix("Bearer ").map(str::to_owned)
}
