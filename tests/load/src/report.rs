//! Compares measured figures with their targets, and prints them as Markdown tables.
//!
//! A run is a list of sections, such as the groups of the benchmark. Each fills one [`Table`],
//! which is printed under the section's heading as soon as the section ends.

use std::fmt::{self, Display};

use clap::ValueEnum;

use crate::Result;

const COLUMN_COUNT: usize = 6;
const COLUMN_TITLES: [&str; COLUMN_COUNT] =
    ["Figure", "Alcove", "Against", "Ratio", "Target", "Verdict"];

/// The cells of one line of a table, in the order of [`COLUMN_TITLES`].
type Row = [String; COLUMN_COUNT];

/// A number with its unit.
#[derive(Clone, Copy)]
pub enum Figure {
    Seconds(f64),
    Bytes(f64),
    Count(f64),
    Percent(f64),
    Dollars(f64),
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Seconds(value)
            | Self::Bytes(value)
            | Self::Count(value)
            | Self::Percent(value)
            | Self::Dollars(value) => value,
        }
    }

    /// Returns the word for a lower figure of this unit, as in "5× faster".
    fn word_for_lower(self) -> &'static str {
        match self {
            Self::Seconds(_) => "faster",
            _ => "less",
        }
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Seconds(seconds @ ..1e-3) => write_rounded(f, seconds * 1e6, "µs"),
            Self::Seconds(seconds @ ..1.0) => write_rounded(f, seconds * 1e3, "ms"),
            Self::Seconds(seconds) => write_rounded(f, seconds, "s"),
            Self::Bytes(bytes) => write_rounded(f, bytes / f64::from(1 << 20), "MiB"),
            Self::Count(count) => write!(f, "{count:.0}"),
            Self::Percent(percent) => write!(f, "{percent:.1}%"),
            Self::Dollars(dollars) => write!(f, "${dollars:.2}"),
        }
    }
}

/// Writes `value` with about three significant digits, followed by its unit.
fn write_rounded(f: &mut fmt::Formatter<'_>, value: f64, unit: &str) -> fmt::Result {
    let decimals = match value {
        ..10.0 => 2,
        10.0..100.0 => 1,
        _ => 0,
    };
    write!(f, "{value:.decimals$} {unit}")
}

/// The figure that Alcove's is compared with. Both have the same unit.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    figure: Figure,
    /// What the figure was measured on, such as "peer".
    label: &'a str,
}

impl<'a> Reference<'a> {
    pub fn new(figure: Figure, label: &'a str) -> Self {
        Self { figure, label }
    }
}

/// The bound that a figure should keep to.
#[derive(Clone, Copy)]
pub enum Target {
    /// The figure is only for information.
    None,
    AtMost(Figure),
    AtLeast(Figure),
    /// The figure should be at most this many times the reference.
    AtMostTimes(f64),
    /// The reference should be at least this many times the figure.
    TimesLess(f64),
}

impl Target {
    /// The target for a count of things that must not happen.
    pub const ZERO: Self = Self::AtMost(Figure::Count(0.0));

    /// The target for a count of things that must happen.
    pub const AT_LEAST_ONE: Self = Self::AtLeast(Figure::Count(1.0));

    /// Returns the text of the "Target" column in the row of `figure`.
    fn describe(self, figure: Figure) -> String {
        match self {
            Self::None => String::new(),
            Self::AtMost(max) => format!("at most {max}"),
            Self::AtLeast(min) => format!("at least {min}"),
            Self::AtMostTimes(factor) => format!("at most {factor}×"),
            Self::TimesLess(factor) => format!("{factor}× {}", figure.word_for_lower()),
        }
    }

    /// Judges `figure`. If there is a reference, `ratio` is the figure divided by it.
    fn verdict(self, figure: Figure, ratio: Option<f64>) -> Verdict {
        let is_met = match (self, ratio) {
            (Self::None, _) => return Verdict::NoTarget,
            (Self::AtMost(max), _) => figure.value() <= max.value(),
            (Self::AtLeast(min), _) => figure.value() >= min.value(),
            (Self::AtMostTimes(factor), Some(ratio)) => ratio <= factor,
            (Self::TimesLess(factor), Some(ratio)) => 1.0 / ratio >= factor,
            (Self::AtMostTimes(_) | Self::TimesLess(_), None) => return Verdict::NotCompared,
        };
        if is_met {
            Verdict::Met
        } else {
            Verdict::Missed
        }
    }
}

/// Whether a figure kept to its target.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    NoTarget,
    /// The target is relative to a reference, and there was none.
    NotCompared,
    Met,
    Missed,
}

impl Verdict {
    fn as_str(self) -> &'static str {
        match self {
            Self::NoTarget => "",
            Self::NotCompared => "not compared",
            Self::Met => "met",
            Self::Missed => "MISSED",
        }
    }
}

