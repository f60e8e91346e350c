//! Measures a process through `/proc`, sends it signals and sets its limits.
//!
//! Every measurement is an `f64`, because that is what the report takes.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};

use crate::Result;

/// A process on this machine, which need not be a child of this one.
#[derive(Clone, Copy)]
pub struct Process {
    id: u32,
}

impl Process {
    pub fn from_id(id: u32) -> Self {
        Self { id }
    }

    /// Returns the resident memory in bytes.
    pub fn memory(self) -> Result<f64> {
        Ok(self.status_field("VmRSS:")? * 1024.0)
    }

    /// Returns the most resident memory that the process has ever had, in bytes.
    pub fn peak_memory(self) -> Result<f64> {
        Ok(self.status_field("VmHWM:")? * 1024.0)
    }

    /// Returns the number of threads.
    pub fn threads(self) -> Result<f64> {
        self.status_field("Threads:")
    }

    /// Returns the number on the line of `/proc/PID/status` that starts with `label`.
    fn status_field(self, label: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id))?;
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .ok_or("the process has ended")?;
        Ok(value.trim_end_matches("kB").trim().parse()?)
    }

    /// Returns the processor time that all its threads have used, in user and kernel mode.
    pub fn cpu_seconds(self) -> Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;

        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id))?;
        // The program's name may hold spaces, so the fields are counted from its closing bracket.
        let (_, after_name) = stat.rsplit_once(')').ok_or("the process has ended")?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let user_ticks: f64 = fields[11].parse()?;
        let kernel_ticks: f64 = fields[12].parse()?;
        Ok((user_ticks + kernel_ticks) / TICKS_PER_SECOND)
    }

    /// Returns the number of open file descriptors.
    pub fn descriptors(self) -> Result<f64> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.id))?;
        Ok(entries.count() as f64)
    }

    /// Returns the number of inotify watches.
    pub fn kernel_watches(self) -> Result<f64> {
        let mut count = 0;
        for entry in fs::read_dir(format!("/proc/{}/fdinfo", self.id))?.flatten() {
            // The descriptor may have been closed since it was listed.
            if let Ok(info) = fs::read_to_string(entry.path()) {
                count += info.matches("inotify wd:").count();
            }
        }
        Ok(count as f64)
    }

    pub fn send_signal(self, signal: Signal) -> Result {
        kill_process(self.pid()?, signal)?;
        Ok(())
    }

    /// Sets both the soft and the hard limit on open file descriptors.
    pub fn set_descriptor_limit(self, limit: u64) -> Result {
        let limits = Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        };
        prlimit(Some(self.pid()?), Resource::Nofile, limits)?;
        Ok(())
    }

    fn pid(self) -> Result<Pid> {
        let pid = Pid::from_raw(self.id.try_into()?).ok_or("0 is not a process")?;
        Ok(pid)
    }
}

/// Raises this process's soft limit on open file descriptors to its hard limit, because some
/// workloads hold thousands of connections.
pub fn raise_own_descriptor_limit() -> Result {
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    let limits = Rlimit {
        current: hard_limit,
        maximum: hard_limit,
    };
    setrlimit(Resource::Nofile, limits)?;
    Ok(())
}

/// Repeats `measure` until it returns at most `goal` or time runs out, and returns its last value.
pub fn poll_until_at_most(goal: f64, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    /// This is longer than the daemon keeps an idle thread.
    const TIMEOUT: Duration = Duration::from_secs(15);

    let deadline = Instant::now() + TIMEOUT;
    loop {
        let value = measure()?;
        if value <= goal || Instant::now() > deadline {
            return Ok(value);
        }
        thread::sleep(Duration::from_millis(50));
    }
}
