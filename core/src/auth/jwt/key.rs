//! Keys that check signatures. A key's own type decides which algorithms it serves, never the token.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use rustls::server::ParsedCertificate;
use serde_json::Value;
use spki::{ObjectIdentifier, SubjectPublicKeyInfoRef};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");

/// RFC 7518 asks for a secret as long as the hash.
const SHORTEST_SECRET: usize = 32;

pub(super) const ALGORITHMS: [&str; 13] = [
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA", "Ed25519", "HS256", "HS384",
    "HS512",
];

pub(super) struct Key {
    id: Option<String>,
    /// The one algorithm that its owner allows.
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    RsaParts(RsaPublicKeyComponents<Vec<u8>>),
    RsaDer(Vec<u8>),
    P256(Vec<u8>),
    P384(Vec<u8>),
    Ed25519(Vec<u8>),
    Secret(Vec<u8>),
}

pub(super) fn base64url(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

impl Key {
    pub(super) fn secret(secret: &str) -> Result<Self, String> {
        if secret.len() < SHORTEST_SECRET || secret.contains("-----BEGIN") {
            return Err(format!("secret takes {SHORTEST_SECRET} or more random bytes; a public key goes in key"));
        }
        Ok(Self { id: None, algorithm: None, material: Material::Secret(secret.into()) })
    }

    /// Reads a public key or a certificate in PEM, a JWK, or a set of JWKs.
    pub(super) fn parse(text: &str) -> Result<Vec<Self>, String> {
        let keys = match serde_json::from_str::<Value>(text) {
            Ok(set) if set["keys"].is_array() => Self::from_set(&set),
            Ok(jwk) => Self::from_jwk(&jwk).into_iter().collect(),
            // In an environment variable, line ends are often written as `\n`.
            Err(_) => Self::from_pem(text.replace("\\n", "\n").as_bytes()).into_iter().collect(),
        };
        let expected = "key takes a public key (RSA, P-256, P-384 or Ed25519) as BEGIN PUBLIC KEY, BEGIN CERTIFICATE \
                        or a JWK; a shared secret goes in secret";
        if keys.is_empty() { Err(expected.into()) } else { Ok(keys) }
    }

    /// A set may hold keys of other kinds and for other uses, which are passed over.
    pub(super) fn from_set(set: &Value) -> Vec<Self> {
        set["keys"].as_array().into_iter().flatten().filter_map(Self::from_jwk).collect()
    }

    fn from_jwk(jwk: &Value) -> Option<Self> {
        let may_verify = jwk["key_ops"].as_array().is_none_or(|uses| uses.iter().any(|name| name == "verify"));
        if !may_verify || jwk["use"].as_str().is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        let part = |name: &str| base64url(jwk[name].as_str()?.trim_end_matches('='));
        // Some issuers put a sign byte before a number.
        let number = |name| Some(part(name)?.into_iter().skip_while(|&byte| byte == 0).collect());
        let point = || Some([vec![4], part("x")?, part("y")?].concat());
        let material = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("RSA", _) => Material::RsaParts(RsaPublicKeyComponents { n: number("n")?, e: number("e")? }),
            ("EC", Some("P-256")) => Material::P256(point()?),
            ("EC", Some("P-384")) => Material::P384(point()?),
            ("OKP", Some("Ed25519")) => Material::Ed25519(part("x")?),
            _ => return None,
        };
        let text = |name: &str| jwk[name].as_str().map(String::from);
        Some(Self { id: text("kid"), algorithm: text("alg"), material })
    }

    fn from_pem(pem: &[u8]) -> Option<Self> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem).ok().or_else(|| {
            let certificate = CertificateDer::from_pem_slice(pem).ok()?;
            Some(ParsedCertificate::try_from(&certificate).ok()?.subject_public_key_info())
        })?;
        let info = SubjectPublicKeyInfoRef::try_from(der.as_ref()).ok()?;
        let bytes = info.subject_public_key.as_bytes()?.to_vec();
        let material = match info.algorithm.parameters_oid().unwrap_or(info.algorithm.oid) {
            RSA => Material::RsaDer(bytes),
            P256 => Material::P256(bytes),
            P384 => Material::P384(bytes),
            ED25519 => Material::Ed25519(bytes),
            _ => return None,
        };
        Some(Self { id: None, algorithm: None, material })
    }

    pub(super) fn verifies(&self, id: Option<&str>, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        let is_other = self.id.as_deref().zip(id).is_some_and(|(own, named)| own != named);
        if is_other || self.algorithm.as_deref().is_some_and(|only| only != algorithm) {
            return false;
        }
        let public = |scheme: &'static dyn VerificationAlgorithm, key: &[u8]| {
            UnparsedPublicKey::new(scheme, key).verify(message, signature).is_ok()
        };
        let shared = |hash, secret: &[u8]| hmac::verify(&hmac::Key::new(hash, secret), message, signature).is_ok();
        match (&self.material, algorithm) {
            (Material::RsaParts(key), _) => {
                rsa(algorithm).is_some_and(|rsa| key.verify(rsa, message, signature).is_ok())
            }
            (Material::RsaDer(key), _) => rsa(algorithm).is_some_and(|rsa| public(rsa, key)),
            (Material::P256(key), "ES256") => public(&signature::ECDSA_P256_SHA256_FIXED, key),
            (Material::P384(key), "ES384") => public(&signature::ECDSA_P384_SHA384_FIXED, key),
            (Material::Ed25519(key), "EdDSA" | "Ed25519") => public(&signature::ED25519, key),
            (Material::Secret(secret), "HS256") => shared(hmac::HMAC_SHA256, secret),
            (Material::Secret(secret), "HS384") => shared(hmac::HMAC_SHA384, secret),
            (Material::Secret(secret), "HS512") => shared(hmac::HMAC_SHA512, secret),
            _ => false,
        }
    }
}

fn rsa(algorithm: &str) -> Option<&'static signature::RsaParameters> {
    Some(match algorithm {
        "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
        "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
        "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
        "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
        "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
        "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}
