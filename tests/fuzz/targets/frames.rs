//! Packets, and the values and ads in messages. The first byte says how to read the rest.
#![no_main]

use std::sync::LazyLock;

use cedar::{Address, Connection, Error, Incoming, Message, Version};
use negotiator_fuzz::{packets, runtime};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(runtime);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&way, bytes)) = input.split_first() else { return };
    match way % 4 {
        0 => RUNTIME.block_on(messages(Connection::replaying(bytes.into()), way / 4)),
        1 => RUNTIME.block_on(stream_in_pieces(bytes, usize::from(way / 4) + 1)),
        2 => values(Message::plain().bytes(bytes).clone().into(), way / 4),
        _ => values(Message::counted().bytes(bytes).clone().into(), way / 4),
    }
});

async fn messages(mut connection: Connection, kinds: u8) {
    while let Ok(message) = connection.receive().await {
        values(message, kinds);
    }
}

/// Reads values of two kinds in turn.
fn values(mut message: Incoming, kinds: u8) {
    for kind in [kinds % 8, kinds / 8].into_iter().cycle() {
        let outcome = match kind {
            0 => message.int().map(drop),
            1 => message.double().map(|value| assert!(value.is_finite())),
            2 => message.string().map(|text| names(&text)),
            3 => message.bytes(3).map(drop),
            4 => message.ad_without_types().map(drop),
            _ => message.ad().map(|ad| {
                let _ = Incoming::from(Message::counted().ad(&ad).clone()).raw_ad().unwrap();
            }),
        };
        if !matches!(outcome, Ok(()) | Err(Error::BadAd(_))) {
            return;
        }
    }
}

/// The strings that have a syntax of their own.
fn names(text: &str) {
    let _ = (Version::parse(text), Address::from_config(text, 9618));
    if let Ok(address) = text.parse::<Address>() {
        assert_eq!(address.to_string().parse::<Address>().unwrap(), address);
    }
}

/// A query's answer gives the same ads however it is cut into packets.
async fn stream_in_pieces(body: &[u8], size: usize) {
    let pieces = body.chunks(size).enumerate().flat_map(|(index, piece)| {
        let mut packet = packets([piece]);
        packet[0] = u8::from((index + 1) * size >= body.len());
        packet
    });
    assert_eq!(ads(pieces.collect()).await, ads(packets([body])).await);
}

async fn ads(bytes: Vec<u8>) -> Vec<Vec<Vec<u8>>> {
    let (mut connection, mut ads) = (Connection::replaying(bytes), Vec::new());
    let mut stream = connection.receive_ads();
    while let Ok(Some(ad)) = stream.next().await {
        ads.push(ad.lines().map(Vec::from).collect());
    }
    ads
}
