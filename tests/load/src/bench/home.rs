//! Homes on the directory store, plain and encrypted.

use std::fs;
use std::io::ErrorKind;
use std::process::Command;

use super::sandbox::against_file;
use super::timing::{Pace, Side, alone, calling, in_turns, timed};
use crate::call::Call;
use crate::daemon::{Build, Site};
use crate::fixture::{self, MIB};
use crate::report::Figure::Seconds;
use crate::report::{Table, Target};
use crate::{Result, ensure};

const PLAIN: &str =
    "plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]\nhomes.path = 'homes'";
const PASSWORD: &str = "benchmark";

pub fn plain(build: &Build, table: &mut Table) -> Result {
    let site = build.site(PLAIN)?;
    let daemon = site.start()?;
    against_file(table, &site, &daemon, "home", 2.0)?;
    let list = Call::list(
        "home:///many",
        &site.fill("homes/operator/home/many", 10_000)?,
    );
    let took = alone(&mut daemon.client()?, &list, Pace::singly(11))?;
    table.add(
        "list of 10,000 objects",
        Seconds(took),
        Target::AtMost(Seconds(0.2)),
    );
    Ok(())
}

/// Has the daemon's store as its remote `crypt:`.
struct Rclone<'a> {
    site: &'a Site,
    obscured_password: String,
}

impl<'a> Rclone<'a> {
    fn find(site: &'a Site) -> Result<Option<Self>> {
        let output = match Command::new("rclone")
            .args(["--config", "", "obscure", PASSWORD])
            .output()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            output => output?,
        };
        Ok(Some(Self {
            site,
            obscured_password: String::from_utf8(output.stdout)?.trim().to_owned(),
        }))
    }

    fn copying(&self, from: &'static str, to: &'static str) -> Side<'_> {
        let mut command = Command::new("rclone");
        // Alcove makes no second pass for a checksum either.
        command.args([
            "--config",
            "",
            "copyto",
            "--ignore-times",
            "--ignore-checksum",
            from,
            to,
        ]);
        command
            .current_dir(self.site.path(""))
            .env("RCLONE_CONFIG_CRYPT_TYPE", "crypt");
        command.env("RCLONE_CONFIG_CRYPT_REMOTE", self.site.path("homes"));
        command.env("RCLONE_CONFIG_CRYPT_PASSWORD", &self.obscured_password);
        Box::new(move || {
            let (took, output) = timed(|| Ok(command.output()?))?;
            ensure!(
                output.status.success(),
                "rclone failed: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(took)
        })
    }
}

pub fn crypt(build: &Build, table: &mut Table) -> Result {
    const PACE: Pace = Pace::singly(5);
    const OURS: &str = "crypt:operator/home/ours";
    let site = build.site(&format!("{PLAIN}\nhomes.crypt.password_file = 'password'"))?;
    let (plain_site, content) = (build.site(PLAIN)?, fixture::binary(64 * MIB));
    site.put("password", PASSWORD.as_bytes())?;
    site.put("original", &content)?;
    site.put("empty", b"")?;
    let (daemon, plain, rclone) = (site.start()?, plain_site.start()?, Rclone::find(&site)?);
    let (mut client, mut plain_client) = (daemon.client()?, plain.client()?);

    for (verb, call, from, to) in [
        (
            "write",
            Call::write("home:///ours", &content),
            "original",
            "crypt:operator/home/theirs",
        ),
        (
            "read",
            Call::read("home:///ours", content.clone()),
            OURS,
            "decrypted",
        ),
    ] {
        let ours = [&mut client, &mut plain_client].map(|client| calling(client, &call, PACE));
        let medians = in_turns(
            PACE.rounds,
            ours.into_iter()
                .chain(rclone.iter().map(|it| it.copying(from, to))),
        )?;
        let theirs = medians.get(2).map(|&took| (Seconds(took), "rclone"));
        table.compare(
            &format!("64 MiB {verb}, encrypted"),
            Seconds(medians[0]),
            theirs,
            Target::TimesLess(1.0),
        );
        table.add(
            &format!("64 MiB {verb}, not encrypted"),
            Seconds(medians[1]),
            Target::None,
        );
    }

    let Some(rclone) = rclone else {
        table.note("rclone is not on PATH, so nothing was compared with it.");
        return Ok(());
    };
    ensure!(
        *fs::read(site.path("decrypted"))? == *content,
        "rclone read something other than what Alcove wrote"
    );
    client.call(&Call::read("home:///theirs", content))?;
    let start = Seconds(
        in_turns(
            PACE.rounds,
            [rclone.copying("empty", "crypt:operator/home/empty")],
        )?[0],
    );
    table.note(format!(
        "Alcove's times include the wire, base64, the component and, for a write, a sync. \
         rclone's are of a whole `copyto`, which takes {start} for an empty file."
    ));
    Ok(())
}
