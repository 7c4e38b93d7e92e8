//! Everything that is measured, and its targets. A new feature adds a line.

use crate::bridge::{self, Bridge};
use crate::calls::{CPU, Calls, P50, RATE};
use crate::echo::Server;
use crate::footprint::{self, Probe};
use crate::gateway::Gateway::{
    self, Aggregate, Direct, Docker, Filtered, McpProxy, Mcpbay, Nginx, SignedIn, Supergateway,
};
use crate::load::Dialect::{self, Http, Modern, Sse};
use crate::target::{Target, at_least, at_most};
use crate::wake::{self, Place, RealServer};
use crate::wire::text::Filler::{self, Escaped, Plain, Structured};
use crate::{hostile, importing, listing, managing};

pub struct Row {
    pub name: &'static str,
    pub work: Work,
    pub targets: Vec<Target>,
}

pub enum Work {
    Calls(Calls),
    Footprint(Probe),
    Wake(RealServer, Place),
    Import,
    Hostile,
    Swaps,
    Bridge(Bridge),
    /// Over this many servers.
    Listing(usize),
    /// With this many servers.
    Managing(usize),
}

/// How many clients, and how many bytes of text each call sends and gets back.
type Shape = (usize, usize, Filler);
const SMALL: Shape = (32, 100, Plain);
const LARGE: Shape = (4, 1_000_000, Plain);
const SINGLE: Shape = (1, 100, Plain);
const CROWD: Shape = (320, 100, Plain);
const HUGE: Shape = (4, 10_000_000, Plain);
const USUAL: Shape = (32, 10_000, Escaped);
const ESCAPED: Shape = (4, 1_000_000, Escaped);
const STRUCTURED: Shape = (4, 1_000_000, Structured);

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    let beside = |nginx, rate, cpu| vec![at_least(RATE, rate).times(nginx), at_most(CPU, cpu).times(nginx)];
    let one_client = || vec![at_most(P50, 1.15).times(&["nginx 1x100B"])];
    let like_stdio = || vec![at_most(CPU, 1.5).times(&["stdio 32x100B"])];
    let like_remote = || vec![at_most(CPU, 1.5).times(&["remote 32x100B"])];
    let peers = vec![at_least(RATE, 15.0).times(&["mcp-proxy 32x100B", "supergateway 32x100B"])];
    let large_reply = || vec![at_most(footprint::PEAK, 60.0), at_most(footprint::KEPT, 5.0)];
    let chores = managing::CHORES.into_iter().chain([managing::IMPORT]);
    let in_proportion = chores.map(|chore| at_most(chore, 12.0).times(&["manage few servers"]));

    vec![
        calls("direct 32x100B",       Direct,       Http, Server::Http,  SMALL,  vec![]),
        calls("mcp-proxy 32x100B",    McpProxy,     Http, Server::Stdio, SMALL,  vec![]),
        calls("supergateway 32x100B", Supergateway, Http, Server::Stdio, SMALL,  vec![]),
        calls("nginx 32x100B",        Nginx,        Http, Server::Http,  SMALL,  vec![]),
        calls("stdio 32x100B",        Mcpbay,       Http, Server::Stdio, SMALL,  [peers, beside(&["nginx 32x100B"], 1.1, 1.3)].concat()),
        calls("docker 32x100B",       Docker,       Http, Server::Stdio, SMALL,  beside(&["nginx 32x100B"], 0.5, 1.5)),
        calls("remote 32x100B",       Mcpbay,       Http, Server::Http,  SMALL,  beside(&["nginx 32x100B"], 0.7, 1.8)),

        calls("direct 4x1MB",         Direct,       Http, Server::Http,  LARGE,  vec![]),
        calls("nginx 4x1MB",          Nginx,        Http, Server::Http,  LARGE,  vec![]),
        calls("stdio 4x1MB",          Mcpbay,       Http, Server::Stdio, LARGE,  beside(&["nginx 4x1MB"], 0.65, 2.3)),
        calls("remote 4x1MB",         Mcpbay,       Http, Server::Http,  LARGE,  beside(&["nginx 4x1MB"], 0.65, 2.3)),

        calls("direct 1x100B",        Direct,       Http, Server::Http,  SINGLE, vec![]),
        calls("nginx 1x100B",         Nginx,        Http, Server::Http,  SINGLE, vec![]),
        calls("stdio 1x100B",         Mcpbay,       Http, Server::Stdio, SINGLE, one_client()),
        calls("remote 1x100B",        Mcpbay,       Http, Server::Http,  SINGLE, one_client()),

        calls("nginx 320x100B",       Nginx,        Http, Server::Http,  CROWD,  vec![]),
        calls("stdio 320x100B",       Mcpbay,       Http, Server::Stdio, CROWD,  vec![]),
        calls("remote 320x100B",      Mcpbay,       Http, Server::Http,  CROWD,  vec![]),
        calls("nginx 4x10MB",         Nginx,        Http, Server::Http,  HUGE,   vec![]),
        calls("stdio 4x10MB",         Mcpbay,       Http, Server::Stdio, HUGE,   vec![]),
        calls("remote 4x10MB",        Mcpbay,       Http, Server::Http,  HUGE,   vec![]),
        calls("nginx 32x10KB",        Nginx,        Http, Server::Http,  USUAL,  vec![]),
        calls("stdio 32x10KB",        Mcpbay,       Http, Server::Stdio, USUAL,  vec![]),
        calls("remote 32x10KB",       Mcpbay,       Http, Server::Http,  USUAL,  vec![]),
        calls("stdio 1MB of escapes", Mcpbay,       Http, Server::Stdio, ESCAPED,    vec![]),
        calls("stdio 1MB of values",  Mcpbay,       Http, Server::Stdio, STRUCTURED, vec![]),

        calls("path sse to stdio",           Mcpbay, Sse,    Server::Stdio,        SMALL, like_stdio()),
        calls("path modern to stdio",        Mcpbay, Modern, Server::Stdio,        SMALL, like_stdio()),
        calls("path http to stdio-modern",   Mcpbay, Http,   Server::StdioModern,  SMALL, like_stdio()),
        calls("path sse to stdio-modern",    Mcpbay, Sse,    Server::StdioModern,  SMALL, like_stdio()),
        calls("path modern to stdio-modern", Mcpbay, Modern, Server::StdioModern,  SMALL, like_stdio()),
        calls("path sse to http",            Mcpbay, Sse,    Server::Http,         SMALL, like_remote()),
        calls("path modern to http",         Mcpbay, Modern, Server::Http,         SMALL, like_remote()),
        calls("path http to http-streamed",  Mcpbay, Http,   Server::HttpStreamed, SMALL, like_remote()),
        calls("path http to http-modern",    Mcpbay, Http,   Server::HttpModern,   SMALL, like_remote()),
        calls("path sse to http-modern",     Mcpbay, Sse,    Server::HttpModern,   SMALL, like_remote()),
        calls("path modern to http-modern",  Mcpbay, Modern, Server::HttpModern,   SMALL, like_remote()),
        calls("path http to sse",            Mcpbay, Http,   Server::Sse,          SMALL, like_remote()),
        calls("path sse to sse",             Mcpbay, Sse,    Server::Sse,          SMALL, like_remote()),
        calls("path modern to sse",          Mcpbay, Modern, Server::Sse,          SMALL, like_remote()),

        calls("oauth 32x100B",               Mcpbay, Http,   Server::HttpOauth,    SMALL, vec![at_most(CPU, 1.1).times(&["remote 32x100B"])]),
        calls("jwt 32x100B",               SignedIn, Http,   Server::Stdio,        SMALL, like_stdio()),
        calls("filter 32x100B",            Filtered,  Http,   Server::Stdio, SMALL, vec![at_most(CPU, 3.0).above(&["stdio 32x100B"])]),
        calls("aggregate http to stdio",   Aggregate, Http,   Server::Stdio, SMALL, vec![at_most(CPU, 1.2).times(&["stdio 32x100B"])]),
        calls("aggregate modern to stdio", Aggregate, Modern, Server::Stdio, SMALL, vec![at_most(CPU, 1.2).times(&["path modern to stdio"])]),
        calls("aggregate 4x1MB",           Aggregate, Http,   Server::Stdio, LARGE, vec![at_most(CPU, 1.2).times(&["stdio 4x1MB"])]),
        Row { name: "aggregate list of 2000 tools", work: Work::Listing(100), targets: vec![at_most(listing::WOKEN, 0.0)] },

        probe("footprint at start",               Probe::Start,                     vec![at_most(footprint::READY, 100.0), at_most(footprint::IDLE, 30.0)]),
        probe("footprint of 10000 idle streams",  Probe::IdleStreams(10_000),       vec![at_most(footprint::MORE, 150.0)]),
        probe("footprint of 1000 sleeping",       Probe::SleepingServers(1_000),    vec![at_most(footprint::MORE, 30.0)]),
        probe("footprint of a 20MB reply, stdio", Probe::LargeReply(Server::Stdio), large_reply()),
        probe("footprint of a 20MB reply, http",  Probe::LargeReply(Server::Http),  large_reply()),
        probe("footprint of a busy neighbour",    Probe::BusyNeighbour,             vec![at_most(footprint::P99_BESIDE, 10.0)]),
        probe("footprint after a soak",           Probe::Soak,                      vec![at_most(footprint::MORE, 2.0)]),

        waking("wake server-everything", RealServer::Everything, Place::Process),
        waking("wake mcp-server-time",   RealServer::Time,       Place::Process),
        waking("wake server-everything in docker", RealServer::Everything, Place::Container),
        waking("wake mcp-server-time in docker",   RealServer::Time,       Place::Container),

        Row { name: "import", work: Work::Import, targets: vec![at_most(importing::RATIO, 12.0)] },
        Row { name: "manage few servers",  work: Work::Managing(100),  targets: vec![] },
        Row { name: "manage many servers", work: Work::Managing(1000), targets: in_proportion.collect() },
        bridging("mcp-remote", Bridge::McpRemote, vec![]),
        bridging("connect",    Bridge::Connect,   vec![at_most(bridge::FIRST_ANSWER, 0.1).times(&["mcp-remote"]), at_most(bridge::RESIDENT, 0.25).times(&["mcp-remote"]), at_most(CPU, 1.5).times(&["remote 32x100B"])]),
        Row { name: "hostile plugins", work: Work::Hostile, targets: vec![at_most(hostile::WORST_RATIO, 2.0)] },
        Row { name: "100 plugin swaps", work: Work::Swaps, targets: vec![at_most(hostile::SLOWEST_SWAP, 1000.0)] },
    ]
}

fn calls(
    name: &'static str,
    gateway: Gateway,
    dialect: Dialect,
    server: Server,
    (clients, text_bytes, filler): Shape,
    targets: Vec<Target>,
) -> Row {
    Row {
        name,
        work: Work::Calls(Calls { gateway, dialect, server, clients, text_bytes, filler }),
        targets,
    }
}

fn probe(name: &'static str, probe: Probe, targets: Vec<Target>) -> Row {
    Row { name, work: Work::Footprint(probe), targets }
}

fn waking(name: &'static str, server: RealServer, place: Place) -> Row {
    Row {
        name,
        work: Work::Wake(server, place),
        targets: vec![at_most(wake::RATIO, 1.2), at_most(wake::BY_LISTING, 0.0)],
    }
}

fn bridging(name: &'static str, bridge: Bridge, targets: Vec<Target>) -> Row {
    Row { name, work: Work::Bridge(bridge), targets }
}

#[test]
fn every_baseline_is_exactly_one_row() {
    let rows = all();
    for baseline in rows.iter().flat_map(|row| &row.targets).flat_map(|target| target.baselines) {
        assert_eq!(rows.iter().filter(|row| row.name == *baseline).count(), 1, "{baseline}");
    }
}
