//! A throwaway certificate authority. With a ChatGPT login, Codex insists on HTTPS.

use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::server::RUNTIME;

/// An acceptor for 127.0.0.1, and the PEM of the authority that vouches for it.
pub(crate) fn loopback() -> (TlsAcceptor, String) {
    generate().expect("make a certificate for loopback")
}

/// Puts TLS in front of `target`, a loopback address, for as long as the tests run. Returns its URL and its authority.
pub fn tls_proxy(target: SocketAddr) -> (String, String) {
    let (acceptor, authority) = loopback();
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
    let url = format!("https://{}", listener.local_addr().expect("an address"));
    RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let client = acceptor.accept(client);
            tokio::spawn(async move {
                copy_bidirectional(&mut client.await?, &mut TcpStream::connect(target).await?).await
            });
        }
    });
    (url, authority)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a loopback test server does not need")]
fn generate() -> Result<(TlsAcceptor, String), Box<dyn std::error::Error>> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "testkit authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let key = KeyPair::generate()?;
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    let config = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    Ok((Arc::new(config).into(), authority.pem()))
}
