//! Words an error for a model: its cause, and then what to do next.

use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Reason};

use super::{Answer, Tool};

impl Tool {
    pub fn explain(self, error: &Error) -> Answer {
        let cause = with_code(error);
        match self.advice(error) {
            Some(advice) => Answer::text(format!("{cause}\n{advice}")),
            None => Answer::text(cause),
        }
    }

    /// An error that names a tool has advice of its own. A host's reason is not on the wire, so the
    /// kind and the tool must do.
    fn advice(self, error: &Error) -> Option<String> {
        let message = error.to_string();
        if Self::ALL.iter().any(|tool| message.contains(tool.name())) {
            return None;
        }
        if error.reason() == Some(Reason::Busy) {
            let wait = error.retry_after().unwrap_or(Duration::from_secs(1));
            let seconds = wait.as_secs();
            return Some(format!("Nothing was changed. Try again in {seconds} s."));
        }

        let advice = match (error.kind(), self) {
            (ErrorKind::SignIn, _) => "The token no longer works. Ask the user for a new one.",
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
                "A folder that is not empty needs `recursive`. ahp_list with no uri shows where you \
                 may work."
            }
            (ErrorKind::Denied, _) => "ahp_list with no uri shows where you may work.",
            (ErrorKind::Exists, Self::Write) => {
                "Change it with ahp_edit, or leave out `create_only` to replace it."
            }
            (ErrorKind::Exists, _) => "Choose another name, or first remove that with ahp_delete.",
            (ErrorKind::Conflict, _) => {
                "Nothing was changed. Read it again with ahp_resource, and then try again."
            }
            (ErrorKind::Unsupported, _) => {
                "ahp_list with no uri shows the schemes, and ahp_stat on a scheme's root what it \
                 can do."
            }
            (ErrorKind::Invalid, Self::Search) => {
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
    let message = error.to_string();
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
