//! A tensor in a file, read a few rows at a time so that the whole file is never in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use candle_core::Device;
use candle_core::quantized::{GgmlDType, ggml_file};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::format::{Format, join_mxfp4};
use crate::ModelError;
use crate::kernels::BlockFormat;

#[derive(Clone, Debug)]
pub(crate) struct Stored {
    /// What the file calls it.
    pub name: String,
    pub format: Format,
    pub shape: Vec<usize>,
    start: Place,
    layout: Layout,
    /// It may be only some of the rows that start there. Each step leads from the rows of a part to those of its whole.
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub path: Arc<Path>,
    pub offset: u64,
}

#[derive(Clone, Debug)]
enum Layout {
    ByRow,
    /// MXFP4 with the exponents apart, which start here.
    Apart(Place),
    /// By column, with so many rows in all. It is read whole, once for all its parts.
    ByColumn(usize, Arc<OnceLock<Vec<u8>>>),
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Runs of rows from `first` on, with `stride` rows from the start of one to the next.
    Runs { first: usize, run: usize, stride: usize },
    /// Heads of this size, each with its two halves interleaved.
    Halves(usize),
}

impl Stored {
    pub(crate) fn new(name: String, start: Place, format: Format, shape: Vec<usize>) -> Self {
        Self { name, format, shape, start, layout: Layout::ByRow, steps: Vec::new() }
    }

    pub(super) fn with_exponents(self, exponents: &Self) -> Self {
        Self { layout: Layout::Apart(exponents.start.clone()), ..self }
    }

    pub(crate) fn with_interleaved_heads(&self, size: usize) -> Self {
        self.then(Step::Halves(size), self.shape.clone())
    }

    /// `rows` of its rows, in runs of `run` that start at `first` and every `stride` after it.
    pub(super) fn runs(&self, rows: usize, first: usize, run: usize, stride: usize) -> Self {
        self.then(Step::Runs { first, run, stride }, vec![rows, self.columns()])
    }

    /// One of the matrices in a stack of them. A stack of vectors gives a single column.
    pub(super) fn unstacked(&self, index: usize, is_transposed: bool) -> Self {
        let (rows, columns) = (self.shape[1], self.shape.get(2).copied().unwrap_or(1));
        let whole = Self { shape: vec![columns], ..self.clone() };
        if !is_transposed {
            return whole.runs(rows, index * rows, rows, rows);
        }
        let start = self.start.after(index * rows * self.format.row_size(columns));
        Self { shape: vec![columns, rows], start, layout: Layout::ByColumn(columns, Arc::default()), ..whole }
    }

    fn then(&self, step: Step, shape: Vec<usize>) -> Self {
        Self { shape, steps: [&[step], &self.steps[..]].concat(), ..self.clone() }
    }

    /// The length of the file that holds it, or `None` if its shape makes no sense.
    pub(crate) fn end(&self) -> Option<u64> {
        let count = self.shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        let bytes = self.format.row_size(Some(count).filter(|&count| count < usize::MAX / 8)?);
        self.start.offset.checked_add(bytes as u64).filter(|_| self.columns().is_multiple_of(self.format.block_size()))
    }

    pub(super) fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    pub(super) fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub(super) fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, ModelError> {
        let in_file = |row| {
            self.steps.iter().fold(row, |row, step| match *step {
                Step::Runs { first, run, stride } => first + row / run * stride + row % run,
                Step::Halves(size) => row - row % size + 2 * (row % (size / 2)) + row % size / (size / 2),
            })
        };
        let rows = Vec::from_iter(rows.map(in_file));
        let (Some(&first), Some(&last)) = (rows.iter().min(), rows.iter().max()) else { return Ok(Vec::new()) };
        let (span, size) = (self.span(first..last + 1)?, self.format.row_size(self.columns()));
        if rows.iter().copied().eq(first..=last) {
            return Ok(span);
        }
        Ok(Vec::from_iter(rows.iter().map(|row| &span[(row - first) * size..][..size])).concat())
    }

    /// Rows by their numbers in the file.
    fn span(&self, rows: Range<usize>) -> Result<Vec<u8>, ModelError> {
        let (columns, size) = (self.columns(), self.format.row_size(self.columns()));
        let read = |place: &Place, size: usize| place.after(rows.start * size).read(rows.len() * size);
        match &self.layout {
            Layout::ByRow => read(&self.start, size),
            Layout::Apart(exponents) => {
                Ok(join_mxfp4(&read(exponents, size - columns / 2)?, &read(&self.start, columns / 2)?))
            }
            Layout::ByColumn(all, held) => {
                let whole = match held.get() {
                    Some(whole) => whole,
                    None => self.start.read(all * size).map(|whole| held.get_or_init(|| whole))?,
                };
                let (each, mut bytes) = (size / columns, Vec::with_capacity(rows.len() * size));
                for row in rows {
                    whole[row * each..].chunks(all * each).for_each(|column| bytes.extend_from_slice(&column[..each]));
                }
                Ok(bytes)
            }
        }
    }

    pub(super) fn floats(&self, rows: Range<usize>) -> Result<Vec<f32>, ModelError> {
        let (shape, bytes) = (vec![rows.len(), self.columns()], self.bytes(rows)?);
        let words = || bytes.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word));
        let format = match self.format {
            Format::Ggml(format) => format,
            Format::Mxfp4 => return Ok(BlockFormat::Mxfp4.to_floats(&bytes)),
            Format::Iq4Nl => return Ok(BlockFormat::Iq4Nl.to_floats(&bytes)),
            Format::Iq4Xs => return Ok(BlockFormat::Iq4Xs.to_floats(&bytes)),
        };
        Ok(match format {
            GgmlDType::F32 => bytes.as_chunks().0.iter().map(|&float| f32::from_le_bytes(float)).collect(),
            GgmlDType::BF16 => words().map(|word| f32::from_bits(u32::from(word) << 16)).collect(),
            GgmlDType::F16 => Vec::from_iter(words().map(f16::from_bits)).to_f32_vec(),
            format => ggml_file::qtensor_from_ggml(format, &bytes, shape, &Device::Cpu)
                .and_then(|blocks| blocks.dequantize(&Device::Cpu)?.flatten_all()?.to_vec1())
                .map_err(ModelError::compute)?,
        })
    }

    /// All of its numbers.
    pub(crate) fn values(&self) -> Result<Vec<f32>, ModelError> {
        self.floats(0..self.rows())
    }
}

impl Place {
    fn after(&self, bytes: usize) -> Self {
        Self { path: Arc::clone(&self.path), offset: self.offset + bytes as u64 }
    }

    fn read(&self, count: usize) -> Result<Vec<u8>, ModelError> {
        let read = || {
            let (mut file, mut bytes) = (File::open(&self.path)?, Vec::with_capacity(count));
            file.seek(SeekFrom::Start(self.offset))?;
            let found = file.take(count as u64).read_to_end(&mut bytes)?;
            if found == count { Ok(bytes) } else { Err(io::Error::from(io::ErrorKind::UnexpectedEof)) }
        };
        read().map_err(|cause| ModelError::Read { path: self.path.to_path_buf(), cause })
    }
}
