//! Figures beside their targets, as Markdown tables.

use std::fmt::{self, Display};

use clap::ValueEnum;

use crate::Result;

#[derive(Clone, Copy)]
pub enum Figure {
    Seconds(f64),
    Bytes(f64),
    Count(f64),
    Percent(f64),
}

impl Figure {
    fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::Bytes(value) | Self::Count(value) | Self::Percent(value)) =
            self;
        value
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match *self {
            Self::Seconds(seconds @ ..1e-3) => (seconds * 1e6, "µs"),
            Self::Seconds(seconds @ ..1.0) => (seconds * 1e3, "ms"),
            Self::Seconds(seconds) => (seconds, "s"),
            Self::Bytes(bytes) => (bytes / f64::from(1 << 20), "MiB"),
            Self::Count(count) => return write!(f, "{count:.0}"),
            Self::Percent(percent) => return write!(f, "{percent:.1}%"),
        };
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        write!(f, "{value:.decimals$} {unit}")
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(Figure),
    AtLeast(Figure),
    /// At most this many times the other figure.
    Times(f64),
    /// At least this many times less than the other figure.
    TimesLess(f64),
}

#[derive(Default)]
pub struct Table {
    rows: Vec<[String; 6]>,
    notes: Vec<String>,
    missed: usize,
    failed: usize,
}

impl Table {
    pub fn add(&mut self, name: &str, figure: Figure, target: Target) {
        self.compare(name, figure, None, target);
    }

    /// `other` is a figure of the same unit, and what it is of.
    pub fn compare(
        &mut self,
        name: &str,
        figure: Figure,
        other: Option<(Figure, &str)>,
        target: Target,
    ) {
        let (value, ratio) = (
            figure.value(),
            other.map(|(other, _)| figure.value() / other.value()),
        );
        let less = if matches!(figure, Figure::Seconds(_)) {
            "faster"
        } else {
            "less"
        };
        let (wanted, is_met) = match target {
            Target::None => (String::new(), None),
            Target::AtMost(most) => (format!("at most {most}"), Some(value <= most.value())),
            Target::AtLeast(least) => (format!("at least {least}"), Some(value >= least.value())),
            Target::Times(most) => (format!("at most {most}×"), ratio.map(|ratio| ratio <= most)),
            Target::TimesLess(least) => (
                format!("{least}× {less}"),
                ratio.map(|ratio| 1.0 / ratio >= least),
            ),
        };
        let verdict = match (is_met, target) {
            (Some(true), _) => "met",
            (Some(false), _) => "MISSED",
            (None, Target::None) => "",
            (None, _) => "not compared",
        };
        let ratio = ratio.map(|ratio| match target {
            Target::TimesLess(_) => format!("{:.2}× {less}", 1.0 / ratio),
            _ => format!("{ratio:.2}×"),
        });
        let other = other
            .map(|(other, of)| format!("{other} ({of})"))
            .unwrap_or_default();
        self.missed += usize::from(is_met == Some(false));
        self.rows.push([
            name.into(),
            figure.to_string(),
            other,
            ratio.unwrap_or_default(),
            wanted,
            verdict.into(),
        ]);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Runs parts that each print a table of their own, so that one's failure does not stop the rest.
    pub fn subsections<Part: ValueEnum>(
        &mut self,
        chosen: &[Part],
        run: impl FnMut(&Part, &mut Table) -> Result,
    ) {
        let report = Report::under_headings("###", chosen, run);
        self.missed += report.missed;
        self.failed += report.failed;
    }

    fn print(&self) {
        let heading =
            ["Figure", "Alcove", "Against", "Ratio", "Target", "Verdict"].map(str::to_owned);
        let rows = || [&heading].into_iter().chain(&self.rows);
        let width = |column: usize| {
            rows()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or_default()
        };
        let is_used = |&column: &usize| self.rows.iter().any(|row| !row[column].is_empty());
        let columns: Vec<_> = (0..heading.len()).filter(is_used).collect();
        let rule = std::array::from_fn(|column| "-".repeat(width(column)));
        for row in [&heading, &rule]
            .into_iter()
            .chain(&self.rows)
            .filter(|_| !columns.is_empty())
        {
            let cells: Vec<_> = columns
                .iter()
                .map(|&column| format!("{:1$}", row[column], width(column)))
                .collect();
            println!("| {} |", cells.join(" | "));
        }
        self.notes.iter().for_each(|note| println!("\n{note}"));
    }
}

/// The outcome of a whole run.
#[derive(Default)]
pub struct Report {
    pub missed: usize,
    pub failed: usize,
}

impl Report {
    /// Runs the parts that were chosen, or all if none was.
    pub fn of<Part: ValueEnum>(
        chosen: &[Part],
        run: impl FnMut(&Part, &mut Table) -> Result,
    ) -> Self {
        Self::under_headings("##", chosen, run)
    }

    fn under_headings<Part: ValueEnum>(
        level: &str,
        chosen: &[Part],
        mut run: impl FnMut(&Part, &mut Table) -> Result,
    ) -> Self {
        let mut report = Self::default();
        for part in if chosen.is_empty() {
            Part::value_variants()
        } else {
            chosen
        } {
            let value = part.to_possible_value().unwrap_or_default();
            println!(
                "{level} {}: {}\n",
                value.get_name(),
                value.get_help().cloned().unwrap_or_default()
            );
            report.section(|table| run(part, table));
        }
        report
    }

    /// Prints what `fill` measured, even if it then failed.
    fn section(&mut self, fill: impl FnOnce(&mut Table) -> Result) {
        let mut table = Table::default();
        if let Err(error) = fill(&mut table) {
            self.failed += 1;
            table.note(format!("FAILED: {error}"));
        }
        self.missed += table.missed;
        self.failed += table.failed;
        table.print();
        println!();
    }
}

/// The value that this share of the samples do not pass. With no samples, it meets no target.
pub fn quantile(samples: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples
        .get(((samples.len() as f64 * share).ceil() as usize).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    quantile(samples, 0.5)
}
