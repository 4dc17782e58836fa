//! What a process has used, from `/proc`.

use std::fs;
use std::time::Duration;

/// `/proc` counts in hundredths of a second on every architecture.
const MILLIS_A_TICK: f64 = 10.0;

pub fn cpu_millis(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(11)
        .take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap() * MILLIS_A_TICK)
        .sum()
}

/// None once the process has ended.
pub fn peak_mib(process: u32) -> Option<f64> {
    status_mib(process, "VmHWM:")
}

/// Makes `peak_mib` count from now.
pub fn reset_peak(process: u32) {
    fs::write(format!("/proc/{process}/clear_refs"), "5").unwrap();
}

pub fn resident_mib(process: u32) -> Option<f64> {
    status_mib(process, "VmRSS:")
}

fn status_mib(process: u32, key: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let (_, rest) = status.split_once(key)?;
    let kib: f64 = rest.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}

/// Waits until the process has gone quiet, and returns its CPU time.
pub fn cpu_at_rest(process: u32) -> f64 {
    let mut before = f64::MIN;
    loop {
        std::thread::sleep(Duration::from_millis(1500));
        let now = cpu_millis(process);
        if now - before <= 2.0 * MILLIS_A_TICK {
            return now;
        }
        before = now;
    }
}
