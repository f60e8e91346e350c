//! The JSON status of a machine, which is a summary of its metrics.

use alcove_guest::{Error, Result};
use serde_json::{Value, json};

use crate::metrics::Metrics;

/// Builds the status of `machine` from its exporter's response. A value that the exporter does not
/// report is `null`.
pub fn from_metrics(machine: &str, response: &str) -> Result<Value> {
    let metrics = Metrics::parse(response);
    if metrics.is_empty() {
        return Err(Error::other(format!(
            "the URL of {machine} gives no node exporter's metrics; it usually ends in /metrics"
        )));
    }

    Ok(json!({
        "name": machine,
        "system": system(&metrics),
        "processors": processor_count(&metrics),
        "memory": memory(&metrics),
        "load": [
            metrics.value("node_load1"),
            metrics.value("node_load5"),
            metrics.value("node_load15"),
        ],
        "disks": disks(&metrics),
    }))
}

fn system(metrics: &Metrics) -> Value {
    let uname = metrics.samples("node_uname_info").next();
    let label = |name| uname?.label(name);
    json!({
        "os": label("sysname"),
        "release": label("release"),
        "architecture": label("machine"),
        "hostname": label("nodename"),
    })
}

/// Counts the samples of idle time, since each processor has exactly one.
fn processor_count(metrics: &Metrics) -> usize {
    metrics
        .samples("node_cpu_seconds_total")
        .filter(|sample| sample.label("mode") == Some("idle"))
        .count()
}

fn memory(metrics: &Metrics) -> Value {
    let bytes = |name| metrics.value(name).map(|value| value as u64);
    json!({
        "totalBytes": bytes("node_memory_MemTotal_bytes"),
        "availableBytes": bytes("node_memory_MemAvailable_bytes"),
    })
}

fn disks(metrics: &Metrics) -> Vec<Value> {
    let mut disks = Vec::new();
    for size in metrics.samples("node_filesystem_size_bytes") {
        // The samples of one file system have the same labels.
        let available = metrics
            .samples("node_filesystem_avail_bytes")
            .find(|sample| sample.labels == size.labels);

        disks.push(json!({
            "mount": size.label("mountpoint"),
            "device": size.label("device"),
            "type": size.label("fstype"),
            "totalBytes": size.value as u64,
            "availableBytes": available.map(|sample| sample.value as u64),
        }));
    }
    disks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_may_hold_anything() {
        let response = r#"node_filesystem_size_bytes{fstype="x",mountpoint="/a \"},b\\"} 1e+03"#;
        let status = from_metrics("m", response).unwrap();

        let disk = &status["disks"][0];
        assert_eq!(disk["mount"], r#"/a "},b\"#);
        assert_eq!(disk["totalBytes"], 1000);
    }
}
