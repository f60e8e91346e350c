//! What can be asked of a `[plugins.allow]` table as a whole. Each capability answers for its own
//! keys.

use std::path::Path;

use alcove_core::resource::Result;

use super::capability::{Allow, CAPABILITIES, Sharing};
use super::permission::Permission;

impl Allow {
    /// Whether it grants `permission`.
    pub fn covers(&self, permission: &Permission) -> bool {
        permission.capability().covers(self, permission)
    }

    /// Returns all that it grants.
    pub fn permissions(&self) -> Vec<Permission> {
        CAPABILITIES
            .iter()
            .flat_map(|capability| capability.permissions(self))
            .collect()
    }

    /// Returns the line of config that would make it grant `permission` too.
    pub fn line_granting(&self, permission: &Permission) -> String {
        permission.capability().line_granting(self, permission)
    }

    /// Returns the part of it that an upgrade gets for a trial start, before the operator has
    /// consented. That part gives no way to change or send anything.
    pub fn for_trial(&self) -> Self {
        let mut trial = Self::default();
        for capability in CAPABILITIES {
            capability.lend_for_trial(self, &mut trial);
        }
        trial
    }

    /// Grants `permission` for `provider check`, if scratch data can stand in for the real thing.
    /// `scratch` is an unused path where a directory may be made.
    pub fn add_stand_in(&mut self, permission: &Permission, scratch: &Path) -> Result<()> {
        let capability = permission.capability();
        capability.add_stand_in(self, permission, scratch)
    }

    /// Whether it lets a guest see data that belongs to its caller alone.
    pub(crate) fn exposes_callers_data(&self) -> bool {
        CAPABILITIES
            .iter()
            .any(|capability| capability.exposes_callers_data(self))
    }

    /// Whether it lets a guest act with its caller's own authority.
    pub(crate) fn acts_as_caller(&self) -> bool {
        CAPABILITIES
            .iter()
            .any(|capability| capability.acts_as_caller(self))
    }

    /// Returns how widely the most widely shared of what it grants is shared.
    pub(super) fn sharing(&self) -> Sharing {
        self.capabilities_in_effect()
            .into_iter()
            .map(|capability| capability.sharing(self))
            .max()
            .unwrap_or(Sharing::NoData)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allow(text: &str) -> Allow {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn an_unknown_key_is_refused_with_the_list_of_keys() {
        let error = toml::from_str::<Allow>("hom = true").unwrap_err();

        let start = "unknown field `hom`, expected one of `home`, `caller_home`, `teams`, `dirs`";
        assert!(error.message().starts_with(start), "{error}");
    }

    #[test]
    fn the_callers_home_is_not_shared() {
        let allow = allow("caller_home = true\nenv.LANG = 'C'");

        assert_eq!(allow.sharing(), Sharing::PerCaller);
    }

    #[test]
    fn any_other_data_beside_the_callers_home_is_shared() {
        for line in [
            "home = true",
            "teams.web = {}",
            "dirs = [{ host = '/a', guest = '/a' }]",
            "http = [{ origin = 'https://example.com' }]",
        ] {
            let allow = allow(&format!("caller_home = true\n{line}"));

            assert_eq!(allow.sharing(), Sharing::Shared, "{line}");
        }
    }

    #[test]
    fn a_trial_gets_nothing_that_can_change_or_send() {
        let granted = allow(
            "home = true
             caller_home = true
             teams.web = {}
             dirs = [{ host = '/a', guest = '/a', write = true }]
             env.LANG = 'C'
             http = [{ origin = 'https://example.com' }]
             resources = [{ uri = 'mem:' }]",
        );

        let expected = allow("dirs = [{ host = '/a', guest = '/a' }]\nenv.LANG = 'C'");
        assert_eq!(granted.for_trial(), expected);
    }
}
