use std::time::Duration;

use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::framing::Framing;
use super::*;
use crate::security::{Cipher, Features, SessionKey};
use crate::tests::{vector_bytes, vectors};
use crate::{Error, Result};

const ENCODINGS: [Encoding; 2] = [Encoding::Plain, Encoding::Counted];

/// No key, AES, and each old cipher with each choice of features.
fn keys() -> Vec<Option<SessionKey>> {
    let mut keys = vec![None, Some(aes(&[7; 32]))];
    for cipher in [Cipher::Blowfish, Cipher::TripleDes] {
        for (encryption, integrity) in [(true, true), (true, false), (false, true), (false, false)] {
            keys.push(Some(SessionKey::new(cipher, Features { encryption, integrity }, b"a key of twenty-four b.s")));
        }
    }
    keys
}

fn aes(key: &[u8]) -> SessionKey {
    SessionKey::new(Cipher::Aes, Features::BOTH, key)
}

fn framing_with(key: Option<&SessionKey>) -> Framing {
    let mut framing = Framing::new();
    if let Some(key) = key {
        framing.use_key(key, [9; 16]).unwrap();
    }
    framing
}

fn read_packet(framing: &mut Framing, wire: &[u8]) -> Result<Vec<u8>> {
    let mut plaintext = Vec::new();
    framing.read_packet(&mut BytesMut::from(wire), &mut plaintext, usize::MAX)?.unwrap();
    Ok(plaintext)
}

/// Plays the client of a recorded conversation: we must write its very bytes, and understand the server's.
fn replay(name: &str, key: &str, mut alter: impl FnMut(&mut Vec<u8>)) -> Result<()> {
    let mut framing = Framing::new();
    // The first packet is for the shared port daemon.
    for packet in &vectors()[name]["packets"].as_array().unwrap()[1..] {
        let bytes = |field: &str| packet[field].as_str().map(|text| hex::decode(text).unwrap());
        let mut wire = bytes("wire").unwrap();
        if bytes("plaintext").is_some() && framing.encoding() == Encoding::Plain {
            let iv = vector_bytes(&format!("/{name}/client_iv"));
            framing.use_key(&aes(&vector_bytes(key)), iv.try_into().unwrap())?;
        }
        if packet["from"] == "server" {
            alter(&mut wire);
            assert_eq!(read_packet(&mut framing, &wire)?, bytes("plaintext").unwrap_or(wire[5..].into()));
        } else {
            let mut written = Vec::new();
            framing.write_packet(&bytes("plaintext").unwrap_or(wire[5..].into()), wire[0] == 1, &mut written)?;
            assert_eq!(written, wire);
        }
    }
    Ok(())
}

#[test]
fn recorded_conversations_with_a_collector_are_reproduced() {
    replay("new_session", "/new_session/session_key", |_| {}).unwrap();
    replay("resumed_session", "/claim_id/session_key", |_| {}).unwrap();
}

#[test]
fn a_change_to_the_clear_handshake_shows_in_the_first_encrypted_packet() {
    let mut is_first = true;
    let outcome =
        replay("new_session", "/new_session/session_key", |wire| wire[12] ^= u8::from(std::mem::take(&mut is_first)));
    assert!(matches!(outcome, Err(Error::Security(_))));
}

#[test]
fn values_are_written_as_htcondor_writes_them() {
    let written =
        |encoding, write: fn(&mut Message) -> &mut Message| hex::encode(&write(&mut Message::new(encoding)).bytes);
    assert_eq!(written(Encoding::Plain, |m| m.ad_lines(["A = 1"])), "000000000000000141203d2031000000");
    assert_eq!(written(Encoding::Counted, |m| m.string("a").null_string()), "000000000000000261000000000000000001ad");
    assert_eq!(written(Encoding::Plain, |m| m.int(-2).string("a\0b")), "fffffffffffffffe6100");
    for (value, expected) in [(1.0, (1073741823, 1)), (1000.5, (2098200575, 10)), (-0.25, (-1073741823, -1))] {
        let mut read = Incoming::from(Message::new(Encoding::Plain).double(value).clone());
        assert_eq!((read.int().unwrap(), read.int().unwrap()), expected);
    }
}

#[test]
fn a_bad_line_costs_only_its_ad() {
    for encoding in ENCODINGS {
        let mut message = Message::new(encoding);
        message.ad_lines(["A = (", "B = 2"]).int(2).string("ZKM").string("ClaimId = \"x\"").string("C = 3");
        let mut read = Incoming::from(message);
        assert!(matches!(read.ad(), Err(Error::BadAd(_))));
        let ad = read.ad_without_types().unwrap();
        assert_eq!((ad.string("ClaimId").unwrap().as_str(), ad.integer("C"), read.has_more()), ("x", Some(3), false));
        assert_eq!(Incoming::from(Message::new(encoding).public_ad(&ad).clone()).ad().unwrap().len(), 1);
    }
}

