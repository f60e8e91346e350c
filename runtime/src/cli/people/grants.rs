//! The values of `role add --grant`, in which a comma may separate grants or be part of a path.

use alcove_core::resource::{Error, Operations, Result};

/// Returns the grants in one value of the flag.
///
/// A comma begins another grant, unless it is in a path and what follows looks like none. Where it
/// could be either, the value is refused, since a path that is cut short names another folder.
pub(super) fn split(value: &str) -> Result<Vec<String>> {
    let mut grants: Vec<String> = Vec::new();
    for piece in value.split(',') {
        let Some(by_path) = grants.last_mut().filter(|last| has_path(last)) else {
            grants.push(piece.to_owned());
            continue;
        };

        match operation_of(piece) {
            None => {
                by_path.push(',');
                by_path.push_str(piece);
            }
            Some(operation) if Operations::from_name(operation).is_some() => {
                grants.push(piece.to_owned());
            }
            Some(_) => {
                return Err(Error::invalid(format!(
                    "{piece:?} could be a grant or the rest of a path: \
                     give it a --grant of its own, or write the comma before it as %2C"
                )));
            }
        }
    }
    Ok(grants)
}

/// Returns the operation of a text that begins as a grant does.
fn operation_of(text: &str) -> Option<&str> {
    let mut parts = text.split(':');
    let subject = parts.next()?;
    parts.next().filter(|_| !subject.contains('/'))
}

fn has_path(grant: &str) -> bool {
    grant.split(':').count() > 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_separates_grants_unless_it_is_in_a_path() {
        for (value, grants) in [
            ("a:read,b:frob", &["a:read", "b:frob"][..]),
            ("a:read,", &["a:read", ""]),
            ("file:read:/a,b", &["file:read:/a,b"]),
            ("file:read:/a, b/c:d,", &["file:read:/a, b/c:d,"]),
            ("file:read:/a,home:*", &["file:read:/a", "home:*"]),
            ("x:get:/a,b,x:put:/c,d", &["x:get:/a,b", "x:put:/c,d"]),
        ] {
            assert_eq!(split(value).unwrap(), grants, "{value}");
        }
    }

    #[test]
    fn a_comma_that_could_be_either_is_refused() {
        let error = split("file:read:/srv/a,b:c").unwrap_err();
        assert!(error.to_string().contains("%2C"), "{error}");
    }
}
