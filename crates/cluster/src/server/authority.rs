//! Creates and renews the webhook's own CA and serving certificate (the leaf). No I/O.
//! A new CA is first added to the CA bundle, and signs a leaf only after the API server has had time to trust it.
//! The old CA stays in the bundle until it expires. So the served certificate is trusted at every moment.

use std::time::Duration;

use linode_migrate_core::base::names::TOOL;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;
use x509_parser::error::X509Error;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

/// Certificates are valid from this long before their creation, in case the API server's clock is behind ours.
const BACKDATING: Duration = Duration::from_mins(10);
/// The longest time that a new CA waits for the API server to load the bundle, before it replaces a working leaf.
const MAX_TRUST_DELAY: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    /// The lifetime of the CA.
    pub authority: Duration,
    pub leaf: Duration,
}

/// The contents of the TLS Secret, as PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSecretData {
    /// The CA that `authority_key` belongs to, then any earlier one.
    pub bundle: String,
    pub authority_key: String,
    /// The leaf. `key` is its private key.
    pub certificate: String,
    pub key: String,
}

/// A new certificate and its private key, as PEM.
struct CertificateAndKey {
    certificate: String,
    key: String,
}

/// Returns `current` with whatever is unusable or due for renewal replaced: first the CAs, then the leaf for `host`.
/// `is_published` says that every `caBundle` in the cluster already equals the bundle of `current`.
pub fn renewed(
    current: &TlsSecretData,
    host: &str,
    lifetimes: Lifetimes,
    is_published: bool,
    now: OffsetDateTime,
) -> Result<TlsSecretData, rcgen::Error> {
    let (authorities, authority_key) = renewed_authorities(current, lifetimes.authority, now)?;
    let bundle = authorities.iter().map(|ca| ca.pem.as_str()).collect();
    let with_current_leaf = TlsSecretData { bundle, authority_key, ..current.clone() };
    let Some(signing_ca) = authorities.first() else { return Ok(with_current_leaf) };

    let needs_new_leaf = match usable_leaf(&with_current_leaf, host, now) {
        // Renew after a third of the lifetime, so that the leaf stays valid while a new CA waits to be trusted.
        Some(leaf) if leaf.is_signed_by(signing_ca) => leaf.expires <= now + lifetimes.leaf * 2 / 3,
        // An earlier CA signed this leaf. It works, so keep it until the API server has had time to trust the new CA.
        Some(_) => is_published && now >= signing_ca.issued + trust_delay(lifetimes.authority),
        None => true,
    };
    if !needs_new_leaf {
        return Ok(with_current_leaf);
    }
    let leaf = issue_leaf(signing_ca, &with_current_leaf.authority_key, host, lifetimes.leaf, now)?;
    Ok(TlsSecretData { certificate: leaf.certificate, key: leaf.key, ..with_current_leaf })
}

/// The CAs for the bundle, with the signing CA first, and the signing CA's key. Expired CAs are dropped. A new signing
/// CA is issued if the stored key fits none, or if under a third of that CA's lifetime is left.
fn renewed_authorities(
    current: &TlsSecretData,
    lifetime: Duration,
    now: OffsetDateTime,
) -> Result<(Vec<Certificate>, String), rcgen::Error> {
    let valid = parse_all(&current.bundle).into_iter().filter(|ca| ca.is_authority && ca.is_valid(now));
    let (with_key, without_key): (Vec<_>, Vec<_>) =
        valid.partition(|ca| ca.can_sign_with(&current.authority_key));
    let can_keep_signing = with_key.first().is_some_and(|ca| ca.expires > now + lifetime / 3);
    let kept = with_key.into_iter().chain(without_key);
    if can_keep_signing {
        return Ok((kept.collect(), current.authority_key.clone()));
    }
    let new_ca = issue_authority(lifetime, now)?;
    Ok((parse_all(&new_ca.certificate).into_iter().chain(kept).collect(), new_ca.key))
}

/// How long a new CA waits before it replaces a working leaf. The division matters only for a CA that lives minutes.
fn trust_delay(authority_lifetime: Duration) -> Duration {
    MAX_TRUST_DELAY.min(authority_lifetime / 8)
}

/// The leaf of `secret`, if it is intact, has the stored key, is for `host`, and is trusted by the bundle.
fn usable_leaf(secret: &TlsSecretData, host: &str, now: OffsetDateTime) -> Option<Certificate> {
    let leaf = parse_all(&secret.certificate).into_iter().next()?;
    // Require exactly the PEM text that we would write. The TLS library might fail to load anything else.
    let is_intact = leaf.pem == secret.certificate
        && KeyPair::from_pem(&secret.key).is_ok_and(|key| key.serialize_pem() == secret.key);
    let is_usable = is_intact
        && leaf.has_key(&secret.key)
        && leaf.dns_names.iter().any(|name| name == host)
        && trusts(&secret.bundle, &leaf.pem, now);
    is_usable.then_some(leaf)
}

