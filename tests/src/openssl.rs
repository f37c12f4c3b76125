//! A catalog served by `openssl s_server`, for the certificates and protocol versions that rustls cannot serve.

use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::Run;
use crate::tools::POSTGRES;

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

#[derive(Clone, Copy, Debug)]
pub struct TlsSetup {
    /// The argument of `-newkey` for the server's key.
    pub key: &'static str,
    /// The argument of `-newkey` for the CA's key.
    pub ca_key: &'static str,
    pub digest: &'static str,
    /// Negative for a certificate that has expired.
    pub days: i32,
    /// The content of `-extfile`. Without any, the certificate is a self-signed one of version 1.
    pub extensions: &'static str,
    pub server_args: &'static str,
    /// Whether the CA bundle holds the server's certificate in place of the CA's.
    pub pinned: bool,
}

impl TlsSetup {
    pub const VALID: Self = Self {
        key: P256,
        ca_key: P256,
        digest: "sha256",
        days: 2,
        extensions: "subjectAltName=IP:127.0.0.1",
        server_args: "",
        pinned: false,
    };
}

/// Serves on loopback, and stops when dropped.
pub struct OpensslBroker {
    pub port: u16,
    pub ca_bundle: String,
    _process: Child,
    _folder: TempDir,
}

impl OpensslBroker {
    pub async fn start(setup: TlsSetup) -> Self {
        let TlsSetup { key, ca_key, digest, days, extensions, server_args, pinned } = setup;
        // If PATH has no openssl, the one in PostgreSQL's conda environment is used.
        let program = which::which("openssl")
            .unwrap_or_else(|_| POSTGRES.program("psql").expect("openssl is needed").with_file_name("openssl"));
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        let openssl = |args: String| Run::new(&program).args(args).current_dir(path);
        std::fs::create_dir(path.join("v2")).unwrap();
        std::fs::write(path.join("v2/catalog"), json!({"services": []}).to_string()).unwrap();
        std::fs::write(path.join("extensions"), extensions).unwrap();
        std::fs::write(path.join("config"), "[req]\ndistinguished_name=name\n[name]\n").unwrap();

        let request = format!("req -config config -newkey {key} -nodes -keyout key.pem -subj /CN=127.0.0.1");
        if extensions.is_empty() {
            // OpenSSL has the flag from 3.2, and before that makes version 1 without it.
            if !openssl(format!("{request} -x509v1 -out cert.pem")).await.success() {
                openssl(format!("{request} -x509 -out cert.pem")).await.ok();
            }
        } else {
            let ca = "-nodes -keyout ca.key -out ca.pem -subj /CN=CA -addext basicConstraints=CA:TRUE";
            openssl(format!("req -config config -x509 -newkey {ca_key} {ca}")).await.ok();
            openssl(format!("{request} -out request.pem")).await.ok();
            let sign = "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 2 -extfile extensions";
            openssl(format!("{sign} -{digest} -days {days} -out cert.pem")).await.ok();
        }
        let trusted = if pinned || extensions.is_empty() { "cert.pem" } else { "ca.pem" };
        let ca_bundle = std::fs::read_to_string(path.join(trusted)).unwrap();

        let serve = "s_server -accept 127.0.0.1:0 -WWW -cert cert.pem -key key.pem -cipher ALL:@SECLEVEL=0";
        let mut command = Command::new(&program);
        command.args(serve.split(' ').chain(server_args.split_whitespace())).current_dir(path).kill_on_drop(true);
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = lines.next_line().await.unwrap().unwrap_or_else(|| panic!("openssl cannot serve {setup:?}"));
            if let Some(port) = line.strip_prefix("ACCEPT 127.0.0.1:") {
                break port.parse().unwrap();
            }
        };
        Self { port, ca_bundle, _process: process, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }
}
