//! A certificate's subject in OpenSSL's one-line form, `/O=Example/CN=host`, which is what map files match.

use yasna::{ASN1Result, BERReader, Tag};

const NAMES: [(&str, &str); 16] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.4", "SN"),
    ("2.5.4.5", "serialNumber"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "street"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "title"),
    ("2.5.4.15", "businessCategory"),
    ("2.5.4.17", "postalCode"),
    ("2.5.4.42", "GN"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "emailAddress"),
];

/// A type's short name, and its value.
type Part = (String, String);

pub fn subject(certificate: &[u8]) -> Result<String, String> {
    let groups = groups(certificate).map_err(|_| "the certificate's subject cannot be read")?;
    let written = |group: &Vec<Part>| group.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>();
    Ok(groups.iter().map(|group| format!("/{}", written(group).join("+"))).collect())
}

pub fn common_names(certificate: &[u8]) -> Vec<String> {
    let parts = groups(certificate).unwrap_or_default().into_iter().flatten();
    parts.filter(|(name, _)| name == "CN").map(|(_, value)| value).collect()
}

fn groups(certificate: &[u8]) -> ASN1Result<Vec<Vec<Part>>> {
    let fields = |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|field| field.read_der()));
    let signed = fields(&fields(certificate)?.into_iter().next().unwrap_or_default())?;
    let is_version =
        |der: &Vec<u8>| yasna::parse_der(der, |r| r.read_tagged_der()).is_ok_and(|v| v.tag() == Tag::context(0));
    // The serial number, the algorithm, the issuer and the validity come before it.
    let subject = signed.into_iter().skip_while(is_version).nth(4).unwrap_or_default();
    yasna::parse_der(&subject, |reader| reader.collect_sequence_of(|group| group.collect_set_of(part)))
}

fn part(reader: BERReader) -> ASN1Result<Part> {
    reader.read_sequence(|reader| {
        let number = reader.next().read_oid()?.to_string();
        let name = NAMES.iter().find(|(known, _)| *known == number).map_or(number.as_str(), |(_, name)| name);
        Ok((name.into(), reader.next().read_tagged_der()?.value().iter().map(escaped).collect()))
    })
}

/// A value must not be able to pass for two parts.
fn escaped(byte: &u8) -> String {
    match byte {
        b'/' | b'+' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\x{byte:02X}"),
    }
}
