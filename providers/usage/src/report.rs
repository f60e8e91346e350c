//! The reports that each pool has, and the days that each report covers.

use alcove_guest::{Error, Result};
use jiff::ToSpan;
use jiff::civil::Date;

/// A file in a pool's directory.
#[derive(Clone, Copy)]
pub enum Report {
    /// The totals of today.
    Day,
    /// The totals since Monday.
    Week,
    /// The totals since the 1st of this month.
    Month,
    /// The totals between the query's `from` and `until`.
    Range,
    /// The individual charges between the query's `from` and `until`.
    Records,
    /// The calls and the bytes of each day and scheme between the query's `from` and `until`.
    Days,
}

/// A range of whole days that includes both ends. Each is `YYYY-MM-DD`, as the ledger takes it.
pub struct DayRange {
    pub first: String,
    pub last: String,
}

impl Report {
    /// The reports that a pool lists. `days` is left out, since programs know the listing as it is.
    pub const LISTED: [Self; 5] = [
        Self::Day,
        Self::Week,
        Self::Month,
        Self::Range,
        Self::Records,
    ];

    /// Returns the report's name in a URI.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Range => "range",
            Self::Records => "records",
            Self::Days => "days",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let mut reports = Self::LISTED.into_iter().chain([Self::Days]);
        reports.find(|report| report.as_str() == name)
    }

    /// Returns the days that this report covers, given the parameters of the URI's query.
    ///
    /// `from` defaults to the 1st of this month, and `until` to today. A parameter that the report
    /// does not take is "invalid".
    pub fn days(self, today: Date, parameters: &[(String, String)]) -> Result<DayRange> {
        let mut first = match self {
            Self::Day => today,
            Self::Week => today.saturating_sub(today.weekday().to_monday_zero_offset().days()),
            Self::Month | Self::Range | Self::Records | Self::Days => today.first_of_month(),
        };
        let mut last = today;

        for (name, value) in parameters {
            let bound = match (self, name.as_str()) {
                (Self::Range | Self::Records | Self::Days, "from") => &mut first,
                (Self::Range | Self::Records | Self::Days, "until") => &mut last,
                _ => {
                    return Err(Error::invalid(format!(
                        "{} takes no {name:?}: only range, records and days take from and until",
                        self.as_str()
                    )));
                }
            };
            if !value.is_empty() {
                *bound = parse_day(name, value)?;
            }
        }

        Ok(DayRange {
            first: first.to_string(),
            last: last.to_string(),
        })
    }
}

/// Parses the value of the parameter `name` as a day, and ignores any time that follows the day.
fn parse_day(name: &str, value: &str) -> Result<Date> {
    let day = value.split('T').next().unwrap_or_default();
    day.parse()
        .map_err(|_| Error::invalid(format!("{name} is not a day such as 2026-01-31")))
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_week_reaches_back_to_monday_across_a_year() {
        let days = Report::Week.days(date(2027, 1, 3), &[]).unwrap();
        assert_eq!(days.first, "2026-12-28");
    }
}
