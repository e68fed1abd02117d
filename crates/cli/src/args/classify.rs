//! The arguments of `turnstile classify`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use turnstile::Labels;

use super::{ModelArgs, RowsArgs};

#[derive(Args)]
#[command(group = ArgGroup::new("names").required(true).args(["labels", "label"]))]
pub struct ClassifyArgs {
    /// The labels, with commas between them
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', allow_hyphen_values = true)]
    labels: Vec<String>,
    /// One label, which may have a description. Repeat it for each
    #[arg(long, value_name = "NAME[=DESCRIPTION]", allow_hyphen_values = true)]
    label: Vec<String>,
    /// The question that the labels answer, for labels such as yes and no
    #[arg(long, value_name = "TEXT")]
    question: Option<String>,
    /// The labels are about equally common in this file, so remove the model's bias towards some of them
    #[arg(long)]
    pub balance: bool,
    /// Like --balance, for labels that are this common. Give a number for each, in their order
    #[arg(long, value_name = "70,20,10", value_delimiter = ',')]
    shares: Vec<f64>,
    /// Remove the bias that an earlier run with --balance found, and stored in these results
    #[arg(long, value_name = "RESULTS", conflicts_with_all = ["balance", "shares"])]
    pub offsets: Option<PathBuf>,
    #[command(flatten)]
    pub input: RowsArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

impl ClassifyArgs {
    pub fn labels(&self) -> Result<Labels> {
        Ok(Labels::described(self.described())?.question(self.question.as_deref().unwrap_or_default()))
    }

    /// There are none unless the results are to be balanced.
    pub fn shares(&self) -> Result<Option<Vec<(&str, f64)>>> {
        let names = Vec::from_iter(self.names());
        if self.shares.is_empty() {
            return Ok(self.balance.then(|| names.into_iter().map(|name| (name, 1.0)).collect()));
        }
        let (shares, labels) = (self.shares.len(), names.len());
        ensure!(
            shares == labels,
            "--shares has {shares} numbers for {labels} labels; give one for each, in their order"
        );
        ensure!(self.shares.iter().all(|share| share.is_finite() && *share > 0.0), "each of --shares must be above 0");
        Ok(Some(names.into_iter().zip(self.shares.iter().copied()).collect()))
    }

    /// In the order in which they were given.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.described().map(|(name, _)| name)
    }

    fn described(&self) -> impl Iterator<Item = (&str, &str)> {
        let described = self.label.iter().map(|label| label.split_once('=').unwrap_or((label, "")));
        self.labels.iter().map(|name| (name.as_str(), "")).chain(described).map(|(name, text)| (name.trim(), text))
    }
}
