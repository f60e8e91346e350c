//! What a URI names.

use alcove_guest::{Error, Result, Uri};

/// The one folder of a repository. Issues and pull requests share their numbers, so it has both.
pub const ISSUES: &str = "issues";

/// In each of these, a repository is written `<owner>/<name>`.
pub enum Place {
    Root,
    Owner(String),
    Repository(String),
    Issues(String),
    Issue(String, u64),
}

impl Place {
    pub fn of(uri: &Uri) -> Result<Self> {
        let path = uri.refuse_query()?.path();
        let names: Vec<_> = path.split_terminator('/').collect();
        let place = match names[..] {
            [] => Some(Self::Root),
            [owner] => Some(Self::Owner(owner.to_owned())),
            [owner, name] => Some(Self::Repository(format!("{owner}/{name}"))),
            [owner, name, ISSUES] => Some(Self::Issues(format!("{owner}/{name}"))),
            [owner, name, ISSUES, file] => {
                number_of(file).map(|number| Self::Issue(format!("{owner}/{name}"), number))
            }
            _ => None,
        };
        place.ok_or_else(|| {
            Error::not_found(format!(
                "{uri} does not exist: an issue is at <owner>/<repo>/{ISSUES}/<number>.md"
            ))
        })
    }
}

pub fn file_name(number: u64) -> String {
    format!("{number}.md")
}

/// An issue has only one name, so that `07.md` cannot get round a rule on `7.md`.
fn number_of(name: &str) -> Option<u64> {
    let number = name.strip_suffix(".md")?.parse().ok()?;
    (file_name(number) == name).then_some(number)
}