#[test]
fn a_long_message_is_cut_into_packets_that_htcondor_accepts() {
    for key in keys().iter().take(3) {
        let mut sender = framing_with(key.as_ref());
        let mut message = Message::new(sender.encoding());
        let mut wire = Vec::new();
        sender.write_message(&message, &mut wire).unwrap();
        sender.write_message(message.bytes(&vec![5; (1 << 20) + 1]), &mut wire).unwrap();

        let mut receiver = framing_with(key.as_ref());
        let mut wire = BytesMut::from(&wire[..]);
        let mut received = Vec::new();
        assert_eq!(receiver.read_packet(&mut wire, &mut received, usize::MAX).unwrap(), Some(false));
        assert!(receiver.read_packet(&mut wire.clone(), &mut received, 1 << 20).is_err());
        assert_eq!(receiver.read_packet(&mut wire, &mut received, usize::MAX).unwrap(), Some(true));
        assert!(received == message.bytes && wire.is_empty());
    }
}

/// The expected bytes are from `openssl enc -bf-cfb`, `-des-ede3-cfb` and `openssl md5`.
#[test]
fn the_old_ciphers_start_anew_with_each_message_and_agree_with_openssl() {
    for (cipher, expected) in [
        (Cipher::Blowfish, "010000000b43106a5d5ad307d65154d321c3f5f4f56168d118dcaf87c9380a80"),
        (Cipher::TripleDes, "010000000bd83ffcd43e6e6f265a3799e5e216afc63e5cc61d16fe1e559ea079"),
    ] {
        let mut framing = framing_with(Some(&SessionKey::new(cipher, Features::BOTH, b"sixteen byte key")));
        for _ in 0..2 {
            let mut wire = Vec::new();
            framing.write_message(Message::new(Encoding::Counted).bytes(b"hello, pool"), &mut wire).unwrap();
            assert_eq!(hex::encode(wire), expected);
        }
    }
}

#[test]
fn integrity_shows_a_change_to_any_byte_of_a_body_or_its_digest() {
    for key in keys().into_iter().flatten().filter(|key| key.features.integrity) {
        let mut wire = Vec::new();
        framing_with(Some(&key)).write_packet(b"payload", true, &mut wire).unwrap();
        assert_eq!(read_packet(&mut framing_with(Some(&key)), &wire).unwrap(), b"payload");
        for index in 5..wire.len() {
            let mut altered = wire.clone();
            altered[index] ^= 1;
            assert!(matches!(read_packet(&mut framing_with(Some(&key)), &altered), Err(Error::Security(_))));
        }
    }
}

#[test]
fn secrets_and_private_attributes_are_hidden_under_every_key() {
    let ad: classad::Ad = [("Name", "public"), ("ClaimId", "hush1")]
        .map(|(name, text)| classad::Attribute::new(name, text))
        .into_iter()
        .collect();
    for key in keys().into_iter().flatten() {
        let mut framing = framing_with(Some(&key));
        let mut wire = Vec::new();
        framing.write_message(Message::new(framing.encoding()).secret("hush2").ad(&ad), &mut wire).unwrap();
        let text = String::from_utf8_lossy(&wire);
        assert_eq!((text.contains("hush"), text.contains("public")), (false, !key.features.encryption));
    }
}

#[tokio::test]
async fn a_secret_under_another_key_is_an_error() {
    let key = |bytes: &[u8]| SessionKey::new(Cipher::Blowfish, Features::default(), bytes);
    let mut message = Message::new(Encoding::PlainWithSecrets);
    message.int(1).string(SECRET_MARKER).secret("ClaimId = 1").string("").string("");
    let mut wire = Vec::new();
    framing_with(Some(&key(b"our key"))).write_message(&message, &mut wire).unwrap();
    for (bytes, is_read) in [(b"our key", true), (b"another", false)] {
        let mut connection = Connection::replaying(wire.clone());
        connection.end_handshake(Some(&key(bytes))).unwrap();
        assert_eq!(connection.receive().await.unwrap().ad().is_ok(), is_read);
    }
}

