//! `alcove serve`, which runs the daemon.
//!
//! It builds a host from the config and the flags, and serves it until SIGTERM or SIGINT. The first
//! such signal lets the calls under way finish, and a second one stops the daemon without them.
//! SIGHUP makes it serve the plugins that the config then has, and so does `provider add`.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use alcove_client::data_dir::{Address, DataDir};
use alcove_client::output;
use alcove_core::resource::{Error, Result, Uri};
use alcove_core::text::printable;
use axum::Router;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::config::{Config, Locations};
use super::control::Control;
use super::endpoint::{Endpoint, EndpointFlags};
use super::homes::{HomesConfig, Opening};
use super::{listener, log, memory, token};
use crate::host::Purpose;
use crate::rpc::Console;
use crate::{Files, Host, Plugin};

/// How long a check goes on after a signal to stop. It may be testing a bucket, and so have a
/// scratch object to remove.
const CHECK_GRACE: Duration = Duration::from_secs(2);

// The arguments of `alcove serve`.
#[derive(Args)]
#[command(after_help = "Examples:
  alcove serve --plugin builtin:mem --plugin notes=./notes.wasm
  alcove serve --config alcove.toml --check")]
pub(super) struct Serve {
    #[command(flatten)]
    locations: Locations,
    #[command(flatten)]
    endpoint: EndpointFlags,
    /// The operator's token [default: one that is made in the data directory]
    #[arg(
        long,
        value_name = "TOKEN",
        group = "token",
        allow_hyphen_values = true,
        value_parser = NonEmptyStringValueParser::new()
    )]
    connection_token: Option<String>,
    /// The same from a file, which is made if it is missing
    #[arg(long, value_name = "FILE", group = "token")]
    connection_token_file: Option<PathBuf>,
    /// Permission for no token
    #[arg(long, group = "token")]
    without_connection_token: bool,
    /// Where clients start; no boundary [default: the current directory]
    #[arg(long = "path", value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// A .wasm file or builtin:NAME, in place of the config's providers
    #[arg(long = "plugin", value_name = "[SCHEME=]SOURCE")]
    plugins: Vec<String>,
    /// Reload a provider whenever its file changes
    #[arg(long)]
    reload: bool,
    /// Check the config and load every provider, then exit without serving
    #[arg(long)]
    check: bool,
    /// The form of the log, which goes to stderr
    #[arg(long, value_enum, default_value_t)]
    log_format: log::Format,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let _log_guard = log::start_for_daemon(self.log_format)?;
        let mut stop = StopSignals::catch()?;
        let hangups = catch_signal(SignalKind::hangup())?;
        // With this signal caught, a write past the limit on a file's size is an error, and not
        // the end of the daemon.
        let _file_too_large = catch_signal(SignalKind::from_raw(libc::SIGXFSZ))?;

        // It listens before the config is read, so that no change can fall between the two.
        let config_file = self.locations.config_file().ok();
        let follows_config = self.plugins.is_empty() && !self.check;
        let control = Control::listen(config_file.as_deref().filter(|_| follows_config));

        let config = self.locations.load()?;
        let endpoint = Endpoint::new(&self.endpoint, &config)?;
        let console = config.console()?;
        if self.check {
            return self.run_check(config, stop).await;
        }
        let host = tokio::select! {
            host = self.build_host(config) => host?,
            () = stop.recv() => return Ok(()),
        };
        // A damaged tokens file is logged, and the daemon starts so that the operator can get in.
        let _ = host.check_tokens_file().await;
        memory::unmap_code();

        let data_dir = self.locations.data_dir()?;
        let router = self.router(&host, &data_dir, console)?;
        let accept_task = self
            .start_listening(&host, &data_dir, endpoint, router)
            .await?;

        // Only the first branch ever finishes. The others are the daemon's background work.
        tokio::select! {
            () = stop.recv() => tracing::info!("stopping once the calls under way have finished"),
            () = memory::trim_periodically() => {}
            () = self.reload_on_request(hangups, control, &host) => {}
            () = host.follow_plugin_files(), if self.reload => {}
        }

        drop(accept_task);
        data_dir.remove_own_address();
        tokio::select! {
            () = host.shutdown() => Ok(()),
            () = stop.recv() => {
                Err(Error::failed("stopped before the calls under way had finished"))
            }
        }
    }

    /// Does `--check`. One that is stopped has not passed.
    async fn run_check(&self, config: Config, mut stop: StopSignals) -> Result<()> {
        let mut building = pin!(self.build_host(config));
        tokio::select! {
            host = &mut building => {
                let host = host?;
                host.check_tokens_file().await?;
                self.finish_check(&host)
            }
            () = stop.recv() => {
                let _ = timeout(CHECK_GRACE, building).await;
                Err(Error::failed("stopped before the check had finished"))
            }
        }
    }

    /// Builds the host, which loads every plugin.
    async fn build_host(&self, config: Config) -> Result<Host> {
        let (purpose, opening) = if self.check {
            (Purpose::CheckConfig, Opening::Check)
        } else {
            (Purpose::Serve, Opening::Serve)
        };
        let mut builder = self.locations.builder(&config, purpose)?;

        let own_files = [
            &self.connection_token_file,
            &self.endpoint.tls_key,
            &self.endpoint.tls_cert,
            &config.tls_key,
            &config.tls_cert,
        ];
        for file in own_files.into_iter().flatten() {
            builder = builder.protect(file);
        }
        let data_dir = self.locations.data_dir()?;
        builder = HomesConfig::add_to(config.homes, builder, &data_dir.path, opening).await?;
        for plugin in self.plugins(config.plugins) {
            builder = builder.plugin(plugin);
        }
        let files = self.files(config.paths, config.files.roots);

        let host = builder.files(files).build().await?;
        if let Some(file) = &config.users {
            self.check_users_file(&host, file).await?;
        }
        if self.check {
            host.check_ready().await?;
        }
        Ok(host)
    }

    /// Returns the plugins of the flags or, if there are none, those of the config.
    fn plugins(&self, from_config: Vec<Plugin>) -> Vec<Plugin> {
        if self.plugins.is_empty() {
            return from_config;
        }
        self.plugins.iter().map(|flag| parse_plugin(flag)).collect()
    }

    /// Returns `file:` with the paths of the flags, or else those of the config. With neither,
    /// clients start in the first root, or else in the current directory.
    fn files(&self, mut paths: Vec<PathBuf>, roots: Option<Vec<PathBuf>>) -> Files {
        if !self.paths.is_empty() {
            paths.clone_from(&self.paths);
        }
        let files = match roots {
            Some(roots) => Files::new().roots(roots),
            None if paths.is_empty() => Files::new().path("."),
            None => Files::new(),
        };
        paths.into_iter().fold(files, Files::path)
    }

    /// Reads the users file, or warns that it is missing.
    ///
    /// A mistake in it is an error only under `--check`. The daemon starts all the same, so that
    /// the operator can get in.
    async fn check_users_file(&self, host: &Host, file: &Path) -> Result<()> {
        if !file.exists() {
            tracing::warn!("there is no users file {file:?} yet, so only the operator can sign in");
            return Ok(());
        }

        if self.check {
            return host.check_users_file().await;
        }
        // Reading the file logs what is wrong with it.
        let _ = host.check_ready().await;
        Ok(())
    }

    /// Does what is left of `--check` once the host is built. It makes no token file.
    fn finish_check(&self, host: &Host) -> Result<()> {
        if let Some(file) = &self.connection_token_file
            && file.exists()
        {
            token::read_or_create(file)?;
        }
        output::line(format!("ok: {} plugins load", host.plugin_count()))
    }

    /// Binds the address, records it for `alcovectl` and prints it. Connections are accepted until
    /// the returned handle is dropped.
    async fn start_listening(
        &self,
        host: &Host,
        data_dir: &DataDir,
        endpoint: Endpoint,
        router: Router,
    ) -> Result<AbortOnDropHandle<()>> {
        let listener = endpoint.bind().await?;
        let bound = listener.local_addr().map_err(Error::from_source)?;

        let scheme = endpoint.scheme();
        data_dir.record(&Address {
            url: format!("{scheme}://{}", endpoint.local_address(bound)),
            pid: std::process::id(),
            takes_token: self.uses_default_token(),
        })?;

        let tls = endpoint.tls.map(|tls| tls.acceptor);
        let accept = listener::listen(listener, router, tls, host.limits().clone());
        let accept_task = AbortOnDropHandle::new(tokio::spawn(accept));
        output::line(format!("alcove is listening on {scheme}://{bound}"))?;
        Ok(accept_task)
    }

    /// Returns the host's router, behind the operator's token that the flags choose.
    fn router(&self, host: &Host, data_dir: &DataDir, console: Console) -> Result<Router> {
        if self.without_connection_token {
            return Ok(host.daemon_router(None, console));
        }
        if let Some(token) = &self.connection_token {
            return Ok(host.daemon_router(Some(token), console));
        }

        let token = match &self.connection_token_file {
            Some(file) => token::read_or_create(file)?,
            None => token::read_or_create(&data_dir.token_file())?,
        };
        Ok(host.daemon_router(Some(&token), console))
    }

    /// Returns whether the operator's token is the one in the data directory.
    fn uses_default_token(&self) -> bool {
        self.connection_token.is_none()
            && self.connection_token_file.is_none()
            && !self.without_connection_token
    }

    /// Reloads the plugins at each SIGHUP, and whenever a command asks.
    async fn reload_on_request(&self, mut hangups: Signal, control: Control, host: &Host) {
        loop {
            let requester = tokio::select! {
                Some(()) = hangups.recv() => None,
                requester = control.next_request() => Some(requester),
            };
            let outcome = self.reload_plugins(host).await;
            memory::unmap_code();
            if let Some(requester) = requester {
                requester.answer(&outcome).await;
            }
        }
    }

    /// Each failure is logged.
    async fn reload_plugins(&self, host: &Host) -> Result<()> {
        // The plugins of the flags take the place of the config's.
        if !self.plugins.is_empty() {
            return host.reload().await;
        }
        match self.locations.load() {
            Ok(config) => host.set_plugins(config.plugins).await,
            Err(error) => {
                let cause = error.to_string();
                tracing::error!("the config is not read again: {}", printable(&cause));
                let _ = host.reload().await;
                Err(error)
            }
        }
    }
}

/// The two signals that ask the daemon to stop.
struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn catch() -> Result<Self> {
        Ok(Self {
            terminate: catch_signal(SignalKind::terminate())?,
            interrupt: catch_signal(SignalKind::interrupt())?,
        })
    }

    /// Waits for the next of either signal.
    async fn recv(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Replaces a signal's default action, and returns the stream of its arrivals.
fn catch_signal(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(Error::from_source)
}

/// Parses `[SCHEME=]SOURCE`. An `=` that follows no valid scheme is part of the source.
fn parse_plugin(flag: &str) -> Plugin {
    match flag.split_once('=') {
        Some((scheme, source)) if Uri::is_scheme(scheme) => {
            Plugin::new(source.to_owned().into()).scheme(scheme)
        }
        _ => Plugin::new(flag.to_owned().into()),
    }
}
