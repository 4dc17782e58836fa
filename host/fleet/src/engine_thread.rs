//! How tasks reach the engine. It is synchronous and has the main thread to itself, so tasks on
//! the I/O threads send it closures to run.

use berth_pipeline::Policy;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};

/// Hands a running server a new policy, from any thread.
pub type Reload = Box<dyn Fn(Policy) + Send>;

type Call<State> = Box<dyn FnOnce(&mut State) + Send>;

/// The closures that the owner of `State` has yet to run, in the order in which they were sent.
pub type Calls<State> = mpsc::UnboundedReceiver<Call<State>>;

/// Sends closures to the thread that owns `State`.
///
/// The queue needs no bound: each caller holds a permit of some kind, and waits for its answer.
pub struct Handle<State>(mpsc::UnboundedSender<Call<State>>);

impl<State> Clone for Handle<State> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<State> Handle<State> {
    pub fn new() -> (Self, Calls<State>) {
        let (sender, calls) = mpsc::unbounded_channel();
        (Self(sender), calls)
    }

    /// Queues the closure, and does not wait for it.
    pub fn tell(&self, call: impl FnOnce(&mut State) + Send + 'static) {
        let _ = self.0.send(Box::new(call));
    }

    /// Queues the closure, and waits for its result.
    ///
    /// Once the engine has stopped, the process is about to end, and this never returns.
    pub async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> T {
        let (sender, receiver) = oneshot::channel();
        self.tell(|state| {
            let _ = sender.send(call(state));
        });
        match receiver.await {
            Ok(result) => result,
            Err(_) => std::future::pending().await,
        }
    }
}

/// The threads for everything but the engine.
pub fn io_runtime() -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads((cores / 2).clamp(1, 4))
        .thread_name("io")
        .enable_all()
        .build()
}
