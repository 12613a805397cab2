//! One streamed download: hashed as it arrives, resumed where the server allows, and bounded.

use std::fs::File;
use std::io;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::blocking::{Client, Response};
use reqwest::{StatusCode, Url, header};
use shimforge_base::digest::{Hasher, Sha256};
use shimforge_base::{error, redact, ui};
use shimforge_model::config::Limits;

/// A server that sends less than this in `stall_seconds` has stalled, though bytes still trickle.
const STALL_BYTES: u64 = 1024;
/// Caps the reconnections, since a server could send a little and drop the connection for ever.
const MAX_CONNECTIONS: u32 = 200;
/// How far past the pinned size a wrong file is read, so that its own hash can be reported.
const OVERRUN: u64 = 16 << 20;

pub struct Wanted<'a> {
    pub name: &'a str,
    pub size: Option<u64>,
    pub sha256: Option<Sha256>,
}

pub struct Received {
    pub sha256: Sha256,
    pub size: u64,
    /// Whether the server had more than the pin allows.
    pub cut_off: bool,
}

impl Received {
    pub fn of_file(path: &Path) -> Result<Self> {
        Ok(Self { sha256: Sha256::of_file(path)?, size: path.metadata()?.len(), cut_off: false })
    }
}

/// The file being filled, and the hash of what it holds.
struct Partial<'a> {
    path: &'a Path,
    file: File,
    hasher: Hasher,
    size: u64,
    /// Whether the bytes came over more than one connection.
    pieced: bool,
}

enum Failure {
    /// A transient failure, which is worth a retry.
    Passing(Error),
    Final(Error),
}

/// Downloads into `path`, resuming after the bytes that it already holds.
pub fn fetch(url: &Url, path: &Path, wanted: &Wanted<'_>, limits: &Limits) -> Result<Received> {
    let stall = Duration::from_secs(limits.stall_seconds);
    // The blocking client applies its timeout to each read, not to the whole body.
    let client = Client::builder()
        .user_agent(concat!("shimforge/", env!("CARGO_PKG_VERSION")))
        // A `Referer` header would give the next server our URL's query, which may hold a token.
        .referer(false)
        .connect_timeout(stall)
        .timeout(stall)
        .build()?;
    let mut partial = Partial::open(path)?;
    match partial.size {
        0 => ui::status("Fetching", wanted.name),
        size => ui::status("Resuming", format_args!("{} after {}", wanted.name, ui::size(size))),
    }
    let progress = ui::Progress::bytes(wanted.name);
    let (mut failures, mut furthest, mut started_over) = (0, partial.size, false);
    for _ in 0..MAX_CONNECTIONS {
        let is_right =
            |partial: &Partial<'_>| Some(partial.hasher.clone().finish()) == wanted.sha256;
        let outcome = match partial.size > 0 && is_right(&partial) {
            true => Ok(false),
            false => request(&client, url, &mut partial)
                .and_then(|response| receive(response, &mut partial, wanted, limits, &progress)),
        };
        match outcome {
            // A resumed download has the wrong hash, so start over, once. The earlier piece may be
            // what is wrong, or the file may have changed in between.
            Ok(_)
                if partial.pieced
                    && !started_over
                    && wanted.sha256.is_some()
                    && !is_right(&partial) =>
            {
                started_over = true;
                furthest = 0;
                partial.clear()?;
            }
            Ok(cut_off) => {
                return Ok(Received {
                    sha256: partial.hasher.finish(),
                    size: partial.size,
                    cut_off,
                });
            }
            Err(Failure::Final(error)) => return Err(error),
            Err(Failure::Passing(error)) => {
                failures = if partial.size >= furthest + STALL_BYTES { 0 } else { failures + 1 };
                furthest = furthest.max(partial.size);
                if failures >= limits.attempts {
                    return Err(error.context(format!("gave up after {failures} attempts")));
                }
                ui::status(
                    "Retrying",
                    format_args!("{}: {}", wanted.name, error::one_line(&error)),
                );
                std::thread::sleep(Duration::from_millis(50 << (2 * failures).min(8)));
            }
        }
    }
    Err(anyhow!("the connection dropped {MAX_CONNECTIONS} times; run the command again to go on"))
}

/// Asks for the rest of the file. Afterwards the response's body continues `partial`.
fn request(client: &Client, url: &Url, partial: &mut Partial<'_>) -> Result<Response, Failure> {
    let mut request = client.get(url.clone()).header(header::ACCEPT_ENCODING, "identity");
    if partial.size > 0 {
        request = request.header(header::RANGE, format!("bytes={}-", partial.size));
    }
    let response = request.send().map_err(|error| {
        let is_unreached = error.is_connect();
        let error = Error::new(error.without_url());
        if is_untrusted(&error) {
            // SChannel, which checks certificates on Windows, ignores `SSL_CERT_FILE`.
            let store = match cfg!(windows) {
                true => "Windows' trusted root certificates",
                false => "the system's, or to SSL_CERT_FILE",
            };
            let advice = format_args!("add your proxy's certificate to {store}");
            let error = error.context("the server is not trusted");
            return Failure::Final(error::advised(error, advice));
        }
        Failure::Passing(if is_unreached { blame_proxy(error, url) } else { error })
    })?;
    let status = response.status();
    let answered = anyhow!("the server answered {status}");
    match status {
        StatusCode::PARTIAL_CONTENT if range_start(&response) == Some(partial.size) => {
            partial.pieced |= partial.size > 0;
            Ok(response)
        }
        StatusCode::OK => partial.clear().map(|()| response).map_err(Failure::Final),
        StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
            partial.clear().map_err(Failure::Final)?;
            Err(Failure::Passing(answered.context("it cannot be resumed")))
        }
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
            Err(Failure::Passing(answered))
        }
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            Err(Failure::Final(blame_proxy(answered, url)))
        }
        _ if status.is_server_error() => Err(Failure::Passing(answered)),
        _ => Err(Failure::Final(answered)),
    }
}

