//! The engine with real wasm plugins, on a clock that the tests move.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod cache;
mod fuzz;
mod gangs;
mod nominations;
mod pipeline;
mod points;
mod precedence;
mod preemption;
mod record;
mod reload;
mod reservations;
mod rig;
mod rollback;
mod sandbox;
mod seeded;
mod shadow;
mod simulation;
mod volumes;
mod waking;
mod work;
