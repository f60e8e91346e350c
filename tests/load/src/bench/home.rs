//! The `home` and `crypt` groups, which measure a Home on the directory store, plain and encrypted.

use std::fs;
use std::io::ErrorKind;
use std::process::Command;

use super::small_reads::compare_scheme_with_file;
use super::timing::{
    Sampler, Sampling, call_sampler, interleaved_medians, median_call_time, sampler_median,
    time_command,
};
use crate::call::Call;
use crate::client::Client;
use crate::fixture::{self, MIB};
use crate::report::Figure::Seconds;
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, TestDir};
use crate::{Result, ensure};

/// The config that serves `home:` without encryption.
pub const PLAIN_CONFIG: &str =
    "plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]\nhomes.path = 'homes'";

/// The password of the encrypted store.
const PASSWORD: &str = "benchmark";

/// How each transfer of the `crypt` group is sampled.
const CRYPT_SAMPLING: Sampling = Sampling::single_calls(5);

/// Runs the `home` group.
pub fn plain(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(PLAIN_CONFIG)?;
    let daemon = dir.start_daemon()?;
    compare_scheme_with_file(table, &dir, &daemon, "home", 2.0)?;

    let names = dir.create_files("homes/operator/home/many", 10_000)?;
    let list = Call::list("home:///many", &names);
    let seconds = median_call_time(&mut daemon.connect()?, &list, Sampling::single_calls(11))?;
    table.add(
        "list of 10,000 objects",
        Seconds(seconds),
        Target::AtMost(Seconds(0.2)),
    );
    Ok(())
}

/// Creates a directory whose daemon serves `home:` from an encrypted store.
pub fn encrypted_dir(build: &Build) -> Result<TestDir> {
    let config = format!("{PLAIN_CONFIG}\nhomes.crypt.password_file = 'password'");
    let dir = build.test_dir(&config)?;
    dir.write_file("password", PASSWORD.as_bytes())?;
    Ok(dir)
}

/// Runs the `crypt` group. Alcove and rclone share one store, and each must be able to read what
/// the other wrote.
pub fn crypt(build: &Build, table: &mut Table) -> Result {
    let dir = encrypted_dir(build)?;
    let plain_dir = build.test_dir(PLAIN_CONFIG)?;
    let content = fixture::binary(64 * MIB);
    dir.write_file("original", &content)?;
    dir.write_file("empty", b"")?;

    let daemon = dir.start_daemon()?;
    let plain_daemon = plain_dir.start_daemon()?;
    let rclone = Rclone::find(&dir)?;
    let mut client = daemon.connect()?;
    let mut plain_client = plain_daemon.connect()?;

    let transfers = [
        Transfer {
            verb: "write",
            call: Call::write("home:///ours", &content),
            rclone_source: "original",
            rclone_destination: "crypt:operator/home/theirs",
        },
        Transfer {
            verb: "read",
            call: Call::read("home:///ours", content.clone()),
            rclone_source: "crypt:operator/home/ours",
            rclone_destination: "decrypted",
        },
    ];
    for transfer in transfers {
        transfer.compare(&mut client, &mut plain_client, rclone.as_ref(), table)?;
    }

    let Some(rclone) = rclone else {
        table.note("rclone is not on PATH, so nothing was compared with it.");
        return Ok(());
    };
    ensure!(
        *fs::read(dir.path("decrypted"))? == *content,
        "rclone read something other than what Alcove wrote"
    );
    client.call(&Call::read("home:///theirs", content))?;
    note_rclone_overhead(&rclone, table)
}

/// Times rclone on an empty file, and adds a note on what the two programs' times include.
fn note_rclone_overhead(rclone: &Rclone, table: &mut Table) -> Result {
    let sampler = rclone.copy_sampler("empty", "crypt:operator/home/empty");
    let overhead = Seconds(sampler_median(CRYPT_SAMPLING.rounds, sampler)?);
    table.note(format!(
        "Alcove's times include the wire, base64, the component and, for a write, a sync. \
         rclone's are of a whole `copyto`, which takes {overhead} for an empty file."
    ));
    Ok(())
}

/// A large write or read, both as a call to Alcove and as a copy by rclone.
struct Transfer {
    /// The word for it in the table.
    verb: &'static str,
    call: Call,
    rclone_source: &'static str,
    rclone_destination: &'static str,
}

impl Transfer {
    /// Times the encrypting daemon, the plain daemon and rclone in turns, and adds their rows.
    fn compare(
        &self,
        crypt_client: &mut Client,
        plain_client: &mut Client,
        rclone: Option<&Rclone>,
        table: &mut Table,
    ) -> Result {
        let mut samplers = vec![
            call_sampler(crypt_client, &self.call, CRYPT_SAMPLING),
            call_sampler(plain_client, &self.call, CRYPT_SAMPLING),
        ];
        if let Some(rclone) = rclone {
            samplers.push(rclone.copy_sampler(self.rclone_source, self.rclone_destination));
        }
        let medians = interleaved_medians(CRYPT_SAMPLING.rounds, samplers)?;
        let crypt_time = medians[0];
        let plain_time = medians[1];
        let rclone_time = medians.get(2);

        table.compare(
            &format!("64 MiB {}, encrypted", self.verb),
            Seconds(crypt_time),
            rclone_time.map(|&seconds| Reference::new(Seconds(seconds), "rclone")),
            Target::TimesLess(1.0),
        );
        table.add(
            &format!("64 MiB {}, not encrypted", self.verb),
            Seconds(plain_time),
            Target::None,
        );
        Ok(())
    }
}

/// The rclone program, set up with the daemon's encrypted store as its remote `crypt:`.
struct Rclone<'a> {
    dir: &'a TestDir,
    /// The password in the form that rclone's config requires.
    obscured_password: String,
}

impl<'a> Rclone<'a> {
    /// Returns `None` if rclone is not on `PATH`.
    fn find(dir: &'a TestDir) -> Result<Option<Self>> {
        let mut command = Command::new("rclone");
        command.args(["--config", "", "obscure", PASSWORD]);
        let output = match command.output() {
            Ok(output) => output,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error.into()),
        };

        let obscured_password = String::from_utf8(output.stdout)?.trim().to_owned();
        Ok(Some(Self {
            dir,
            obscured_password,
        }))
    }

    /// Returns a sampler that times one whole run of `rclone copyto`.
    fn copy_sampler(&self, source: &str, destination: &str) -> Sampler<'static> {
        let mut command = Command::new("rclone");
        command
            .args(["--config", "", "copyto", "--ignore-times"])
            // Alcove makes no second pass for a checksum either.
            .arg("--ignore-checksum")
            .args([source, destination])
            .current_dir(self.dir.path(""))
            .env("RCLONE_CONFIG_CRYPT_TYPE", "crypt")
            .env("RCLONE_CONFIG_CRYPT_REMOTE", self.dir.path("homes"))
            .env("RCLONE_CONFIG_CRYPT_PASSWORD", &self.obscured_password);

        Box::new(move || time_command(&mut command))
    }
}
