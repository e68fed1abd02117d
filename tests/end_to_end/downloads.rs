//! Downloads from a stand-in for the hub, which fails in the ways that networks do.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use serde_json::json;
use turnstile_testkit::{GgmlDType, write_gguf};

use crate::harness::{Folder, Run};
use crate::hub::Fault::{self, Corrupt, Cut, ErrorPage, IgnoresRange, Slow, Stall, Unavailable};
use crate::hub::{Hub, MODEL, commit};
use crate::models::ASK;

const WEIGHTS: &str = "model.safetensors";

fn fetch(hub: &Hub, name: &str) -> Run {
    Run::of(&mut hub.command(&["models", "fetch", name]), "")
}

fn ask_offline(hub: &Hub, name: &str) -> Run {
    Run::of(hub.command(&[&ASK[..], &["--model", name]].concat()).env("HF_HUB_OFFLINE", "1"), "")
}

fn cache(hub: &Hub) -> PathBuf {
    Path::new(hub.home.path()).join("hub/models--someone--gated")
}

fn cached(hub: &Hub, index: usize, file: &str) -> Option<Vec<u8>> {
    fs::read(cache(hub).join("snapshots").join(commit(index)).join(file)).ok()
}

fn weights(model: &Folder) -> Vec<u8> {
    fs::read(Path::new(model.path()).join(WEIGHTS)).unwrap()
}

fn failing(model: &Folder, faults: &[Fault]) -> Hub {
    let hub = Hub::serve(model);
    hub.state.lock().unwrap().faults.extend(faults);
    hub
}

#[test]
fn a_gated_model_is_fetched_with_the_users_token_in_shards_or_as_gguf_and_then_runs_offline() {
    let model = Folder::random_model();
    let folder = Path::new(model.path());
    fs::create_dir(folder.join("q8")).unwrap();
    write_gguf(folder, &folder.join("q8/model.gguf"), |_| GgmlDType::Q8_0, &[]).unwrap();
    fs::rename(folder.join(WEIGHTS), folder.join("part-1.safetensors")).unwrap();
    let index = json!({"weight_map": {"model.norm.weight": "part-1.safetensors"}});
    model.write("model.safetensors.index.json", index.to_string());

    let hub = Hub::serve(&model);
    for name in [MODEL, &format!("{MODEL}/q8/model.gguf")] {
        Run::of(hub.command(&["models", "fetch", name]).env("HF_TOKEN", "wrong"), "").cannot_run("set HF_TOKEN");
        fetch(&hub, name).exits(0);
        ask_offline(&hub, name).exits(0);
    }
}

#[test]
fn a_fault_that_passes_ends_with_the_right_file_and_a_cut_one_is_resumed() {
    let model = Folder::random_model();
    let most = weights(&model).len() * 9 / 10;
    for (faults, starts) in [
        (&[Unavailable, ErrorPage][..], &[0, 0, 0][..]),
        (&[Cut], &[0, most]),
        (&[Stall], &[0, most]),
        (&[Cut, IgnoresRange], &[0, most]),
        (&[Cut, Corrupt], &[0, most, 0]),
    ] {
        let hub = failing(&model, faults);
        Run::of(hub.command(&["models", "fetch", MODEL]).env("HF_HUB_DOWNLOAD_TIMEOUT", "2"), "").exits(0);
        assert!(cached(&hub, 0, WEIGHTS) == Some(weights(&model)), "{faults:?}");
        assert_eq!(hub.state.lock().unwrap().starts, starts, "{faults:?}");
        assert_eq!(fs::read_dir(cache(&hub).join("blobs")).unwrap().count(), 4);
    }
}

#[test]
fn a_fault_that_stays_is_an_error_and_leaves_no_wrong_file() {
    let model = &Folder::random_model();
    thread::scope(|scope| {
        for (fault, words) in [(Unavailable, "503"), (ErrorPage, "in place of"), (Corrupt, "hash"), (Cut, "broke off")]
        {
            scope.spawn(move || {
                let hub = failing(model, &[fault; 5]);
                fetch(&hub, MODEL).cannot_run(words);
                assert_eq!(cached(&hub, 0, WEIGHTS), None);
                fetch(&hub, MODEL).exits(0);
                assert!(cached(&hub, 0, WEIGHTS) == Some(weights(model)));
            });
        }
    });
}

#[test]
fn a_second_process_waits_for_the_first() {
    let model = Folder::random_model();
    let hub = failing(&model, &[Slow]);
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| fetch(&hub, MODEL).exits(0))));
    assert!(cached(&hub, 0, WEIGHTS) == Some(weights(&model)));
    assert_eq!(hub.state.lock().unwrap().starts, [0]);
}

