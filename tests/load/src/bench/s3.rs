//! The `s3` group: a large download through `s3:`, against rclone's from the same MinIO.

use std::fs::File;
use std::process::{Command, Stdio};

use serde_json::json;

use super::programs::{alcovectl, is_installed};
use super::timing::{Sampler, interleaved_medians, time_command};
use super::transfers::large_files::{LARGE_NAME, LARGE_SIZE};
use super::transfers::peers::{MINIO_KEY, MINIO_KEY_ID, Peer, rclone_command};
use crate::Result;
use crate::daemon::TOKEN;
use crate::fixture::LargeContent;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, TestDir};

const ROUNDS: usize = 7;

pub const BUCKET: &str = "bench";

/// Starts MinIO with the empty bucket [`BUCKET`], and returns it with its URL.
pub fn start_minio_with_bucket(dir: &TestDir) -> Result<(Peer, String)> {
    let minio = Peer::minio(dir)?;
    let url = format!("http://{}", minio.folder.address);
    // rclone waits for MinIO to be ready, since it tries again.
    time_command(rclone(dir, &url).args(["mkdir", &format!(":s3:{BUCKET}")]))?;
    Ok((minio, url))
}

/// Runs the `s3` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    if !is_installed("minio", table) || !is_installed("rclone", table) {
        return Ok(());
    }
    let dir = build.test_dir("")?;
    let (_minio, url) = start_minio_with_bucket(&dir)?;
    write_config(&dir, &url)?;
    let daemon = dir.start_daemon()?;
    let ctl = || alcovectl(build, &daemon, TOKEN);

    let content = LargeContent::new(build.pick(LARGE_SIZE));
    let original = dir.path(LARGE_NAME);
    content.write_to(&mut File::create(&original)?)?;
    let uri = format!("s3:///{BUCKET}/{LARGE_NAME}");
    let remote = format!(":s3:{BUCKET}/{LARGE_NAME}");
    time_command(ctl()?.args(["put", &uri]).arg(&original))?;

    let copy = dir.path("copy");
    time_command(ctl()?.args(["cat", &uri]).stdout(File::create(&copy)?))?;
    time_command(Command::new("cmp").arg(&original).arg(&copy))?;

    let mut ours = ctl()?;
    ours.args(["cat", &uri]).stdout(Stdio::null());
    let mut theirs = rclone(&dir, &url);
    theirs.args(["cat", &remote]).stdout(Stdio::null());
    let samplers: Vec<Sampler> = vec![
        Box::new(|| time_command(&mut ours)),
        Box::new(|| time_command(&mut theirs)),
    ];
    let medians = interleaved_medians(ROUNDS, samplers)?;

    let row = format!("alcovectl cat of {}", Bytes(content.size as f64));
    let reference = Some(Reference::new(Seconds(medians[1]), "rclone cat"));
    table.compare(
        &row,
        Seconds(medians[0]),
        reference,
        Target::AtMostTimes(1.25),
    );
    let peak = Bytes(daemon.process.peak_memory()?);
    table.add("the daemon's peak memory", peak, Target::None);
    Ok(())
}

fn write_config(dir: &TestDir, url: &str) -> Result {
    let keys = json!({ "access_key_id": MINIO_KEY_ID, "secret_access_key": MINIO_KEY });
    dir.write_file("keys.json", keys.to_string().as_bytes())?;
    let config = format!(
        "[[plugins]]
         source = 'builtin:s3'
         config.url = '{url}'
         [[plugins.allow.http]]
         origin = '{url}'
         auth.sigv4 = {{ region = 'us-east-1', service = 's3', credential = 'keys.json' }}"
    );
    dir.write_file("alcove.toml", config.as_bytes()).map(drop)
}

/// Returns a command that runs rclone with the MinIO at `url` as `:s3:`.
fn rclone(dir: &TestDir, url: &str) -> Command {
    let mut command = rclone_command(dir);
    command.args(["--s3-provider", "Minio", "--s3-endpoint", url]);
    command.args(["--s3-access-key-id", MINIO_KEY_ID]);
    command.args(["--s3-secret-access-key", MINIO_KEY]);
    command
}
