//! `mv` and `cp`. The protocol copies only within a scheme; otherwise the bytes pass through here.

use clap::Args;

use crate::endpoint::Endpoint;
use crate::output;
use crate::place::Place;
use crate::remote::{Remote, as_folder};
use crate::resource_arg::{Purpose, Resource};
use alcove_core::resource::{Error, ErrorKind, Kind, Result, Uri};
use alcove_core::text::printable;

#[derive(Args)]
pub(super) struct Ends {
    #[arg(value_parser = Resource::parse)]
    source: Resource,
    #[arg(value_parser = Resource::parse)]
    destination: Resource,
    /// Fail if the destination is there
    #[arg(short, long)]
    no_clobber: bool,
}

impl Ends {
    fn destination(&self) -> Resource {
        let mut destination = self.destination.clone();
        if let Some((_, name)) = self.source.uri.trim_end_matches('/').rsplit_once('/')
            && destination.uri.ends_with('/')
            && !matches!(name, "." | "..")
        {
            destination.uri = format!("{}{name}", as_folder(&destination.uri));
        }
        destination
    }

    pub async fn rename(&self, remote: &Remote) -> Result<()> {
        let destination = self.destination();
        let from = self.source.on_host(remote, Purpose::Change).await?;
        let to = destination.on_host(remote, Purpose::Change).await?;
        remote
            .transfer("resourceMove", from, to, self.no_clobber)
            .await
    }

    pub async fn copy(&self, endpoint: &Endpoint, recursive: bool) -> Result<()> {
        let remote = endpoint.connect().await?;
        let destination = self.destination();
        let from = Place::of(&self.source)?;
        let to = Place::of(&destination)?;
        let is_directory = from.is_directory(&remote).await?;
        if is_directory && !recursive {
            return Err(Error::invalid(format!(
                "{from} is a directory: copy it with -r"
            )));
        }
        if self.copy_on_host(&remote, &destination).await? {
            return Ok(());
        }
        if self.no_clobber && to.exists(&remote).await {
            return Err(Error::exists(format!("{to} already exists")));
        }
        let mut copy = Copy {
            endpoint,
            remote,
            no_clobber: self.no_clobber,
            left_out: 0,
        };
        if is_directory {
            copy.tree(from, to).await
        } else {
            copy.file(&from, &to).await
        }
    }

    /// Answers whether the host made the copy, which keeps modes and links and has no limit on size.
    async fn copy_on_host(&self, remote: &Remote, destination: &Resource) -> Result<bool> {
        let from = Uri::parse(&self.source.uri)?;
        let to = Uri::parse(&destination.uri)?;
        let is_one_store = from.scheme() == to.scheme() && from.authority() == to.authority();
        if !is_one_store
            || self.source.on_host(remote, Purpose::Read).await.is_err()
            || destination.on_host(remote, Purpose::Change).await.is_err()
        {
            return Ok(false);
        }
        let source = &self.source.uri;
        match remote
            .transfer("resourceCopy", source, &destination.uri, self.no_clobber)
            .await
        {
            Err(error) if error.is(ErrorKind::Unsupported) => Ok(false),
            // A person needs no grant for their own files. A copy onto itself changes nothing, and
            // is denied only for want of the grant.
            Err(error)
                if error.is(ErrorKind::Denied)
                    && (self.source.is_relative || destination.is_relative) =>
            {
                match remote.transfer("resourceCopy", source, source, true).await {
                    Err(probe) if probe.is(ErrorKind::Denied) => Ok(false),
                    _ => Err(error),
                }
            }
            outcome => outcome.map(|()| true),
        }
    }
}

struct Copy<'a> {
    endpoint: &'a Endpoint,
    remote: Remote,
    no_clobber: bool,
    left_out: usize,
}

struct Pair {
    from: Place,
    to: Place,
}

impl Copy<'_> {
    async fn file(&self, from: &Place, to: &Place) -> Result<()> {
        from.copy_file(&self.remote, to, self.no_clobber).await
    }

    async fn tree(&mut self, from: Place, to: Place) -> Result<()> {
        // All is listed before anything is made, since the destination may lie inside the source.
        let (directories, files) = self.list_tree(Pair { from, to }).await?;
        for (index, Pair { from, to }) in directories.iter().enumerate() {
            match to.mkdir(&self.remote, from).await {
                Err(error) if index == 0 => return Err(error),
                Err(error) => self.leave_out(from, error).await?,
                Ok(()) => {}
            }
        }
        let progress = output::progress(files.len() as u64, "{pos}/{len} files");
        for Pair { from, to } in files {
            if let Err(error) = self.file(&from, &to).await {
                self.leave_out(&from, error).await?;
            }
            progress.inc(1);
        }
        match self.left_out {
            0 => Ok(()),
            count => Err(Error::failed(format!(
                "all was copied but for the {count} named above"
            ))),
        }
    }

    /// Gives the directories, with the top first, and the files.
    async fn list_tree(&mut self, top: Pair) -> Result<(Vec<Pair>, Vec<Pair>)> {
        let mut directories = Vec::new();
        let mut files = Vec::new();
        // With each directory go the real places of those above it, since a link can lead back to one.
        let mut waiting = vec![(top, Vec::new())];
        while let Some((directory, mut above)) = waiting.pop() {
            let real = directory.from.real(&self.remote).await;
            let listed = if above.contains(&real) {
                Err(Error::invalid("it is a link to a directory that holds it"))
            } else {
                directory.from.list(&self.remote).await
            };
            let entries = match listed {
                Ok(entries) => entries,
                Err(error) if above.is_empty() => return Err(error),
                Err(error) => {
                    self.leave_out(&directory.from, error).await?;
                    continue;
                }
            };
            above.push(real);
            for (name, kind) in entries {
                let pair = Pair {
                    from: directory.from.child(&name),
                    to: directory.to.child(&name),
                };
                if kind == Kind::Directory {
                    waiting.push((pair, above.clone()))
                } else {
                    files.push(pair)
                }
            }
            directories.push(directory);
        }
        Ok((directories, files))
    }

    /// Fails only if the host can no longer be reached.
    async fn leave_out(&mut self, source: &Place, error: Error) -> Result<()> {
        eprintln!(
            "alcovectl: {}",
            printable(&format!("left out {source}: {error}"))
        );
        self.left_out += 1;
        // A host may end a connection that sends it too large a message.
        if error.is(ErrorKind::Failed) && !self.remote.is_connected().await {
            self.remote = self.endpoint.connect().await?;
        }
        Ok(())
    }
}
