//! Warns that the files of a person or a team outlast their record.
//!
//! A Home goes by its owner's id, so whoever is given that id next has the files.

use std::time::Duration;

use alcove_core::resource::{Result, Uri};
use alcove_storage::access::Table;
use tokio::time::timeout;

use crate::cli::config::{Config, Locations};
use crate::cli::shell;

/// The longest wait for the store. The edit is saved by then, and a bucket that is down must not
/// hold up the command.
const LOOK_TIMEOUT: Duration = Duration::from_secs(1);

/// What has just happened to the record.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Added,
    Removed,
}

/// Warns if the store keeps files under `id`, or if it cannot say.
pub(super) async fn warn_of(
    table: Table,
    id: &str,
    occasion: Occasion,
    locations: &Locations,
    config: &Config,
) {
    let place = match table {
        Table::User => "Home",
        Table::Team => "folder",
        Table::Project | Table::Role => return,
    };
    let kind = table.scheme();
    let uri = format!("home://{kind}:{}/", Uri::encode_path(id.as_bytes()));
    let command = format!("alcovectl ls {}", shell::quote(&uri));

    let (files, heir) = match occasion {
        Occasion::Added => (
            format!("the {place} of an earlier {kind} {id}"),
            "the new one has it".to_owned(),
        ),
        Occasion::Removed => (
            format!("the {place} of the {kind} {id}"),
            format!("a later {id} would get it"),
        ),
    };
    let cause = match timeout(LOOK_TIMEOUT, keeps_files(table, id, locations, config)).await {
        Ok(Ok(false)) => return,
        Ok(Ok(true)) => {
            tracing::warn!("{files} is still there, and {heir}; see it with: {command}");
            return;
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the store of Homes did not answer in time".to_owned(),
    };
    tracing::warn!("cannot tell whether {files} is still there ({cause}); look with: {command}");
}

#[cfg(feature = "files-bridge")]
async fn keeps_files(
    table: Table,
    id: &str,
    locations: &Locations,
    config: &Config,
) -> Result<bool> {
    use alcove_storage::bridge::Owner;

    use crate::cli::homes::{HomesConfig, Opening};

    let owner = match table {
        Table::Team => Owner::Team(id.to_owned()),
        _ => Owner::Person(id.to_owned()),
    };
    let default = HomesConfig::default();
    let store = config.homes.as_ref().unwrap_or(&default);
    let homes = store
        .open(&locations.data_dir()?.path, Opening::Look)
        .await?;
    homes.keeps_files_of(&owner).await
}

/// This build has no Homes.
#[cfg(not(feature = "files-bridge"))]
async fn keeps_files(_: Table, _: &str, _: &Locations, _: &Config) -> Result<bool> {
    Ok(false)
}
