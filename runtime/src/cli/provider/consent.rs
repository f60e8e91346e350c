//! Shows the operator what a component asks for, and finds out what they grant it.

use std::io::{self, IsTerminal};

use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{Allow, Permission};

use super::config_values::ask;
use super::inspect;
use crate::Plugin;

/// How the operator gives their consent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consent {
    /// They have given it with `--yes`.
    Given,
    /// They are asked, if there is a terminal.
    ToBeAsked,
}

/// Shows `asks`, and returns what the operator agrees to grant beyond `allow`. `old` is the entry
/// that an upgrade replaces.
pub(super) fn ask_consent(
    asks: &[Permission],
    allow: &Allow,
    old: Option<&Plugin>,
    consent: Consent,
) -> Result<Vec<Permission>> {
    let old_asks = old.and_then(asks_of).unwrap_or_default();
    let is_given = consent == Consent::Given;
    print_asks(asks, &old_asks, allow)?;

    // What the old version asked for in vain is granted only with `--yes`.
    let wanted: Vec<_> = asks
        .iter()
        .filter(|ask| !allow.covers(ask))
        .filter(|ask| is_given || !old_asks.contains(ask))
        .collect();
    if wanted.is_empty() {
        if old.is_some() || asks.is_empty() {
            output::line("  asks for nothing new")?;
        }
        return Ok(Vec::new());
    }

    let agreed = is_given || ask_terminal()?;
    if !agreed && old.is_some() {
        return Err(Error::denied(
            "the upgrade asks for more, so the installed version stays: run this again with \
                 --yes to grant it",
        ));
    }

    let mut granted = Vec::new();
    for ask in wanted {
        if agreed && !ask.needs_operator_value() {
            granted.push(ask.clone());
            if let Some(advice) = ask.advice() {
                output::line(format!("  {advice}"))?;
            }
        } else {
            let line = allow.line_granting(ask);
            output::line(format!(
                "  not granted: {ask}; to grant it, put under its allow: {line}"
            ))?;
        }
    }
    Ok(granted)
}

/// Returns what an installed plugin asks for with the config that it has, if that can be told.
fn asks_of(plugin: &Plugin) -> Option<Vec<Permission>> {
    let (_, inspection) = inspect(plugin.source()).ok()?;
    Permission::resolve_all(&inspection.asks, &plugin.0.config).ok()
}

/// Prints how `asks` differs from what the old version asked for, and from what `allow` grants.
fn print_asks(asks: &[Permission], old_asks: &[Permission], allow: &Allow) -> Result<()> {
    for ask in asks {
        let status = if allow.covers(ask) {
            "granted"
        } else if old_asks.contains(ask) {
            "as before"
        } else {
            "new"
        };
        output::line(format!("  asks for {ask} ({status})"))?;
    }

    for ask in old_asks {
        if !asks.contains(ask) {
            output::line(format!("  no longer asks for {ask}"))?;
        }
    }

    for permission in allow.permissions() {
        if !asks.iter().any(|ask| ask.includes(&permission)) {
            output::line(format!(
                "  keeps {permission} without asking, until you take it out of its allow"
            ))?;
        }
    }
    Ok(())
}

/// Asks whether to grant what is new. Without a terminal, the answer is no.
fn ask_terminal() -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    let answer = ask("Grant what is new? [y/N]")?.unwrap_or_default();
    Ok(matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}