fn issue_authority(lifetime: Duration, now: OffsetDateTime) -> Result<CertificateAndKey, rcgen::Error> {
    let key = KeyPair::generate()?;
    let mut params = params_valid_for(lifetime, now, Vec::new())?;
    params.distinguished_name.push(DnType::CommonName, format!("{TOOL} CA {}", now.unix_timestamp_nanos()));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(CertificateAndKey { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn issue_leaf(
    authority: &Certificate,
    authority_key: &str,
    host: &str,
    lifetime: Duration,
    now: OffsetDateTime,
) -> Result<CertificateAndKey, rcgen::Error> {
    let key = KeyPair::generate()?;
    let mut params = params_valid_for(lifetime, now, vec![host.to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, TOOL);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::from_ca_cert_pem(&authority.pem, KeyPair::from_pem(authority_key)?)?;
    Ok(CertificateAndKey { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn params_valid_for(
    lifetime: Duration,
    now: OffsetDateTime,
    dns_names: Vec<String>,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(dns_names)?;
    params.not_before = now - BACKDATING;
    params.not_after = now + lifetime;
    Ok(params)
}

/// A parsed X.509 certificate.
struct Certificate {
    pem: String,
    der: Pem,
    subject: String,
    issuer: String,
    is_authority: bool,
    dns_names: Vec<String>,
    /// When we created it, which is `BACKDATING` after its `notBefore`.
    issued: OffsetDateTime,
    expires: OffsetDateTime,
}

impl Certificate {
    fn is_valid(&self, now: OffsetDateTime) -> bool {
        self.issued - BACKDATING <= now && now < self.expires
    }

    fn has_key(&self, pem: &str) -> bool {
        let (Ok(key), Ok(certificate)) = (KeyPair::from_pem(pem), self.der.parse_x509()) else {
            return false;
        };
        *certificate.public_key().subject_public_key.data == *key.public_key_raw()
    }

    fn is_signed_by(&self, authority: &Self) -> bool {
        let (Ok(own), Ok(signer)) = (self.der.parse_x509(), authority.der.parse_x509()) else { return false };
        // Accept a signature algorithm that we cannot verify: an external CA may use one that the API server supports.
        self.issuer == authority.subject
            && matches!(
                own.verify_signature(Some(signer.public_key())),
                Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm)
            )
    }

    /// Whether this certificate is valid, and a valid one of `trusted` has signed it or is the same certificate.
    fn is_accepted_by(&self, trusted: &[Self], now: OffsetDateTime) -> bool {
        let vouches = |ca: &Self| ca.der.contents == self.der.contents || self.is_signed_by(ca);
        self.is_valid(now) && trusted.iter().any(|ca| ca.is_valid(now) && vouches(ca))
    }

    fn can_sign_with(&self, key: &str) -> bool {
        let issuer = KeyPair::from_pem(key).and_then(|key| Issuer::from_ca_cert_pem(&self.pem, key));
        self.is_authority && self.has_key(key) && issuer.is_ok()
    }
}

/// Parses the certificates in a PEM text, and skips any that are malformed.
fn parse_all(pems: &str) -> Vec<Certificate> {
    pems.split_inclusive("-----END CERTIFICATE-----").filter_map(parse_one).collect()
}

fn parse_one(pem: &str) -> Option<Certificate> {
    let der = Pem::iter_from_buffer(pem.as_bytes()).next()?.ok()?;
    let certificate = der.parse_x509().ok()?;
    let mut dns_names = Vec::new();
    if let Some(alternative_names) = certificate.subject_alternative_name().ok()? {
        for name in &alternative_names.value.general_names {
            if let GeneralName::DNSName(dns_name) = *name {
                dns_names.push(dns_name.to_owned());
            }
        }
    }
    Some(Certificate {
        pem: format!("{}\n", pem.trim()),
        subject: certificate.subject().to_string(),
        issuer: certificate.issuer().to_string(),
        dns_names,
        issued: certificate.validity().not_before.to_datetime() + BACKDATING,
        expires: certificate.validity().not_after.to_datetime(),
        is_authority: certificate.is_ca(),
        der: der.clone(),
    })
}

/// When the first certificate in `pems` expires.
pub fn expiry(pems: &str) -> Option<OffsetDateTime> {
    parse_all(pems).first().map(|certificate| certificate.expires)
}

/// Whether a client with `bundle` accepts `chain`, which is a leaf and then its intermediates.
pub fn trusts(bundle: &str, chain: &str, now: OffsetDateTime) -> bool {
    let mut chain = parse_all(chain).into_iter();
    let Some(leaf) = chain.next() else { return false };
    let mut trusted = parse_all(bundle);
    // Start with the intermediate nearest to the root. Each accepted one may sign those nearer to the leaf.
    for intermediate in chain.rev() {
        if intermediate.is_accepted_by(&trusted, now) {
            trusted.push(intermediate);
        }
    }
    leaf.is_accepted_by(&trusted, now)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "hook.tools.svc";
    const DAY: Duration = Duration::from_hours(24);
    const LIFETIMES: Lifetimes =
        Lifetimes { authority: Duration::from_hours(365 * 24), leaf: Duration::from_hours(30 * 24) };

    #[test]
    fn over_two_years_each_leaf_is_valid_and_trusted_by_the_bundle_published_before_it() {
        let start = OffsetDateTime::UNIX_EPOCH + DAY * 20_000;
        let mut material = renewed(&TlsSecretData::default(), HOST, LIFETIMES, false, start).unwrap();
        let mut issuers = std::collections::HashSet::new();
        for day in 1..730 {
            let now = start + DAY * day;
            let next = renewed(&material, HOST, LIFETIMES, true, now).unwrap();
            let leaf = parse_all(&next.certificate).remove(0);
            assert!(leaf.expires > now + DAY);
            for bundle in [&material.bundle, &next.bundle] {
                assert!(
                    parse_all(bundle).iter().any(|ca| ca.subject == leaf.issuer && ca.expires > now),
                    "day {day}"
                );
            }
            assert!(parse_all(&next.bundle).len() <= 2);
            assert_eq!(renewed(&next, HOST, LIFETIMES, true, now).unwrap(), next);
            issuers.insert(leaf.issuer);
            material = next;
        }
        assert_eq!(issuers.len(), 3);
    }

    #[test]
    fn a_leaf_for_another_name_or_a_damaged_one_is_replaced_under_the_same_ca() {
        let now = OffsetDateTime::UNIX_EPOCH + DAY * 20_000;
        let other = renewed(&TlsSecretData::default(), "other.tools.svc", LIFETIMES, true, now).unwrap();
        for material in [TlsSecretData { certificate: "junk".to_owned(), ..other.clone() }, other] {
            let next = renewed(&material, HOST, LIFETIMES, true, now).unwrap();
            assert_eq!(parse_all(&next.certificate)[0].dns_names, [HOST]);
            assert_eq!(next.bundle, material.bundle);
        }
    }

    #[test]
    fn any_mixture_of_own_foreign_and_damaged_parts_heals_in_one_step() {
        let now = OffsetDateTime::UNIX_EPOCH + DAY * 20_000;
        // Made at one instant, so the two CAs have the same name.
        let own = renewed(&TlsSecretData::default(), HOST, LIFETIMES, true, now).unwrap();
        let foreign = renewed(&TlsSecretData::default(), HOST, LIFETIMES, true, now).unwrap();
        assert!(!trusts(&foreign.bundle, &own.certificate, now) && !trusts("", &own.certificate, now));
        assert!(!trusts(&own.bundle, &own.certificate, now + LIFETIMES.leaf));
        for mixture in 0..4_usize.pow(4) {
            let part = |place: usize, field: fn(&TlsSecretData) -> &String| match mixture >> (2 * place) & 3 {
                0 => field(&own).clone(),
                1 => field(&foreign).clone(),
                2 => format!("{}{}", field(&foreign), field(&own)),
                _ => String::new(),
            };
            let damaged = TlsSecretData {
                bundle: part(0, |material| &material.bundle),
                authority_key: part(1, |material| &material.authority_key),
                certificate: part(2, |material| &material.certificate),
                key: part(3, |material| &material.key),
            };
            let next = renewed(&damaged, HOST, LIFETIMES, false, now).unwrap();
            assert!(trusts(&next.bundle, &next.certificate, now), "{mixture}");
            assert!(parse_all(&next.certificate)[0].has_key(&next.key), "{mixture}");
            assert!(parse_all(&next.bundle)[0].has_key(&next.authority_key), "{mixture}");
            assert_eq!(renewed(&next, HOST, LIFETIMES, false, now).unwrap(), next);
        }
    }
}
