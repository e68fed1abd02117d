//! A stand-in for the hub on a local port. It serves folders as the commits of one gated model, and fails when it is told to.
//!
//! As the real hub does, it sends weights from another address, and small files after a redirect to itself.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::harness::{Folder, command};

pub const MODEL: &str = "someone/gated";
pub const TOKEN: &str = "hf_test";

/// What becomes of one request for the bytes of the weights.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Unavailable,
    /// A page with the status 200.
    ErrorPage,
    /// The right number of wrong bytes.
    Corrupt,
    /// The connection closes after 90% of them.
    Cut,
    /// Nothing more comes after 90%.
    Stall,
    /// The last 10% come late.
    Slow,
    IgnoresRange,
}

#[derive(Default)]
pub struct State {
    /// The last is the head of `main`.
    pub commits: Vec<PathBuf>,
    pub faults: VecDeque<Fault>,
    /// Where each request for the weights wanted to start.
    pub starts: Vec<usize>,
    /// Whether every request gets a 503.
    pub is_down: bool,
    /// A proxy in front of the hub answers 404 for this file.
    pub hides: Option<&'static str>,
}

pub struct Hub {
    port: u16,
    pub state: Arc<Mutex<State>>,
    /// The user's `HF_HOME`.
    pub home: Folder,
}

pub fn commit(index: usize) -> String {
    format!("{:040x}", index + 1)
}

impl Hub {
    pub fn serve(folder: &Folder) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { commits: vec![folder.path().into()], ..State::default() }));
        let hub = Self { port: listener.local_addr().unwrap().port(), state: state.clone(), home: Folder::new() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || answer(&stream, &state));
            }
        });
        hub
    }

    /// A command of a user who has the token.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = command(args);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("HF_")));
        command.env("HF_HOME", self.home.path()).env("HF_ENDPOINT", format!("http://127.0.0.1:{}", self.port));
        command.env("NO_PROXY", "127.0.0.1,localhost").env("HF_TOKEN", TOKEN);
        command
    }
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request =
        Vec::from_iter(BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let [method, path, ..] = Vec::from_iter(request[0].split(' '))[..] else { return Ok(()) };
    let header = |name: &str| request.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.to_owned()));
    let port = stream.local_addr()?.port();
    let mut reply = |head: &str, length: usize, body: &[u8]| {
        write!(stream, "HTTP/1.1 {head}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")?;
        stream.write_all(if method == "GET" { body } else { &[] })
    };
    if path.starts_with(&format!("/api/models/{MODEL}/revision/")) {
        let files = fs::read_dir(state.lock().unwrap().commits.last().unwrap())?.flatten();
        let files = Vec::from_iter(files.map(|file| serde_json::json!({"rfilename": file.file_name().to_str()})));
        let body = serde_json::json!({"siblings": files}).to_string();
        return reply("200 OK", body.len(), body.as_bytes());
    }
    let parts = Vec::from_iter(path.splitn(6, '/'));
    let (route, revision, file) = (parts[3], parts[4], parts[5]);

    let mut state = state.lock().unwrap();
    let has_token = header("authorization: bearer ").is_some_and(|token| token == TOKEN);
    let index = (0..state.commits.len()).rfind(|&index| revision == "main" || revision == commit(index));
    let (index, body) = match index.map(|index| (index, fs::read(state.commits[index].join(file)))) {
        _ if state.is_down => return reply("503 Service Unavailable", 0, b""),
        _ if state.hides.is_some_and(|hidden| hidden == file) => return reply("404 Not Found", 0, b""),
        // The store of large files must never see the token.
        _ if has_token == (route == "store") => return reply("401 Unauthorized\r\nX-Error-Code: GatedRepo", 0, b""),
        None => return reply("404 Not Found\r\nX-Error-Code: RevisionNotFound", 0, b""),
        Some((_, Err(_))) => return reply("404 Not Found\r\nX-Error-Code: EntryNotFound", 0, b""),
        Some((index, Ok(body))) => (index, body),
    };
    let (commit, size) = (commit(index), body.len());
    if route == "resolve" && file.ends_with(".json") {
        return reply(&format!("307 Temporary Redirect\r\nLocation: /{MODEL}/small/{commit}/{file}"), 0, b"");
    } else if route == "small" {
        let tag = hex::encode(Sha1::new_with_prefix(format!("blob {size}\0")).chain_update(&body).finalize());
        return reply(&format!("200 OK\r\nETag: \"{tag}\"\r\nX-Repo-Commit: {commit}"), size, &body);
    } else if route == "resolve" {
        let (tag, store) = (hex::encode(Sha256::digest(&body)), format!("http://localhost:{port}/{MODEL}/store"));
        let about = format!("X-Linked-Etag: \"{tag}\"\r\nX-Linked-Size: {size}\r\nX-Repo-Commit: {commit}");
        return reply(&format!("302 Found\r\nLocation: {store}/{commit}/{file}\r\n{about}"), 0, b"");
    }

    let start = header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
    state.starts.push(start);
    let fault = state.faults.pop_front();
    drop(state);
    let range = format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{size}", size - 1);
    let (head, most) = (if start > 0 { &range } else { "200 OK" }, (size * 9 / 10).max(start));
    match fault {
        None => reply(head, size - start, &body[start..]),
        Some(Fault::Unavailable) => reply("503 Service Unavailable", 10, b"Try later."),
        Some(Fault::ErrorPage) => reply("200 OK", 10, b"Try later."),
        Some(Fault::Corrupt) => reply(head, size - start, &vec![1; size - start]),
        Some(Fault::IgnoresRange) => reply("200 OK", size, &body),
        Some(Fault::Cut) => reply(head, size - start, &body[start..most]),
        Some(fault @ (Fault::Stall | Fault::Slow)) => {
            reply(head, size - start, &body[start..most])?;
            thread::sleep(Duration::from_secs(if matches!(fault, Fault::Slow) { 3 } else { 600 }));
            stream.write_all(&body[most..])
        }
    }
}
