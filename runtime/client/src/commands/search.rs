//! `alcovectl grep` and `find`, which print a search's results as they come.

use std::fmt::Write;
use std::process::ExitCode;
use std::sync::Arc;

use alcove_core::resource::Result;
use alcove_core::text::{printable, printable_line};
use alcove_search::{Found, FoundKind, Query, Target, TargetKind, Totals};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::Remote;

/// What `grep` exits with after an error, since 1 says that nothing matched.
const GREP_TROUBLE: u8 = 2;

#[derive(Args)]
#[command(
    after_help = "It searches every level, and exits with 0 after a match, 1 with none, and 2 after an error.

Example:
  alcovectl grep -i --include '*.md' 'todo|fixme' home:///"
)]
pub(super) struct GrepArgs {
    /// A regular expression, as ripgrep takes it
    pattern: String,
    /// Directories or files [default: .]
    #[arg(value_name = "URI", value_parser = ResourceArg::parse, default_value = ".", hide_default_value = true)]
    uris: Vec<ResourceArg>,
    /// Match upper and lower case alike
    #[arg(short, long)]
    ignore_case: bool,
    /// Take the pattern as plain text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    /// Match only whole words
    #[arg(short, long)]
    word_regexp: bool,
    /// Print only the URI of each file that matches
    #[arg(short = 'l', long)]
    files_with_matches: bool,
    /// Print N lines before and after each match
    #[arg(
        short = 'C',
        long,
        value_name = "N",
        default_value_t = 0,
        hide_default_value = true
    )]
    context: usize,
    /// Search only the files that match this
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Search binary files too
    #[arg(short = 'a', long)]
    text: bool,
    #[command(flatten)]
    skipping: Skipping,
    // These ask for what it does anyway, and people type them from habit.
    #[arg(short, long, hide = true)]
    recursive: bool,
    #[arg(short = 'n', long, hide = true)]
    line_number: bool,
    #[arg(short = 'E', long, hide = true, conflicts_with = "fixed_strings")]
    extended_regexp: bool,
}

