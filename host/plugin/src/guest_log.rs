use berth_cluster::{Name, Time};
use wasmtime::component::{ComponentType, Lift};

use crate::replies::clipped;

const MAX_LINES_A_SECOND: u32 = 200;

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "guests construct these")]
pub(crate) enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

/// A plugin's share of the log. It outlives instances, so that trapping buys no more lines.
#[derive(Default)]
pub(crate) struct GuestLog {
    plugin: Name,
    second: u64,
    lines: u32,
}

impl GuestLog {
    pub fn new(plugin: Name) -> Self {
        Self { plugin, ..Self::default() }
    }

    pub fn write(&mut self, level: Level, text: &str, now: Time) {
        if matches!(level, Level::Debug) && !tracing::enabled!(target: "guest", tracing::Level::DEBUG) {
            return;
        }
        if now.as_secs() != self.second {
            (self.second, self.lines) = (now.as_secs(), 0);
        }
        self.lines = self.lines.saturating_add(1);
        let plugin = &*self.plugin;
        if self.lines == MAX_LINES_A_SECOND + 1 {
            tracing::warn!(plugin, "dropping log lines beyond {MAX_LINES_A_SECOND} a second");
        } else if self.lines <= MAX_LINES_A_SECOND {
            // As a field the text is quoted, so it cannot forge lines.
            let text = clipped(text);
            match level {
                Level::Debug => tracing::debug!(target: "guest", plugin, text),
                Level::Info => tracing::info!(target: "guest", plugin, text),
                Level::Warn => tracing::warn!(target: "guest", plugin, text),
                Level::Error => tracing::error!(target: "guest", plugin, text),
            }
        }
    }
}
