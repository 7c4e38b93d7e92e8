//! When a crashed server is started again.

use std::time::Duration;

use tokio::time::Instant;

pub const DELAYS: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(15)];
const WINDOW: Duration = Duration::from_secs(300);
const GOOD_RUN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct RestartPolicy {
    recent_crashes: Vec<Instant>,
}

impl RestartPolicy {
    /// Returns how long to wait before the restart, or nothing if the server has failed.
    pub fn crashed(&mut self, ran_for: Duration, now: Instant) -> Option<Duration> {
        self.recent_crashes.retain(|crash| now - *crash < WINDOW);
        let delay = *DELAYS.get(self.recent_crashes.len())?;
        self.recent_crashes.push(now);
        Some(if ran_for >= GOOD_RUN { Duration::ZERO } else { delay })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each crash is at a second, after a run of so many seconds.
    #[track_caller]
    fn check(crashes: &[(u64, u64)], delays: &[Option<u64>]) {
        let (mut policy, start) = (RestartPolicy::default(), Instant::now());
        let crash = |&(at, ran_for)| {
            let delay =
                policy.crashed(Duration::from_secs(ran_for), start + Duration::from_secs(at));
            delay.map(|delay| delay.as_secs())
        };
        assert_eq!(Vec::from_iter(crashes.iter().map(crash)), delays);
    }

    #[test]
    fn the_fourth_crash_in_five_minutes_is_the_last() {
        check(&[(0, 0), (2, 1), (9, 2), (30, 6)], &[Some(1), Some(5), Some(15), None]);
    }

    #[test]
    fn a_good_run_is_restarted_at_once_and_old_crashes_are_forgotten() {
        check(&[(0, 0), (2, 1), (70, 63), (400, 330), (401, 1)], &[1, 5, 0, 0, 5].map(Some));
    }
}
