//! The conditions of a write, which the host checks because that is easy for a guest to get wrong.

use alcove_core::resource::{Condition, Error, Kind, Operation, Reason, Result, Uri, Write};

use super::call::SchemeCall;

impl SchemeCall<'_> {
    /// Refuses a write whose conditions the scheme gives no way to check.
    pub fn require_checkable(self, write: &Write) -> Result<()> {
        if has_condition(write) && !self.has(Operation::Resolve) {
            return Err(Error::invalid(format!(
                "{}: has no resolve, so ifMatch and createOnly cannot be checked",
                self.scheme.name
            )));
        }
        Ok(())
    }

    /// Checks the conditions of a write of all the content, if it has any, and returns the one on
    /// which the guest is to store it.
    pub async fn condition_for_guest(self, uri: &Uri, write: &Write) -> Result<Condition> {
        self.require_checkable(write)?;

        // A Home itself refuses to create what is there, and in a bucket each look is a request.
        let is_home = self.grants().mirrors_homes();
        let is_left_to_guest =
            self.grants().services.leaves_conditions_to_guest || (is_home && write.create_only);
        if !has_condition(write) {
            Ok(Condition::Any)
        } else if is_left_to_guest && let Ok(condition) = write.single_condition() {
            Ok(condition)
        } else {
            self.check_conditions(uri, write).await
        }
    }

    /// Checks the write's conditions against what is there. Returns the condition for the guest,
    /// which is that the resource is still as it was found.
    pub async fn check_conditions(self, uri: &Uri, write: &Write) -> Result<Condition> {
        let Some(found) = Error::optional(self.resolve_target(uri).await)? else {
            write.check(uri, None)?;
            return Ok(Condition::Absent);
        };

        if found.kind == Kind::Directory && !write.create_only {
            let error = Error::denied(format!("{uri} is a directory"));
            return Err(error.with_reason(Reason::IsDirectory));
        }
        if found.etag.is_none() && write.if_match.is_some() && !write.create_only {
            return Err(Error::invalid(format!(
                "{uri} has no etag, so ifMatch cannot be checked"
            )));
        }

        write.check(uri, Some(found.etag.as_deref().unwrap_or_default()))?;
        Ok(found.etag.map_or(Condition::Any, Condition::Matches))
    }
}

pub(super) fn has_condition(write: &Write) -> bool {
    write.create_only || write.if_match.is_some()
}
