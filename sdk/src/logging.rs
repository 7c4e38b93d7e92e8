//! Sends the `log` crate's records, and the messages of panics, to the host's log.

use crate::host::{self, Level};

struct HostLog;

impl log::Log for HostLog {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Debug
    }

    fn log(&self, record: &log::Record) {
        let level = match record.level() {
            log::Level::Error => Level::Error,
            log::Level::Warn => Level::Warn,
            log::Level::Info => Level::Info,
            log::Level::Debug | log::Level::Trace => Level::Debug,
        };
        host::log(level, &record.args().to_string());
    }

    fn flush(&self) {}
}

/// Runs once an instance, before its first call.
pub extern "C" fn start() {
    if log::set_logger(&HostLog).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    // A native test shows its panics by itself.
    #[cfg(target_family = "wasm")]
    std::panic::set_hook(Box::new(|panic| host::log(Level::Error, &panic.to_string())));
}
