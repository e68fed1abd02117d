//! Compares a device's results with the CPU's, and times decoding and masking there. Its models have random weights, so it
//! downloads nothing. `scripts/check-gpu` builds and runs it.

mod agreement;
mod models;
mod timing;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::json;
use turnstile::{Engine, LoadOptions};
use turnstile_model::{Device, Dtype, Placement, wants_cuda_kernels};

use models::Size;

/// Compares a device with the CPU, and times decoding and masking on it
#[derive(Parser)]
#[command(name = "check-gpu")]
struct Args {
    /// The CPU runs the same code as a GPU here, on candle's stock ops
    #[arg(long)]
    device: DeviceArg,
    /// Run only one of the two parts
    #[arg(long)]
    only: Option<Part>,
    /// The models that are timed [default: 1b,8b on a GPU, and tiny on the CPU]
    #[arg(long, value_delimiter = ',')]
    sizes: Vec<Size>,
    /// Give them this many layers in place of their own number
    #[arg(long)]
    layers: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceArg {
    Cuda,
    Metal,
    Cpu,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Agreement,
    Timing,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let (device, usual_sizes) = match args.device {
        DeviceArg::Cuda => (Device::Cuda, &[Size::One, Size::Eight][..]),
        DeviceArg::Metal => (Device::Metal, &[Size::One, Size::Eight][..]),
        DeviceArg::Cpu => (Device::Cpu, &[Size::Tiny][..]),
    };
    ensure!(
        device != Device::Cuda || wants_cuda_kernels(),
        "set TURNSTILE_CUDA_KERNELS=1, or our kernels go unchecked"
    );
    Placement::new(device, Dtype::Auto, true)?;
    let mut record = json!({"device": device.to_string()});
    let mut failures = 0;
    if args.only != Some(Part::Timing) {
        failures = agreement::check(device)?;
        record["failures"] = json!(failures);
    }
    if args.only != Some(Part::Agreement) {
        record["timing"] =
            timing::time(device, if args.sizes.is_empty() { usual_sizes } else { &args.sizes }, args.layers)?;
    }
    println!("{record}");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn name(path: &Path) -> Result<&str> {
    path.to_str().context("the temporary folder's path is not text")
}

fn engine(path: &Path, device: Device, dtype: Dtype, stock_ops: bool) -> Result<Engine> {
    Ok(Engine::load_with(name(path)?, &LoadOptions::new().device(device).dtype(dtype).stock_ops(stock_ops))?)
}
