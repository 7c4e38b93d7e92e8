//! The wasmtime engine, and the clock that interrupts long calls.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime::{Cache, CacheConfig, Config};

use super::sandbox::State;
use super::{auth, host_calls};

/// How often a running plugin is interrupted, to see how long it has run.
const TICK: Duration = Duration::from_millis(2);

pub struct Engine {
    pub wasmtime: wasmtime::Engine,
    linker: Linker<State>,
    tick_wanted: Arc<AtomicBool>,
    /// How many calls need the clock to keep running.
    watched: Arc<AtomicUsize>,
    clock: Thread,
    has_traffic: AtomicBool,
}

impl Engine {
    pub fn new(cache_dir: &Path) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).concurrency_support(false);
        let mut cache = CacheConfig::new();
        cache.with_directory(std::path::absolute(cache_dir)?.join("compiled"));
        match Cache::new(cache) {
            Ok(cache) => drop(config.cache(Some(cache))),
            Err(error) => tracing::warn!("plugins are compiled at each start: {error:#}"),
        }
        let wasmtime = wasmtime::Engine::new(&config)?;

        let mut linker = Linker::new(&wasmtime);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        host_calls::link(&mut linker)?;
        auth::link(&mut linker)?;

        let tick_wanted = Arc::new(AtomicBool::new(false));
        let watched = Arc::new(AtomicUsize::new(0));
        let (engine, wanted, calls) = (wasmtime.weak(), tick_wanted.clone(), watched.clone());
        let clock = thread::Builder::new().name("plugin-clock".into()).spawn(move || {
            loop {
                while wanted.swap(false, SeqCst) || calls.load(SeqCst) > 0 {
                    // A call may ask for its tick just before one passes, so each wish gets two.
                    for _ in 0..2 {
                        thread::sleep(TICK);
                        engine.upgrade().inspect(wasmtime::Engine::increment_epoch);
                    }
                }
                thread::park();
            }
        })?;
        let (clock, has_traffic) = (clock.thread().clone(), false.into());
        Ok(Self { wasmtime, linker, tick_wanted, watched, clock, has_traffic })
    }

    pub fn compile(&self, bytes: &[u8]) -> wasmtime::Result<InstancePre<State>> {
        self.linker.instantiate_pre(&Component::new(&self.wasmtime, bytes)?)
    }

    pub fn note_call(&self) {
        if !self.has_traffic.load(Relaxed) {
            self.has_traffic.store(true, Relaxed);
        }
    }

    /// Says whether any plugin has been called since this was last asked.
    pub fn take_traffic(&self) -> bool {
        self.has_traffic.swap(false, Relaxed)
    }

    /// Keeps the clock running until `unwatch`. After a call's first tick, wasmtime sets each
    /// deadline later than the call can ask for a tick, which may thus have come and gone.
    pub fn watch(&self) {
        self.watched.fetch_add(1, SeqCst);
        self.request_tick();
    }

    pub fn unwatch(&self) {
        self.watched.fetch_sub(1, SeqCst);
    }

    /// Makes sure that one more tick comes. The clock stands still while no plugin runs.
    pub fn request_tick(&self) {
        if !self.tick_wanted.load(SeqCst) && !self.tick_wanted.swap(true, SeqCst) {
            self.clock.unpark();
        }
    }
}
