//! The figures of a race, as a table and as a line of JSON.

use serde_json::{Map, Value, json};

/// Every value of each measure, in the order in which they were first taken.
#[derive(Default)]
pub struct Figures(Vec<(&'static str, Vec<f64>)>);

impl Figures {
    pub fn add(&mut self, measure: &'static str, value: f64) {
        match self.0.iter_mut().find(|(known, _)| *known == measure) {
            Some((_, values)) => values.push(value),
            None => self.0.push((measure, vec![value])),
        }
    }

    pub fn median(&self, measure: &str) -> Option<f64> {
        let mut values = self.0.iter().find(|(known, _)| *known == measure)?.1.clone();
        values.sort_by(f64::total_cmp);
        Some((values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0)
    }

    fn to_json(&self, steps: f64) -> Map<String, Value> {
        let rounded = |measure| self.median(measure).map(|value| (value * steps).round() / steps);
        self.0.iter().map(|&(measure, _)| (measure.to_owned(), json!(rounded(measure)))).collect()
    }
}

#[derive(Default)]
pub struct Report {
    pub ours: Figures,
    pub peer: Figures,
    /// Those that are no rates of an engine.
    pub others: Figures,
    /// What served llama.cpp best, by measure.
    pub settings: Vec<(&'static str, String)>,
}

impl Report {
    /// `bytes` is the size of the matrices.
    pub fn print(&self, bytes: usize) {
        let Self { ours, peer, others, settings } = self;
        println!("{:<14}{:>10}{:>11}{:>8}   llama.cpp's best", "tokens/s", "turnstile", "llama.cpp", "ratio");
        for (measure, rate) in ours.0.iter().filter_map(|&(measure, _)| Some((measure, ours.median(measure)?))) {
            let best = settings.iter().find(|(known, _)| *known == measure).map_or("", |(_, best)| best);
            let theirs = peer.median(measure).map(|theirs| format!("{theirs:>11.1}{:>8.2}   {best}", rate / theirs));
            println!("{measure:<14}{rate:>10.1}{}", theirs.unwrap_or_default());
        }
        let gain = |measure| Some(ours.median(measure)? / ours.median("decode")?);
        for (measure, passes) in
            [("constrained", "constrained_tokens_per_pass"), ("extraction", "extraction_tokens_per_pass")]
        {
            if let Some((gain, tokens)) = gain(measure).zip(others.median(passes)) {
                println!("{measure} gives {gain:.2} times our free decoding, at {tokens:.2} tokens a pass");
            }
        }
        if let Some(gain) = gain("batch8") {
            println!("a batch of 8 gives {gain:.2} times one sequence");
        }
        if let Some(gain) = others.median("prose_gain_from_drafts") {
            println!("prose, which copies nothing, runs at {gain:.3} times its speed without drafts");
        }
        if let (Some(bandwidth), Some(ours), Some(theirs)) =
            (others.median("bandwidth_gb_s"), ours.median("decode"), peer.median("decode"))
        {
            let [ours, theirs] = [ours, theirs].map(|rate| rate * bytes as f64 / 1e7 / bandwidth);
            println!(
                "free decoding reads the weights at {ours:.0}% of the memory's {bandwidth:.1} GB/s, and llama.cpp at {theirs:.0}%"
            );
        }
        if let Some((ours, theirs)) = others.median("perplexity").zip(others.median("peer_perplexity")) {
            println!("perplexity is {ours:.4}, and llama.cpp's {theirs:.4}: {:+.2}%", (ours / theirs - 1.0) * 100.0);
        }
        println!(
            "{}",
            json!({"turnstile": ours.to_json(10.0), "llama.cpp": peer.to_json(10.0), "other": others.to_json(1e4)})
        );
    }
}
