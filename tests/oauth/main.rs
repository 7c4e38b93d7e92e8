//! Authorization toward remote servers.
