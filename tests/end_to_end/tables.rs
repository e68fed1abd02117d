//! `batch` and `classify` with tables and folders, and reruns. The model has random weights, and a token for each ASCII character.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Folder, Run, command, turnstile};

/// The answer is a quote, so it differs with the text.
const QUOTE: &str = r#"{"type": "object", "required": ["part"], "additionalProperties": false,
    "properties": {"part": {"type": ["string", "null"], "x-quote-of": "text", "maxLength": 6}}}"#;
const CLEAN: &str = "id,text,n\n1,\"Two bolts, please\",-3\n2,\"Line one\nline \"\"two\"\"\",4.50\n3,Nuts; washers,\n";

struct Job {
    model: Folder,
    files: Folder,
}

impl Job {
    fn new() -> Self {
        Self { model: Folder::random_model(), files: Folder::new() }
    }

    fn command(&self, args: &[&str]) -> std::process::Command {
        let schema = if args.contains(&"--schema") { &[][..] } else { &["--schema", QUOTE] };
        let model = ["--model", self.model.path(), "--hide-schema", "--max-thinking-tokens", "0"];
        let mut command = command(&[&["batch"], args, schema, &model].concat());
        command.current_dir(self.files.path());
        command
    }

    fn run(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args), "")
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(format!("{}/{name}", self.files.path())).unwrap_or_default()
    }

    /// The table that a fresh run makes of an input.
    fn table_of(&self, name: &str, content: impl AsRef<[u8]>, more: &[&str]) -> String {
        self.files.write(name, content);
        self.run(&[&[name, "--out", "fresh.csv"], more].concat()).exits(0);
        self.files.remove("fresh.csv.jsonl");
        self.read("fresh.csv")
    }

    fn records(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_table_gives_the_same_however_it_was_saved() {
    let job = Job::new();
    let clean = job.table_of("clean.csv", CLEAN, &[]);
    assert!(clean.starts_with("id,text,n,part,_status,_doubts,_error\n1,\"Two bolts, please\",-3,"), "{clean}");
    let semicolons = "id;text;n\n1;Two bolts, please;-3\n2;\"Line one\nline \"\"two\"\"\";4.50\n3;\"Nuts; washers\";\n";
    let tabs = "id\ttext\tn\n1\tTwo bolts, please\t-3\n2\t\"Line one\nline \"\"two\"\"\"\t4.50\n3\tNuts; washers\t\n";
    let variants: [(&str, Vec<u8>); 18] = [
        ("a.csv", format!("\u{FEFF}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("a.csv", CLEAN.replace('\n', "\r").into()),
        ("a.CSV", CLEAN.trim_end().into()),
        ("a.csv", semicolons.into()),
        ("a.csv", format!("sep=;\r\n{semicolons}").into()),
        ("a.tsv", tabs.into()),
        ("a.txt", utf16(tabs)),
        ("a.csv", format!("\n{}\n,,\n \n", CLEAN.replace("-3\n", "-3\n\n,,\n")).into()),
        ("a.csv", format!("Exported by:,Ann,\nDate:,2027-01-05,today\n\n{CLEAN}").into()),
        ("a.csv", format!("Orders,March 2027,\n{CLEAN}").into()),
        ("a.csv", format!(",Orders,\n{CLEAN}").into()),
        ("a.csv", CLEAN.replace("3\n", "3,\n").replace("0\n", "0,\n").replace("s,\n", "s,,\n").into()),
        ("a.csv", format!("Orders,,\n,,\n{CLEAN}").into()),
        ("a.csv", format!("Orders of March\nExported today\n\n{CLEAN}").into()),
        ("a.csv", format!("Orders, March 2027\n{semicolons}").into()),
        ("a.csv", format!("Orders, March, 2027\n{CLEAN}").into()),
        ("a.csv", CLEAN.replace("id,text,n", "\"id\", text ,n").into()),
        (
            "a.csv",
            CLEAN
                .replace(",n\n", ",n,\n")
                .replace("3\n", "3,\n")
                .replace("0\n", "0,\n")
                .replace("s,\n", "s,,\n")
                .into(),
        ),
    ];
    for (name, content) in variants {
        assert_eq!(job.table_of(name, &content, &[]), clean, "{}", String::from_utf8_lossy(&content));
    }
    let of_one_column = job.table_of("a.csv", "text\nSend three bolts please\nA nut\n", &[]);
    assert_eq!(job.table_of("a.csv", "Orders\n\ntext\nSend three bolts please\nA nut\n", &[]), of_one_column);
    assert_eq!(job.table_of("a.csv", "Send three bolts please\nA nut\n", &["--header-line", "0"]), of_one_column);
    assert_eq!(job.table_of("a.csv", format!("id,of,mine\n{CLEAN}"), &["--header-line", "2"]), clean);
    assert!(job.table_of("a.csv", "name,text\nAnn,a bolt,\nBob,a nut,\n", &[]).starts_with("name,text,part"));
}

#[test]
fn an_input_that_cannot_be_read_for_certain_gets_one_message_and_nothing_is_written() {
    let job = Job::new();
    job.model.remove("model.safetensors");
    let cases: [(&str, &[u8], &[&str], &str); 17] = [
        ("a.csv", b"id,text\n1,a, b\n2,c\n", &[], "line 2 has 3 cells"),
        ("a.csv", b"text\nhello, world\nbye, now\n", &[], "line 2 has 2 cells"),
        ("a.csv", b"id,text\n1,one\nmore\n", &[], "line 3 has 1 cell"),
        ("a.csv", b"id,text\n1,\"open\n2,b\n", &[], "line 2: a quote is never closed"),
        ("a.csv", b"id,text\n1,\"open\n2,\"b\"\n", &[], "line 2: a cell goes on"),
        ("a.csv", b"text,text\na,b\n", &[], "twice"),
        ("a.csv", b"1,one\n2,two\n", &[], "--header-line 0"),
        ("a.csv", b"Send three bolts please\nA nut\n", &[], "reads like a row"),
        ("a.csv", b"id,text\nA1,bolts\nA2,send 1,200 nuts\nA3,send 3,500 pins\n", &[], "line 3 has 3 cells"),
        ("a.json", b"{\n \"text\": \"a bolt\"\n}", &[], "one JSON object"),
        ("a.csv", b"text;a,b\nx;1,5\n", &[], "--delimiter"),
        ("a.csv", b"id,text\n1,caf\xE9\n", &[], "line 2 is not valid UTF-8"),
        ("a.xlsx", b"PK\x03\x04\0\0", &[], "workbook"),
        ("a.csv", b"id,body\n1,x\n", &[], "\"text\", and there are only \"id\", \"body\""),
        ("a.csv", b"id,text\n1,x\n", &["--template", "{{ subject }}"], "column \"subject\""),
        ("a.csv", b"a,b\nsome words,more words\n", &["--schema", "true"], "which column"),
        ("a.csv", b"id,text\n1,x\n", &["--explode", "part"], "no array"),
    ];
    for (name, content, more, words) in cases {
        job.files.write(name, content);
        let mut run = job.run(&[&[name, "--out", "out.csv"], more].concat());
        run.stderr = String::from_iter(run.stderr.lines().filter(|line| !line.contains("the texts are in")));
        run.cannot_run(words);
        assert_eq!(job.read("out.csv") + &job.read("out.csv.jsonl"), "");
    }
}

#[test]
fn a_folder_has_a_row_for_each_file_and_may_hold_its_results() {
    let job = Job::new();
    fs::create_dir(format!("{}/b", job.files.path())).unwrap();
    for (name, text) in [("a.txt", "\u{FEFF}one\r\ntwo"), ("b/c.eml", "three"), ("d", ""), (".hidden", "\0")] {
        job.files.write(name, text);
    }
    for out in ["out.csv", "a", "out.csv"] {
        assert!(job.run(&[".", "--out", out]).exits(0).stderr.contains("3 rows: 3 valid"));
    }
    let table = job.read("out.csv");
    assert!(table.starts_with("name,text,part,_status,_doubts,_error\na.txt,\"one\ntwo\","), "{table}");
    assert!(table.contains("\nb/c.eml,three,") && table.ends_with("\nd,,,ok,,\n"), "{table}");
    job.files.write("scan.pdf", "%PDF-1.7");
    job.run(&[".", "--out", "out.csv"]).cannot_run("scan.pdf is a PDF");
}

#[test]
fn json_lines_with_columns_of_their_own_go_through_a_template_with_examples() {
    let job = Job::new();
    job.files.write(
        "rows.jsonl",
        "{\"id\": 12345678901234567890123, \"text\": \"some nuts\", \"system\": \"metric\"}\n{\"text\": \"a bolt\"}",
    );
    job.files.write("examples.csv", "text,system,answer\nten screws,imperial,\"{\"\"part\"\": \"\"screws\"\"}\"");
    let args = ["rows.jsonl", "--template", "{{ system }}: {{ text }}", "--examples", "examples.csv"];
    let shown = job.run(&[&args[..], &["--dry-run"]].concat()).exits(0).stdout;
    assert!(
        ["imperial: ten screws", "{\"part\": \"screws\"}", "metric: some nuts", "2 rows: 2 prompts"]
            .iter()
            .all(|it| shown.contains(it)),
        "{shown}"
    );
    job.run(&[&args[..], &["--out", "out.tsv", "--batch-size", "1"]].concat()).exits(0);
    assert!(job.read("out.tsv").contains("\n12345678901234567890123\tsome nuts\tmetric\t"));
    assert!(job.records("out.tsv.jsonl")[1]["usage"]["cached_tokens"].as_u64() > Some(30));
    job.files.write("examples.csv", "text,system,answer\nten screws,imperial,\"{\"\"part\"\": \"\"nails\"\"}\"");
    job.run(&[&args[..], &["--dry-run"]].concat())
        .cannot_run("examples.csv: line 2: the example's answer does not fit");
}

#[test]
fn a_text_never_becomes_a_formula_and_an_item_can_have_its_own_row() {
    let job = Job::new();
    let item = |name: &str, n: f64| json!({"const": {"name": name, "n": n}});
    let items =
        json!({"type": "array", "prefixItems": [item("=1+1", -2.5), item(" @x", 3.0)], "minItems": 2, "maxItems": 2});
    let schema =
        json!({"type": "object", "required": ["items"], "properties": {"items": items}, "additionalProperties": false})
            .to_string();
    let table =
        job.table_of("a.csv", "text,=x\n-1+1 is,-7\n", &["--schema", &schema, "--explode", "items", "--no-mend"]);
    let starts = ["text,'=x,items.name,items.n,_status", "'-1+1 is,-7,'=1+1,-2.5,", "'-1+1 is,-7,' @x,3"];
    assert!(
        table.lines().count() == 3 && table.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{table}"
    );
}

#[test]
fn no_input_and_nothing_of_the_users_is_overwritten() {
    let job = Job::new();
    job.files.write("in.csv", CLEAN);
    job.files.write("notes.csv", "mine");
    for (out, words) in [("./in.csv", "is an input"), ("notes.csv", "is there already"), ("out.xlsx", "as .csv")] {
        assert!(job.run(&["in.csv", "--out", out]).exits(2).stderr.contains(words));
    }
    assert_eq!((&*job.read("in.csv"), &*job.read("notes.csv")), (CLEAN, "mine"));

    job.run(&["in.csv", "--out", "out.csv", "--limit", "1"]).exits(0);
    let edited = job.read("out.csv") + "my correction";
    assert_eq!(edited.lines().count(), 3);
    job.files.write("out.csv", &edited);
    job.run(&["in.csv", "--out", "out.csv"]).exits(0);
    assert_eq!((job.read("out.csv.edited-1.csv"), job.read("out.csv")), (edited, job.table_of("in.csv", CLEAN, &[])));

    job.files.write("older.csv", job.read("out.csv.jsonl"));
    assert!(job.run(&["in.csv", "--out", "older.csv"]).exits(0).stderr.contains("3 of the 3 rows already"));
    assert_eq!(job.read("older.csv"), job.read("out.csv.jsonl"));
}

#[test]
fn after_a_kill_an_edit_and_an_insertion_only_the_missing_and_changed_rows_run() {
    let (job, args) = (Job::new(), ["in.csv", "--out", "out.csv"]);
    // Each text is there three times, and no row has an id.
    let mut rows = Vec::from_iter((0..300).map(|row| format!("Part {} of the order,first\n", row % 100)));
    let input = |rows: &[String]| format!("text,note\n{}", rows.concat());
    job.files.write("in.csv", input(&rows));
    let mut child = job.command(&[&args[..], &["--batch-size", "1"]].concat()).spawn().unwrap();
    while job.read("out.csv.jsonl").lines().count() < 20 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let before =
        Vec::from_iter(job.read("out.csv.jsonl").lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
    assert!((19..300).contains(&before.len()));

    let original = rows.clone();
    rows[3] = "Something else entirely,first\n".to_owned();
    rows[5] = rows[5].replace("first", "a column that no prompt uses");
    rows.insert(1, "A new row,first\n".to_owned());
    rows.retain(|row| !row.starts_with("Part 3 "));
    job.files.write("in.csv", input(&rows));
    job.run(&args).exits(0);
    assert_eq!(job.read("out.csv"), job.table_of("copy.csv", input(&rows), &[]));
    let after = job.records("out.csv.jsonl");
    let is_kept =
        |old: &&Value| after.iter().any(|new| new["timing_ms"] == old["timing_ms"] && new["input"] == old["input"]);
    let dropped = Vec::from_iter(before.iter().filter(|old| !is_kept(old)).cloned());
    assert!(dropped.iter().all(|old| old["input"]["text"] == "Part 3 of the order") && after.len() == rows.len());
    assert_eq!(job.records("out.csv.jsonl.superseded"), dropped);
    for record in &after {
        assert!(
            rows[record["row"].as_u64().unwrap() as usize - 1].starts_with(record["input"]["text"].as_str().unwrap())
        );
    }

    job.files.write("in.csv", input(&original[..10]));
    assert!(job.run(&args).exits(0).stderr.contains("10 of the 10 rows already"));
    job.files.write("out.csv.jsonl", "");
    job.files.remove("out.csv");
    job.files.write("in.csv", input(&original[20..30]));
    assert!(job.run(&args).exits(0).stderr.contains("10 of the 10 rows already"));
}

#[test]
fn only_failed_rows_are_retried_and_they_may_have_other_options() {
    let job = Job::new();
    job.files.write("in.jsonl", "{\"prompt\": \"a\", \"max_tokens\": 50}\n\"b\"\n");
    let args = [
        "in.jsonl",
        "--out",
        "out.csv",
        "--schema",
        r#"{"enum": ["a longer answer", "x"]}"#,
        "--mode",
        "door",
        "--max-tokens",
    ];
    let run = |more: &[&str]| job.run(&[&args[..], more].concat());
    let first = run(&["3"]);
    assert!(first.code != 0 && job.read("out.csv").contains(",failed,"), "{first:?}");
    run(&["4"]).cannot_run("another schema, model or settings");
    assert!(!run(&["4", "--retry-failed"]).stderr.contains("already"));
    assert!(job.records("out.csv.jsonl").iter().all(|record| record["batch"]["retried_with"].is_string()));
    assert!(
        run(&["3"]).stderr.contains("2 of the 2 rows already") && job.records("out.csv.jsonl.superseded").len() == 2
    );

    let args = [
        "in.jsonl",
        "--out",
        "c.jsonl",
        "--schema",
        r#"{"type": "string", "maxLength": 9}"#,
        "--retry-failed",
        "--max-tokens",
    ];
    job.run(&[&args[..], &["3"]].concat()).exits(3);
    assert!(job.run(&[&args[..], &["60"]].concat()).exits(0).stderr.contains("1 of the 2 rows already"));

    job.files.write("in.jsonl", "\"a\"\n{\"prompt\": 5}\n");
    job.run(&["in.jsonl", "--out", "b.jsonl", "--schema", "{\"const\": 1}"]).exits(1);
    let again = job.run(&["in.jsonl", "--out", "b.jsonl", "--schema", "{\"const\": 1}", "--retry-failed"]).exits(1);
    assert!(again.stderr.contains("1 of the 2 rows already") && job.records("b.jsonl").len() == 2, "{again:?}");
}

#[test]
fn a_text_longer_than_the_context_is_split_and_its_span_is_in_the_whole() {
    let (job, text) = (Job::new(), String::from_iter((0..200).map(|line| format!("Line {line} of a long list.\n"))));
    job.files.write("long.txt", &text);
    let schema = QUOTE.replace(r#"["string", "null"]"#, r#""string""#);
    assert!(job.run(&["long.txt", "--out", "out.jsonl", "--schema", &schema]).exits(0).stderr.contains("disagree"));
    let record = &job.records("out.jsonl")[0];
    let [start, end] = ["start", "end"].map(|end| record["spans"]["/part"][end].as_u64().unwrap() as usize);
    assert!(record["value"]["part"] == text[start..end] && record["chunks"].as_array().unwrap().len() > 10, "{record}");
}

#[test]
fn classify_reads_and_writes_tables_too() {
    let job = Job::new();
    let (rows, out) = (job.files.write("in.csv", "id;body\n1;one two\n2;\n"), format!("{}/out.csv", job.files.path()));
    let examples = job.files.write("examples.csv", "body,answer\nthree,y");
    let args =
        ["classify", &rows, "--out", &out, "--labels", "y,x", "--model", job.model.path(), "--examples", &examples];
    turnstile(&args).exits(1);
    let table = job.read("out.csv");
    assert!(
        table.starts_with("id,body,label,probabilities.y,probabilities.x,_status,_doubts,_error\n1,one two,"),
        "{table}"
    );
    assert!(table.ends_with("\n2,,,,,failed,,its text is empty\n"), "{table}");
    job.files.write("in.csv", "id;body\n0;new text\n1;one two\n");
    assert!(turnstile(&args).exits(0).stderr.contains("1 of the 2 rows already"));
    assert!(turnstile(&[&args[..], &["--dry-run"]].concat()).exits(0).stdout.contains("Text: three\nLabel: \"y\""));
}
