//! `alcove serve`, which runs the daemon.
//!
//! It builds a host from the config and the flags, and serves it until SIGTERM or SIGINT. The first
//! such signal lets the calls under way finish, and a second one stops the daemon without them.
//! SIGHUP reloads the plugins.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use alcove_client::data_dir::{Address, DataDir};
use alcove_client::output;
use alcove_core::resource::{Error, Result, Uri};
use alcove_core::text::printable;
use axum::Router;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::config::Locations;
use super::{listener, log, memory, token};
use crate::host::Purpose;
use crate::{Files, Host, Plugin};

/// The most connections that may wait to be accepted. Many clients may reconnect all at once.
const BACKLOG: u32 = 4096;

// The arguments of `alcove serve`.
#[derive(Args)]
#[command(after_help = "Examples:
  alcove serve --plugin builtin:mem --plugin notes=./notes.wasm
  alcove serve --config alcove.toml --check")]
pub(super) struct Serve {
    #[command(flatten)]
    locations: Locations,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 9187)]
    port: u16,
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
    /// A .wasm file or builtin:NAME, in place of the config's plugins
    #[arg(long = "plugin", value_name = "[SCHEME=]SOURCE")]
    plugins: Vec<String>,
    /// Reload a plugin whenever its file changes
    #[arg(long)]
    reload: bool,
    /// Check the config and load every plugin, then exit
    #[arg(long)]
    check: bool,
    /// The form of the log, which goes to stderr
    #[arg(long, value_enum, default_value_t)]
    log_format: log::Format,
    /// Serve wss:// with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let _log_guard = log::start_for_daemon(self.log_format)?;
        let mut stop = StopSignals::catch()?;
        let hangups = catch_signal(SignalKind::hangup())?;
        // With this signal caught, a write past the limit on a file's size is an error, and not
        // the end of the daemon.
        let _file_too_large = catch_signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        raise_open_file_limit();

        let tls = self.tls_acceptor()?;
        let host = tokio::select! {
            host = self.build_host() => host?,
            () = stop.recv() => return Ok(()),
        };
        if self.check {
            return self.finish_check(&host);
        }

        let data_dir = self.locations.data_dir()?;
        let accept_task = self.start_listening(&host, &data_dir, tls).await?;

        // Only the first branch ever finishes. The others are the daemon's background work.
        tokio::select! {
            () = stop.recv() => tracing::info!("stopping once the calls under way have finished"),
            () = memory::trim_periodically() => {}
            () = self.reload_on_hangup(hangups, &host) => {}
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

    /// Returns `None` if the flags ask for no TLS.
    fn tls_acceptor(&self) -> Result<Option<TlsAcceptor>> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => listener::tls_acceptor(certificate, key).map(Some),
            _ => Ok(None),
        }
    }

    /// Reads the config and builds the host, which loads every plugin.
    async fn build_host(&self) -> Result<Host> {
        let config = self.locations.load()?;
        let mut builder = self.locations.builder(&config, Purpose::Serve)?;

        let own_files = [&self.connection_token_file, &self.tls_key, &self.tls_cert];
        for file in own_files.into_iter().flatten() {
            builder = builder.protect(file);
        }
        if let Some(homes) = config.homes {
            let data_dir = self.locations.data_dir()?;
            builder = homes.add_to(builder, &data_dir.path).await?;
        }
        for plugin in self.plugins(config.plugins) {
            builder = builder.plugin(plugin);
        }
        let files = self.files(config.paths, config.files.roots);

        let host = builder.files(files).build().await?;
        if let Some(file) = &config.users {
            self.check_users_file(&host, file).await?;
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
        tls: Option<TlsAcceptor>,
    ) -> Result<AbortOnDropHandle<()>> {
        let router = self.router(host, data_dir)?;
        let listener = self.bind().await?;
        let bound = listener.local_addr().map_err(Error::from_source)?;
        if !bound.ip().is_loopback() && tls.is_none() {
            tracing::warn!(
                "listening beyond loopback without TLS, so tokens and files travel in the clear: \
                 use --tls-cert and --tls-key"
            );
        }

        let scheme = if tls.is_some() { "wss" } else { "ws" };
        data_dir.record(&Address {
            url: format!("{scheme}://{}", address_for_local_clients(bound)),
            pid: std::process::id(),
            takes_token: self.uses_default_token(),
        })?;

        let accept = listener::listen(listener, router, tls, host.limits().clone());
        let accept_task = AbortOnDropHandle::new(tokio::spawn(accept));
        output::line(format!("alcove is listening on {scheme}://{bound}"))?;
        Ok(accept_task)
    }

    /// Returns the host's router, behind the operator's token that the flags choose.
    fn router(&self, host: &Host, data_dir: &DataDir) -> Result<Router> {
        if self.without_connection_token {
            return Ok(host.router_without_token());
        }
        if let Some(token) = &self.connection_token {
            return Ok(host.router(token));
        }

        let token = match &self.connection_token_file {
            Some(file) => token::read_or_create(file)?,
            None => token::read_or_create(&data_dir.token_file())?,
        };
        Ok(host.router(&token))
    }

    /// Returns whether the operator's token is the one in the data directory.
    fn uses_default_token(&self) -> bool {
        self.connection_token.is_none()
            && self.connection_token_file.is_none()
            && !self.without_connection_token
    }

    async fn bind(&self) -> Result<TcpListener> {
        let Self { host, port, .. } = self;
        bind_first_address(host, *port).await.map_err(|error| {
            let message =
                format!("cannot listen on {host}:{port}: {error}; choose another --host or --port");
            Error::failed(message).with_source(error)
        })
    }

    /// Reads the config again and reloads the plugins at each SIGHUP.
    async fn reload_on_hangup(&self, mut hangups: Signal, host: &Host) {
        while hangups.recv().await.is_some() {
            match self.locations.load() {
                Ok(config) if self.plugins.is_empty() => host.follow_config(&config.plugins),
                // The plugins of the flags take the place of the config's.
                Ok(_) => {}
                Err(error) => tracing::error!(
                    "the config is not read again: {}",
                    printable(&error.to_string())
                ),
            }

            // The host logs each failure itself.
            let _ = host.reload().await;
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

/// Raises the soft limit on open files to the hard limit, if the system lets it.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: maximum,
        maximum,
    };
    let _ = setrlimit(Resource::Nofile, limit);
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

/// Listens on the first address that `host` resolves to.
async fn bind_first_address(host: &str, port: u16) -> io::Result<TcpListener> {
    let mut addresses = lookup_host((host, port)).await?;
    let address = addresses.next().ok_or(io::ErrorKind::AddrNotAvailable)?;

    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns where a client on the same machine should connect: loopback, if `bound` is a wildcard.
fn address_for_local_clients(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        SocketAddr::from((Ipv4Addr::LOCALHOST, bound.port()))
    } else {
        bound
    }
}
