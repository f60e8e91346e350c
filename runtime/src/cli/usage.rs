//! `alcove usage`, which reads the ledger through the same `usage:` provider that a client uses.

use alcove_client::output;
use alcove_core::resource::{Error, Result, Uri};
use clap::Args;
use serde_json::Value;

use super::config::Locations;
use crate::{Plugin, Session};

// The arguments of `alcove usage`.
#[derive(Args)]
pub(super) struct Usage {
    /// Such as user:ana or team:web
    pool: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    locations: Locations,
}

impl Usage {
    pub async fn run(self) -> Result<()> {
        let config = self.locations.load()?;
        let plugin = Plugin::builtin("usage");
        let session = self
            .locations
            .host_for_command(&config, plugin)
            .await?
            .operator();

        match &self.pool {
            Some(pool) => self.show_pool(&session, pool).await,
            None => self.list_pools(&session).await,
        }
    }

    async fn list_pools(&self, session: &Session) -> Result<()> {
        let entries = session.list("usage://").await?;
        let pools: Vec<_> = entries.into_iter().map(|entry| entry.name).collect();

        if self.json {
            output::json(&pools.into())
        } else if pools.is_empty() {
            output::line("no pools")
        } else {
            output::lines(pools)
        }
    }

    async fn show_pool(&self, session: &Session, pool: &str) -> Result<()> {
        let Some(uri) = Uri::from_parts("usage", pool, &[]) else {
            return Err(Error::invalid(format!("{pool:?} is not a pool")));
        };
        let content = session.read(&uri.to_string()).await?;
        let totals: Value = serde_json::from_slice(&content.data).map_err(Error::from_source)?;

        if self.json {
            return output::json(&totals);
        }
        output::lines([
            pool.to_owned(),
            period_row("today", &totals["day"]),
            period_row("this week", &totals["week"]),
            period_row("this month", &totals["month"]),
        ])
    }
}

/// Returns the line for one period, whose `totals` map each measure to its amount.
fn period_row(label: &str, totals: &Value) -> String {
    let mut amounts = Vec::new();
    if let Some(totals) = totals.as_object() {
        for (measure, amount) in totals {
            amounts.push(format!("{measure} {amount}"));
        }
    }

    if amounts.is_empty() {
        format!("  {label:<12}nothing")
    } else {
        format!("  {label:<12}{}", amounts.join("  "))
    }
}
