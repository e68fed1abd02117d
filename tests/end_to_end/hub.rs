//! A stand-in for the hub on a local port, which serves one folder as a gated model.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

pub const MODEL: &str = "someone/gated";
pub const TOKEN: &str = "hf_test";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Gives the address for `HF_ENDPOINT`.
pub fn serve(folder: &str) -> String {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), PathBuf::from(folder));
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream, &folder))));
    address
}

fn answer(mut stream: &TcpStream, folder: &Path) -> io::Result<()> {
    let request =
        Vec::from_iter(BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let words = Vec::from_iter(request.iter().take(1).flat_map(|line| line.split(' ')));
    let file = words.get(1).and_then(|path| path.strip_prefix(&format!("/{MODEL}/resolve/"))?.split_once('/'));
    let file = file.map_or("", |(_, file)| file);
    let (status, body) = match fs::read(folder.join(file)) {
        _ if !request.iter().any(|line| line.ends_with(&format!("Bearer {TOKEN}"))) => {
            ("401 Unauthorized\r\nX-Error-Code: GatedRepo", Vec::new())
        }
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found\r\nX-Error-Code: EntryNotFound", Vec::new()),
    };
    let (tag, size) = (file.replace('/', "-"), body.len());
    write!(
        stream,
        "HTTP/1.1 {status}\r\nETag: \"{tag}\"\r\nX-Repo-Commit: {COMMIT}\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n"
    )?;
    stream.write_all(if words.first() == Some(&"GET") { &body } else { &[] })
}
