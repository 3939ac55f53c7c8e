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
    pub authority: Duration,
    pub leaf: Duration,
}

/// The contents of the TLS Secret, as PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Material {
    /// The CA that `authority_key` belongs to, then any earlier one.
    pub bundle: String,
    pub authority_key: String,
    pub certificate: String,
    pub key: String,
}

struct Certificate {
    pem: String,
    der: Pem,
    subject: String,
    issuer: String,
    is_authority: bool,
    dns_names: Vec<String>,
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

    fn can_sign_with(&self, key: &str) -> bool {
        let issuer = KeyPair::from_pem(key).and_then(|key| Issuer::from_ca_cert_pem(&self.pem, key));
        self.is_authority && self.has_key(key) && issuer.is_ok()
    }
}

/// Parses the certificates in a PEM text, and skips any that are malformed.
fn read(pems: &str) -> Vec<Certificate> {
    let parse = |pem: &str| {
        let der = Pem::iter_from_buffer(pem.as_bytes()).next()?.ok()?;
        let certificate = der.parse_x509().ok()?;
        let names =
            certificate.subject_alternative_name().ok()?.map(|names| names.value.general_names.clone());
        let dns_name =
            |name| if let GeneralName::DNSName(name) = name { Some(name.to_owned()) } else { None };
        Some(Certificate {
            pem: format!("{}\n", pem.trim()),
            subject: certificate.subject().to_string(),
            issuer: certificate.issuer().to_string(),
            dns_names: names.into_iter().flatten().filter_map(dns_name).collect(),
            issued: certificate.validity().not_before.to_datetime() + BACKDATING,
            expires: certificate.validity().not_after.to_datetime(),
            is_authority: certificate.is_ca(),
            der: der.clone(),
        })
    };
    pems.split_inclusive("-----END CERTIFICATE-----").filter_map(parse).collect()
}

/// When the first certificate in `pems` expires.
pub fn expiry(pems: &str) -> Option<OffsetDateTime> {
    read(pems).first().map(|certificate| certificate.expires)
}

/// Whether a client with `bundle` accepts `chain`, which is a certificate and then its intermediates.
pub fn trusts(bundle: &str, chain: &str, now: OffsetDateTime) -> bool {
    let mut trusted = read(bundle);
    let mut accepted = false;
    // Walk from the last intermediate to the leaf. Each accepted certificate may sign the following ones.
    for link in read(chain).into_iter().rev() {
        let validates_link = |ca: &Certificate| {
            ca.is_valid(now) && (ca.der.contents == link.der.contents || link.is_signed_by(ca))
        };
        accepted = link.is_valid(now) && trusted.iter().any(validates_link);
        if accepted {
            trusted.push(link);
        }
    }
    accepted
}

/// Returns `current` with the CA and the leaf replaced where they are unusable or due for renewal. `published` says
/// that the webhook configurations already have the bundle of `current`.
pub fn renewed(
    current: &Material,
    host: &str,
    lifetimes: Lifetimes,
    published: bool,
    now: OffsetDateTime,
) -> Result<Material, rcgen::Error> {
    let mut next = current.clone();
    let mut authorities = read(&current.bundle);
    authorities.retain(|ca| ca.is_authority && ca.is_valid(now));
    // Put the CA whose key we hold first. Create a new one if there is none, or if under a third of its lifetime is
    // left.
    authorities.sort_by_cached_key(|ca| !ca.can_sign_with(&current.authority_key));
    let is_usable = |ca: &Certificate| {
        ca.can_sign_with(&current.authority_key) && ca.expires > now + lifetimes.authority / 3
    };
    if !authorities.first().is_some_and(is_usable) {
        let key = KeyPair::generate()?;
        let mut params = valid_for(lifetimes.authority, now, Vec::new())?;
        params
            .distinguished_name
            .push(DnType::CommonName, format!("{TOOL} CA {}", now.unix_timestamp_nanos()));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        authorities.splice(..0, read(&params.self_signed(&key)?.pem()));
        next.authority_key = key.serialize_pem();
    }
    next.bundle = authorities.iter().map(|ca| ca.pem.as_str()).collect();
    let Some(newest) = authorities.first() else { return Ok(next) };

    let is_usable_leaf = |leaf: &Certificate| {
        // Require exactly the PEM text that we would write. The TLS library might fail to load anything else.
        let is_intact = leaf.pem == current.certificate
            && KeyPair::from_pem(&current.key).is_ok_and(|key| key.serialize_pem() == current.key);
        is_intact
            && leaf.has_key(&current.key)
            && leaf.dns_names.iter().any(|name| name == host)
            && trusts(&next.bundle, &leaf.pem, now)
    };
    let trusted = published && now >= newest.issued + MAX_TRUST_DELAY.min(lifetimes.authority / 8);
    let due = match read(&current.certificate).into_iter().next().filter(is_usable_leaf) {
        None => true,
        Some(leaf) if !leaf.is_signed_by(newest) => trusted,
        // Renew after a third of the lifetime, so that the leaf stays valid while a new CA waits to be trusted.
        Some(leaf) => leaf.expires <= now + lifetimes.leaf * 2 / 3,
    };
    if due {
        let key = KeyPair::generate()?;
        let mut params = valid_for(lifetimes.leaf, now, vec![host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, TOOL);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&newest.pem, KeyPair::from_pem(&next.authority_key)?)?;
        next.certificate = params.signed_by(&key, &issuer)?.pem();
        next.key = key.serialize_pem();
    }
    Ok(next)
}

