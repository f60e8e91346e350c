//! Hang detection for a child process. A call on a mount or on a pipe has no timeout of its own.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;

use rustix::process::Signal;

use crate::process::Process;
use crate::socket::TIMEOUT;

/// Kills a child once [`TIMEOUT`] has passed with no reset, which fails the call that waits for it.
/// Dropping it calls that off.
pub struct Watchdog {
    resets: Sender<()>,
}

impl Watchdog {
    pub fn start(child: Process) -> Self {
        let (resets, receiver) = mpsc::channel();
        thread::spawn(move || {
            loop {
                match receiver.recv_timeout(TIMEOUT) {
                    Ok(()) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => break,
                }
            }
            if let Err(error) = child.send_signal(Signal::KILL) {
                eprintln!("a child that hangs could not be killed: {error}");
            }
        });
        Self { resets }
    }

    pub fn reset(&self) {
        // If the thread has gone then so has the child, and the next call on that fails.
        let _ = self.resets.send(());
    }
}
