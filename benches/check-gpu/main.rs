//! Compares a device's results with the CPU's, and times what masking adds to a token there. Its models have random
//! weights, so it downloads nothing. `scripts/check-gpu` builds and runs it.

mod agreement;
mod overhead;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use serde_json::json;
use turnstile_model::{Config, Decoder, Device, Dtype, Placement, Source};

/// Compares a device with the CPU, and times masking on it
#[derive(Parser)]
#[command(name = "check-gpu")]
struct Args {
    /// The CPU runs the same code as a GPU here, on candle's stock ops
    #[arg(long)]
    device: DeviceArg,
    /// The layers of the model that is timed, which is 1,024 wide and has o200k's 200,000 tokens
    #[arg(long, default_value_t = 16)]
    layers: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceArg {
    Cuda,
    Metal,
    Cpu,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let device = match args.device {
        DeviceArg::Cuda => Device::Cuda,
        DeviceArg::Metal => Device::Metal,
        DeviceArg::Cpu => Device::Cpu,
    };
    Placement::new(device, Dtype::Auto, true)?;
    let failures = agreement::check(device)?;
    let timing = overhead::time(device, args.layers)?;
    println!("{}", json!({"device": device.to_string(), "failures": failures, "us_per_token": timing}));
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn load(path: &Path, device: Device, dtype: Dtype, stock_ops: bool) -> Result<Decoder> {
    let source = Source::locate(path.to_str().context("the temporary folder's path is not text")?, None)?;
    Ok(Decoder::load(&source, &Config::load(&source)?, &Placement::new(device, dtype, stock_ops)?)?)
}
