//! A small HTTP server that limits the memory and time of each connection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::exposition::Format;
use crate::exit;

pub const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const CONNECTION_TIME: Duration = Duration::from_secs(30);

pub type Scrape = Rc<dyn Fn(Format) -> anyhow::Result<String>>;

/// Answers requests for ever. It must run in a `LocalSet`.
pub async fn serve(listener: TcpListener, scrape: Scrape) -> Infallible {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The client gave up, or the whole machine is out of descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        // The oldest connection is closed, so that idle clients can't lock the scraper out.
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front().inspect(|oldest| oldest.abort());
        }
        connections.push_back(tokio::task::spawn_local(converse(stream, Rc::clone(&scrape))));
        tokio::task::yield_now().await;
    }
}

async fn converse(stream: TcpStream, scrape: Scrape) {
    let service = hyper::service::service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(respond(&request, &scrape)))
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client's failure is not logged: that would let any client fill the log.
    let _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
}

fn respond(request: &Request<Incoming>, scrape: &Scrape) -> Response<Full<Bytes>> {
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "Use GET.");
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    if !request.body().is_end_stream() {
        return plain(StatusCode::PAYLOAD_TOO_LARGE, "A request has no body here.");
    }
    match request.uri().path() {
        "/metrics" => metrics(request, scrape).unwrap_or_else(|error| {
            exit::warn(format_args!("a scrape failed: {error:#}"));
            plain(StatusCode::INTERNAL_SERVER_ERROR, "The counts can't be read; see the log.")
        }),
        "/" => plain(StatusCode::OK, "perf-irq: the metrics are at /metrics"),
        _ => plain(StatusCode::NOT_FOUND, "The metrics are at /metrics"),
    }
}

fn metrics(request: &Request<Incoming>, scrape: &Scrape) -> anyhow::Result<Response<Full<Bytes>>> {
    let list = |name: HeaderName| {
        let values = request.headers().get_all(name).into_iter();
        values.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",")
    };
    let format = negotiate(&list(header::ACCEPT));
    let mut body = scrape(format)?.into_bytes();
    let mut response = Response::builder().header(header::CONTENT_TYPE, format.content_type());
    if preference(&list(header::ACCEPT_ENCODING), "gzip") > 0.0 {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&body)?;
        body = encoder.finish()?;
        response = response.header(header::CONTENT_ENCODING, "gzip");
    }
    Ok(response.body(body.into())?)
}

fn plain(status: StatusCode, text: &str) -> Response<Full<Bytes>> {
    let mut response = Response::new(format!("{text}\n").into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

fn negotiate(accept: &str) -> Format {
    let open_metrics = preference(accept, "application/openmetrics-text");
    if open_metrics > 0.0 && open_metrics >= preference(accept, "text/plain") {
        Format::OpenMetrics
    } else {
        Format::Text
    }
}

/// The highest `q` that a header's list gives to `choice`, or 0 if it is not named.
fn preference(list: &str, choice: &str) -> f32 {
    let weights = list.split(',').filter_map(|item| {
        let mut parts = item.split(';').map(str::trim);
        parts.next().filter(|name| name.eq_ignore_ascii_case(choice))?;
        parts.find_map(|part| part.strip_prefix("q=")).map_or(Some(1.0), |q| q.parse().ok())
    });
    weights.fold(0.0, f32::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_metrics_is_sent_only_when_preferred() {
        let prometheus = "application/openmetrics-text;version=1.0.0,text/plain;q=0.5,*/*;q=0.1";
        assert_eq!(negotiate(prometheus), Format::OpenMetrics);
        for accept in [
            "",
            "*/*",
            "application/openmetrics-text;q=0",
            "application/openmetrics-text; q=0.2, text/plain",
        ] {
            assert_eq!(negotiate(accept), Format::Text, "{accept}");
        }
    }
}
