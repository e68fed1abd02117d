use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};

use super::*;
use crate::kernels::portable::Portable;
use crate::kernels::{Rows, random};
use crate::weights::Format;

const OF_CANDLE: [GgmlDType; 11] = {
    use GgmlDType::*;
    [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K]
};

fn formats() -> impl Iterator<Item = Format> {
    OF_CANDLE.map(Format::Ggml).into_iter().chain([Format::Mxfp4, Format::Iq4Nl, Format::Iq4Xs])
}

/// A matrix as a file holds it, and its weights as they are read without the kernels.
struct Stored {
    format: Format,
    columns: usize,
    bytes: Vec<u8>,
    weights: Vec<f32>,
}

impl Stored {
    fn random(format: Format, rows: usize, columns: usize) -> Self {
        let columns = columns.next_multiple_of(format.block_size());
        let Format::Ggml(known) = format else {
            let mut bytes = vec![0; rows * format.row_size(columns)];
            rand::rngs::StdRng::seed_from_u64(1).fill(&mut bytes[..]);
            for block in bytes.chunks_mut(format.row_size(1)) {
                match format {
                    Format::Mxfp4 => block[0] = 122 + block[0] % 4,
                    Format::Iq4Nl => block[1] = 0x20,
                    _ => block[1] = 0x0C,
                }
            }
            let Some(Packing::Blocks(blocks)) = format.packing() else { unreachable!() };
            return Self { format, columns, weights: blocks.to_floats(&bytes), bytes };
        };
        Self::of(known, &random(rows * columns, 1), columns)
    }

    fn of(format: GgmlDType, weights: &[f32], columns: usize) -> Self {
        let weights = Tensor::from_slice(weights, (weights.len() / columns, columns), &Device::Cpu).unwrap();
        let blocks = QTensor::quantize(&weights, format).unwrap();
        let weights = blocks.dequantize(&Device::Cpu).unwrap().flatten_all().unwrap().to_vec1().unwrap();
        Self { format: Format::Ggml(format), columns, bytes: blocks.data().unwrap().into(), weights }
    }

    fn packed_from(&self, isa: Isa, read: impl Fn(Range<usize>) -> Rows + Sync) -> Packed {
        let packing = self.format.packing().unwrap();
        let mut packed = Packed::zeros(isa, packing, self.weights.len() / self.columns, self.columns).unwrap();
        packed.fill(|rows| Ok::<_, ()>(read(rows))).unwrap();
        packed
    }

    fn packed(&self, isa: Isa) -> Packed {
        let size = self.format.row_size(self.columns);
        self.packed_from(isa, |rows| Rows::Stored(self.bytes[rows.start * size..rows.end * size].into()))
    }
}

fn all_rows(matrix: &Packed) -> Vec<f32> {
    matrix.rows(&Vec::from_iter(0..matrix.rows as u32))
}

/// Values that no kernel's rounding changes: each 32 are whole numbers, of which the largest is 127.
fn whole_inputs(rows: usize, columns: usize) -> Vec<f32> {
    let whole =
        |(at, value): (usize, f32)| if (at % columns).is_multiple_of(32) { 127.0 } else { (value * 127.0).round() };
    random(rows * columns, 2).into_iter().enumerate().map(whole).collect()
}

#[test]
fn a_packed_matrix_has_the_weights_of_its_file_in_about_as_many_bytes() {
    for stored in formats().map(|format| Stored::random(format, 48, 4096)) {
        let packed = stored.packed(Isa::Portable(Portable));
        assert!(all_rows(&packed) == stored.weights, "{}", stored.format);
        assert!(3 * packed.panel_lines() * size_of::<Line>() <= stored.bytes.len() * 106 / 100, "{}", stored.format);
    }
}

#[test]
fn blocks_that_candle_lacks_are_read_as_ggml_defines_them() {
    let codes = std::array::from_fn::<u8, 16, _>(|at| at as u8 | 8 << 4);
    let table =
        [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113].map(|value: i8| f32::from(value));
    let times = |scale: f32| [table, [1.0; 16]].concat().into_iter().map(move |value| value * scale);
    let half = f16::from_f32(0.5).to_le_bytes();
    assert_eq!(BlockFormat::Iq4Nl.to_floats(&[&half[..], &codes].concat()), Vec::from_iter(times(0.5)));

    let head = [half[0], half[1], 0b11_10_01_00, 0b00_01_10_11, 0x21, 0x43, 0x65, 0xF7];
    let factors = [1.0, 18.0, 35.0, 52.0, 53.0, 38.0, 23.0, 15.0];
    let expected = factors.into_iter().flat_map(|factor| times(0.5 * (factor - 32.0)));
    assert_eq!(BlockFormat::Iq4Xs.to_floats(&[&head[..], &codes.repeat(8)].concat()), Vec::from_iter(expected));
}

