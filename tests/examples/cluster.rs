//! `./dev cluster`: a control plane with some nodes, until Ctrl-C.

use berth_tests::ControlPlane;
use berth_tests::objects::{Extend, ZONE, node};
use tokio::signal::unix::{SignalKind, signal};

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let [mut interrupt, mut terminate] = {
        let _inside = runtime.enter();
        [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]
    };
    let plane = ControlPlane::start();
    plane.api.create_all(
        (0..6).map(|number| {
            node(&format!("node-{number}"), 4).label(ZONE, ["a", "b", "c"][number % 3])
        }),
    );

    let path = std::env::var_os("PATH").unwrap_or_default();
    let kubectl = std::env::split_paths(&path)
        .map(|dir| dir.join("kubectl"))
        .find(|path| path.exists());
    let kubectl = kubectl.unwrap_or_else(|| "kubectl".into());
    println!(
        "A control plane with 6 nodes is running. It has no kubelets or controllers. In another terminal:\n\n\
         \x20 export KUBECONFIG={}\n\
         \x20 target/release/berth run &\n\
         \x20 {kubectl} run hello --image=hello --overrides='{{\"spec\":{{\"schedulerName\":\"berth\"}}}}'\n\
         \x20 {kubectl} get pods -o wide\n\n\
         Ctrl-C stops it and deletes its data.",
        plane.admin_kubeconfig().display(),
        kubectl = kubectl.display(),
    );
    runtime.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
    Ok(())
}
