//! The open connections to one scheme, host and port, shared by all servers there.
//!
//! A request finds its connection without a lookup, which a general client's pool cannot offer.

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use url::{Position, Url};

use super::connector::{BoxError, Connector, Wire};

/// A request that meets a connection as the server closes it cannot be sent again, so we close
/// first: bare Node and uvicorn wait 5 s, and the load balancers that end TLS 60 s or more.
const PLAIN_IDLE_TIME: Duration = Duration::from_secs(4);
const SECURE_IDLE_TIME: Duration = Duration::from_secs(50);

type Body = Full<Bytes>;

pub struct Pool {
    /// Any URL at this place.
    place: Uri,
    host: HeaderValue,
    connector: Connector,
    idle_time: Duration,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// With when each was last used, the newest last.
    senders: Vec<(Sender, Instant)>,
    is_swept: bool,
}

enum Sender {
    Http1 { sender: http1::SendRequest<Body>, is_proxied: bool },
    Http2(http2::SendRequest<Body>),
}

/// The connection that a response is arriving on. Dropping it lets the connection close.
pub struct Lease(Option<Sender>);

pub enum Unanswered {
    NotConnected(BoxError),
    Broken(hyper::Error),
}

impl Pool {
    pub fn shared(url: &Url, place: Uri, offers_http2: bool) -> Arc<Self> {
        type Pools = HashMap<(url::Origin, bool), Weak<Pool>>;
        static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(Mutex::default);
        let (mut pools, key) = (POOLS.lock(), (url.origin(), offers_http2));
        pools.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pool = Self::new(url, place, Connector::Network { offers_http2 });
            pools.retain(|_, pool| pool.strong_count() > 0);
            pools.insert(key, Arc::downgrade(&pool));
            pool
        })
    }

    pub fn new(url: &Url, place: Uri, connector: Connector) -> Arc<Self> {
        let host = url[Position::BeforeHost..Position::AfterPort].parse();
        Arc::new(Self {
            place,
            host: host.expect("a URL's host is visible ASCII"),
            connector,
            idle_time: if url.scheme() == "https" { SECURE_IDLE_TIME } else { PLAIN_IDLE_TIME },
            idle: Mutex::default(),
        })
    }

    /// `request` has an absolute URL.
    pub async fn send(
        self: &Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<(Response<Incoming>, Lease), Unanswered> {
        loop {
            let (mut sender, is_new) = match self.take_idle() {
                Some(sender) => (sender, false),
                None => (Box::pin(self.connect()).await.map_err(Unanswered::NotConnected)?, true),
            };
            let uri = request.uri().clone();
            let sent = match &mut sender {
                Sender::Http1 { sender, is_proxied } => {
                    request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
                    if let Some(path) = uri.path_and_query().filter(|_| !*is_proxied) {
                        *request.uri_mut() = path.clone().into();
                    }
                    sender.try_send_request(request).await
                }
                Sender::Http2(shared) => shared.try_send_request(request).await,
            };
            let is_own = matches!(sender, Sender::Http1 { .. });
            let mut error = match sent {
                Ok(response) => return Ok((response, Lease(is_own.then_some(sender)))),
                Err(error) => error,
            };
            // A connection that closed while idle hands the request back.
            let unsent = error.take_message().filter(|_| !is_new);
            request = unsent.ok_or_else(|| Unanswered::Broken(error.into_error()))?;
            *request.uri_mut() = uri;
        }
    }

    /// Takes back a connection whose response has been read to its end.
    pub fn release(self: &Arc<Self>, Lease(sender): Lease) {
        sender.into_iter().for_each(|sender| self.keep(sender));
    }

    fn take_idle(&self) -> Option<Sender> {
        let senders = &mut self.idle.lock().senders;
        let now = Instant::now();
        let newest = senders.iter().rposition(|(sender, since)| match sender {
            _ if now - *since > self.idle_time => false,
            // One that was answered early may still be sending its request.
            Sender::Http1 { sender, .. } => sender.is_ready(),
            Sender::Http2(sender) => !sender.is_closed(),
        })?;
        if let (Sender::Http2(shared), since) = &mut senders[newest] {
            *since = now;
            return Some(Sender::Http2(shared.clone()));
        }
        Some(senders.remove(newest).0)
    }

    fn keep(self: &Arc<Self>, sender: Sender) {
        let mut idle = self.idle.lock();
        idle.senders.push((sender, Instant::now()));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(Self::sweep(Arc::downgrade(self), self.idle_time / 4));
        }
    }

    /// Closes idle connections until there are none.
    async fn sweep(pool: Weak<Self>, interval: Duration) {
        loop {
            sleep(interval).await;
            let Some(pool) = pool.upgrade() else { return };
            let mut idle = pool.idle.lock();
            idle.senders.retain(|(_, since)| since.elapsed() < pool.idle_time);
            idle.is_swept = !idle.senders.is_empty();
            if !idle.is_swept {
                return;
            }
        }
    }

    async fn connect(self: &Arc<Self>) -> Result<Sender, BoxError> {
        let Wire { socket, is_http2, is_proxied } = self.connector.connect(&self.place).await?;
        if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).adaptive_window(true);
            let (sender, connection) = builder.handshake(socket).await?;
            tokio::spawn(connection);
            self.keep(Sender::Http2(sender.clone()));
            return Ok(Sender::Http2(sender));
        }
        let (sender, connection) = http1::handshake(socket).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(Sender::Http1 { sender, is_proxied })
    }
}
