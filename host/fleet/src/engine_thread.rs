//! An engine has the main thread to itself. Tasks on the I/O threads send it jobs.

use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};

type Job<State> = Box<dyn FnOnce(&mut State) + Send>;
pub type Jobs<State> = mpsc::UnboundedReceiver<Job<State>>;

/// The queue needs no bound: each caller holds a permit of some kind, and waits for its answer.
pub struct Handle<State>(mpsc::UnboundedSender<Job<State>>);

impl<State> Clone for Handle<State> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<State> Handle<State> {
    pub fn new() -> (Self, Jobs<State>) {
        let (sender, jobs) = mpsc::unbounded_channel();
        (Self(sender), jobs)
    }

    pub fn tell(&self, job: impl FnOnce(&mut State) + Send + 'static) {
        let _ = self.0.send(Box::new(job));
    }

    /// Once the engine has stopped, the process is about to end, and this never returns.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> T {
        let (reply, replied) = oneshot::channel();
        self.tell(|state| _ = reply.send(job(state)));
        match replied.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }
}

pub fn io_runtime() -> std::io::Result<Runtime> {
    let threads =
        std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("io")
        .enable_all()
        .build()
}
