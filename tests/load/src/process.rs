//! What the kernel says of a process, and what may be done to one.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};

use crate::Result;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    /// Resident bytes.
    pub fn memory(self) -> Result<f64> {
        Ok(self.status("VmRSS:")? * 1024.0)
    }

    pub fn peak_memory(self) -> Result<f64> {
        Ok(self.status("VmHWM:")? * 1024.0)
    }

    pub fn threads(self) -> Result<f64> {
        self.status("Threads:")
    }

    fn status(self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .ok_or("the process has ended")?;
        Ok(value.trim_end_matches("kB").trim().parse()?)
    }

    /// The processor time of all its threads so far, in user and kernel mode.
    pub fn cpu_seconds(self) -> Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        // The program's name may hold spaces, so the fields are counted from its closing bracket.
        let (_, after_name) = stat.rsplit_once(')').ok_or("the process has ended")?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let user_ticks: f64 = fields[11].parse()?;
        let kernel_ticks: f64 = fields[12].parse()?;
        Ok((user_ticks + kernel_ticks) / TICKS_PER_SECOND)
    }

    pub fn descriptors(self) -> Result<f64> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0))?.count() as f64)
    }

    pub fn kernel_watches(self) -> Result<f64> {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", self.0))?.flatten();
        let details = descriptors.filter_map(|entry| fs::read_to_string(entry.path()).ok());
        Ok(details
            .map(|text| text.matches("inotify wd:").count())
            .sum::<usize>() as f64)
    }

    pub fn signal(self, signal: Signal) -> Result {
        Ok(kill_process(self.pid()?, signal)?)
    }

    pub fn limit_descriptors(self, most: u64) -> Result {
        prlimit(
            Some(self.pid()?),
            Resource::Nofile,
            Rlimit {
                current: Some(most),
                maximum: Some(most),
            },
        )?;
        Ok(())
    }

    fn pid(self) -> Result<Pid> {
        Ok(Pid::from_raw(self.0.try_into()?).ok_or("0 is not a process")?)
    }
}

pub fn allow_many_descriptors() -> Result {
    let most = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    )?)
}

/// The first reading that is at most `goal`, or the last one if none is in time.
pub fn settle(goal: f64, mut reading: impl FnMut() -> Result<f64>) -> Result<f64> {
    // Longer than an idle thread of the daemon lives.
    let deadline = Instant::now() + Duration::from_secs(15);
    loop {
        let value = reading()?;
        if value <= goal || Instant::now() > deadline {
            return Ok(value);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
