//! The HTTP and TLS server. It uses hyper directly, because axum cannot close a connection without responding.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use axum::body::{Body, to_bytes};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::script::Reply;
use super::{Call, Op, Script, Shared, State, conformance, modify};

/// The certificate that a broker presents when it serves TLS.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certificate {
    SignedByCa,
    /// A certificate that is its own CA, as `openssl req -x509` makes it.
    SelfSigned,
    SelfSignedForAnotherHost,
    SelfSignedAndExpired,
}

pub struct Server {
    pub url: String,
    pub ca_bundle: Option<String>,
    /// Each command says whether to listen, and carries a channel to acknowledge it. Dropping the sender ends the
    /// thread.
    commands: UnboundedSender<(bool, mpsc::Sender<()>)>,
    /// This socket is bound but never listens, which reserves the port while the broker is offline.
    _reservation: TcpSocket,
}

#[derive(Clone)]
struct Handler {
    prefix: String,
    tls: Option<TlsAcceptor>,
    state: Shared,
}

impl Server {
    pub fn start(name: &str, certificate: Option<Certificate>, state: Shared) -> Result<Self> {
        let reservation = bound((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = reservation.local_addr()?;
        let (tls, ca_bundle) = certificate.map(issue).transpose()?.unzip();
        let url = format!("{}://{address}/{name}", if tls.is_some() { "https" } else { "http" });
        let handler = Handler { prefix: format!("/{name}/v2/"), tls, state };
        let (commands, inbox) = unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || runtime.block_on(manage_listener(inbox, address, handler)));
        let server = Self { url, ca_bundle, commands, _reservation: reservation };
        server.set_online(true);
        Ok(server)
    }

    pub fn set_online(&self, online: bool) {
        let (done, report) = mpsc::channel();
        self.commands.send((online, done)).ok().and_then(|()| report.recv().ok()).expect("the broker should listen");
    }
}

fn bound(address: SocketAddr) -> std::io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn manage_listener(
    mut inbox: UnboundedReceiver<(bool, mpsc::Sender<()>)>,
    address: SocketAddr,
    handler: Handler,
) -> Result<()> {
    let mut listening = JoinSet::new();
    while let Some((online, done)) = inbox.recv().await {
        listening.shutdown().await;
        if online {
            listening.spawn(accept(bound(address)?.listen(1024)?, handler.clone()));
        }
        done.send(())?;
    }
    Ok(())
}

async fn accept(listener: TcpListener, handler: Handler) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let ((stream, _), handler) = (listener.accept().await?, handler.clone());
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            match &handler.tls {
                Some(tls) => handler.serve_connection(tls.accept(stream).await?).await,
                None => handler.serve_connection(stream).await,
            }
        });
        while connections.try_join_next().is_some() {}
    }
}

impl Handler {
    async fn serve_connection(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let service = hyper::service::service_fn(|request| self.handle(request));
        Ok(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    /// An error closes the connection.
    async fn handle(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let (request, body) = request.into_parts();
        if let Some((status, location)) = redirect(&request.uri.to_string()) {
            return Ok(Response::builder().status(status).header("location", location).body(Body::empty())?);
        }
        let path = request.uri.path().strip_prefix(&self.prefix).context("meant for another broker")?;
        let Some(call) = Call::parse(&request, path, &to_bytes(Body::new(body), usize::MAX).await?) else {
            self.state.send_modify(|state| state.violations.push(format!("there is no {} {path}", request.method)));
            return Ok(Response::builder().status(404).body(Body::empty())?);
        };
        let script = modify(&self.state, |state| state.receive(&call));
        // The call runs in a separate task, because a real broker continues when its caller disconnects.
        tokio::spawn(perform(script, call, self.state.clone())).await?
    }
}

/// `/NAME/redirect-307/REST` is answered 307, with the location `/NAME/REST`.
fn redirect(target: &str) -> Option<(u16, String)> {
    let (base, rest) = target.split_once("/redirect-")?;
    let (status, rest) = rest.split_once('/')?;
    Some((status.parse().ok()?, format!("{base}/{rest}")))
}

impl State {
    fn receive(&mut self, call: &Call) -> Script {
        self.violations.extend(conformance::violations(call, &self.calls, self.ledger.advance()));
        self.calls.push(call.clone());
        match &self.authorization {
            Some(wanted) if call.header("authorization") != Some(wanted) => Script::error(401, "wrong credentials"),
            _ => self.scripts.next_for(call),
        }
    }
}

async fn perform(script: Script, call: Call, state: Shared) -> Result<Response<Body>> {
    if let Some(wait) = &script.before {
        wait.elapsed().await;
    }
    let (status, mut body) = modify(&state, |state| match call.operation {
        _ if script.skips_work => (200, json!({})),
        Op::Catalog => (200, state.catalog.clone()),
        _ => state.ledger.handle(&call, &script),
    });
    if let Some(wait) = &script.after {
        wait.elapsed().await;
    }
    if let Some(body) = body.as_object_mut() {
        body.extend(script.members.into_iter().filter(|(name, _)| status != 202 || name != "credentials"));
    }
    let (status, text) = match script.reply {
        Reply::FromLedger => (status, body.to_string()),
        Reply::Fixed(status, text) => (status, text),
        Reply::Dropped => bail!("dropped by the script"),
    };
    let response = Response::builder().status(status).header("content-type", "application/json");
    Ok(script
        .headers
        .iter()
        .fold(response, |response, (name, value)| response.header(name, value))
        .body(text.into())?)
}

/// Returns the TLS acceptor, and the PEM certificate that a client has to trust.
fn issue(kind: Certificate) -> Result<(TlsAcceptor, String)> {
    let host = if kind == Certificate::SelfSignedForAnotherHost { "other.example" } else { "127.0.0.1" };
    let mut authority = CertificateParams::new([host.into()])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "scripted broker CA");
    if kind == Certificate::SelfSignedAndExpired {
        authority.not_after = rcgen::date_time_ymd(2001, 1, 1);
    }
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (certificate, key) = if kind == Certificate::SignedByCa {
        let key = KeyPair::generate()?;
        (CertificateParams::new([host.into()])?.signed_by(&key, &authority)?.der().clone(), key.serialize_der())
    } else {
        (authority.der().clone(), authority.key().serialize_der())
    };
    catalog_runtime::install_tls_provider();
    let provider = rustls::crypto::CryptoProvider::get_default().context("no TLS provider")?;
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], rustls::pki_types::PrivatePkcs8KeyDer::from(key).into())?;
    Ok((Arc::new(config).into(), authority.pem()))
}
