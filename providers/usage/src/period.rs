use alcove_guest::{Error, Result};
use jiff::ToSpan;
use jiff::civil::Date;

/// Whole days, both ends included.
pub struct Days {
    pub first: String,
    pub last: String,
}

impl Days {
    /// A week begins on Monday. A range runs by default from the 1st of this month.
    pub fn of(leaf: &str, today: Date, query: Vec<(String, String)>) -> Result<Self> {
        let mut first = match leaf {
            "day" => today,
            "week" => today.saturating_sub(today.weekday().to_monday_zero_offset().days()),
            _ => today.first_of_month(),
        };
        let mut last = today;
        for (name, text) in query {
            let end = match (leaf, name.as_str()) {
                ("range" | "records", "from") => &mut first,
                ("range" | "records", "until") => &mut last,
                _ => {
                    return Err(Error::invalid(format!(
                        "{leaf} takes no {name:?}: only range and records take from and until"
                    )));
                }
            };
            if !text.is_empty() {
                let day = text.split('T').next().unwrap_or_default().parse();
                *end = day.map_err(|_| {
                    Error::invalid(format!("{name} is not a day such as 2026-01-31"))
                })?;
            }
        }
        Ok(Self {
            first: first.to_string(),
            last: last.to_string(),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_week_reaches_back_to_monday_across_a_year() {
        assert_eq!(
            super::Days::of("week", jiff::civil::date(2027, 1, 3), Vec::new())
                .unwrap()
                .first,
            "2026-12-28"
        );
    }
}
