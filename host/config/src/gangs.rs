//! The key `gangs`, which both formats of a scheduler's file have.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map with enabled or holdRoomAfterSeconds"
)]
pub struct Gangs {
    pub enabled: bool,
    hold_room_after_seconds: u32,
}

impl Default for Gangs {
    fn default() -> Self {
        Self {
            enabled: true,
            hold_room_after_seconds: 0,
        }
    }
}

impl Gangs {
    pub fn hold_room_after(self) -> Duration {
        match self.hold_room_after_seconds {
            0 => Duration::from_mins(10),
            seconds => Duration::from_secs(seconds.into()),
        }
    }
}