/// Sends a message in packets of one size, and reads it as a list of ads.
async fn stream(message: &Message, key: Option<&SessionKey>, packet_size: usize) -> Result<Vec<Vec<String>>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut sender = TcpStream::connect(listener.local_addr()?).await?;
    let mut connection = Connection::new(listener.accept().await?.0, Duration::from_secs(120))?;
    connection.end_handshake(key)?;
    // This leaves only the secrets enciphered.
    let mut whole = Vec::new();
    framing_with(key).write_message(message, &mut whole)?;
    let mut receiver = framing_with(key);
    let mut whole = BytesMut::from(&whole[..]);
    let mut bytes = Vec::new();
    while receiver.read_packet(&mut whole, &mut bytes, usize::MAX)? == Some(false) {}

    let mut framing = framing_with(key);
    let mut wire = Vec::new();
    for (index, packet) in bytes.chunks(packet_size).enumerate() {
        framing.write_packet(packet, (index + 1) * packet_size >= bytes.len(), &mut wire)?;
    }
    tokio::spawn(async move { sender.write_all(&wire).await });
    let mut stream = connection.receive_ads();
    let mut ads = Vec::new();
    while let Some(ad) = stream.next().await? {
        ads.push(ad.lines().map(|line| String::from_utf8_lossy(line).into()).collect());
    }
    assert_eq!(stream.bytes_read(), message.size() as u64);
    Ok(ads)
}

#[tokio::test]
async fn a_list_of_ads_may_be_longer_than_the_limit_but_not_cut_short() {
    let mut message = Message::new(Encoding::Plain);
    for _ in 0..300 {
        message.int(1).ad_lines(["x".repeat(1000)]);
    }
    assert!(matches!(stream(&message, None, 4096).await, Err(Error::Protocol(_))));
    assert_eq!(stream(message.int(0), None, 4096).await.unwrap().len(), 300);
    message.clear().int(1).ad_lines(vec!["x".repeat(1000); 300]).int(0);
    assert!(stream(&message, None, 4096).await.unwrap_err().to_string().contains("longer than the limit"));
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn ads_survive_any_cutting(ads in vec(vec("[a-z =]{0,20}", 0..5), 0..5), size in 1..50usize, which in 0..10usize) {
        let key = keys().swap_remove(which);
        let mut message = Message::new(framing_with(key.as_ref()).encoding());
        for lines in &ads {
            message.int(1).int(lines.len() as i64);
            for line in lines {
                if line.len() % 2 == 0 { message.string(SECRET_MARKER).secret(line) } else { message.string(line) };
            }
            message.string("").string("");
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        prop_assert_eq!(runtime.block_on(stream(message.int(0), key.as_ref(), size)).unwrap(), ads);
    }

    #[test]
    fn a_real_keeps_its_leading_bits(value in proptest::num::f64::NORMAL) {
        let read = Incoming::from(Message::new(Encoding::Plain).double(value).clone()).double().unwrap();
        prop_assert!((read / value - 1.0).abs() < 1e-9);
    }

    #[test]
    fn a_cut_message_is_an_error(lines in vec("[a-z]{1,5} = 1", 0..4), cut in any::<prop::sample::Index>(), which in 0..2usize) {
        let mut message = Message::new(ENCODINGS[which]);
        message.ad_lines(&lines).bytes.truncate(cut.index(Message::new(ENCODINGS[which]).ad_lines(&lines).size()));
        prop_assert!(matches!(Incoming::from(message).ad(), Err(Error::Protocol(_))));
    }
}

#[test]
fn absurd_lengths_are_errors() {
    for length in [-1, 0, i64::MAX, i64::MIN, 1 << 30] {
        let message = || Incoming::from(Message::new(Encoding::Counted).int(length).clone());
        assert!(message().string().is_err() && message().ad().is_err(), "{length}");
        assert_eq!(message().blob().is_ok(), length == 0);
    }
}

#[test]
fn an_ad_written_after_another_has_its_own_attributes() {
    let mut ads = [(); 2].map(|()| {
        ["Cpus", "Memory", "ClaimId"].map(|name| classad::Attribute::new(name, 8)).into_iter().collect::<classad::Ad>()
    });
    let mut rng = fastrand::Rng::with_seed(1);
    for encoding in [Encoding::Plain, Encoding::Counted] {
        let mut last = WrittenAd::default();
        for step in 0..300 {
            let mut ad = ads[usize::from(rng.u8(..8) == 0)].clone();
            let name = ["Cpus", "Cpus", "Memory", "Extra", "Capability"][rng.usize(..5)];
            if rng.u8(..4) == 0 {
                _ = ad.remove(name)
            } else {
                ad.set(name, step)
            }
            let read = |message: &mut Message| Incoming::from(message.clone()).ad().unwrap();
            assert_eq!(
                read(Message::new(encoding).public_ad_after(&ad, &mut last)),
                read(Message::new(encoding).public_ad(&ad))
            );
            if step == 150 {
                ads[0] = ad;
            }
        }
    }
}

#[test]
fn a_formatted_string_is_written_as_any_other() {
    for (encoding, text) in
        [Encoding::Plain, Encoding::Counted].into_iter().flat_map(|it| ["a", "", "é\0b"].map(|text| (it, text)))
    {
        assert_eq!(
            Message::new(encoding).int(1).formatted(format_args!("{text}")).bytes,
            Message::new(encoding).int(1).string(text).bytes
        );
    }
}