/// The figures and notes of one section.
#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    notes: Vec<String>,
    summary: Summary,
}

impl Table {
    /// Adds a row for a figure that is not compared with another.
    pub fn add(&mut self, name: &str, figure: Figure, target: Target) {
        self.compare(name, figure, None, target);
    }

    /// Adds a row for a figure beside its reference, if there is one.
    pub fn compare(
        &mut self,
        name: &str,
        figure: Figure,
        reference: Option<Reference>,
        target: Target,
    ) {
        let ratio = reference.map(|reference| figure.value() / reference.figure.value());
        let verdict = target.verdict(figure, ratio);
        if verdict == Verdict::Missed {
            self.summary.missed_targets += 1;
        }

        let reference_cell = match reference {
            Some(reference) => format!("{} ({})", reference.figure, reference.label),
            None => String::new(),
        };
        let ratio_cell = match (ratio, target) {
            (Some(ratio), Target::TimesLess(_)) => {
                format!("{:.2}× {}", 1.0 / ratio, figure.word_for_lower())
            }
            (Some(ratio), _) => format!("{ratio:.2}×"),
            (None, _) => String::new(),
        };
        self.rows.push([
            name.to_owned(),
            figure.to_string(),
            reference_cell,
            ratio_cell,
            target.describe(figure),
            verdict.as_str().to_owned(),
        ]);
    }

    /// Adds a paragraph to print below the rows.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Like [`run_sections`], but one heading level down. Each subsection prints a table of its
    /// own, and its misses and failures count towards this one's.
    pub fn run_subsections<Section: ValueEnum>(
        &mut self,
        chosen: &[Section],
        run: impl FnMut(&Section, &mut Table) -> Result,
    ) {
        let summary = run_under_headings("###", chosen, run);
        self.summary.merge(summary);
    }

    fn print(&self) {
        if !self.rows.is_empty() {
            self.print_rows();
        }
        for note in &self.notes {
            println!("\n{note}");
        }
    }

    fn print_rows(&self) {
        let columns = self.used_columns();
        let titles = COLUMN_TITLES.map(str::to_owned);
        let mut rule = Row::default();
        for column in &columns {
            rule[column.index] = "-".repeat(column.width);
        }

        print_row(&titles, &columns);
        print_row(&rule, &columns);
        for row in &self.rows {
            print_row(row, &columns);
        }
    }

    /// Returns the columns in which some row has text. The others are not printed.
    fn used_columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for (index, title) in COLUMN_TITLES.into_iter().enumerate() {
            let cell_widths = self.rows.iter().map(|row| row[index].chars().count());
            let widest_cell = cell_widths.max().unwrap_or_default();
            if widest_cell > 0 {
                let width = widest_cell.max(title.len());
                columns.push(Column { index, width });
            }
        }
        columns
    }
}

/// The layout of one printed column.
struct Column {
    /// The column's position in a [`Row`].
    index: usize,
    /// The width in characters.
    width: usize,
}

fn print_row(row: &Row, columns: &[Column]) {
    let cells: Vec<_> = columns
        .iter()
        .map(|column| format!("{:width$}", row[column.index], width = column.width))
        .collect();
    println!("| {} |", cells.join(" | "));
}

/// What went wrong in a section, or in a whole run.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub missed_targets: usize,
    /// The number of sections that ended with an error.
    pub failed_sections: usize,
}

impl Summary {
    fn merge(&mut self, other: Self) {
        self.missed_targets += other.missed_targets;
        self.failed_sections += other.failed_sections;
    }
}

/// Runs the `chosen` sections, or all of them if none is chosen, and prints a table for each.
///
/// A section that fails does not stop the others, and what it measured until then is still printed.
pub fn run_sections<Section: ValueEnum>(
    chosen: &[Section],
    run: impl FnMut(&Section, &mut Table) -> Result,
) -> Summary {
    run_under_headings("##", chosen, run)
}

fn run_under_headings<Section: ValueEnum>(
    heading_marker: &str,
    chosen: &[Section],
    mut run: impl FnMut(&Section, &mut Table) -> Result,
) -> Summary {
    let sections = if chosen.is_empty() {
        Section::value_variants()
    } else {
        chosen
    };

    let mut summary = Summary::default();
    for section in sections {
        print_heading(heading_marker, section);

        let mut table = Table::default();
        if let Err(error) = run(section, &mut table) {
            table.summary.failed_sections += 1;
            table.note(format!("FAILED: {error}"));
        }
        summary.merge(table.summary);

        table.print();
        println!();
    }
    summary
}

/// Prints the section's name and help text, as the command line has them.
fn print_heading(marker: &str, section: &impl ValueEnum) {
    let value = section.to_possible_value().unwrap_or_default();
    let name = value.get_name();
    let help = value.get_help().cloned().unwrap_or_default();
    println!("{marker} {name}: {help}\n");
}
