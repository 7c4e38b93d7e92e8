//! A certificate authority that nothing else trusts.

use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// Writes `ca.pem`; `server.pem` and `server-key.pem` for loopback; and a client's `cert.pem` and
/// `key.pem`.
pub fn write_into(folder: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    fs::write(folder.join("ca.pem"), authority.pem()).unwrap();
    for (certificate_file, key_file) in [("server.pem", "server-key.pem"), ("cert.pem", "key.pem")]
    {
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
        let certificate = names.signed_by(&key, &authority).unwrap();
        fs::write(folder.join(certificate_file), certificate.pem()).unwrap();
        fs::write(folder.join(key_file), key.serialize_pem()).unwrap();
    }
}