#[derive(Args)]
pub(super) struct FindArgs {
    /// Directories [default: .]
    #[arg(value_name = "URI", value_parser = ResourceArg::parse, default_value = ".", hide_default_value = true)]
    uris: Vec<ResourceArg>,
    /// Print only the names that match this; with a /, it matches the path below URI
    #[arg(long, value_name = "GLOB")]
    name: Option<String>,
    /// Match upper and lower case alike
    #[arg(short, long)]
    ignore_case: bool,
    /// Print only files, or only directories
    #[arg(long = "type", value_name = "TYPE")]
    only: Option<EntryType>,
    #[command(flatten)]
    skipping: Skipping,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum EntryType {
    F,
    D,
}

// The flags that both commands have. This is not a doc comment, which clap would put in `--help`.
#[derive(Args)]
struct Skipping {
    /// Skip the files and directories that match this; a name matches at any depth
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Search .git, and what git ignores, too
    #[arg(long)]
    no_ignore: bool,
}

impl Skipping {
    /// Returns a target that has no root yet.
    fn target(self, kind: TargetKind) -> Target {
        Target {
            excludes: self.exclude,
            include_ignored: self.no_ignore,
            ..Target::new(kind, "")
        }
    }
}

pub(super) async fn grep(endpoint: &Endpoint, args: GrepArgs, format: Format) -> ExitCode {
    let target = Target {
        includes: args.include,
        include_binary: args.text,
        ..args.skipping.target(TargetKind::FileText)
    };
    let query = Query {
        text: args.pattern,
        match_case: !args.ignore_case,
        whole_word: args.word_regexp,
        is_regex: !args.fixed_strings,
        context_lines: if args.files_with_matches {
            0
        } else {
            args.context
        },
        first_match_only: args.files_with_matches,
        targets: vec![target],
        ..Query::default()
    };

    let mut printer = Printer::new(&query, format);
    match search_each(endpoint, &args.uris, query, |it| printer.print(it)).await {
        Ok(Outcome::Complete) if printer.last.is_some() => ExitCode::SUCCESS,
        Ok(Outcome::Complete) => ExitCode::FAILURE,
        Ok(Outcome::Incomplete) => ExitCode::from(GREP_TROUBLE),
        Err(error) => {
            output::warning(error);
            ExitCode::from(GREP_TROUBLE)
        }
    }
}

pub(super) async fn find(endpoint: &Endpoint, args: FindArgs, format: Format) -> Result<ExitCode> {
    let query = Query {
        is_glob: args.name.is_some(),
        text: args.name.unwrap_or_default(),
        match_case: !args.ignore_case,
        targets: vec![args.skipping.target(TargetKind::FileNames)],
        ..Query::default()
    };

    let mut printer = Printer::new(&query, format);
    let print = |mut results: Vec<Found>| {
        if let Some(only) = args.only {
            results.retain(|it| (it.kind == FoundKind::Directory) == (only == EntryType::D));
        }
        printer.print(results)
    };
    Ok(
        match search_each(endpoint, &args.uris, query, print).await? {
            Outcome::Complete => ExitCode::SUCCESS,
            Outcome::Incomplete => ExitCode::FAILURE,
        },
    )
}

#[derive(PartialEq)]
pub(super) enum Outcome {
    Complete,
    /// Something was not searched, and has been named on stderr.
    Incomplete,
}

/// Runs `query`, which has one target, on each resource in turn. One that fails stops no other.
async fn search_each(
    endpoint: &Endpoint,
    resources: &[ResourceArg],
    mut query: Query,
    mut on_results: impl FnMut(Vec<Found>) -> Result<()>,
) -> Result<Outcome> {
    let remote = endpoint.connect().await?.patient();
    let mut outcome = Outcome::Complete;
    for resource in resources {
        let searching = async {
            let uri = resource.uri_on_host(&remote, Intent::Read).await?;
            query.targets[0].roots = vec![uri.to_owned()];
            run(&remote, query.clone(), &mut on_results).await
        };
        match searching.await {
            Ok((Outcome::Complete, _)) => continue,
            Ok(_) => {}
            Err(error) => output::warning(error),
        }
        outcome = Outcome::Incomplete;
    }
    Ok(outcome)
}

/// Runs a search to its end, and says on stderr what it could not read and why it stopped short.
pub(super) async fn run(
    remote: &Remote,
    query: Query,
    mut on_results: impl FnMut(Vec<Found>) -> Result<()>,
) -> Result<(Outcome, Totals)> {
    let mut batches = remote.search(query).await?;
    let mut named_problems = 0;
    let end = loop {
        let batch = batches.next_batch().await?;
        on_results(batch.results)?;
        for problem in batch.problems {
            output::warning(format_args!("{}: {}", problem.resource, problem.message));
            named_problems += 1;
        }
        if let Some(end) = batch.end {
            break end;
        }
    };

    if end.totals.problems > named_problems {
        let count = end.totals.problems - named_problems;
        output::warning(format_args!("{count} more could not be read"));
    }
    if end.totals.files == 0 && end.totals.ignored > 0 {
        output::warning("what git ignores was skipped; --no-ignore searches it too");
    }
    if let Some(reason) = &end.reason {
        output::warning(format_args!("the search stopped short: {reason}"));
    }
    if end.totals.problems > 0 || end.reason.is_some() {
        return Ok((Outcome::Incomplete, end.totals));
    }
    Ok((Outcome::Complete, end.totals))
}

struct Printer {
    format: Format,
    shows_lines: bool,
    has_context: bool,
    /// The file and the line of the last result.
    last: Option<(Arc<str>, u64)>,
}

impl Printer {
    fn new(query: &Query, format: Format) -> Self {
        Self {
            format,
            shows_lines: !query.first_match_only,
            has_context: query.context_lines > 0,
            last: None,
        }
    }

    fn print(&mut self, results: Vec<Found>) -> Result<()> {
        let mut lines = String::new();
        for found in results {
            // Writing to a string cannot fail.
            let _ = match self.format {
                Format::Text => self.write_text(&mut lines, &found),
                Format::Json => writeln!(lines, "{}", json!(found)),
            };
            let number = found.line_number();
            self.last = Some((found.resource, number));
        }
        output::bytes(lines.as_bytes())
    }

    fn write_text(&self, lines: &mut String, found: &Found) -> std::fmt::Result {
        let number = found.line_number();
        if self.has_context
            && let Some((resource, last_number)) = &self.last
            && (*resource != found.resource || last_number.saturating_add(1) != number)
        {
            writeln!(lines, "--")?;
        }

        let uri = printable(&found.resource);
        let text = printable_line(&found.text);
        match found.kind {
            FoundKind::Match if self.shows_lines => writeln!(lines, "{uri}:{number}:{text}"),
            FoundKind::Context => writeln!(lines, "{uri}-{number}-{text}"),
            _ => writeln!(lines, "{uri}"),
        }
    }
}
