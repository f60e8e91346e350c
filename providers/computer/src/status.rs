//! From Prometheus's text format to a status.

use std::collections::BTreeMap;

use alcove_guest::{Error, Result};
use serde_json::{Value, json};

struct Sample<'a> {
    name: &'a str,
    labels: BTreeMap<&'a str, String>,
    value: f64,
}

fn parse(line: &str) -> Option<Sample<'_>> {
    let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
    let mut labels = BTreeMap::new();
    if let Some(mut inside) = rest.strip_prefix('{') {
        while !inside.starts_with('}') {
            let (label, quoted) = inside.split_once("=\"")?;
            let (mut text, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => text.extend(
                        characters
                            .next()
                            .map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
                    ),
                    plain => text.push(plain),
                }
            }
            labels.insert(label, text);
            inside = characters.as_str().trim_start_matches(',');
        }
        rest = &inside[1..];
    }
    Some(Sample {
        name,
        labels,
        value: rest.split_whitespace().next()?.parse().ok()?,
    })
}

/// What the exporter does not report is `null`.
pub fn of(machine: &str, metrics: &str) -> Result<Value> {
    let samples: Vec<_> = metrics
        .lines()
        .filter(|line| line.starts_with("node_"))
        .filter_map(parse)
        .collect();
    if samples.is_empty() {
        return Err(Error::other(format!(
            "the URL of {machine} gives no node exporter's metrics; it usually ends in /metrics"
        )));
    }
    let all = |name: &'static str| samples.iter().filter(move |sample| sample.name == name);
    let number = |name| all(name).next().map(|sample| sample.value);
    let bytes = |name| number(name).map(|value| value as u64);
    let uname = |label| {
        all("node_uname_info")
            .next()
            .and_then(|sample| sample.labels.get(label))
    };
    let disk = |size: &Sample| {
        let available =
            all("node_filesystem_avail_bytes").find(|sample| sample.labels == size.labels);
        let label = |name| size.labels.get(name);
        json!({
            "mount": label("mountpoint"), "device": label("device"), "type": label("fstype"),
            "totalBytes": size.value as u64, "availableBytes": available.map(|sample| sample.value as u64),
        })
    };
    Ok(json!({
        "name": machine,
        "system": { "os": uname("sysname"), "release": uname("release"), "architecture": uname("machine"), "hostname": uname("nodename") },
        "processors": all("node_cpu_seconds_total").filter(|sample| sample.labels.get("mode").is_some_and(|mode| mode == "idle")).count(),
        "memory": { "totalBytes": bytes("node_memory_MemTotal_bytes"), "availableBytes": bytes("node_memory_MemAvailable_bytes") },
        "load": [number("node_load1"), number("node_load5"), number("node_load15")],
        "disks": all("node_filesystem_size_bytes").map(disk).collect::<Vec<_>>(),
    }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_may_hold_anything() {
        let status = super::of(
            "m",
            r#"node_filesystem_size_bytes{fstype="x",mountpoint="/a \"},b\\"} 1e+03"#,
        )
        .unwrap();
        assert_eq!(
            (
                &status["disks"][0]["mount"],
                &status["disks"][0]["totalBytes"]
            ),
            (&r#"/a "},b\"#.into(), &1000.into())
        );
    }
}