#[test]
fn a_cached_model_stays_whole_when_the_branch_moves_and_a_revision_can_be_pinned() {
    let (old, new) = (Folder::random_model(), Folder::random_model());
    new.write("generation_config.json", "{}");
    new.write("config.json", fs::read_to_string(Path::new(old.path()).join("config.json")).unwrap() + " ");
    let hub = Hub::serve(&old);
    // Only the tokenizer is fetched before the branch moves.
    Run::of(&mut hub.command(&["sample", "--schema", "true", "--tokenizer", MODEL]), "").exits(0);
    hub.state.lock().unwrap().commits.push(new.path().into());
    fetch(&hub, MODEL).exits(0);
    assert!(cached(&hub, 0, WEIGHTS).is_some() && cached(&hub, 1, "config.json").is_none());

    let pinned = format!("{MODEL}@{}", commit(1));
    ask_offline(&hub, &pinned).cannot_run("HF_HUB_OFFLINE");
    fetch(&hub, &pinned).exits(0);
    assert!(cached(&hub, 1, "generation_config.json").is_some() && cached(&hub, 0, "generation_config.json").is_none());
    assert_eq!(fs::read_to_string(cache(&hub).join("refs/main")).unwrap(), commit(0));
    fetch(&hub, &format!("{MODEL}@v9")).cannot_run("no revision v9");
    fetch(&hub, &format!("{MODEL}@../x")).cannot_run("neither a model folder nor a hub id");

    hub.state.lock().unwrap().is_down = true;
    for name in [MODEL, &pinned] {
        Run::of(&mut hub.command(&[&ASK[..], &["--model", name]].concat()), "").exits(0);
    }
}

#[test]
fn fetching_again_replaces_a_wrong_file_in_the_cache() {
    let model = Folder::random_model();
    let hub = Hub::serve(&model);
    fetch(&hub, MODEL).exits(0);
    fs::write(cache(&hub).join("snapshots").join(commit(0)).join(WEIGHTS), "<html>Try later.</html>").unwrap();
    ask_offline(&hub, MODEL).cannot_run("download it again");
    fetch(&hub, MODEL).exits(0);
    ask_offline(&hub, MODEL).exits(0);
}

#[test]
fn a_404_that_is_not_the_hubs_own_is_not_remembered() {
    let model = Folder::random_model();
    let hub = Hub::serve(&model);
    hub.state.lock().unwrap().hides = Some(WEIGHTS);
    fetch(&hub, MODEL).cannot_run(WEIGHTS);
    hub.state.lock().unwrap().hides = None;
    fetch(&hub, MODEL).exits(0);
}

#[test]
fn a_gguf_file_is_found_by_its_quantisation_and_one_that_cannot_run_is_refused_before_its_download() {
    let model = Folder::random_model();
    let folder = Path::new(model.path());
    for (name, extra) in [
        ("m-Q8_0.gguf", None),
        ("m-Q4_0.gguf", Some(("general.architecture", json!("mamba")))),
        ("m-Q5_0.gguf", Some(("qwen3.attention.clamp_kqv", json!(8.0)))),
    ] {
        write_gguf(folder, &folder.join(name), |_| GgmlDType::Q8_0, extra.as_slice()).unwrap();
    }
    // A tensor's type follows its name, its number of dimensions, and their two sizes.
    let (mut bytes, name) = (fs::read(folder.join("m-Q8_0.gguf")).unwrap(), b"token_embd.weight");
    let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[at + name.len() + 4 + 16] = 17;
    model.write("m-IQ2_XS.gguf", bytes);

    let hub = Hub::serve(&model);
    for (wanted, words) in
        [("Q4_0", "mamba"), ("Q5_0", "clamp_kqv"), ("IQ2_XS", "type IQ2_XS"), ("Q6_K", "only IQ2_XS, Q4_0, Q5_0, Q8_0")]
    {
        fetch(&hub, &format!("{MODEL}:{wanted}")).cannot_run(words);
    }
    assert!(!cache(&hub).join("blobs").exists());
    fetch(&hub, &format!("{MODEL}:q8_0")).exits(0);
    ask_offline(&hub, &format!("{MODEL}:Q8_0@main")).exits(0);
}

#[test]
fn weights_that_cannot_fit_in_memory_are_warned_of_before_their_download() {
    let model = Folder::random_model();
    assert!(!fetch(&Hub::serve(&model), MODEL).exits(0).stderr.contains("memory"));
    let mut config: serde_json::Value =
        serde_json::from_slice(&fs::read(Path::new(model.path()).join("config.json")).unwrap()).unwrap();
    (config["hidden_size"], config["intermediate_size"]) = (json!(1 << 22), json!(1 << 22));
    model.write("config.json", config.to_string());
    let said = fetch(&failing(&model, &[Corrupt; 9]), MODEL).exits(2).stderr;
    assert!(said.starts_with("warning: the model's weights need about"), "{said}");
}
