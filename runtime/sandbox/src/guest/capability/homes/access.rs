//! The check of whose files a guest's call may reach.

use alcove_core::resource::{Error, Group, Result};
use alcove_storage::bridge::{self, HomeAction, Owner, ScopedStore};

use super::{CALLER_HOME, HOME, Homes, TEAM};
use crate::abi::provider::files::{self, Place};
use crate::bundled::Privilege;
use crate::guest::capability::Capability;
use crate::guest::context::{CallContext, ReadPurpose};
use crate::guest::grants::PluginGrants;
use crate::guest::permission::Permission;

/// Returns the files at `place`, if the plugin may use them for `action` during the call `context`.
/// There is no context while the guest starts.
pub(super) async fn open_place(
    grants: &PluginGrants,
    context: Option<&CallContext>,
    place: &Place,
    action: HomeAction,
) -> Result<ScopedStore> {
    let team = place.team.as_deref();
    if let Some(team) = team {
        bridge::check_length(team)?;
    }

    let permission = match (place.owner, team) {
        (files::Owner::Caller, _) => Permission::alone(CALLER_HOME),
        (files::Owner::Provider, Some(team)) => Permission::new(TEAM, team),
        (files::Owner::Provider, None) => Permission::alone(HOME),
    };
    let homes = match &grants.services.homes {
        Some(homes) if Homes.covers(&grants.allow, &permission) => homes,
        _ => return Err(grants.deny(&permission)),
    };

    if matches!(place.owner, files::Owner::Caller) {
        return open_for_caller(grants, homes, context, team, action).await;
    }

    let provider = Owner::Provider(grants.name.to_ascii_lowercase());
    match team {
        Some(team) => {
            let folders = &grants.allow.teams[team];
            homes.team_of_provider(&provider, team, folders).await
        }
        None => Ok(homes.home(provider, grants.limits.home)),
    }
}

/// Returns the caller's Home, or their team's folder, as far as the caller's own access goes.
async fn open_for_caller(
    grants: &PluginGrants,
    homes: &bridge::Homes,
    context: Option<&CallContext>,
    team: Option<&str>,
    action: HomeAction,
) -> Result<ScopedStore> {
    let Some(context) = context.filter(|context| context.group.is_some()) else {
        return Err(Error::denied(
            "the caller's Home is reached only while an operation is served",
        ));
    };
    if context.group == Some(Group::Read) && action.changes() {
        return Err(Error::denied(
            "the caller's Home cannot be changed while a read is served",
        ));
    }

    // A provider that called this one was granted this one's scheme, and need not hold the Home
    // behind it. Only where the two have the same paths is it the Home that enforces that grant.
    let mut caller = context.caller.clone();
    if !grants.mirrors_homes() {
        caller = caller.without_delegation();
    }

    if grants.source.has_privilege(Privilege::AnyHome)
        && let Some(store) = homes.by_owner(&caller, team).await?
    {
        return Ok(store);
    }

    let action = judged_as(grants, context, action);
    homes.for_caller(&caller, team, action).await
}

/// Returns what `action` counts as during the call `context`.
///
/// `home:put` covers an append and a look at the parent, so the reads that a change takes are
/// checked as part of it. That holds only for a guest that is trusted not to show what it read.
fn judged_as(grants: &PluginGrants, context: &CallContext, action: HomeAction) -> HomeAction {
    if !grants.source.has_privilege(Privilege::ReadToSplice) {
        return action;
    }
    match action {
        _ if context.read_purpose == ReadPurpose::Splice => HomeAction::Write,
        HomeAction::Stat if context.group == Some(Group::Write) => HomeAction::StatForChange,
        _ => action,
    }
}
