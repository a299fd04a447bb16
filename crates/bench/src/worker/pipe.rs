//! The pipes to the agent, and the two threads that keep a worker accountable: one ends the process
//! when the agent is gone, and one beats and ends it when it has made no progress for too long.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use fabricbench_model::worker::{FromWorker, HEARTBEAT, REPORT_FD, ToWorker};

use crate::error::{Error, Result};
use crate::session::Link;

pub struct Pipe {
    reports: Arc<Mutex<File>>,
    orders: Receiver<ToWorker>,
    /// Beats until the worker ends itself.
    beats_left: Arc<AtomicU64>,
    /// What each sign of progress resets that to.
    patience: u64,
}

impl Pipe {
    pub fn open() -> Result<Self, String> {
        // SAFETY: it only sets a flag on the descriptor, and fails if that is not open.
        if unsafe { libc::fcntl(REPORT_FD, libc::F_SETFD, libc::FD_CLOEXEC) } != 0 {
            return Err("workers are started by an agent: use `run` or `agent`".into());
        }
        // SAFETY: it is open, and nothing else in a process that has just started owns it.
        let reports = Arc::new(Mutex::new(unsafe { File::from_raw_fd(REPORT_FD) }));
        let (sender, orders) = mpsc::channel();
        thread::spawn(move || {
            for line in io::stdin().lock().lines().map_while(io::Result::ok) {
                match serde_json::from_str(&line) {
                    Ok(order) => drop(sender.send(order)),
                    Err(error) => {
                        eprintln!("error: the agent sent a message that cannot be read: {error}");
                        break;
                    }
                }
            }
            exit_now(1);
        });
        let beats_left = Arc::new(AtomicU64::new(u64::MAX));
        let (heart, countdown) = (Arc::clone(&reports), Arc::clone(&beats_left));
        thread::spawn(move || {
            while countdown.fetch_sub(1, Ordering::Relaxed) > 0 {
                write(&heart, &FromWorker::Alive);
                thread::sleep(HEARTBEAT);
            }
            eprintln!("error: the worker made no progress, and its agent did not stop it");
            exit_now(1);
        });
        Ok(Self { reports, orders, beats_left, patience: u64::MAX })
    }

    /// The agent enforces the deadline. This frees the GPU, later, if the agent itself is frozen.
    pub fn outlast(mut self, deadline: Duration) -> Self {
        self.patience = (2.0 * deadline.div_duration_f64(HEARTBEAT)) as u64 + 5;
        self
    }

    pub fn receive(&self) -> ToWorker {
        self.orders.recv().unwrap_or_else(|_| exit_now(1))
    }
}

impl Link for Pipe {
    fn send(&self, message: FromWorker) {
        // An exchange waits for as long as the controller is away.
        let waits = matches!(message, FromWorker::Exchange { .. });
        self.beats_left.store(if waits { u64::MAX } else { self.patience }, Ordering::Relaxed);
        write(&self.reports, &message);
    }

    fn gathered(&self, round: u32) -> Result<Vec<(u32, String)>> {
        loop {
            match self.receive() {
                ToWorker::Gathered { round: this, payloads } if this == round => {
                    self.beats_left.store(self.patience, Ordering::Relaxed);
                    return Ok(payloads);
                }

                // Repeated after a reconnection.
                ToWorker::Gathered { round: earlier, .. } if earlier < round => {}
                _ => return Err(Error::Waiting(format!("round {round} got another's answer"))),
            }
        }
    }
}

fn write(reports: &Mutex<File>, message: &FromWorker) {
    let written = serde_json::to_vec(message).map_err(io::Error::from).and_then(|mut line| {
        line.push(b'\n');
        reports.lock().unwrap_or_else(PoisonError::into_inner).write_all(&line)
    });
    if written.is_err() {
        exit_now(1);
    }
}

/// Skips the exit handlers of vendor libraries, which may wait for a device or a peer.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}
