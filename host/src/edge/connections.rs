//! The open connections: closes those that are overdue, and idle ones to make room for new ones.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use super::activity::Activity;

/// Connections that have not shown credentials yet. It is as many as may wait to be accepted.
const MAX_STRANGERS: usize = 4096;

pub struct Connections {
    /// Some may have ended since the last count.
    open: Vec<(Arc<Activity>, AbortHandle)>,
    strangers: usize,
    limit: usize,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { open: Vec::new(), strangers: 0, limit }
    }

    pub fn add(&mut self, activity: Arc<Activity>, task: AbortHandle) {
        self.open.push((activity, task));
        self.strangers += 1;
        if self.open.len() > self.limit || self.strangers > MAX_STRANGERS {
            self.make_room();
        }
    }

    pub fn close_overdue(&mut self, patience: Duration) {
        let now = Instant::now();
        self.close_where(|activity| activity.is_overdue(patience, now));
    }

    /// Goes a little under the limits, so that a flood does not cost a sorting for each connection.
    fn make_room(&mut self) {
        self.close_where(|_| false);
        let excess = |count: usize, limit: usize| count.saturating_sub(limit - limit / 16);
        let (mut in_all, mut strangers) =
            (excess(self.open.len(), self.limit), excess(self.strangers, MAX_STRANGERS));
        if in_all + strangers == 0 {
            return;
        }
        self.open.sort_by_cached_key(|(activity, _)| activity.idle_since());
        self.close_where(|activity| {
            let is_stranger = !activity.is_known();
            let goes =
                activity.idle_since().is_some() && (in_all > 0 || (is_stranger && strangers > 0));
            in_all = in_all.saturating_sub(goes.into());
            strangers = strangers.saturating_sub((goes && is_stranger).into());
            goes
        });
    }

    fn close_where(&mut self, mut goes: impl FnMut(&Activity) -> bool) {
        let closed =
            self.open.extract_if(.., |(activity, task)| task.is_finished() || goes(activity));
        closed.for_each(|(_, task)| task.abort());
        self.strangers = self.open.iter().filter(|(activity, _)| !activity.is_known()).count();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_of_strangers_displaces_only_strangers() {
        let mut connections = Connections::new(usize::MAX);
        let known = Activity::new();
        drop(known.busy());
        let strangers = std::iter::repeat_with(Activity::new).take(3 * MAX_STRANGERS);
        for activity in [known].into_iter().chain(strangers) {
            connections.add(activity, tokio::spawn(std::future::pending::<()>()).abort_handle());
            assert!(connections.open.len() <= MAX_STRANGERS + 1);
        }
        assert!(connections.open.iter().any(|(activity, _)| activity.is_known()));
    }
}
