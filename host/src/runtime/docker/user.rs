//! Who a server is inside its container.

use std::fmt;

use rustix::process::{getegid, geteuid};

use super::engine::Engine;
use crate::runtime::{Install, Job};

#[derive(Debug, Clone, PartialEq)]
pub enum User {
    Ids(u32, u32),
    /// As the image or the operator spells it, for the engine to look up.
    Named(String),
}

impl User {
    const NOBODY_ID: u32 = 65534;
    pub const NOBODY: Self = Self::Ids(Self::NOBODY_ID, Self::NOBODY_ID);

    /// The operator, so that the operator's files are the server's too, but never a real root.
    pub fn usual_ids(engine: &Engine) -> (u32, u32) {
        if engine.is_rootless {
            (0, 0)
        } else if engine.socket.is_none() || geteuid().is_root() {
            (Self::NOBODY_ID, Self::NOBODY_ID)
        } else {
            (geteuid().as_raw(), getegid().as_raw())
        }
    }

    /// `of_image` is the user that the image names. It counts for a custom image that is given
    /// none of the operator's files, since the image's own files may be that user's alone.
    pub fn choose(engine: &Engine, job: Job<'_>, install: &Install, of_image: &str) -> Self {
        let is_custom = matches!(job.definition.target, crate::definition::Target::Image(_));
        let has_files = install.paths.iter().any(|mount| !mount.is_volume());
        match (
            job.settings().user.as_deref().filter(|user| !user.is_empty()),
            Self::parse(of_image),
        ) {
            (Some(user), _) => Self::parse(user),
            (None, user) if is_custom && !has_files && !user.is_root() => user,
            (None, _) => {
                let (uid, gid) = Self::usual_ids(engine);
                Self::Ids(uid, gid)
            }
        }
    }

    fn parse(text: &str) -> Self {
        let ids = text.split_once(':').and_then(|(u, g)| Some((u.parse().ok()?, g.parse().ok()?)));
        ids.map_or_else(|| Self::Named(text.to_owned()), |(uid, gid)| Self::Ids(uid, gid))
    }

    pub fn is_root(&self) -> bool {
        match self {
            Self::Ids(uid, _) => *uid == 0,
            Self::Named(text) => {
                let name = text.split(':').next().unwrap_or_default();
                name.is_empty() || name == "root" || name.parse() == Ok(0_i64)
            }
        }
    }

    pub fn ids(&self) -> Option<(u32, u32)> {
        match self {
            Self::Ids(uid, gid) => Some((*uid, *gid)),
            Self::Named(_) => None,
        }
    }
}

impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ids(uid, gid) => write!(formatter, "{uid}:{gid}"),
            Self::Named(text) => formatter.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_is_known_in_every_spelling() {
        for root in ["", "root", "0", "00", "0:0", "0:staff", "root:1000", ":5"] {
            assert!(User::parse(root).is_root(), "{root}");
        }
        for other in ["node", "1000", "1000:0", "app:root"] {
            assert!(!User::parse(other).is_root(), "{other}");
        }
    }
}
