//! Accepts connections, and ends them in good order.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Edge, EdgeOptions, Guard, Keys, Site};
use crate::access::Access;
use crate::broker::Broker;
use crate::observe::Observer;

const BACKLOG: u32 = 4096;
/// This also ends idle connections, so it is longer than clients and proxies keep theirs.
const HEADER_TIMEOUT: Duration = Duration::from_secs(100);
/// How long clients get to read their last bytes.
const FLUSH_TIME: Duration = Duration::from_secs(2);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    options: EdgeOptions,
    keys: Keys,
}

impl Listener {
    pub(super) fn bind(address: SocketAddr, options: EdgeOptions, keys: Keys) -> Result<Self> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let socket = listen().map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "cannot listen on {address}: the port is in use; stop what holds it, or choose another with --listen"
            ),
            _ => anyhow!("cannot listen on {address}: {error}; choose another address with --listen"),
        })?;
        Ok(Self { address: socket.local_addr()?, socket, options, keys })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a program on this machine finds the host, without a final slash.
    pub fn local_url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        format!("http://{address}")
    }

    /// Where clients find the host, without a final slash.
    pub fn base_url(&self) -> String {
        let public = self.options.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'));
        public.map_or_else(|| self.local_url(), String::from)
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Serves until `stop` resolves. Then it takes no more requests, lets `drain` see out the calls
    /// in flight, and ends all sessions and streams.
    pub async fn serve(
        self,
        broker: Arc<Broker>,
        access: Arc<Access>,
        observer: Arc<Observer>,
        site: Arc<dyn Site>,
        stop: impl Future<Output = ()>,
        drain: impl Future<Output = ()>,
    ) {
        let Self { socket, address, options, keys } = self;
        let guard = Guard::new(&options, address);
        let edge = Arc::new(Edge { options, guard, keys, access, observer, broker, site });
        let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
        let accepting = async {
            loop {
                match socket.accept().await {
                    Ok((stream, _)) => drop(connections.spawn(converse(
                        edge.clone(),
                        stream,
                        closing.child_token(),
                    ))),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_millis(250)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            () = stop => {}
        }
        drop(socket);
        closing.cancel();
        drain.await;
        // Calls that the drain has just ended get to say why, before their sessions go.
        sleep(Duration::from_millis(20)).await;
        edge.broker.dismiss(|_| true);
        connections.close();
        let _ = timeout(FLUSH_TIME, connections.wait()).await;
    }
}

async fn converse(edge: Arc<Edge>, stream: TcpStream, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let service =
        service_fn(move |request| Box::pin(edge.clone().handle(request).map(Ok::<_, Infallible>)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
