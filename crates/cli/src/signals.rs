//! Requests to stop: Ctrl-C, or the SIGTERM of a service manager or a batch system.

use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Signals this close together are one request: `timeout`, for one, signals the process and then
/// its group.
const ECHO: Duration = Duration::from_millis(500);

/// Once one is made, these signals no longer end the process.
pub struct Stop {
    interrupt: Signal,
    terminate: Signal,
    last: Option<Instant>,
}

impl Stop {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            last: None,
        })
    }

    /// Waits for `work`, unless a request comes first.
    pub async fn unless_requested<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            () = self.requested() => None,
        }
    }

    /// Waits for the next request. Cancel safe.
    pub async fn requested(&mut self) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => {}
                _ = self.terminate.recv() => {}
            }
            if self.last.is_none_or(|last| last.elapsed() > ECHO) {
                self.last = Some(Instant::now());
                return;
            }
        }
    }
}
