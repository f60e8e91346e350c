//! `alcove team member`, which puts people on a team and takes them off it.
//!
//! No write of one record can do that, so it edits the users file itself.

use alcove_client::output;
use alcove_core::resource::Result;
use alcove_storage::access::{Folders, Table, Users};
use clap::Subcommand;

use super::listing::describe_folders;
use super::old_files::{self, Occasion};
use crate::cli::config::Locations;

// The subcommands of `alcove team member`.
#[derive(Subcommand)]
pub(in crate::cli) enum MemberCommand {
    /// Put a person on a team, which is made if it is missing
    #[command(
        after_help = "With neither flag, a new member writes all of the team's folder, and an old \
                      one keeps what they have. With either, they have only what the flags give.

Examples:
  alcove team member add web ana
  alcove team member add web bo --read . --write drafts"
    )]
    Add {
        team: String,
        person: String,
        /// A part of the team's folder that they may read; . is all of it
        #[arg(long = "read", value_name = "FOLDER")]
        reads: Vec<String>,
        /// A part that they may read and write
        #[arg(long = "write", value_name = "FOLDER")]
        writes: Vec<String>,
        #[command(flatten)]
        locations: Locations,
    },
    /// Take a person off a team and its projects; the files stay
    Rm {
        team: String,
        person: String,
        #[command(flatten)]
        locations: Locations,
    },
}

impl MemberCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Add {
                team,
                person,
                reads,
                writes,
                locations,
            } => add(&team, &person, given_folders(&reads, &writes), &locations).await,
            Self::Rm {
                team,
                person,
                locations,
            } => {
                let users = Users::new(locations.load()?.users_file()?.to_owned());
                users
                    .edit(move |file| file.remove_member(&team, &person))
                    .await
            }
        }
    }
}

async fn add(
    team: &str,
    person: &str,
    folders: Option<Folders>,
    locations: &Locations,
) -> Result<()> {
    let config = locations.load()?;
    let team_id = team.to_owned();
    let person_id = person.to_owned();
    let added = Users::new(config.users_file()?.to_owned())
        .edit(move |file| file.add_member(&team_id, &person_id, folders))
        .await?;

    if added.is_new_team {
        // The line shows up a misspelt team.
        output::line(format!("made the team {team}"))?;
        old_files::warn_of(Table::Team, team, Occasion::Added, locations, &config).await;
    }
    if !added.has_home_grant {
        tracing::warn!(
            "no role of {person} has a grant on home:, so they cannot reach the team's folder yet"
        );
    }
    let folders = describe_folders(&added.folders);
    output::line(format!("{person} is on {team} ({folders})"))
}

/// Returns the folders of the flags, or `None` if neither flag was given.
fn given_folders(reads: &[String], writes: &[String]) -> Option<Folders> {
    if reads.is_empty() && writes.is_empty() {
        return None;
    }
    Some(Folders {
        reads: reads.iter().map(|folder| tidy_folder(folder)).collect(),
        writes: writes.iter().map(|folder| tidy_folder(folder)).collect(),
    })
}

/// Drops the `./` and the last `/` that a shell's completion puts round a folder.
fn tidy_folder(folder: &str) -> String {
    let trimmed = folder.trim_end_matches('/').trim_start_matches("./");
    // What is malformed stays as it was typed, for the error to quote.
    let tidy = if trimmed.is_empty() { folder } else { trimmed };
    tidy.to_owned()
}
