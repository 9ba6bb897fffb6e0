//! The server, over loopback, before any cycle.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::config::{self, Config};
use crate::daemon::Options;

fn settings(text: &str) -> Arc<Settings> {
    Arc::new(config::daemon::read(Config::from_text(text).unwrap(), &Options::default(), None).unwrap())
}

fn client() -> Client {
    Client::new(settings("").cedar.clone())
}

fn why_service() -> WhyService {
    let settings = settings("NEGOTIATOR_HISTORY_DAYS = 0");
    let history = crate::daemon::history::History::start(settings.clone()).unwrap();
    WhyService::new(client(), watch::channel(settings).1, history)
}

async fn server() -> (SocketAddr, Arc<Site>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Arc::new(Site::new(why_service(), None));
    let local = listener.local_addr().unwrap();
    let served = site.clone();
    tokio::spawn(async move { listener::serve(listener, &local.to_string().parse().unwrap(), &served).await });
    (local, site)
}

async fn send(server: SocketAddr, head: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

/// The status and the body.
async fn exchange(server: SocketAddr, line: &str, headers: &str) -> (u16, String) {
    let mut reply = Vec::new();
    // A server that has not read all of a request resets the connection after its reply.
    let _ = send(server, &format!("{line} HTTP/1.1\r\n{headers}\r\n")).await.read_to_end(&mut reply).await;
    let reply = String::from_utf8(reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[tokio::test]
async fn each_route_answers_before_the_first_cycle() {
    let (server, _) = server().await;
    for (line, status, start) in [
        ("GET /", 200, "<!doctype html>"),
        ("GET /healthz", 200, "ok\n"),
        ("GET /metrics", 200, "# HELP negotiator_build_info"),
        ("GET /status.json", 200, "{"),
        ("GET /idle.json", 503, "the negotiator has not finished a cycle yet\n"),
        ("GET /why?q=user+ann", 503, "the negotiator has not finished a cycle yet\n"),
        ("GET /why?q=%1b%ff", 400, "\"\\u{1b}\u{fffd}\" is not a job id"),
        ("GET /why?job=1.0", 400, "ask as in"),
        ("GET /page/index.html", 404, "try /"),
        ("POST /healthz", 405, "this server is read-only\n"),
    ] {
        let reply = exchange(server, line, "Host: localhost\r\n").await;
        assert!(reply.0 == status && reply.1.starts_with(start), "{line}: {reply:?}");
    }
    assert_eq!(exchange(server, "HEAD /", "").await, (200, String::new()));
}

#[tokio::test]
async fn ill_health_is_a_503_with_the_cause() {
    let (server, site) = server().await;
    (0..3).for_each(|_| site.vitals().abort("no collector", 0));
    let expected = "unhealthy: the last 3 cycles were aborted: no collector\n";
    assert_eq!(exchange(server, "GET /healthz", "").await, (503, expected.into()));
    assert!(exchange(server, "GET /metrics", "").await.1.contains("\nnegotiator_healthy 0\n"));
}

#[tokio::test]
async fn a_foreign_host_is_refused_on_loopback_only() {
    let (server, site) = server().await;
    for headers in ["Host: example.org\r\n", "Host: localhost\r\nHost: example.org\r\n"] {
        assert_eq!(exchange(server, "GET /metrics", headers).await.0, 403);
    }
    let request = hyper::Request::get("/healthz").header("host", "example.org").body(()).unwrap();
    assert_eq!(site.respond(&request.into_parts().0, None).await.status(), 200);
}

#[tokio::test]
async fn a_long_head_is_refused() {
    let (server, _) = server().await;
    let cookie = |length| format!("Cookie: {}\r\n", "x".repeat(length));
    assert_eq!(exchange(server, "GET /healthz", &cookie(15_000)).await.0, 200);
    assert_eq!(exchange(server, "GET /healthz", &cookie(17_000)).await.0, 431);
}

#[tokio::test]
async fn silent_callers_fill_the_places_only_until_they_are_dropped() {
    let (server, _) = server().await;
    let mut silent = Vec::new();
    for _ in 0..listener::MOST_CONNECTIONS {
        silent.push(send(server, "GET /").await);
    }
    assert_eq!(exchange(server, "GET /healthz", "").await.0, 200);
    // The answer came only after the first of them had been dropped.
    let first = silent.swap_remove(0).into_std().unwrap();
    assert!(first.peek(&mut [0]).is_ok());
}

#[tokio::test]
async fn without_a_usable_address_nothing_runs_but_cycles_are_noted() {
    for text in ["", "NEGOTIATOR_HTTP_ADDRESS = true\n"] {
        let mut server = HttpServer::new(why_service(), None, client());
        server.follow(&settings(text), &Schedule::new(Instant::now()));
        server.note_cycle(&Err(Aborted::Stopping));
        assert!(server.serving.is_none() && server.probing.is_none());
        assert_eq!(server.site.vitals().history.len(), 1);
    }
}

#[test]
fn what_is_expected_follows_the_knobs() {
    let start = Instant::now();
    let mut schedule = Schedule::new(start);
    let at = |seconds| start + Duration::from_secs(seconds);
    let pauses = settings("").pauses;
    schedule.start(start, &pauses);
    for (text, seconds) in
        [("", 1500), ("NEGOTIATOR_MAX_TIME_PER_CYCLE = 60\n", 360), ("NOT_RESPONDING_TIMEOUT = 9\n", 9)]
    {
        let limit = Duration::from_secs(seconds);
        assert_eq!(expected(&settings(text), &schedule, at(1)), Expected::End { start, limit });
    }
    schedule.finish(at(1), Default::default(), true, &pauses);
    assert_eq!(expected(&settings("NEGOTIATOR_INTERVAL = 900\n"), &schedule, at(2)), Expected::Start(at(900)));
    assert_eq!(expected(&settings("NEGOTIATOR_INTERVAL = 30\n"), &schedule, at(500)), Expected::Start(at(500)));
}
