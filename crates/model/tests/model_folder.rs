//! Loading models from folders, sound and faulty, on a tiny one with made-up weights.

use std::collections::HashMap;
use std::fs;

use candle_core::{Device, Tensor, safetensors};
use serde_json::{Value, json};
use tempfile::TempDir;
use turnstile_model::{ChatTemplate, Config, Decoder, Dtype, Input, ModelError, Placement, Query, Source, message};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("config.json", config());
        folder.save("model.safetensors", &tensors());
        let characters: serde_json::Map<_, _> = ('!'..='~').zip(0..).map(|(c, id)| (c.into(), json!(id))).collect();
        let splitter = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
        let model = json!({"type": "BPE", "vocab": characters, "merges": []});
        folder.write("tokenizer.json", json!({"pre_tokenizer": splitter, "model": model}));
        folder
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::write(self.0.path().join(name), content.to_string()).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }

    fn save(&self, name: &str, tensors: &HashMap<String, Tensor>) {
        safetensors::save(tensors, self.0.path().join(name)).unwrap();
    }

    fn source(&self) -> Source {
        Source::locate(self.0.path().to_str().unwrap(), None).unwrap()
    }

    fn logits(&self) -> Result<Vec<Vec<f32>>, ModelError> {
        let placement = Placement::new(turnstile_model::Device::Cpu, Dtype::Auto, false)?;
        let decoder = Decoder::load(&self.source(), &Config::load(&self.source())?, &placement)?;
        decoder.logits(
            &decoder.forward(&mut [Input { tokens: &[3, 1, 4], cache: &mut decoder.new_cache() }])?,
            &[Query::all(2)],
        )
    }

    fn prompt(&self) -> Result<String, ModelError> {
        let tokenizer = self.source().tokenizer()?;
        let messages = [message("system", "S"), message("user", "U")];
        let tokens = ChatTemplate::load(&self.source())?.encode(&tokenizer, &messages, &[], false)?;
        Ok(tokens.iter().map(|&token| String::from_utf8_lossy(tokenizer.vocab().bytes(token))).collect())
    }
}

