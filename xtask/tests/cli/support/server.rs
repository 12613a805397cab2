//! An HTTP server on the loopback interface, which can misbehave on request.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What the server does with one request.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// Closes the connection after this many bytes of the body.
    DropAfter(usize),
    /// Sends this many bytes, then nothing, until the client leaves.
    StallAfter(usize),
    /// Sends one byte every 100 ms.
    Trickle,
    /// Sends zeros, with no length, until the client leaves.
    Endless,
    /// Sends the whole file whatever was asked for.
    IgnoreRange,
    /// Sends a range that starts at 0 whatever was asked for.
    WrongRange,
    Status(u16),
    /// Sends 64 KiB at a time with this pause between.
    Slow(Duration),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub method: String,
    /// As sent: a path, or to a proxy a whole URL.
    pub target: String,
    pub range_from: Option<usize>,
    /// The `Authorization` header.
    pub login: Option<String>,
}

#[derive(Default)]
struct State {
    files: HashMap<String, Arc<Vec<u8>>>,
    faults: VecDeque<Fault>,
    always: Option<Fault>,
    requests: Vec<Request>,
}

/// Serves files by the last part of their path. `PUT` stores one, so it is a WebDAV store too.
pub(crate) struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::start_with(|_| Ok(()))
    }

    /// A SOCKS5 proxy that takes only host names, and answers for every host itself.
    pub(crate) fn start_behind_socks() -> Self {
        Self::start_with(|stream| {
            let read = |mut stream: &TcpStream, count: usize| {
                let mut bytes = vec![0; count];
                stream.read_exact(&mut bytes).map(|()| bytes)
            };
            read(stream, read(stream, 2)?[1].into())?;
            stream.write_all(&[5, 0])?;
            let [5, 1, 0, 3, name_length] = read(stream, 5)?[..] else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            read(stream, usize::from(name_length) + 2)?;
            stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        })
    }

    fn start_with(greet: fn(&mut TcpStream) -> io::Result<()>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = Arc::clone(&server.state);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                std::thread::spawn(move || {
                    drop(greet(&mut stream).and_then(|()| answer(stream, &state)))
                });
            }
        });
        server
    }

    /// Serves `bytes` under `name`, and returns its pin as an inline TOML table.
    pub(crate) fn serve(&self, name: &str, bytes: &[u8]) -> String {
        self.state.lock().unwrap().files.insert(name.to_owned(), Arc::new(bytes.to_vec()));
        super::fixtures::pin(&format!("{}/{name}", self.url), bytes)
    }

    /// The next requests meet these faults, one each.
    pub(crate) fn fail_next(&self, faults: &[Fault]) {
        self.state.lock().unwrap().faults.extend(faults);
    }

    pub(crate) fn fail_always(&self, fault: Option<Fault>) {
        self.state.lock().unwrap().always = fault;
    }

    /// The requests since the last call.
    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words =
        lines.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
    let (method, target) = (words.next().unwrap(), words.next().unwrap());
    let number = |start: &str| {
        let value =
            lines.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(start)?.to_owned()));
        value.and_then(|value| value.trim_end_matches('-').parse::<usize>().ok())
    };
    let range_from = number("range: bytes=");
    let mut body = vec![0; number("content-length: ").unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let name = target.rsplit('/').next().unwrap().to_owned();
    let (file, fault) = {
        let mut state = state.lock().unwrap();
        let login = lines.iter().find_map(|it| Some(it.strip_prefix("Authorization: ")?.into()));
        let (method, target) = (method.clone(), target.clone());
        state.requests.push(Request { method: method.clone(), target, range_from, login });
        if method == "PUT" {
            state.files.insert(name.clone(), Arc::new(body));
        }
        (state.files.get(&name).cloned(), state.faults.pop_front().or(state.always))
    };
    let mut head = |status: u16, headers: String| {
        write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n")
    };
    let empty = "Content-Length: 0\r\n".to_owned();
    let file = match (method.as_str(), fault, file) {
        (_, Some(Fault::Status(401)), _) => {
            return head(401, empty + "WWW-Authenticate: Basic\r\n");
        }
        (_, Some(Fault::Status(status)), _) => return head(status, empty),
        ("PUT" | "MKCOL", ..) => return head(201, empty),
        (_, Some(Fault::Endless), _) => {
            head(200, String::new())?;
            return io::copy(&mut io::repeat(0), &mut stream).map(drop);
        }
        ("GET", _, Some(file)) => file,
        _ => return head(404, empty),
    };
    let from = match fault {
        Some(Fault::IgnoreRange) => None,
        Some(Fault::WrongRange) => range_from.map(|_| 0),
        _ => range_from,
    };
    let (total, rest) = (file.len(), file.get(from.unwrap_or(0)..).unwrap_or_default());
    let length = format!("Content-Length: {}\r\n", rest.len());
    match from {
        Some(_) if rest.is_empty() => return head(416, empty),
        Some(from) => {
            head(206, format!("{length}Content-Range: bytes {from}-{}/{total}\r\n", total - 1))?
        }
        None => head(200, length)?,
    }
    let (piece, pause) = match fault {
        Some(Fault::DropAfter(count)) => return stream.write_all(&rest[..count.min(rest.len())]),
        Some(Fault::StallAfter(count)) => {
            stream.write_all(&rest[..count.min(rest.len())])?;
            return reader.read(&mut [0]).map(drop);
        }
        Some(Fault::Trickle) => (1, Duration::from_millis(100)),
        Some(Fault::Slow(pause)) => (64 << 10, pause),
        _ => return stream.write_all(rest),
    };
    rest.chunks(piece)
        .try_for_each(|piece| stream.write_all(piece).map(|()| std::thread::sleep(pause)))
}
