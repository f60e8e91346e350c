//! A well-behaved client, which knows what every answer must be.

use fastrand::Rng;
use serde_json::Value;

use super::crowd::Crowd;
use crate::call::{Call, content};
use crate::client::Client;
use crate::{Result, ensure};

/// Past this a journal starts afresh, so that a long run does not fill `mem:`.
const LONGEST_JOURNAL: usize = 256;
/// In milliseconds. It keeps the crowd within what two cores can serve.
const LONGEST_PAUSE: u64 = 3000;

/// A file that one client writes numbered lines to.
pub struct Journal {
    pub uri: String,
    answered: String,
    lines: u64,
}

impl Journal {
    /// A line that starts so was sent and never answered, and so may or may not be there.
    const UNANSWERED: &str = "unanswered";

    pub fn new(uri: String) -> Self {
        Self {
            uri,
            answered: String::new(),
            lines: 0,
        }
    }

    /// The next line counts as written, so a client that gets no answer to this call must fail.
    pub fn next_write(&mut self) -> Call {
        self.lines += 1;
        let line = format!("line {}\n", self.lines);
        self.answered.push_str(&line);
        Call::append(&self.uri, line.as_bytes())
    }

    fn next_bounded_write(&mut self) -> Call {
        if self.answered.len() < LONGEST_JOURNAL {
            return self.next_write();
        }
        self.answered = format!("afresh after {}\n", self.lines);
        Call::write(&self.uri, self.answered.as_bytes())
    }

    pub fn abandoned_write(&self) -> Call {
        Call::append(
            &self.uri,
            format!("{} after {}\n", Self::UNANSWERED, self.lines).as_bytes(),
        )
    }

    fn read(&self) -> Call {
        Call::read(&self.uri, self.answered.as_bytes())
    }

    pub fn check(&self, answer: &Value) -> Result {
        let Self { uri, answered, .. } = self;
        let found = String::from_utf8(
            content(&answer["result"]).map_err(|_| format!("{uri} is lost: {answer}"))?,
        )?;
        let certain = found
            .lines()
            .filter(|line| !line.starts_with(Self::UNANSWERED));
        ensure!(
            certain.eq(answered.lines()),
            "{uri} holds {found:?}, and not {answered:?}"
        );
        Ok(())
    }

    pub fn is_written(&self) -> bool {
        self.lines > 0
    }
}

pub struct Worker<'a> {
    crowd: &'a Crowd<'a>,
    random: Rng,
    client: Client,
    /// The folder of the first journal, and the channel of the watch on it.
    watched: String,
    channel: Value,
    journals: [Journal; 3],
}

impl<'a> Worker<'a> {
    pub fn arrive(crowd: &'a Crowd, index: usize, random: Rng) -> Result<Self> {
        let mut folders = [
            crowd.site.uri(&format!("work/{index}")),
            format!("mem:///{index}"),
        ];
        // Most watch a folder on the disk, and the others one in a component.
        folders.rotate_left(usize::from(index.is_multiple_of(8)));
        let mut client = crowd.daemon.client()?;
        client.call_all(
            &folders
                .each_ref()
                .map(|folder| Call::on("resourceMkdir", folder)),
        )?;
        let [watched, other] = folders;
        let uris = [
            format!("{watched}/journal"),
            format!("{other}/journal"),
            format!("home:///{index}"),
        ];
        let channel = client.watch(&watched)?;
        Ok(Self {
            crowd,
            random,
            client,
            watched,
            channel,
            journals: uris.map(Journal::new),
        })
    }

    pub fn work(mut self) -> Result<Vec<Journal>> {
        while self.crowd.pause(&mut self.random, LONGEST_PAUSE) {
            match self.random.u8(..100) {
                ..65 => self.read(),
                65..92 => self.write(),
                92..97 => self.renew_watch(),
                _ => self.reconnect(),
            }?;
        }
        // A second answer to the last call would come before this one.
        self.client.call(&Call::ping())?;
        Ok(self
            .journals
            .into_iter()
            .filter(Journal::is_written)
            .collect())
    }

    fn read(&mut self) -> Result {
        let calls: Vec<_> = (0..self.random.usize(1..=8))
            .map(|_| self.any_read())
            .collect();
        self.client
            .call_all(&calls)
            .map(|()| self.crowd.count("bursts of reads"))
    }

    fn any_read(&mut self) -> Call {
        let (
            Crowd {
                site, names, large, ..
            },
            journal,
        ) = (self.crowd, &self.journals[self.random.usize(..3)]);
        match self.random.u16(..1000) {
            ..2 => Call::read(&site.uri("large"), large.clone()),
            2..100 => Call::ping(),
            100..250 => Call::list(&site.uri("shared"), names),
            250..350 => Call::on("resourceResolve", &self.watched),
            size @ 350..600 => {
                Call::read(&format!("rogue://bytes?{size}"), vec![b'x'; size.into()])
            }
            _ if journal.is_written() => journal.read(),
            _ => Call::failing_read(&journal.uri, ""),
        }
    }

    fn write(&mut self) -> Result {
        let which = self.random.usize(..3);
        let journal = &mut self.journals[which];
        self.client.forget_changes();
        // The read is not held back for the write's answer, and must see it all the same.
        self.client
            .call_all(&[journal.next_bounded_write(), journal.read()])?;
        self.crowd.count("writes");
        if which == 0 {
            // The root stands for changes that the host lost track of.
            self.client.await_change(&[&journal.uri, &self.watched])?;
            self.crowd.count("changes reported");
        }
        Ok(())
    }

    fn renew_watch(&mut self) -> Result {
        self.client.unsubscribe(&self.channel)?;
        self.channel = self.client.watch(&self.watched)?;
        self.crowd.count("watches renewed");
        Ok(())
    }

    fn reconnect(&mut self) -> Result {
        self.client = self.crowd.daemon.client()?;
        self.channel = self.client.watch(&self.watched)?;
        self.crowd.count("reconnections");
        Ok(())
    }
}
