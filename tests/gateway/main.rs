//! Messages and sessions, from clients through the host to servers and back.

mod harness;
