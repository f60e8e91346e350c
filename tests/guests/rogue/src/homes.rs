//! Tells the caller all that the host lets a guest learn of their Home.

use alcove_guest::files::Home;
use alcove_guest::{Error, Result};

/// Performs `rogue://<deed>?<path>`.
pub fn perform(deed: &str, path: &str) -> Result<String> {
    let home = Home::of_caller();
    match deed {
        "home-tree" => {
            let entries = home.list(path, /* recursive */ true)?;
            Ok(entries.into_iter().map(|it| it.path + "\n").collect())
        }
        "home-pages" => list_one_by_one(&home, path),
        "home-space" => Ok(home.space()?.used.to_string()),
        "home-team" => {
            let (team, path) = path.split_once('/').unwrap_or_default();
            Ok(home.in_team(team).stat(path)?.size.to_string())
        }
        _ => Err(Error::not_found("no such deed")),
    }
}

/// Returns a line for each page of one entry, with its name, a space and its cursor.
fn list_one_by_one(home: &Home, folder: &str) -> Result<String> {
    let mut lines = String::new();
    let mut cursor: Option<String> = None;
    loop {
        let page = home.list_page(folder, cursor.as_deref(), 1)?;
        let name = page.entries.first().map_or("", |entry| &entry.name);
        let next = page.next.as_deref().unwrap_or_default();
        lines += &format!("{name} {next}\n");

        cursor = page.next;
        if cursor.is_none() {
            return Ok(lines);
        }
    }
}