#[test]
fn weights_are_converted_as_candle_converts_them() {
    let (columns, weights) = (8192, random(37 * 8192, 1));
    for format in [GgmlDType::Q8_0, GgmlDType::Q4_0, GgmlDType::F16, GgmlDType::BF16, GgmlDType::F32] {
        let theirs = Stored::of(format, &weights, columns);
        for isa in Isa::available() {
            let ours =
                theirs.packed_from(isa, |rows| Rows::Floats(weights[rows.start * columns..rows.end * columns].into()));
            // With eight bits the two round a tie differently.
            let differing = all_rows(&ours).iter().zip(&theirs.weights).filter(|(a, b)| a != b).count();
            assert!(differing < if format == GgmlDType::Q8_0 { 5 } else { 1 }, "{isa:?} {format:?}");
        }
    }
}

#[test]
fn every_kernel_equals_the_scalar_product_whatever_the_other_rows() {
    for (format, (rows, columns)) in
        formats().flat_map(|format| [(format, (1, 1)), (format, (35, 70)), (format, (80, 736))])
    {
        let stored = Stored::random(format, rows, columns);
        let (columns, inputs) = (stored.columns, whole_inputs(67, stored.columns));
        let of_portable = stored.packed(Isa::Portable(Portable)).times(&inputs);
        for isa in Isa::available() {
            let matrix = stored.packed(isa);
            let all = matrix.times(&inputs);
            for (input, results) in inputs.chunks(columns).zip(all.chunks(rows)) {
                for (weights, &result) in stored.weights.chunks(columns).zip(results) {
                    let expected: f64 = weights.iter().zip(input).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                    assert!((f64::from(result) - expected).abs() < 0.1, "{isa:?} {format}: {result} for {expected}");
                }
            }
            // Where the portable kernel fuses its multiplications too, even the last bits agree.
            assert!(all == of_portable || cfg!(not(target_arch = "aarch64")), "{isa:?} {format}");
            for count in (1..=9).chain([17]) {
                assert!(
                    matrix.times(&inputs[columns..][..count * columns]) == all[rows..][..count * rows],
                    "{isa:?} {format}"
                );
            }
            let only = Vec::from_iter((0..rows as u32).filter(|row| row % 34 < 2));
            let picked = all.chunks(rows).flat_map(|results| only.iter().map(|&row| results[row as usize]));
            assert!(matrix.some_times(&inputs, &only) == Vec::from_iter(picked), "{isa:?} {format}");
        }
    }
}

#[test]
fn a_large_input_is_taken_in_parts_with_the_same_results() {
    let stored = Stored::random(Format::Ggml(GgmlDType::Q4K), 40, 4096);
    let (matrix, inputs) = (stored.packed(Isa::available().next().unwrap()), random(150 * 4096, 2));
    assert!(matrix.times(&inputs) == Vec::from_iter(inputs.chunks(4096).flat_map(|row| matrix.times(row))));
}

#[test]
fn the_largest_codes_and_inputs_do_not_overflow() {
    for (format, isa) in formats().flat_map(|format| Isa::available().map(move |isa| (format, isa))) {
        for byte in [0xFF, 0x7F, 0x80, 0].into_iter().filter(|_| format.is_quantised()) {
            let mut stored = Stored::random(format, 1, 256);
            for block in stored.bytes.chunks_mut(format.row_size(1)) {
                let scales = match format {
                    Format::Ggml(GgmlDType::Q6K) => 208..210,
                    Format::Ggml(GgmlDType::Q4_1 | GgmlDType::Q5_1 | GgmlDType::Q4K | GgmlDType::Q5K) => 0..4,
                    _ => 0..2,
                };
                block.iter_mut().enumerate().filter(|(at, _)| !scales.contains(at)).for_each(|(_, code)| *code = byte);
            }
            let matrix = stored.packed(isa);
            let sum: f32 = all_rows(&matrix).iter().sum();
            for input in [1e30, -1.0] {
                let found = matrix.times(&[input; 256])[0] / input;
                assert!((found - sum).abs() <= 1e-3 * sum.abs().max(1.0), "{isa:?} {format} {byte}: {found} for {sum}");
            }
        }
    }
}

#[test]
fn an_input_or_a_weight_that_is_no_number_reaches_the_result() {
    for (format, isa) in formats().flat_map(|format| Isa::available().map(move |isa| (format, isa))) {
        let stored = Stored::random(format, 1, 256);
        assert_eq!(stored.packed(isa).times(&[0.0; 256]), [0.0]);
        for bad in [f32::NAN, f32::INFINITY] {
            let values: [f32; 256] = std::array::from_fn(|at| if at == 40 { bad } else { 1.0 });
            assert!(!stored.packed(isa).times(&values)[0].is_finite(), "{isa:?} {format}");
            if let Format::Ggml(GgmlDType::Q8_0 | GgmlDType::Q4_0 | GgmlDType::F16) = format {
                let matrix = stored.packed_from(isa, |_| Rows::Floats(values.into()));
                assert!(!matrix.times(&[1.0; 256])[0].is_finite(), "{isa:?} {format}");
            }
        }
    }
}