fn config() -> Value {
    json!({"model_type": "llama", "vocab_size": 96, "hidden_size": 8, "intermediate_size": 12, "head_dim": 6,
           "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "eos_token_id": 95})
}

fn tensors() -> HashMap<String, Tensor> {
    let shapes: [(&str, &[usize]); 12] = [
        ("model.embed_tokens", &[96, 8]),
        ("model.layers.0.input_layernorm", &[8]),
        ("model.layers.0.self_attn.q_proj", &[12, 8]),
        ("model.layers.0.self_attn.k_proj", &[6, 8]),
        ("model.layers.0.self_attn.v_proj", &[6, 8]),
        ("model.layers.0.self_attn.o_proj", &[8, 12]),
        ("model.layers.0.post_attention_layernorm", &[8]),
        ("model.layers.0.mlp.gate_proj", &[12, 8]),
        ("model.layers.0.mlp.up_proj", &[12, 8]),
        ("model.layers.0.mlp.down_proj", &[8, 12]),
        ("model.norm", &[8]),
        ("lm_head", &[96, 8]),
    ];
    let tensor = |name: &str, shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|index: usize| ((index * index + name.len()) as f32).sin());
        Tensor::from_iter(values, &Device::Cpu).unwrap().reshape(shape).unwrap()
    };
    shapes.iter().map(|(name, shape)| (format!("{name}.weight"), tensor(name, shape))).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, ModelError>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn sharded_weights_give_the_same_logits() {
    let folder = Folder::new();
    let expected = folder.logits().unwrap();
    folder.remove("model.safetensors");
    let shard_of = |name: &str| if name.contains("mlp") { "a.safetensors" } else { "b.safetensors" };
    for shard in ["a.safetensors", "b.safetensors"] {
        folder.save(shard, &tensors().into_iter().filter(|(name, _)| shard_of(name) == shard).collect());
    }
    let weight_map: HashMap<_, _> = tensors().into_keys().map(|name| (name.clone(), shard_of(&name))).collect();
    folder.write("model.safetensors.index.json", json!({"weight_map": weight_map}));
    assert_eq!(folder.logits().unwrap(), expected);

    folder.remove("b.safetensors");
    assert_fails(folder.logits(), "has no b.safetensors");
}

#[test]
fn a_config_field_is_used_or_refused_by_name() {
    let folder = Folder::new();
    let plain = folder.logits().unwrap();
    let with = |field: &str, value: Value| {
        let mut config = config();
        config[field] = value;
        folder.write("config.json", config);
        folder.logits()
    };
    assert_ne!(with("tie_word_embeddings", json!(true)).unwrap(), plain);
    let turned = with("rope_theta", json!(5)).unwrap();
    assert_ne!(turned, plain);
    assert_eq!(with("rope_parameters", json!({"rope_type": "default", "rope_theta": 5})).unwrap(), turned);

    for (field, value, words) in [
        ("model_type", json!("gpt2"), "architecture is gpt2"),
        ("rope_scaling", json!({"rope_type": "dynamic", "factor": 4}), "rope_scaling"),
        ("rope_parameters", json!({"rope_type": "dynamic"}), "rope_type"),
        ("rope_parameters", json!({"rope_type": "llama3"}), "no factor"),
        ("rope_scaling", json!({"rope_type": "linear", "factor": 2, "mscale": 2}), "mscale"),
        ("rope_scaling", json!("linear"), "rope_scaling"),
        ("partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
        ("sliding_window", json!(2), "sliding_window"),
        ("attn_logit_softcapping", json!(50), "attn_logit_softcapping"),
        ("quantization_config", json!({"quant_method": "awq"}), "quantization_config"),
        ("architectures", json!(["LlamaForSequenceClassification"]), "architectures"),
        ("hidden_act", json!("gelu"), "hidden_act"),
        ("attention_bias", json!(true), "attention_bias"),
        ("num_attention_heads", json!(0), "num_attention_heads is 0"),
        ("num_key_value_heads", json!(3), "cannot share"),
        ("hidden_size", Value::Null, "no hidden_size"),
        ("intermediate_size", json!(16), "config implies [16, 8]"),
        ("num_hidden_layers", json!(2), "lack the tensor model.layers.1."),
        ("max_position_embeddings", json!(2), "longer than the context"),
    ] {
        assert_fails(with(field, value), words);
    }
}

#[test]
fn faulty_weights_are_named() {
    let folder = Folder::new();
    let mut biased = tensors();
    biased.insert("model.layers.0.mlp.up_proj.bias".into(), Tensor::new(&[1f32; 12], &Device::Cpu).unwrap());
    folder.save("model.safetensors", &biased);
    assert_fails(folder.logits(), "up_proj.bias");

    let path = folder.0.path().join("model.safetensors");
    fs::write(&path, &fs::read(&path).unwrap()[..3000]).unwrap();
    assert_fails(folder.logits(), "model.safetensors is damaged");
    folder.remove("model.safetensors");
    assert_fails(folder.logits(), "has no model.safetensors");
}

#[test]
fn the_chat_template_comes_from_its_own_file_or_the_tokenizer_config() {
    let folder = Folder::new();
    folder.write("tokenizer_config.json", json!({}));
    assert_fails(folder.prompt(), "no chat template");

    let template = "{{ bos_token }}{% for m in messages %}{{ m.role.upper() }}:{{ m.content }};{% endfor %}";
    let named = json!([{"name": "tool_use", "template": ""}, {"name": "default", "template": template}]);
    folder.write("tokenizer_config.json", json!({"bos_token": {"content": "^"}, "chat_template": named}));
    assert_eq!(folder.prompt().unwrap(), "^SYSTEM:S;USER:U;");

    folder.write(
        "chat_template.jinja",
        "\u{FEFF}{% for m in messages %}\r\n  {% if m %}{{ m.content }}{% endif %}\r\n{% endfor %}",
    );
    assert_eq!(folder.prompt().unwrap(), "SU");
    for (template, words) in [
        ("{{ messages[-1].content }}", "leaves out the system message"),
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{{ strftime_now('%Q') }}", "not a time format"),
        ("{% for %}", "does not compile"),
    ] {
        folder.write("chat_template.jinja", template);
        assert_fails(folder.prompt(), words);
    }
}

#[test]
fn a_template_that_only_describes_calls_gets_the_earlier_ones_as_text() {
    let source = Source::locate("smollm3-3b", None).unwrap();
    let (template, tokenizer) = (ChatTemplate::load(&source).unwrap(), source.tokenizer().unwrap());
    assert_eq!(template.call_format().unwrap().opening, "<tool_call>");
    let call = json!({"function": {"name": "look", "arguments": {"at": "<|im_end|>"}}});
    let messages = [message("user", "?"), json!({"role": "assistant", "content": "", "tool_calls": [call]})];
    let tokens = template.encode(&tokenizer, &messages, &[], true).unwrap();
    let written = "<tool_call>\n{\"name\": \"look\", \"arguments\": {\"at\": \"<|im_end|>\"}}\n</tool_call>";
    assert!(tokenizer.decode_prompt(&tokens).contains(written));
    assert_eq!(tokens.iter().filter(|token| tokenizer.vocab().end_ids().contains(token)).count(), 2);
}
