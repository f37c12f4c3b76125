//! One thread for the work on large inputs.
//!
//! Parsed, a large input can take a hundred times its size. That work runs on this thread and keeps only text across an
//! `await`, so one input is parsed at a time and the allocator reuses its memory. The thread's low priority keeps it from
//! delaying ordinary work.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::LazyLock;
use std::task::Poll;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// It leaves the thread a third of an ordinary thread's share of a busy core, so that its work still finishes.
const NICENESS: i32 = 5;

static THREAD: LazyLock<UnboundedSender<BoxFuture<()>>> = LazyLock::new(|| {
    let (sender, work) = unbounded();
    std::thread::spawn(move || {
        IS_THE_THREAD.set(true);
        // Only on Linux is the priority that of one thread.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(NICENESS);
        futures::executor::block_on(work.for_each_concurrent(None, |future| future));
    });
    sender
});

thread_local! {
    static IS_THE_THREAD: Cell<bool> = const { Cell::new(false) };
}

tokio::task_local! {
    static WANTS_TO_MOVE: Cell<bool>;
}

/// Polls `future` on the thread. Its timers, connections and spawned tasks stay on the caller's runtime.
pub async fn run<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (runtime, mut future) = (Handle::current(), Box::pin(future));
    let in_runtime = poll_fn(move |context| {
        let _entered = runtime.enter();
        future.as_mut().poll(context)
    });
    let (remote, output) = in_runtime.remote_handle();
    THREAD.unbounded_send(remote.boxed()).expect("the thread never ends");
    output.await
}

/// The reverse of [`run`]: if the caller is on the thread, polls `future` on the runtime's own threads.
pub(crate) async fn off_thread<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    if !IS_THE_THREAD.get() {
        return future.await;
    }
    match AbortOnDropHandle::new(tokio::spawn(future)).await.map_err(JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and the process ends with it.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// Polls `future` where it is, until it calls [`switch`], and on the thread from then on.
pub async fn switchable<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let mut future = Box::pin(future);
    let until_switch = poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Pending if WANTS_TO_MOVE.with(Cell::get) => Poll::Ready(None),
        poll => poll.map(Some),
    });
    match WANTS_TO_MOVE.scope(Cell::new(false), until_switch).await {
        Some(output) => output,
        None => run(future).await,
    }
}

/// Moves the enclosing [`switchable`] future to the thread. If it is there already, this lets other work have a turn.
pub async fn switch() {
    switch_at_next_wait();
    tokio::task::yield_now().await;
}

/// Like [`switch`], for code that cannot `await`.
pub fn switch_at_next_wait() {
    let _ = WANTS_TO_MOVE.try_with(|wants_to_move| wants_to_move.set(true));
}

#[cfg(test)]
mod tests {
    use std::thread::current;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_future_moves_when_it_asks_and_a_panic_spares_the_thread() {
        assert!(tokio::spawn(run(async { panic!("on purpose") })).await.unwrap_err().is_panic());
        let (before, after) = switchable(async {
            let before = current().id();
            switch().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            switch().await;
            (before, current().id())
        })
        .await;
        assert_eq!(before, current().id());
        assert_eq!(after, run(async { current().id() }).await);
        assert_ne!(before, after);
        assert_eq!(before, run(off_thread(async { current().id() })).await);
    }
}
