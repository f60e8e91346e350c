//! Words an error for a model: its cause, and then what to do next.

use std::error::Error as _;
use std::fmt::{self, Display};
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Reason};
use alcove_core::text::printable;

use super::{Answer, Tool};

/// It is the source of an error that a tool has worded for the model.
#[derive(Debug)]
struct Advised;

impl Display for Advised {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a tool refused the call")
    }
}

impl std::error::Error for Advised {}

/// Returns a refusal whose message says what to do next. It is shown as it is, line breaks included.
pub(crate) fn advised(message: impl Display) -> Error {
    Error::invalid(message).with_source(Advised)
}

fn is_advised(error: &Error) -> bool {
    error.source().is_some_and(|source| source.is::<Advised>())
}

impl Tool {
    pub fn explain(self, error: &Error) -> Answer {
        let cause = with_code(error);
        match self.advice(error) {
            Some(advice) => Answer::text(format!("{cause}\n{advice}")),
            None => Answer::text(cause),
        }
    }

    /// Many errors have no reason, so for most the kind and the tool must do.
    fn advice(self, error: &Error) -> Option<String> {
        if is_advised(error) {
            return None;
        }
        if error.reason() == Some(Reason::Busy) {
            let wait = error.retry_after().unwrap_or(Duration::from_secs(1));
            let seconds = wait.as_secs();
            return Some(format!("Nothing was changed. Try again in {seconds} s."));
        }

        let is_directory = error.reason() == Some(Reason::IsDirectory);
        let has_no_room = matches!(error.reason(), Some(Reason::Full | Reason::OverQuota));
        let advice = match (error.kind(), self) {
            _ if has_no_room => "Trying again will not help until there is room: tell the user.",
            (_, Self::Write) if is_directory => "Add a file's name to the URI.",
            (ErrorKind::SignIn, _) => {
                "The token no longer works. Ask the user to start this server with a new one."
            }
            (ErrorKind::NotFound, Self::Write | Self::Mkdir) => {
                "A folder on the way may be missing: make it with ahp_mkdir."
            }
            (ErrorKind::NotFound, Self::Move | Self::Copy) => {
                "Check the source with ahp_stat, and make the destination's folder with ahp_mkdir."
            }
            (ErrorKind::NotFound, _) => {
                "Read a file with ahp_resource, list a folder with ahp_list, or look for the name \
                 with ahp_find."
            }
            (ErrorKind::Denied, Self::Delete) => {
                "A folder that is not empty needs `recursive`, and must hold nothing that is hidden \
                 from you. ahp_list with no uri shows where you may work."
            }
            (ErrorKind::Denied, Self::Move) => {
                "A folder must hold nothing that is hidden from you. ahp_list with no uri shows \
                 where you may work."
            }
            (ErrorKind::Denied, Self::Write) => {
                "For a link, write to the URI that ahp_stat gives. ahp_list with no uri shows where \
                 you may work."
            }
            (ErrorKind::Denied, _) => "ahp_list with no uri shows where you may work.",
            (ErrorKind::Exists, Self::Write) => {
                "Change it with ahp_edit, or leave out `create_only` to replace it."
            }
            (ErrorKind::Exists, Self::Move | Self::Copy) => {
                "To put it inside a folder, end the destination with /. Otherwise choose another \
                 name, or first remove that file with ahp_delete."
            }
            (ErrorKind::Exists, _) => "Choose another name.",
            (ErrorKind::Conflict, Self::Search | Self::Find) => "Call it again.",
            (ErrorKind::Conflict, _) => {
                "Nothing was changed. Read it again with ahp_resource, and then try again."
            }
            (ErrorKind::Unsupported, _) => {
                "ahp_list with no uri shows the schemes, and ahp_stat on a scheme's root what it \
                 can do."
            }
            (ErrorKind::Invalid, Self::Search) if error.to_string().contains("regular expr") => {
                "Correct that and call again. For a text that is no regex, set `fixed_string`."
            }
            (ErrorKind::Invalid, _) => "Correct that and call again.",
            _ if self.is_read_only() => "Try again. If it fails again, tell the user.",
            _ => "The change may have been made: look with ahp_stat before you try again.",
        };
        Some(advice.to_owned())
    }
}

/// Returns an error's message with the protocol's code, which one from a connection has already.
pub(crate) fn with_code(error: &Error) -> String {
    let mut message = error.to_string();
    if !is_advised(error) {
        // It may hold a file's name or a provider's words, whose next line could pass for a note.
        message = printable(&message).into_owned();
    }
    let code = format!("({})", error.kind().code());
    if message.contains(&code) {
        return message;
    }
    // The lines after the first may quote a file, and must stay as they are.
    match message.split_once('\n') {
        Some((first, rest)) => format!("{first} {code}\n{rest}"),
        None => format!("{message} {code}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_quota_is_no_reason_to_try_again() {
        let error = Error::failed("there is no room").with_reason(Reason::OverQuota);

        let advice = Tool::Write.advice(&error).unwrap();

        assert!(advice.contains("until there is room"), "{advice}");
    }
}
