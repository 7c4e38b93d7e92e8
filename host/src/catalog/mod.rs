//! Server definitions and their life cycle. It never knows who asked.

mod view;

pub use view::{Imported, Outcome, ServerView, Status};
