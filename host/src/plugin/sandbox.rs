//! One instance of a plugin, and its limits.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{Instance, ResourceTable};
use wasmtime::{ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::engine::TICK;
use super::fault::Exceeded;
use super::host_calls::LogBudget;
use super::{Fault, Plugin, auth};

const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_WASI_RESOURCES: usize = 1_000;

#[derive(Clone, Copy)]
pub struct Limits {
    /// How long one call may compute.
    pub running: Duration,
    /// How long one call may last, waiting for the host included.
    pub elapsed: Duration,
    /// Bytes, over all the instance's memories.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            running: Duration::from_secs(10),
            elapsed: Duration::from_secs(60),
            memory: 256 << 20,
        }
    }
}

/// What the host's imports can reach.
pub struct State {
    pub plugin: Arc<Plugin>,
    pub log_budget: LogBudget,
    pub auth: auth::Imports,
    limits: Limits,
    memory_used: usize,
    time_run: Duration,
    wasi: WasiCtx,
    resources: ResourceTable,
}

pub struct Sandbox {
    pub store: Store<State>,
}

impl Sandbox {
    /// Instantiates `plugin`, and finds its exports with `bind`.
    pub async fn new<Exports>(
        plugin: &Arc<Plugin>,
        limits: Limits,
        bind: impl FnOnce(&mut Store<State>, &Instance) -> wasmtime::Result<Exports>,
    ) -> Result<(Self, Exports), Fault> {
        let compiled = plugin.compiled().await?;
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_WASI_RESOURCES);
        let state = State {
            plugin: plugin.clone(),
            log_budget: LogBudget::default(),
            auth: auth::Imports::default(),
            limits,
            memory_used: 0,
            time_run: Duration::ZERO,
            wasi: WasiCtx::builder().allow_tcp(false).allow_udp(false).build(),
            resources,
        };
        let mut store = Store::new(&plugin.engine.wasmtime, state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(limits.memory);
        store.epoch_deadline_callback(|mut store| {
            let state = store.data_mut();
            state.time_run += TICK;
            if state.time_run > state.limits.running {
                return Err(Exceeded::Deadline(state.limits.running).into());
            }
            // Tokio's own yield lets it poll sockets before it returns here.
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });

        let mut sandbox = Self { store };
        let instance = sandbox.call(|store| compiled.instantiate_async(store)).await?;
        let exports = bind(&mut sandbox.store, &instance)
            .map_err(|error| Fault::unloadable(plugin.name(), &error))?;
        Ok((sandbox, exports))
    }

    /// Runs one call into the plugin within its limits.
    pub async fn call<'a, T, Call>(
        &'a mut self,
        call: impl FnOnce(&'a mut Store<State>) -> Call,
    ) -> Result<T, Fault>
    where
        Call: Future<Output = wasmtime::Result<T>>,
    {
        let state = self.store.data_mut();
        state.time_run = Duration::ZERO;
        let (plugin, elapsed) = (state.plugin.clone(), state.limits.elapsed);
        self.store.set_epoch_deadline(1);

        let mut call = std::pin::pin!(call(&mut self.store));
        let mut ticking = std::future::poll_fn(|context| {
            plugin.engine.request_tick();
            call.as_mut().poll(context)
        });
        // Most calls never wait, and are spared the timer.
        let outcome = match futures_util::FutureExt::now_or_never(&mut ticking) {
            Some(outcome) => outcome,
            None => tokio::time::timeout(elapsed, ticking)
                .await
                .unwrap_or_else(|_| Err(Exceeded::Deadline(elapsed).into())),
        };
        outcome.map_err(|error| Fault::stopped(plugin.name(), &error))
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory_used = self.memory_used.saturating_add(to - from);
        if self.memory_used > self.limits.memory {
            return Err(Exceeded::Memory(self.limits.memory).into());
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, to: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(to <= MAX_TABLE_ELEMENTS)
    }

    fn tables(&self) -> usize {
        64
    }
}
