//! `alcove usage`

use clap::Args;
use serde_json::Value;

use super::config::Places;
use crate::Plugin;
use alcove_client::output;
use alcove_core::resource::{Error, Result, Uri};

#[derive(Args)]
pub(super) struct Usage {
    /// Such as user:ana or team:web
    pool: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    places: Places,
}

impl Usage {
    pub async fn run(self) -> Result<()> {
        let session = self
            .places
            .bare_host(&self.places.load()?, Plugin::builtin("usage"))
            .await?
            .operator();
        let Some(pool) = self.pool else {
            let pools: Vec<_> = session
                .list("usage://")
                .await?
                .into_iter()
                .map(|entry| entry.name)
                .collect();
            return match (self.json, pools.is_empty()) {
                (true, _) => output::json(&pools.into()),
                (false, true) => output::line("no pools"),
                (false, false) => output::lines(pools),
            };
        };
        let uri = Uri::from_parts("usage", &pool, &[])
            .ok_or_else(|| Error::invalid(format!("{pool:?} is not a pool")))?;
        let totals: Value = serde_json::from_slice(&session.read(&uri.to_string()).await?.data)
            .map_err(Error::failed)?;
        if self.json {
            return output::json(&totals);
        }
        let row = |(label, period): (&str, &str)| {
            let measures: Vec<_> = totals[period]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(measure, amount)| format!("{measure} {amount}"))
                .collect();
            format!(
                "  {label:<12}{}",
                if measures.is_empty() {
                    "nothing".to_owned()
                } else {
                    measures.join("  ")
                }
            )
        };
        output::lines(
            [pool].into_iter().chain(
                [
                    ("today", "day"),
                    ("this week", "week"),
                    ("this month", "month"),
                ]
                .map(row),
            ),
        )
    }
}
