//! The requests in flight that no session could end.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::broker::Caller;
use crate::upstream::Cancellation;

/// By the address of each one's cancellation.
#[derive(Default)]
pub struct Sessionless(Mutex<HashMap<usize, (Caller, Arc<Cancellation>)>>);

/// A request's entry, until this is dropped.
pub struct Enrolled<'a> {
    all: &'a Sessionless,
    pub dismissal: Arc<Cancellation>,
}

impl Sessionless {
    pub fn enroll(&self, caller: &Caller) -> Enrolled<'_> {
        let dismissal = Arc::<Cancellation>::default();
        let entry = (caller.clone(), dismissal.clone());
        self.0.lock().insert(Arc::as_ptr(&dismissal).addr(), entry);
        Enrolled { all: self, dismissal }
    }

    pub fn dismiss(&self, is_over: impl Fn(&Caller) -> bool) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        all.iter().filter(|(caller, _)| is_over(caller)).for_each(|(_, call)| call.cancel(None));
    }
}

impl Drop for Enrolled<'_> {
    fn drop(&mut self) {
        self.all.0.lock().remove(&Arc::as_ptr(&self.dismissal).addr());
    }
}
