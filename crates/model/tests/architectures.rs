//! Every architecture, on small models with random weights: against the transformers library, and against itself.

use std::path::Path;

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;
use turnstile_model::{Config, Decoder, Device, Dtype, Input, KvCache, ModelError, Placement, Query, Source};
use turnstile_testkit::{Architecture, GgmlDType, architectures, write_gguf, write_model};

/// A weight format, whether it runs on the stock ops as on a GPU, and how far that may move a logit of about 1.
const PATHS: [(Dtype, bool, f32); 6] = [
    (Dtype::F32, false, 1e-4),
    (Dtype::F32, true, 1e-4),
    (Dtype::F16, true, 0.03),
    (Dtype::Bf16, true, 0.2),
    (Dtype::Q8_0, false, 0.15),
    (Dtype::Q8_0, true, 0.2),
];

fn load(path: &Path, dtype: Dtype, stock_ops: bool) -> Result<Decoder, ModelError> {
    let source = Source::locate(path.to_str().unwrap(), None)?;
    Decoder::load(&source, &Config::load(&source)?, &Placement::new(Device::Cpu, dtype, stock_ops)?)
}

fn logits(decoder: &Decoder, tokens: &[u32], cache: &mut KvCache) -> Vec<Vec<f32>> {
    let hidden = decoder.forward(&mut [Input { tokens, cache }]).unwrap();
    decoder.logits(&hidden, &Vec::from_iter((0..tokens.len()).map(Query::all))).unwrap()
}

/// Over the length of the shorter. Equal infinities are no distance apart.
fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| if a == b { 0.0 } else { (a - b).abs() }).max_by(f32::total_cmp).unwrap()
}

/// The largest of several rows', or with `is_rough`, the median.
fn distance_from_reference(decoder: &Decoder, architecture: &Architecture, is_rough: bool) -> f32 {
    let mut cache = decoder.new_cache();
    cache.expect(architecture.tokens.len(), 0);
    let found = logits(decoder, &architecture.tokens, &mut cache);
    let mut all = Vec::from_iter(architecture.logits.iter().map(|(at, expected)| distance(&found[*at], expected)));
    all.sort_by(f32::total_cmp);
    all[if is_rough { all.len() / 2 } else { all.len() - 1 }]
}

/// The logits after `tokens`, read one at a time.
fn stepped(decoder: &Decoder, tokens: &[u32]) -> Vec<f32> {
    let mut cache = decoder.new_cache();
    cache.expect(tokens.len(), 0);
    tokens.iter().map(|&token| logits(decoder, &[token], &mut cache).remove(0)).fold(Vec::new(), |_, last| last)
}

