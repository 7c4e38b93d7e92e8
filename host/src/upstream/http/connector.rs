//! Pooled connections to remote servers: direct or through a proxy, plain or with TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use http_body_util::Full;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use tower_service::Service;

use crate::runtime::Dial;

pub type Client = hyper_util::client::legacy::Client<Connector, Full<Bytes>>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A request that meets a connection as the server closes it cannot be sent again, so we close
/// first: bare Node and uvicorn wait 5 s, and the load balancers that end TLS 60 s or more.
const PLAIN_IDLE_TIME: Duration = Duration::from_secs(4);
const SECURE_IDLE_TIME: Duration = Duration::from_secs(50);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub fn shared_client(is_secure: bool, will_upgrade: bool) -> Client {
    static CLIENTS: [[OnceLock<Client>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let idle_time = if is_secure { SECURE_IDLE_TIME } else { PLAIN_IDLE_TIME };
    let make = || client(Connector::Network { offers_http2: !will_upgrade }, idle_time);
    CLIENTS[usize::from(is_secure)][usize::from(will_upgrade)].get_or_init(make).clone()
}

pub fn dialling_client(dial: Dial) -> Client {
    client(Connector::Dial(dial), PLAIN_IDLE_TIME)
}

fn client(connector: Connector, idle_time: Duration) -> Client {
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(idle_time)
        .http2_adaptive_window(true)
        .build(connector)
}

/// A plain request goes to the proxy itself, and so carries the proxy's credentials.
pub fn proxy_credentials(uri: &Uri) -> Option<HeaderValue> {
    PROXIES.intercept(uri).filter(|_| !is_secure(uri))?.basic_auth().cloned()
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

#[derive(Clone)]
pub enum Connector {
    Network { offers_http2: bool },
    Dial(Dial),
}

impl Service<Uri> for Connector {
    type Response = Wire;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Wire, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move {
            match connector {
                Self::Dial(dial) => {
                    Ok(Wire(Box::new(TokioIo::new(dial().await?)), Connected::new()))
                }
                Self::Network { offers_http2 } => {
                    let connecting =
                        tokio::time::timeout(CONNECT_TIMEOUT, connect(uri, offers_http2));
                    connecting.await.map_err(|_| "connecting timed out")?
                }
            }
        })
    }
}

async fn connect(uri: Uri, offers_http2: bool) -> Result<Wire, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    let Some(proxy) = PROXIES.intercept(&uri) else {
        return open(tcp, uri, offers_http2).await;
    };
    if !is_secure(&uri) {
        let Wire(socket, connected) = open(tcp, proxy.uri().clone(), false).await?;
        return Ok(Wire(socket, connected.proxy(true)));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpsConnector::from((tcp, tls(false)?)));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    open(tunnel, uri, offers_http2).await
}

async fn open<Below>(mut below: Below, uri: Uri, offers_http2: bool) -> Result<Wire, BoxError>
where
    Below: Service<
            Uri,
            Response: Socket + Connection + 'static,
            Error: Into<BoxError>,
            Future: Send + 'static,
        >,
{
    fn wire(socket: impl Socket + Connection + 'static) -> Wire {
        let connected = socket.connected();
        Wire(Box::new(socket), connected)
    }
    if !is_secure(&uri) {
        return below.call(uri).await.map(wire).map_err(Into::into);
    }
    let connecting = HttpsConnector::from((below, tls(offers_http2)?)).call(uri);
    connecting.await.map(wire)
}

/// The system's roots are read once, and only when a server needs them.
fn tls(offers_http2: bool) -> Result<Arc<ClientConfig>, BoxError> {
    static CONFIG: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| {
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        Ok(builder
            .with_safe_default_protocol_versions()?
            .try_with_platform_verifier()?
            .with_no_client_auth())
    });
    let mut config = CONFIG.clone()?;
    config.alpn_protocols = offers_http2.then(|| b"h2".to_vec()).into_iter().collect();
    config.alpn_protocols.push(b"http/1.1".to_vec());
    Ok(Arc::new(config))
}

trait Socket: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Socket for T {}

pub struct Wire(Box<dyn Socket>, Connected);

impl Connection for Wire {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.1.is_proxied());
        if self.1.is_negotiated_h2() { connected.negotiated_h2() } else { connected }
    }
}

impl Read for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, into)
    }
}

impl Write for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
