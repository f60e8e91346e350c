//! The leak check that ends a scenario: once its clients have gone, a daemon must give back what it
//! held for them.

use crate::Result;
use crate::daemon::Daemon;
use crate::fixture::MIB;
use crate::process::poll_until_at_most;
use crate::report::Figure::{Bytes, Count};
use crate::report::{Reference, Table, Target};

/// The freed memory that the allocator may keep. Warm instances are allowed for separately.
const ALLOCATOR_SLACK: f64 = (64 * MIB) as f64;

/// What a daemon holds before any client has connected.
pub struct Baseline {
    pub memory: f64,
    pub descriptors: f64,
}

impl Baseline {
    pub fn measure(daemon: &Daemon) -> Result<Self> {
        Ok(Self {
            memory: daemon.process.memory()?,
            descriptors: daemon.process.descriptors()?,
        })
    }

    /// Waits for the daemon to return to this baseline, and reports what it still holds and whether
    /// it has panicked. Every client must have disconnected.
    pub fn report_leaks(&self, daemon: &Daemon, table: &mut Table) -> Result {
        let process = daemon.process;

        for gauge in ["connections", "watches"] {
            let value = poll_until_at_most(0.0, || read_gauge(daemon, gauge))?;
            table.add(&format!("{gauge} afterwards"), Count(value), Target::ZERO);
        }

        let watches = poll_until_at_most(0.0, || process.kernel_watches())?;
        table.add("kernel watches afterwards", Count(watches), Target::ZERO);

        let descriptors = poll_until_at_most(self.descriptors, || process.descriptors())?;
        table.add(
            "descriptors afterwards",
            Count(descriptors),
            Target::AtMost(Count(self.descriptors)),
        );

        let guest_memory = daemon.metric("alcove_guest_memory_bytes")?;
        let max_memory = self.memory + ALLOCATOR_SLACK + guest_memory.unwrap_or_default();
        let memory = poll_until_at_most(max_memory, || process.memory())?;
        table.compare(
            "memory afterwards",
            Bytes(memory),
            Some(Reference::new(Bytes(self.memory), "before")),
            Target::AtMost(Bytes(max_memory)),
        );

        let panics = daemon.panic_count()?;
        table.add("panics in the daemon's log", Count(panics), Target::ZERO);
        Ok(())
    }
}

fn read_gauge(daemon: &Daemon, gauge: &str) -> Result<f64> {
    // The space keeps out any metric whose name only starts with this one's.
    let value = daemon.metric(&format!("alcove_{gauge} "))?;
    Ok(value.ok_or("a gauge is missing")?)
}
