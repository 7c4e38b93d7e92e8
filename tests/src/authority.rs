//! A private certificate authority.

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }
}

impl Authority {
    /// Its own certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for these names and addresses, and its key.
    pub fn issue(&self, names: &[&str]) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(Vec::from_iter(names.iter().map(|it| it.to_string())));
        (params.unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    /// An HTTP client that trusts this authority and no other.
    pub fn client(&self) -> reqwest::ClientBuilder {
        let own = reqwest::Certificate::from_der(self.0.der()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([own])
    }
}
