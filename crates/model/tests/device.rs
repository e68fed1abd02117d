//! What a GPU does on the stock ops, on the CPU device: picks, and the pool of pages.

use std::path::Path;

use turnstile_model::{Config, Decoder, Device, Draw, Dtype, Input, KvCache, Pick, Placement, Query, Source, mix};
use turnstile_testkit::{check_picks, llama, write_model};

fn load(folder: &Path, dtype: Dtype, stock_ops: bool, cache_memory: Option<usize>) -> Decoder {
    let source = Source::locate(folder.to_str().unwrap(), None).unwrap();
    let placement = Placement::new(Device::Cpu, dtype, stock_ops).unwrap().with_cache_memory(cache_memory);
    Decoder::load(&source, &Config::load(&source).unwrap(), &placement).unwrap()
}

fn model(tokens: usize) -> tempfile::TempDir {
    let ((config, shapes), folder) = (llama(tokens, 2, 32, 32, [16, 2, 8]), tempfile::tempdir().unwrap());
    write_model(folder.path(), &config, &shapes).unwrap();
    folder
}

/// The logits after each input's last token.
fn step(decoder: &Decoder, batch: &mut [Input<'_>]) -> Vec<Vec<f32>> {
    let ends = batch.iter().scan(0, |end, input| {
        *end += input.tokens.len();
        Some(Query::all(*end - 1))
    });
    let queries = Vec::from_iter(ends);
    decoder.logits(&decoder.forward(batch).unwrap(), &queries).unwrap()
}

fn assert_close(a: &[Vec<f32>], b: &[Vec<f32>]) {
    assert!(a.len() == b.len() && a.concat().iter().zip(b.concat()).all(|(a, b)| (a - b).abs() < 1e-3));
}

#[test]
fn picks_are_those_of_plain_code_also_where_half_precision_makes_ties() {
    let folder = model(1003);
    for dtype in [Dtype::F32, Dtype::Bf16] {
        check_picks(&load(folder.path(), dtype, true, None), 300).unwrap();
    }
}

#[test]
fn draws_follow_the_distribution_under_the_mask_and_repeat_with_their_noise() {
    const DRAWS: usize = 20_000;
    let decoder = load(model(100).path(), Dtype::F32, true, None);
    let hidden = decoder.forward(&mut [Input { tokens: &[1], cache: &mut decoder.new_cache() }]).unwrap();
    let mask = [0b1011_0110, 0, 1 << 31, 0b11];
    let row = decoder.logits(&hidden, &[Query { row: 0, mask: Some(&mask) }]).unwrap().remove(0);
    let logits = decoder.logits_on_device(&hidden, &[0]).unwrap();
    for (temperature, top_k) in [(1.0, None), (0.5, None), (2.0, Some(3))] {
        let draw = |seed| Draw { temperature, top_k, noise: mix(seed as u64), ..Draw::default() };
        let picks = Vec::from_iter((0..DRAWS).map(|seed| Pick {
            masks: Some([&mask; 2]),
            draw: draw(seed),
            ..Pick::default()
        }));
        let tokens = |picks| Vec::from_iter(decoder.pick(&logits, picks).unwrap().iter().map(|one| one.token.unwrap()));
        let drawn = tokens(&picks);
        assert_eq!(tokens(&picks[100..200]), drawn[100..200]);

        let is_kept = |logit: f32| row.iter().filter(|&&other| other > logit).count() < top_k.unwrap_or(100);
        let odds = Vec::from_iter(row.iter().map(|&logit| f32::from(is_kept(logit)) * (logit / temperature).exp()));
        for (token, own) in (0..).zip(&odds) {
            let share = drawn.iter().filter(|&&one| one == token).count() as f32 / DRAWS as f32;
            let error = (share - own / odds.iter().sum::<f32>()).abs();
            assert!(if *own == 0.0 { share == 0.0 } else { error < 0.012 }, "token {token} has {share}");
        }
    }
}

#[test]
fn forks_share_their_pages_and_give_them_back() {
    let folder = model(100);
    let limit = load(folder.path(), Dtype::F32, true, None).cache_bytes(16) * (6 + 20);
    let decoder = load(folder.path(), Dtype::F32, true, Some(limit));
    // Each of 20 forks needs one page of its own beside the 6 whole ones, and the last to write takes over its parent's.
    for _ in 0..3 {
        let mut parent = decoder.new_cache();
        step(&decoder, &mut [Input { tokens: &[7; 100], cache: &mut parent }]);
        let mut forks: Vec<KvCache> = (0..20).map(|_| parent.fork(parent.checkpoint(100))).collect();
        drop(parent);
        let tokens = Vec::from_iter((0..20).map(|token| [token % 2, 3]));
        let found = step(
            &decoder,
            &mut Vec::from_iter(forks.iter_mut().zip(&tokens).map(|(cache, tokens)| Input { tokens, cache })),
        );
        assert_close(&found[..18], &found[2..]);
        assert!(found[0] != found[1] && decoder.pool_bytes() == Some(limit));
    }
}

#[test]
fn a_long_prompt_beside_short_steps_gives_what_the_own_kernels_do() {
    let (folder, long) = (model(100), Vec::from_iter((0..2200).map(|at| at * at % 97)));
    let [stock, own] = [true, false].map(|stock_ops| {
        let decoder = load(folder.path(), Dtype::F32, stock_ops, None);
        let [first, second, third] = &mut [(); 3].map(|()| decoder.new_cache());
        let mut batch = [(&long[..3], first), (&long[..], second), (&long[9..10], third)]
            .map(|(tokens, cache)| Input { tokens, cache });
        step(&decoder, &mut batch)
    });
    assert_close(&stock, &own);
}
