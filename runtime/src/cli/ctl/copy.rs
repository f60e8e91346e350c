//! `mv` and `cp`. The protocol copies only within a scheme; between two, the bytes pass through here.

use clap::Args;
use serde_json::json;

use super::resource;
use crate::cli::output;
use crate::cli::remote::{Remote, as_folder, child};
use crate::resource::{Error, ErrorKind, Kind, Result, Uri};

#[derive(Args)]
pub(super) struct Ends {
    #[arg(value_parser = resource)]
    source: String,
    #[arg(value_parser = resource)]
    destination: String,
    /// Fail if the destination is there
    #[arg(short, long)]
    no_clobber: bool,
}

impl Ends {
    fn destination(&self) -> String {
        match self.source.trim_end_matches('/').rsplit_once('/') {
            Some((_, name)) if self.destination.ends_with('/') && !matches!(name, "." | "..") => {
                format!("{}{name}", as_folder(&self.destination))
            }
            _ => self.destination.clone(),
        }
    }

    pub async fn rename(&self, remote: &Remote) -> Result<()> {
        remote.transfer("resourceMove", &self.source, &self.destination(), self.no_clobber).await
    }

    pub async fn copy(&self, remote: &Remote, recursive: bool) -> Result<()> {
        let (source, destination) = (self.source.clone(), self.destination());
        let is_directory = match remote.resolve(&source).await {
            Err(error) if error.is(ErrorKind::Unsupported) => remote.list(&source).await.is_ok(),
            found => found?["type"] == Kind::Directory.word(),
        };
        if is_directory && !recursive {
            return Err(Error::invalid(format!("{source} is a directory: copy it with -r")));
        }
        let (from, to) = (Uri::parse(&source)?, Uri::parse(&destination)?);
        if (from.scheme(), from.authority()) == (to.scheme(), to.authority()) {
            match remote.transfer("resourceCopy", &source, &destination, self.no_clobber).await {
                Err(error) if error.is(ErrorKind::Unsupported) => {}
                outcome => return outcome,
            }
        }
        if self.no_clobber && remote.resolve(&destination).await.is_ok() {
            return Err(Error::exists(format!("{destination} already exists")));
        }
        let files =
            if is_directory { make_tree(remote, source, destination).await? } else { vec![(source, destination)] };
        let progress = output::progress(files.len() as u64, "{pos}/{len} files");
        for (source, destination) in files {
            remote
                .write(&destination, &remote.read(&source).await?.data, json!({ "createOnly": self.no_clobber }))
                .await?;
            progress.inc(1);
        }
        Ok(())
    }
}

/// Makes the directories once all are listed, and gives the files to copy.
async fn make_tree(remote: &Remote, source: String, destination: String) -> Result<Vec<(String, String)>> {
    // With each directory go the real URIs of those above it, since a link can lead back to one.
    let (mut waiting, mut directories, mut files) = (vec![(source, destination, Vec::new())], Vec::new(), Vec::new());
    while let Some((source, destination, mut above)) = waiting.pop() {
        let real = remote.resolve(&source).await.map_or_else(|_| source.as_str().into(), |found| found["uri"].clone());
        if above.contains(&real) {
            return Err(Error::invalid(format!("{source} is a link to a directory that holds it")));
        }
        above.push(real);
        for entry in remote.list(&source).await? {
            let (from, to) = (child(&as_folder(&source), &entry.name), child(&as_folder(&destination), &entry.name));
            if entry.kind == Kind::Directory { waiting.push((from, to, above.clone())) } else { files.push((from, to)) }
        }
        directories.push(destination);
    }
    for directory in directories {
        match remote.mkdir(&directory).await {
            // Such a scheme makes what a write needs, or says so then.
            Err(error) if error.is(ErrorKind::Unsupported) => {}
            made => made?,
        }
    }
    Ok(files)
}
