//! Tests of the config's address, certificate and paths, and that a check of it writes nothing.

use std::fs;
use std::net::TcpListener;
use std::process::Output;

use crate::support::*;

/// Runs `alcove serve --check` with `work` as the home directory.
fn check_at_home(site: &Site) -> Output {
    let mut command = site.command("alcove", &["serve", "--check"]);
    command.env("HOME", site.path("")).output().unwrap()
}

/// Makes `cert.pem` and `key.pem`, for a name such as `IP:127.0.0.1`.
fn make_certificate(site: &Site, name: &str) {
    site.run(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
         -keyout key.pem -out cert.pem -subj /CN=test \
         -addext subjectAltName={name} -addext basicConstraints=CA:FALSE"
    ));
}

/// Returns the path, the size and the time of everything in the site. It follows no link.
fn snapshot(site: &Site) -> String {
    site.run(r"find .. -printf %p:%s:%T@\n")
}

#[test]
fn the_config_says_where_to_listen() {
    let taken = TcpListener::bind("127.0.0.2:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let site = Site::new();
    site.configure(&format!("host = '127.0.0.2'\nport = {port}"));

    let message = site.run_failing("alcove serve");
    assert_has(&message, &format!("cannot listen on 127.0.0.2:{port}"));

    // The site gives `--port 0`.
    let daemon = site.serve(&[]);
    assert_has(&daemon.address, "127.0.0.2:");
    assert_has(&daemon.run("alcovectl schemes"), "file");
}

#[test]
fn a_flag_wins_over_the_configs_host_and_certificate() {
    let site = Site::new();
    make_certificate(&site, "IP:127.0.0.1");
    site.configure("host = '127.0.0.2'\ntls_cert = 'none'\ntls_key = 'none'");

    let flags = "--host 127.0.0.1 --tls-cert cert.pem --tls-key key.pem";
    let daemon = site.serve(&Vec::from_iter(flags.split(' ')));

    assert_has(&daemon.address, "127.0.0.1:");
}

#[test]
fn alcovectl_finds_a_daemon_under_a_name_that_its_certificate_has() {
    for name in ["IP:127.0.0.1", "DNS:localhost"] {
        let site = Site::new();
        make_certificate(&site, name);
        site.configure("tls_cert = '../work/cert.pem'\ntls_key = '../work/key.pem'");
        let daemon = site.serve(&[]);

        let mut list = daemon.command("alcovectl", &["ls"]);
        let output = list.env("SSL_CERT_FILE", "cert.pem").output().unwrap();

        assert_eq!(output.stdout, b"cert.pem\nkey.pem\n", "{name}: {output:?}");
    }
}

#[test]
fn the_configs_key_is_one_of_the_daemons_own_files() {
    let site = Site::new();
    make_certificate(&site, "IP:127.0.0.1");
    site.configure(
        "tls_cert = '$WORK/cert.pem'\ntls_key = '$WORK/key.pem'\n\
         plugins = [{ source = 'builtin:zip', allow.dirs = [{ host = '$WORK', guest = '/d' }] }]",
    );

    assert_has(&site.run_failing("alcove serve --check"), "own files");
}

#[test]
fn a_certificate_without_its_key_is_refused() {
    let site = Site::new();
    site.configure("tls_cert = 'cert.pem'");

    assert_has(&site.run_failing("alcove serve --check"), "tls_key");
}

#[test]
fn a_tilde_is_the_home_directory_in_every_path() {
    let site = Site::new();
    // Nothing can be read or made below a file, so each error shows where the path led.
    site.put("file", "");
    let mem = "[[plugins]]\nsource = 'builtin:mem'";
    let http = "[[plugins.allow.http]]\norigin = 'http://127.0.0.1:1'";
    let s3 = "[homes]\nstore = 's3'\nurl = 'http://127.0.0.1:1/homes'";

    for config in [
        "paths = ['~/file/x']",
        "tls_cert = '~/file/x'\ntls_key = '~/file/x'",
        "files.roots = ['~/file/x']",
        "homes.path = '~/file/x'",
        "homes.crypt.password_file = '~/file/x'",
        &format!("{s3}\ncredential = '~/file/x'"),
        "plugins = ['~/file/x']",
        &format!("{mem}\nallow.dirs = [{{ host = '~/file/x', guest = '/d' }}]"),
        &format!("{mem}\n{http}\nbearer_file = '~/file/x'"),
    ] {
        let output = check_at_home(site.configure(config));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("/work/file/x"), "{config}: {message}");
    }
}

#[test]
fn somebody_elses_tilde_is_refused() {
    let site = Site::new();
    site.configure("homes.path = '~ana/homes'");

    assert_has(&site.run_failing("alcove serve --check"), "./~ana/homes");
}

#[test]
fn a_store_in_a_folder_named_tilde_is_warned_of() {
    let site = Site::new();
    fs::create_dir_all(site.daemon_path("~/homes")).unwrap();

    let output = check_at_home(site.configure("homes.path = '~/homes'"));

    assert_has(&String::from_utf8_lossy(&output.stderr), "write ./~/homes");
}

#[test]
fn a_check_makes_no_store_and_no_data_directory() {
    for config in ["", "homes.path = '~/homes'"] {
        let site = Site::new();
        fs::remove_dir_all(site.daemon_path("data")).unwrap();
        site.configure(&format!("plugins = ['builtin:mem']\n{config}"));
        let before = snapshot(&site);

        let output = check_at_home(&site);

        assert!(output.status.success(), "{output:?}");
        assert_eq!(snapshot(&site), before);
    }
}

#[test]
fn a_check_with_a_users_file_tidies_up_after_no_daemon() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana" }] }));
    site.configure("users = 'users.json'\nhomes.path = '../work/homes'");
    site.put("homes/.drafts/abandoned", "");
    let before = snapshot(&site);

    site.run("alcove serve --check --connection-token-file token");

    assert_eq!(snapshot(&site), before);
}

#[test]
fn a_check_refuses_a_store_that_could_not_be_made() {
    let site = Site::new();
    site.put("shut/f", "");
    site.configure("homes.path = '$WORK/shut/new/homes'");
    site.run("chmod a-w shut");
    let mut check = site.command("unshare", UNSHARE_UNPRIVILEGED);
    check.args([env!("CARGO_BIN_EXE_alcove"), "serve", "--check"]);

    let output = check.output().unwrap();
    site.run("chmod u+w shut");

    let message = String::from_utf8_lossy(&output.stderr);
    assert_has(&message.to_lowercase(), "permission denied");
}