#[test]
fn every_architecture_gives_the_logits_of_transformers_in_every_format() {
    let mut failures = Vec::new();
    for architecture in architectures().unwrap() {
        let folder = architecture.write().unwrap();
        for (dtype, stock_ops, tolerance) in PATHS {
            let decoder = load(folder.path(), dtype, stock_ops).unwrap();
            let tolerance = if dtype == Dtype::F32 { tolerance } else { tolerance * architecture.slack() };
            let distance =
                distance_from_reference(&decoder, &architecture, architecture.has_experts() && dtype != Dtype::F32);
            println!("{}: {decoder}: {distance:e}", architecture.name);
            failures.extend(
                (distance.is_nan() || distance >= tolerance).then(|| format!("{}: {decoder}", architecture.name)),
            );
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
}

#[test]
fn the_catalogue_holds_only_architectures_that_are_checked() {
    let checked = architectures().unwrap();
    for entry in turnstile_catalogue::catalogue() {
        // A model with vision has its text model inside.
        let text_model =
            if entry.architecture == "mistral3" { "ministral3".into() } else { format!("{}_text", entry.architecture) };
        let is_checked = |name: &str| checked.iter().any(|case| case.config["model_type"] == name);
        assert!(is_checked(&entry.architecture) || is_checked(&text_model), "{entry:?}");
    }
}

#[test]
fn chunks_batches_prefixes_rollbacks_and_masks_match_plain_stepping() {
    let mut rng = StdRng::seed_from_u64(1);
    for architecture in architectures().unwrap() {
        let folder = architecture.write().unwrap();
        // Our quantised kernels give the same bits. Elsewhere the order of additions depends on the shapes.
        let exact = [(Dtype::Q8_0, false, 0.0), (Dtype::Q4_0, false, 0.0)];
        let rounded = (!architecture.has_experts()).then_some((Dtype::Q8_0, true, PATHS[5].2 * architecture.slack()));
        for (dtype, stock_ops, tolerance) in exact.into_iter().chain([PATHS[0], PATHS[1]]).chain(rounded) {
            let decoder = load(folder.path(), dtype, stock_ops).unwrap();
            let mut sequences = [(); 3].map(|()| (Vec::<u32>::new(), decoder.new_cache()));
            let mut seen = Vec::new();
            for _ in 0..6 {
                let (from, to) = (rng.random_range(0..3), rng.random_range(0..3));
                let len = rng.random_range(sequences[from].0.len() / 2..=sequences[from].0.len());
                let checkpoint = sequences[from].1.checkpoint(len);
                if from == to {
                    sequences[to].0.truncate(len);
                    sequences[to].1.restore(checkpoint);
                } else {
                    sequences[to] = (sequences[from].0[..len].to_vec(), sequences[from].1.fork(checkpoint));
                }

                let (mut batch, mut rows, mut masks) = (Vec::new(), Vec::new(), Vec::new());
                for (tokens, cache) in &mut sequences {
                    let count = [1, 2, 9, 19][rng.random_range(0..4)];
                    tokens.extend((0..count).map(|_| rng.random_range(0..100)));
                    // A recurrent model's cache may have gone further back than its sequence.
                    cache.expect(tokens.len(), 0);
                    cache.pin([0, 0, tokens.len() - count / 2]);
                    let count = tokens.len() - cache.len();
                    rows.push(rows.last().map_or(count - 1, |last| last + count));
                    masks.push(if rng.random() { rng.random() } else { [1 << rng.random_range(0..32), 0, 0, 0b1001] });
                    batch.push(Input { tokens: &tokens[cache.len()..], cache });
                }
                let queries =
                    Vec::from_iter(rows.iter().zip(&masks).map(|(&row, mask)| Query { row, mask: Some(mask) }));
                let found = decoder.logits(&decoder.forward(&mut batch).unwrap(), &queries).unwrap();
                seen.extend(
                    sequences
                        .iter()
                        .zip(masks.clone())
                        .zip(found)
                        .map(|((sequence, mask), found)| (sequence.0.clone(), mask, found)),
                );
            }

            for (tokens, mask, found) in seen.into_iter().skip(13) {
                let masked = |(at, &logit): (usize, &f32)| {
                    if mask[at / 32] >> (at % 32) & 1 == 1 { logit } else { f32::NEG_INFINITY }
                };
                let expected = Vec::from_iter(stepped(&decoder, &tokens).iter().enumerate().map(masked));
                assert!(
                    found.len() == 100 && distance(&found, &expected) <= tolerance,
                    "{}: {decoder}",
                    architecture.name
                );
            }
        }
    }
}

#[test]
fn a_window_holds_only_its_last_tokens_and_a_cache_still_goes_back_to_a_pin_or_a_draft() {
    let tokens = Vec::from_iter((0..500u32).map(|index| index * index % 97));
    for name in ["mistral", "gemma4", "gpt_oss", "qwen3_5"] {
        let folder = architectures().unwrap().into_iter().find(|case| case.name == name).unwrap().write().unwrap();
        for stock_ops in [false, true] {
            let decoder = load(folder.path(), Dtype::F32, stock_ops).unwrap();
            let (whole, mut cache) = (logits(&decoder, &tokens, &mut decoder.new_cache()), decoder.new_cache());
            cache.pin([0, 0, 70]);
            cache.expect(497, 3);
            tokens.chunks(50).for_each(|chunk| drop(logits(&decoder, chunk, &mut cache)));
            assert!(name == "qwen3_5" || cache.held_tokens()[0] <= 256, "{name}: {:?}", cache.held_tokens());

            for (wanted, reached) in [(497, 497), (70, 70), (200, 70), (60, 0)] {
                let mut fork = cache.fork(cache.checkpoint(wanted));
                assert_eq!(fork.len(), reached, "{name}");
                let found = logits(&decoder, &tokens[reached..][..3], &mut fork);
                assert!(
                    distance(&found.concat(), &whole[reached..][..3].concat()) < 1e-3,
                    "{name}: {decoder}: {wanted}"
                );
            }
        }
    }
}

#[test]
fn a_gguf_file_gives_what_its_folder_does() {
    let plain = ["llama", "mistral", "qwen2", "qwen3", "phi3", "gemma3", "smollm3"];
    let cases = Vec::from_iter(architectures().unwrap().into_iter().filter(|case| plain.contains(&&*case.name)));
    assert_eq!(cases.len(), plain.len());
    for architecture in cases {
        let folder = architecture.write().unwrap();
        let file = folder.path().join("model.gguf");
        for (format, dtype, tolerance) in [
            (GgmlDType::F32, Dtype::F32, 1e-4),
            (GgmlDType::F16, Dtype::Auto, 0.15),
            (GgmlDType::Q8_0, Dtype::Auto, 0.2),
        ] {
            write_gguf(folder.path(), &file, |_| format, &[]).unwrap();
            for stock_ops in [false, true] {
                let decoder = load(&file, dtype, stock_ops).unwrap();
                assert!(
                    distance_from_reference(&decoder, &architecture, false) < tolerance,
                    "{}: {decoder}",
                    architecture.name
                );
            }
        }
    }
}

#[test]
fn every_gguf_format_runs_as_stored_even_mixed_within_a_layer() {
    use GgmlDType::*;
    // The K formats need rows of 256.
    let Architecture { mut config, mut tensors, tokens, .. } = architectures().unwrap().remove(0);
    (config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]) =
        (json!(256), json!(256), json!(1));
    for size in tensors.as_object_mut().unwrap().values_mut().flat_map(|shape| shape.as_array_mut().unwrap()) {
        *size = json!(match size.as_u64().unwrap() {
            100 => 100,
            32 => 128,
            _ => 256,
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("model.gguf");
    write_model(folder.path(), &config, &tensors).unwrap();
    for format in [Q4_0, Q4_1, Q5_0, Q5_1, Q2K, Q3K, Q4K, Q5K, Q6K] {
        write_gguf(folder.path(), &file, |name| if name.contains("attn_v") { Q8_0 } else { format }, &[]).unwrap();
        let [widened, ours, stock] =
            [(Dtype::F32, false), (Dtype::Auto, false), (Dtype::Auto, true)].map(|(dtype, stock_ops)| {
                let decoder = load(&file, dtype, stock_ops).unwrap();
                assert_eq!(decoder.to_string().contains("+q8_0"), dtype == Dtype::Auto);
                logits(&decoder, &tokens[..9], &mut decoder.new_cache()).concat()
            });
        assert!(distance(&ours, &widened) < 0.15 && distance(&stock, &widened) < 0.15, "{format:?}");
    }
}

#[test]
fn a_gguf_file_that_cannot_be_run_says_why() {
    let folder = architectures().unwrap()[0].write().unwrap();
    let file = folder.path().join("model.gguf");
    let assert_fails = |words: &str| {
        let tokenizer = Source::locate(file.to_str().unwrap(), None).and_then(|source| source.tokenizer());
        let message = tokenizer.and_then(|_| load(&file, Dtype::Auto, false)).err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    };
    for (key, value, words) in [
        ("general.architecture", json!("mamba"), "architecture is mamba"),
        ("llama.expert_count", json!(8), "num_experts to 8"),
        ("llama.attention.clamp_kqv", json!(8.0), "clamp_kqv"),
        ("llama.attention.value_length", json!(8), "value_length"),
        ("llama.attention.causal", json!(false), "causal"),
        ("llama.rope.scaling.type", json!("dynamic"), "dynamic"),
        ("llama.rope.scaling.attn_factor", json!(1.5), "attention_factor"),
        ("llama.rope.dimension_count", json!(8), "partial_rotary_factor"),
        ("llama.block_count", json!(2), "blk.2."),
        ("general.alignment", json!(0), "general.alignment"),
        ("tokenizer.ggml.pre", json!("new"), "\"new\""),
        ("tokenizer.ggml.model", json!("bert"), "\"bert\""),
        ("split.count", json!(2), "-00001-of-00002.gguf"),
    ] {
        write_gguf(folder.path(), &file, |_| GgmlDType::Q8_0, &[(key, value)]).unwrap();
        assert_fails(words);
    }
    let bytes = std::fs::read(&file).unwrap();
    for (len, words) in
        [(0, "not a GGUF one"), (100, "download it again"), (bytes.len() - 99, "ends before its weights")]
    {
        std::fs::write(&file, &bytes[..len]).unwrap();
        assert_fails(words);
    }
}

#[test]
fn a_sentencepiece_file_adds_no_space_where_its_template_has_one() {
    let folder = architectures().unwrap()[0].write().unwrap();
    let file = folder.path().join("model.gguf");
    let extra = [
        ("tokenizer.ggml.model", json!("llama")),
        ("tokenizer.ggml.tokens", json!(["[INST]", "▁", "a", "▁a"])),
        ("tokenizer.ggml.token_type", json!([3, 1, 1, 1])),
    ];
    write_gguf(folder.path(), &file, |_| GgmlDType::Q8_0, &extra).unwrap();
    let tokenizer = Source::locate(file.to_str().unwrap(), None).unwrap().tokenizer().unwrap();
    assert_eq!(tokenizer.prompt_writer([]).encode("[INST] a[INST]a").unwrap(), [0, 3, 0, 3]);

    let of_gemma = [&extra[..], &[("general.architecture", json!("gemma3"))]].concat();
    write_gguf(folder.path(), &file, |_| GgmlDType::Q8_0, &of_gemma).unwrap();
    let tokenizer = Source::locate(file.to_str().unwrap(), None).unwrap().tokenizer().unwrap();
    assert_eq!(tokenizer.prompt_writer([]).encode("[INST] a[INST]a").unwrap(), [0, 3, 0, 2]);
}