/// Whether the server's certificate was refused. The type of the cause says so, whatever language
/// its text is in.
fn is_untrusted(error: &Error) -> bool {
    error.chain().any(|mut cause| {
        // An `io::Error` hides the error that it wraps from the chain.
        while let Some(inner) = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            cause = inner;
        }
        is_certificate_error(cause)
    })
}

#[cfg(not(windows))]
fn is_certificate_error(cause: &(dyn std::error::Error + 'static)) -> bool {
    matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
}

/// SChannel gives an `HRESULT`: one of the facility for certificates, `SEC_E_UNTRUSTED_ROOT`,
/// `SEC_E_CERT_UNKNOWN` or `SEC_E_CERT_EXPIRED`. native-tls shows it only in its text.
#[cfg(windows)]
fn is_certificate_error(cause: &(dyn std::error::Error + 'static)) -> bool {
    let code = |tls: &native_tls::Error| {
        tls.to_string().rsplit_once("(os error ")?.1.trim_end_matches(')').parse::<i32>().ok()
    };
    let code = cause.downcast_ref().and_then(code).map(i32::cast_unsigned);
    matches!(code, Some(0x800B_0000..=0x800B_FFFF | 0x8009_0325 | 0x8009_0327 | 0x8009_0328))
}

/// Names the proxy that `url` goes through, if there is one. reqwest picks it by the same rules.
fn blame_proxy(error: Error, url: &Url) -> Error {
    let proxy = url.as_str().parse().ok().and_then(|uri| Matcher::from_system().intercept(&uri));
    let Some(proxy) = proxy else { return error };
    let settings = if cfg!(windows) { ", or Windows' proxy settings" } else { "" };
    let proxy = redact::url(&proxy.uri().to_string());
    error::advised(
        error.context(format!("the connection through the proxy {proxy} failed")),
        format_args!(
            "check that the proxy is running, and what names it: HTTPS_PROXY, HTTP_PROXY, \
             ALL_PROXY{settings}"
        ),
    )
}

/// From `Content-Range: bytes 100-199/200`.
fn range_start(response: &Response) -> Option<u64> {
    let range = response.headers().get(header::CONTENT_RANGE)?.to_str().ok()?;
    range.strip_prefix("bytes ")?.split('-').next()?.trim().parse().ok()
}

/// Appends the response's body to `partial`. Returns true if it stopped early, because the file is
/// far larger than its pin says.
fn receive(
    mut response: Response,
    partial: &mut Partial<'_>,
    wanted: &Wanted<'_>,
    limits: &Limits,
    progress: &ui::Progress,
) -> Result<bool, Failure> {
    let promised = response.content_length().map(|rest| rest.saturating_add(partial.size));
    let too_large = |partial: &mut Partial<'_>| {
        let _ = partial.clear();
        let limit = limits.download_bytes;
        Failure::Final(anyhow!("it is larger than {limit} bytes, the limit for a pin with no size"))
    };
    if wanted.size.is_none() && promised.is_some_and(|size| size > limits.download_bytes) {
        return Err(too_large(partial));
    }
    let stall = Duration::from_secs(limits.stall_seconds);
    let (mut buffer, mut mark) = (vec![0; 256 << 10], (Instant::now(), partial.size));
    loop {
        let count =
            response.read(&mut buffer).map_err(|error| match mark.0.elapsed() >= stall {
                true => Failure::Passing(anyhow!("the server stalled")),
                false => Failure::Passing(Error::new(error).context("the connection dropped")),
            })?;
        if count == 0 {
            // With no length promised, a dropped connection looks like the end.
            return match promised.is_none()
                && wanted.size.is_some_and(|size| partial.size < size)
                && partial.size >= 64 << 10
            {
                true => Err(Failure::Passing(anyhow!("the connection closed early"))),
                false => Ok(false),
            };
        }
        partial.append(&buffer[..count]).map_err(Failure::Final)?;
        progress.set(partial.size, wanted.size.or(promised));
        match wanted.size {
            Some(size) if partial.size > size.saturating_add(OVERRUN) => return Ok(true),
            None if partial.size > limits.download_bytes => return Err(too_large(partial)),
            _ if partial.size - mark.1 >= STALL_BYTES => mark = (Instant::now(), partial.size),
            _ if mark.0.elapsed() > stall => {
                return Err(Failure::Passing(anyhow!("the server stalled")));
            }
            _ => {}
        }
    }
}

impl<'a> Partial<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let open = || {
            let mut file =
                File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            let mut hasher = Hasher::default();
            let size = hasher.update_from(&mut file)?;
            anyhow::Ok(Self { path, file, hasher, size, pieced: false })
        };
        open().with_context(|| format!("cannot write {}", path.display()))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file
            .write_all(bytes)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        (self.hasher, self.size, self.pieced) = (Hasher::default(), 0, false);
        let cleared = self.file.set_len(0).and_then(|()| self.file.rewind());
        cleared.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
