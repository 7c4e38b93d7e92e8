//! Adding, changing and removing servers.
