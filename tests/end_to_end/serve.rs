//! `serve` at its simplest. The tests with real clients are in `tests/server`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;

use serde_json::{Value, json};

use crate::harness::{Folder, command, turnstile};

struct Server(Child, String);

impl Server {
    fn of(model: &str) -> Self {
        let mut child = command(&["serve", "--model", model, "--port", "0"]).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        let address = lines.find_map(|line| Some(line.unwrap().split_once("http://")?.1.to_owned()));
        Self(child, address.unwrap_or_default())
    }

    /// Each JSON record of the reply. HTTP/1.0 keeps a stream from being cut into chunks.
    fn post(&self, path: &str, body: &Value) -> Vec<Value> {
        let (mut socket, body, mut reply) = (TcpStream::connect(&self.1).unwrap(), body.to_string(), String::new());
        write!(socket, "POST {path} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        socket.read_to_string(&mut reply).unwrap();
        reply.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn joined(records: &[Value], pointer: &str) -> String {
    records.iter().filter_map(|record| record.pointer(pointer)?.as_str()).collect()
}

#[test]
fn reasoning_is_kept_apart_from_the_document_on_every_route() {
    let model = Folder::random_model();
    let (server, schema) = (Server::of(model.path()), json!({"enum": ["yes", "no"]}));
    let (messages, format) =
        (json!([{"role": "user", "content": "?"}]), json!({"type": "json_schema", "schema": schema}));
    for (path, mut body, whole, pieces) in [
        (
            "/v1/chat/completions",
            json!({"messages": messages, "response_format": format, "max_tokens": 9}),
            ["/choices/0/message/reasoning_content", "/choices/0/message/content"],
            &["/choices/0/delta/reasoning_content", "/choices/0/delta/content"][..],
        ),
        (
            "/v1/responses",
            json!({"input": "?", "text": {"format": format}, "max_output_tokens": 9}),
            ["/output/0/content/0/text", "/output/1/content/0/text"],
            &["/delta"],
        ),
        (
            "/api/chat",
            json!({"messages": messages, "format": schema, "think": true, "options": {"num_predict": 9}}),
            ["/message/thinking", "/message/content"],
            &["/message/thinking", "/message/content"],
        ),
    ] {
        (body["max_thinking_tokens"], body["stream"]) = (12.into(), false.into());
        let reply = server.post(path, &body);
        let [reasoning, text] = whole.map(|pointer| joined(&reply, pointer));
        assert!(!reasoning.is_empty() && ["\"yes\"", "\"no\""].contains(&&*text), "{reply:?}");

        body["stream"] = true.into();
        let records = server.post(path, &body);
        assert_eq!(String::from_iter(pieces.iter().map(|pointer| joined(&records, pointer))), reasoning + &text);
    }
}

#[test]
fn a_port_that_is_taken_is_named_before_any_model_is_looked_for() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    turnstile(&["serve", "--model", "nothing", "--port", &port]).cannot_run(&format!("port {port}"));
}
