//! `alcovectl mount`, which runs for as long as the folder is mounted.

use std::path::PathBuf;

use alcove_core::fs::raise_open_file_limit;
use alcove_core::resource::{Error, Result};
use alcove_core::units::Size;
use clap::Args;
use serde_json::json;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use super::signals::StopSignals;
use crate::data_dir::xdg_directory;
use crate::endpoint::Endpoint;
use crate::mount::{Host, MountPoint, Mounted, Options};
use crate::output;

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub(super) struct MountArgs {
    /// The directory to mount [default: all that your token reaches]
    #[arg(value_parser = ResourceArg::parse)]
    uri: Option<ResourceArg>,
    /// An empty directory of this machine
    dir: PathBuf,
    /// Refuse every change
    #[arg(long)]
    read_only: bool,
    /// The most that the files being written may take on this machine's disk
    #[arg(long, value_name = "SIZE", default_value = "10GiB")]
    spool_limit: Size,
}

pub(super) async fn run(endpoint: Endpoint, args: MountArgs, format: Format) -> Result<()> {
    let dir = args.dir.to_string_lossy();
    if dir.contains("://") {
        return Err(Error::invalid(format!(
            "{dir} is a URI: the last argument is the directory to mount on"
        )));
    }
    let point = MountPoint::check(&args.dir)?;
    let host = Host::connect(endpoint).await?;
    let uri = match &args.uri {
        Some(folder) => {
            let intent = if args.read_only {
                Intent::Read
            } else {
                Intent::Write
            };
            Some(folder.uri_on_host(&host.remote().await?, intent).await?)
        }
        None => None,
    };
    // Each file that any program is writing takes a descriptor here, and the usual limit is low.
    raise_open_file_limit();

    let directory = point.path().display().to_string();
    let options = Options {
        uri,
        is_read_only: args.read_only,
        spool_directory: &xdg_directory("XDG_STATE_HOME", ".local/state")?.join("spool"),
        spool_limit: args.spool_limit,
    };
    let mut signals = StopSignals::listen()?;
    let mut mounted = Mounted::start(host, point, options).await?;

    let served = async {
        match format {
            Format::Text => output::line(format!(
                "mounted {} on {directory}",
                uri.unwrap_or("all schemes")
            ))?,
            Format::Json => output::json_line(&json!({ "uri": uri, "directory": directory }))?,
        }
        tokio::select! {
            outcome = mounted.unmounted() => outcome,
            () = signals.next() => Ok(()),
        }
    };
    let served = served.await;

    tokio::select! {
        stopped = mounted.stop() => served.and(stopped),
        () = signals.next() => Err(Error::failed(
            "stopped before all was saved; the next mount will name what was not",
        )),
    }
}
