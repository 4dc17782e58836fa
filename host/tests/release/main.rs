//! Holds today's code to every release in `tests/releases`, whose README describes the files.
//!
//! Each module has its tests, and a `record` that makes their files with a release's own binary.
#![expect(clippy::unwrap_used, reason = "a broken set-up should fail the test")]

mod flags;
mod guest;
mod pods;
mod release;
mod snapshot;
#[expect(dead_code, reason = "the `cli` suite uses the rest")]
#[path = "../cli/support.rs"]
mod support;
mod versions;
mod wit;

use std::env;

use berth_tests::fleet::Binary;

use self::release::Release;

const TODAY: Binary = Binary {
    path: support::BERTH,
    cache: env!("CARGO_TARGET_TMPDIR"),
};

#[test]
#[ignore = "it writes a new release's files; see tests/releases/README.md"]
fn record() {
    let name = env::var("BERTH_RELEASE").expect("BERTH_RELEASE names the release's folder");
    let path = env::var("BERTH_BINARY").expect("BERTH_BINARY is the release's binary");
    let release = Release::named(&name);
    let binary = Binary {
        path: &path,
        ..TODAY
    };
    flags::record(&release, binary);
    guest::record(&release, binary);
    pods::record(&release, binary);
    versions::record(&release, binary);
    snapshot::record(&release, binary);
}
