//! The well-behaved client of the `crowd` scenario. It reads, writes, watches and reconnects at
//! random, and knows what every response must be.

use fastrand::Rng;
use serde_json::Value;

use super::journal::Journal;
use super::shared::{Event, SharedState};
use crate::Result;
use crate::call::Call;
use crate::client::Client;

/// The longest pause between two actions. It keeps the load of all the workers within what two
/// cores can serve.
const MAX_PAUSE_MILLIS: u64 = 3000;

/// The number of a worker's journals: one each in `file:`, `mem:` and `home:`.
const JOURNAL_COUNT: usize = 3;

/// The index of the journal that is in the watched folder.
const WATCHED_JOURNAL: usize = 0;

/// One connection, with the files that only it writes and a watch on one of them.
pub struct Worker<'a> {
    shared: &'a SharedState<'a>,
    rng: Rng,
    client: Client,
    /// The URI of the folder that this worker watches.
    watched_folder: String,
    watch_channel: Value,
    journals: [Journal; JOURNAL_COUNT],
}

impl<'a> Worker<'a> {
    /// Connects, creates the folders of worker number `index`, and watches one of them.
    pub fn connect(shared: &'a SharedState, index: usize, rng: Rng) -> Result<Self> {
        let disk_folder = shared.dir.uri(&format!("work/{index}"));
        let mem_folder = format!("mem:///{index}");
        // Most workers watch a folder on the disk, and the others watch one in a component.
        let (watched_folder, other_folder) = if index.is_multiple_of(8) {
            (mem_folder, disk_folder)
        } else {
            (disk_folder, mem_folder)
        };

        let mut client = shared.daemon.connect()?;
        client.call_all(&[
            Call::with_uri("resourceMkdir", &watched_folder),
            Call::with_uri("resourceMkdir", &other_folder),
        ])?;
        let watch_channel = client.watch(&watched_folder)?;

        let journals = [
            Journal::new(format!("{watched_folder}/journal")),
            Journal::new(format!("{other_folder}/journal")),
            Journal::new(format!("home:///{index}")),
        ];
        Ok(Self {
            shared,
            rng,
            client,
            watched_folder,
            watch_channel,
            journals,
        })
    }

    /// Works until the run is stopped, and returns the journals that it wrote to.
    pub fn run(mut self) -> Result<Vec<Journal>> {
        let shared = self.shared;
        while shared.pause_and_continue(&mut self.rng, MAX_PAUSE_MILLIS) {
            match self.rng.u8(..100) {
                ..65 => self.read_burst()?,
                65..92 => self.write()?,
                92..97 => self.renew_watch()?,
                _ => self.reconnect()?,
            }
        }

        // If the last call were answered twice, the second response would come before this one.
        self.client.call(&Call::ping())?;

        let written = self.journals.into_iter().filter(Journal::is_written);
        Ok(written.collect())
    }

    /// Sends a few read-only calls together.
    fn read_burst(&mut self) -> Result {
        let count = self.rng.usize(1..=8);
        let mut calls = Vec::with_capacity(count);
        for _ in 0..count {
            calls.push(self.random_read());
        }

        self.client.call_all(&calls)?;
        self.shared.record(Event::ReadBurst);
        Ok(())
    }

    /// Picks a call that changes nothing.
    fn random_read(&mut self) -> Call {
        let shared = self.shared;
        let journal = &self.journals[self.rng.usize(..JOURNAL_COUNT)];
        match self.rng.u16(..1000) {
            ..2 => Call::read(&shared.dir.uri("large"), shared.large_content.clone()),
            2..100 => Call::ping(),
            100..250 => Call::list(&shared.dir.uri("shared"), &shared.file_names),
            250..350 => Call::with_uri("resourceResolve", &self.watched_folder),
            size @ 350..600 => {
                Call::read(&format!("rogue://bytes?{size}"), vec![b'x'; size.into()])
            }
            _ if journal.is_written() => journal.read(),
            _ => Call::failing_read(&journal.uri, ""),
        }
    }

    /// Writes to one of the journals and reads it back. If it is watched, waits for the change too.
    fn write(&mut self) -> Result {
        let journal_index = self.rng.usize(..JOURNAL_COUNT);
        let journal = &mut self.journals[journal_index];
        self.client.clear_notifications();

        // The read is sent without waiting for the write's response, and must still see the write.
        let write = journal.next_bounded_write();
        let read = journal.read();
        self.client.call_all(&[write, read])?;
        self.shared.record(Event::Write);

        if journal_index == WATCHED_JOURNAL {
            // A host that has lost track of changes reports the watched folder in their place.
            self.client
                .wait_for_change(&[&journal.uri, &self.watched_folder])?;
            self.shared.record(Event::ChangeReported);
        }
        Ok(())
    }

    fn renew_watch(&mut self) -> Result {
        self.client.unsubscribe(&self.watch_channel)?;
        self.watch_channel = self.client.watch(&self.watched_folder)?;
        self.shared.record(Event::WatchRenewed);
        Ok(())
    }

    fn reconnect(&mut self) -> Result {
        self.client = self.shared.daemon.connect()?;
        self.watch_channel = self.client.watch(&self.watched_folder)?;
        self.shared.record(Event::Reconnection);
        Ok(())
    }
}