fn valid_for(
    lifetime: Duration,
    now: OffsetDateTime,
    names: Vec<String>,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.not_before = now - BACKDATING;
    params.not_after = now + lifetime;
    Ok(params)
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
        let mut material = renewed(&Material::default(), HOST, LIFETIMES, false, start).unwrap();
        let mut issuers = std::collections::HashSet::new();
        for day in 1..730 {
            let now = start + DAY * day;
            let next = renewed(&material, HOST, LIFETIMES, true, now).unwrap();
            let leaf = read(&next.certificate).remove(0);
            assert!(leaf.expires > now + DAY);
            for bundle in [&material.bundle, &next.bundle] {
                assert!(
                    read(bundle).iter().any(|ca| ca.subject == leaf.issuer && ca.expires > now),
                    "day {day}"
                );
            }
            assert!(read(&next.bundle).len() <= 2);
            assert_eq!(renewed(&next, HOST, LIFETIMES, true, now).unwrap(), next);
            issuers.insert(leaf.issuer);
            material = next;
        }
        assert_eq!(issuers.len(), 3);
    }

    #[test]
    fn a_leaf_for_another_name_or_a_damaged_one_is_replaced_under_the_same_ca() {
        let now = OffsetDateTime::UNIX_EPOCH + DAY * 20_000;
        let other = renewed(&Material::default(), "other.tools.svc", LIFETIMES, true, now).unwrap();
        for material in [Material { certificate: "junk".to_owned(), ..other.clone() }, other] {
            let next = renewed(&material, HOST, LIFETIMES, true, now).unwrap();
            assert_eq!(read(&next.certificate)[0].dns_names, [HOST]);
            assert_eq!(next.bundle, material.bundle);
        }
    }

    #[test]
    fn any_mixture_of_own_foreign_and_damaged_parts_heals_in_one_step() {
        let now = OffsetDateTime::UNIX_EPOCH + DAY * 20_000;
        // Made at one instant, so the two CAs have the same name.
        let [own, foreign] =
            [(); 2].map(|()| renewed(&Material::default(), HOST, LIFETIMES, true, now).unwrap());
        assert!(!trusts(&foreign.bundle, &own.certificate, now) && !trusts("", &own.certificate, now));
        assert!(!trusts(&own.bundle, &own.certificate, now + LIFETIMES.leaf));
        for mixture in 0..4_usize.pow(4) {
            let part = |place: usize, field: fn(&Material) -> &String| match mixture >> (2 * place) & 3 {
                0 => field(&own).clone(),
                1 => field(&foreign).clone(),
                2 => format!("{}{}", field(&foreign), field(&own)),
                _ => String::new(),
            };
            let damaged = Material {
                bundle: part(0, |material| &material.bundle),
                authority_key: part(1, |material| &material.authority_key),
                certificate: part(2, |material| &material.certificate),
                key: part(3, |material| &material.key),
            };
            let next = renewed(&damaged, HOST, LIFETIMES, false, now).unwrap();
            assert!(trusts(&next.bundle, &next.certificate, now), "{mixture}");
            assert!(read(&next.certificate)[0].has_key(&next.key), "{mixture}");
            assert!(read(&next.bundle)[0].has_key(&next.authority_key), "{mixture}");
            assert_eq!(renewed(&next, HOST, LIFETIMES, false, now).unwrap(), next);
        }
    }
}
