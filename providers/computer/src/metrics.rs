//! A parser for the node exporter's metrics, which are in Prometheus's text format.

use std::collections::BTreeMap;

/// The values of a sample's labels, by name.
type Labels<'a> = BTreeMap<&'a str, String>;

/// One line of the metrics, such as `node_cpu_seconds_total{cpu="0",mode="idle"} 12.5`.
pub struct Sample<'a> {
    pub name: &'a str,
    pub labels: Labels<'a>,
    pub value: f64,
}

impl Sample<'_> {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }
}

/// The samples of one response, in the order in which the exporter gave them.
pub struct Metrics<'a> {
    samples: Vec<Sample<'a>>,
}

impl<'a> Metrics<'a> {
    /// Parses the `node_` samples in `text`, and skips every line that is anything else.
    pub fn parse(text: &'a str) -> Self {
        let samples = text
            .lines()
            .filter(|line| line.starts_with("node_"))
            .filter_map(parse_sample)
            .collect();
        Self { samples }
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// Returns every sample of the metric `name`.
    pub fn samples(&self, name: &str) -> impl Iterator<Item = &Sample<'a>> {
        self.samples
            .iter()
            .filter(move |sample| sample.name == name)
    }

    /// Returns the value of the first sample of the metric `name`.
    pub fn value(&self, name: &str) -> Option<f64> {
        self.samples(name).next().map(|sample| sample.value)
    }
}

fn parse_sample(line: &str) -> Option<Sample<'_>> {
    let name_end = line.find(['{', ' '])?;
    let (name, rest) = line.split_at(name_end);
    let (labels, rest) = match rest.strip_prefix('{') {
        Some(rest) => parse_labels(rest)?,
        None => (Labels::new(), rest),
    };
    // A timestamp may follow the value.
    let value = rest.split_whitespace().next()?.parse().ok()?;

    Some(Sample {
        name,
        labels,
        value,
    })
}

/// Parses the labels that follow a `{`, and returns them with the text after the closing `}`.
fn parse_labels(mut text: &str) -> Option<(Labels<'_>, &str)> {
    let mut labels = Labels::new();
    loop {
        if let Some(rest) = text.strip_prefix('}') {
            return Some((labels, rest));
        }
        let (name, rest) = text.split_once("=\"")?;
        let (value, rest) = parse_quoted(rest)?;
        labels.insert(name, value);
        text = rest.trim_start_matches(',');
    }
}

/// Unescapes the string that follows a `"`, and returns it with the text after the closing `"`.
fn parse_quoted(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => value.push('\n'),
                escaped => value.push(escaped),
            },
            plain => value.push(plain),
        }
    }
}
