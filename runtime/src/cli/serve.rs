//! `alcove serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::config::Places;
use super::token::token_in;
use super::{listener, log, memory};
use crate::{Builder, Files, Host, Plugin};
use alcove_client::data_dir::Address;
use alcove_client::output;
use alcove_core::resource::{Error, Result, Uri};
use alcove_core::text::printable;

/// Room for a crowd that reconnects all at once.
const BACKLOG: u32 = 4096;

#[derive(Args)]
#[command(after_help = "Examples:
  alcove serve --plugin builtin:mem --plugin notes=./notes.wasm
  alcove serve --config alcove.toml --check")]
pub(super) struct Serve {
    #[command(flatten)]
    places: Places,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 9187)]
    port: u16,
    /// The operator's token [default: one that is made in the data directory]
    #[arg(long, value_name = "TOKEN", group = "token", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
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

fn plugin_from_flag(text: &str) -> Plugin {
    match text
        .split_once('=')
        .filter(|(scheme, _)| Uri::is_scheme(scheme))
    {
        Some((scheme, source)) => Plugin::new(source.to_owned().into()).scheme(scheme),
        None => Plugin::new(text.to_owned().into()),
    }
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let _log = log::start(self.log_format)?;
        let listen_for = |kind| signal(kind).map_err(Error::failed);
        let (mut terminate, mut interrupt) = (
            listen_for(SignalKind::terminate())?,
            listen_for(SignalKind::interrupt())?,
        );
        let hangups = listen_for(SignalKind::hangup())?;
        // A write past the limit on a file's size is then an error, not the end of the daemon.
        let _oversize = listen_for(SignalKind::from_raw(libc::SIGXFSZ))?;
        let mut stop =
            async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        let most_files = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: most_files,
                maximum: most_files,
            },
        );

        let tls = self
            .tls_cert
            .as_ref()
            .zip(self.tls_key.as_ref())
            .map(|(certificate, key)| listener::tls_acceptor(certificate, key))
            .transpose()?;
        let host = tokio::select! { host = self.build() => host?, () = stop() => return Ok(()) };
        if self.check {
            self.connection_token_file
                .iter()
                .filter(|file| file.exists())
                .try_for_each(|file| token_in(file).map(drop))?;
            return output::line(format!("ok: {} plugins load", host.plugin_count()));
        }
        let data_dir = self.places.data_dir()?;
        let takes_token = self.connection_token.is_none()
            && self.connection_token_file.is_none()
            && !self.without_connection_token;
        let router = match (&self.connection_token, &self.connection_token_file) {
            _ if self.without_connection_token => host.router_without_token(),
            (Some(token), _) => host.router(token),
            (None, file) => host.router(&token_in(
                &file.clone().unwrap_or_else(|| data_dir.token_file()),
            )?),
        };
        let listener = self.bind().await?;
        let (bound, scheme) = (
            listener.local_addr().map_err(Error::failed)?,
            if tls.is_some() { "wss" } else { "ws" },
        );
        if !bound.ip().is_loopback() && tls.is_none() {
            tracing::warn!(
                "listening beyond loopback without TLS, so tokens and files travel in the clear: use --tls-cert and --tls-key"
            );
        }
        let local = if bound.ip().is_unspecified() {
            SocketAddr::from(([127, 0, 0, 1], bound.port()))
        } else {
            bound
        };
        data_dir.record(&Address {
            url: format!("{scheme}://{local}"),
            pid: std::process::id(),
            takes_token,
        })?;
        let listening = AbortOnDropHandle::new(tokio::spawn(listener::listen(
            listener,
            router,
            tls,
            host.limits().clone(),
        )));
        output::line(format!("alcove is listening on {scheme}://{bound}"))?;

        tokio::select! {
            () = stop() => tracing::info!("stopping once the calls under way have finished"),
            () = memory::give_back_what_is_free() => {}
            () = self.reload_at(hangups, &host) => {}
            () = host.follow_plugin_files(), if self.reload => {}
        }
        drop(listening);
        data_dir.forget_address();
        tokio::select! {
            () = host.shutdown() => Ok(()),
            () = stop() => Err(Error::failed("stopped before the calls under way had finished")),
        }
    }

    async fn build(&self) -> Result<Host> {
        let config = self.places.load()?;
        let mut builder = self.places.builder(&config, crate::host::Purpose::Serve)?;
        builder = self
            .connection_token_file
            .iter()
            .chain(&self.tls_key)
            .chain(&self.tls_cert)
            .fold(builder, Builder::protect);
        if let Some(homes) = config.homes {
            builder = homes.add_to(builder, &self.places.data_dir()?.0).await?;
        }
        let paths = [self.paths.clone(), config.paths]
            .into_iter()
            .find(|paths| !paths.is_empty())
            .unwrap_or_else(|| vec![".".into()]);
        let plugins = if self.plugins.is_empty() {
            config.plugins
        } else {
            self.plugins
                .iter()
                .map(|text| plugin_from_flag(text))
                .collect()
        };
        let host = plugins
            .into_iter()
            .fold(builder, Builder::plugin)
            .files(paths.into_iter().fold(Files::new(), Files::path))
            .build()
            .await?;
        match config.users {
            // With a malformed one the daemon starts all the same, so that the operator can get in.
            Some(file) if file.exists() => {
                let checked = host.check_users_file().await;
                if self.check {
                    checked?;
                }
            }
            Some(file) => tracing::warn!(
                "there is no users file {file:?} yet, so only the operator can sign in"
            ),
            _ => {}
        }
        Ok(host)
    }

    async fn bind(&self) -> Result<TcpListener> {
        let bind = async {
            let address = tokio::net::lookup_host((self.host.as_str(), self.port))
                .await?
                .next()
                .ok_or(std::io::ErrorKind::AddrNotAvailable)?;
            let socket = if address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let advice = |error| {
            Error::failed(format!(
                "cannot listen on {}:{}: {error}; choose another --host or --port",
                self.host, self.port
            ))
        };
        bind.await.map_err(advice)
    }

    async fn reload_at(&self, mut hangups: tokio::signal::unix::Signal, host: &Host) {
        while hangups.recv().await.is_some() {
            match self.places.load() {
                Ok(config) if self.plugins.is_empty() => host.follow_config(&config.plugins),
                Ok(_) => {}
                Err(error) => tracing::error!(
                    "the config is not read again: {}",
                    printable(&error.to_string())
                ),
            }
            // It logs each failure itself.
            let _ = host.reload().await;
        }
    }
}
