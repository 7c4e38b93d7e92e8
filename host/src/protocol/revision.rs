//! The revisions of MCP that we speak.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Era {
    /// A handshake, sessions, and requests from the server.
    Legacy,
    /// Every request stands alone.
    Modern,
}

/// A revision's date. Dates sort as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(&'static str);

impl Revision {
    pub const FIRST: Self = Self("2024-11-05");
    pub const AUDIO_AND_BATCHES: Self = Self("2025-03-26");
    pub const RESOURCE_LINKS: Self = Self("2025-06-18");
    pub const LAST_LEGACY: Self = Self("2025-11-25");
    pub const MODERN: Self = Self("2026-07-28");

    pub const LEGACY: [Self; 4] =
        [Self::FIRST, Self::AUDIO_AND_BATCHES, Self::RESOURCE_LINKS, Self::LAST_LEGACY];

    pub fn legacy(date: &str) -> Option<Self> {
        Self::LEGACY.into_iter().find(|revision| revision.0 == date)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}
