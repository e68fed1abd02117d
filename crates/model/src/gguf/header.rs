//! Reads the start of a GGUF file: its settings, and what tensors follow.
//!
//! candle has a reader, but it refuses any file with MXFP4 in it, and has to seek, which a download cannot.

use std::io::{self, Read};

use candle_core::quantized::GgmlDType::*;
use serde_json::{Map, Value};

use crate::weights::Format;

const DEFAULT_ALIGNMENT: u64 = 32;
const MOST_DIMENSIONS: u32 = 4;
/// Lists may hold lists. Those of real files do not.
const MOST_NESTING: usize = 4;

/// GGML's types that are not implemented, by their numbers.
const OTHER_TYPES: [(u32, &str); 17] = [
    (9, "Q8_1"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (24, "I8"),
    (25, "I16"),
    (26, "I32"),
    (27, "I64"),
    (28, "F64"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (40, "NVFP4"),
];

pub(super) struct Header {
    pub metadata: Map<String, Value>,
    pub tensors: Vec<Listed>,
}

pub(super) struct Listed {
    pub name: String,
    /// The outermost size comes first, as on the hub.
    pub shape: Vec<usize>,
    /// The name of its type, if that is not implemented.
    pub format: Result<Format, String>,
    /// From the start of the file.
    pub offset: u64,
}

/// `None` if it is some other kind of file. A fault in the header is [`io::ErrorKind::InvalidData`].
pub(super) fn read(file: impl Read) -> io::Result<Option<Header>> {
    let mut reader = Reader(file.take(u64::MAX));
    match reader.bytes() {
        Ok(magic) if magic == *b"GGUF" => {}
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
        _ => return Ok(None),
    }
    let version = reader.u32()?;
    if !(2..=3).contains(&version) {
        return Err(invalid(format!("its version is {version}, and only 2 and 3, little-endian, are read")));
    }
    let (tensor_count, setting_count) = (reader.u64()?, reader.u64()?);
    let mut metadata = Map::new();
    for _ in 0..setting_count {
        let (key, kind) = (reader.text()?, reader.u32()?);
        metadata.insert(key, reader.value(kind, 0)?);
    }
    let mut tensors = (0..tensor_count).map(|_| reader.tensor()).collect::<io::Result<Vec<_>>>()?;

    let alignment = metadata.get("general.alignment").map_or(Some(DEFAULT_ALIGNMENT), Value::as_u64);
    let alignment = alignment.filter(|alignment| alignment.is_power_of_two());
    let alignment = alignment.ok_or_else(|| invalid("its general.alignment is not a power of two".to_owned()))?;
    let start = (u64::MAX - reader.0.limit()).next_multiple_of(alignment);
    tensors.iter_mut().for_each(|tensor| tensor.offset = tensor.offset.saturating_add(start));
    Ok(Some(Header { metadata, tensors }))
}

/// What is left of its limit tells how much has been read. No count in the file makes it reserve memory.
struct Reader<R>(io::Take<R>);

impl<R: Read> Reader<R> {
    fn tensor(&mut self) -> io::Result<Listed> {
        let (name, dimensions) = (self.text()?, self.u32()?);
        if dimensions > MOST_DIMENSIONS {
            return Err(invalid(format!("a tensor has {dimensions} dimensions")));
        }
        let mut shape = (0..dimensions).map(|_| Ok(self.u64()? as usize)).collect::<io::Result<Vec<_>>>()?;
        shape.reverse();
        Ok(Listed { name, shape, format: format_of(self.u32()?), offset: self.u64()? })
    }

    fn value(&mut self, kind: u32, depth: usize) -> io::Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            9 if depth < MOST_NESTING => {
                let (kind, count) = (self.u32()?, self.u64()?);
                (0..count).map(|_| self.value(kind, depth + 1)).collect::<io::Result<_>>()?
            }
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(invalid(format!("a setting is of the unknown kind {kind}"))),
        })
    }

    fn text(&mut self) -> io::Result<String> {
        let (length, mut bytes) = (self.u64()?, Vec::new());
        if length > 1 << 30 || self.0.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn format_of(number: u32) -> Result<Format, String> {
    Ok(Format::Ggml(match number {
        0 => F32,
        1 => F16,
        2 => Q4_0,
        3 => Q4_1,
        6 => Q5_0,
        7 => Q5_1,
        8 => Q8_0,
        10 => Q2K,
        11 => Q3K,
        12 => Q4K,
        13 => Q5K,
        14 => Q6K,
        20 => return Ok(Format::Iq4Nl),
        23 => return Ok(Format::Iq4Xs),
        30 => BF16,
        39 => return Ok(Format::Mxfp4),
        _ => {
            let known = OTHER_TYPES.iter().find(|(known, _)| *known == number);
            return Err(known.map_or_else(|| number.to_string(), |(_, name)| (*name).to_owned()));
        }
    }))
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
