//! The start of a JSON number, read as exact digits.

use crate::decimal::Decimal;

/// The most significant digits that a number may have. Zeros may follow them.
pub(super) const SIGNIFICANT_DIGITS: u32 = 36;

const EXPONENT_DIGITS: u32 = 3;

/// What was read last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Nothing,
    Minus,
    /// A leading zero, which no digit may follow.
    Zero,
    Whole,
    Point,
    Fraction,
    Exponent,
    ExponentSign,
    ExponentDigits,
}

/// A text that is a JSON number or the start of one.
#[derive(Clone, Copy, Debug)]
pub struct NumberText {
    pub(super) stage: Stage,
    pub(super) negative: bool,
    /// The value of the digits before any exponent, without the sign.
    pub(super) magnitude: Decimal,
    pub(super) whole_digits: u32,
    pub(super) places: u32,
    pub(super) exponent: i32,
}

impl NumberText {
    /// Reads `text`, unless no number starts with it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        use Stage::*;
        let (mut stage, mut negative, mut whole_digits, mut places) = (Nothing, false, 0, 0);
        let (mut mantissa, mut significant, mut zeros) = (0i128, 0, 0);
        let (mut exponent, mut exponent_sign, mut exponent_digits) = (0, 1, 0);
        for &byte in text {
            stage = match (stage, byte) {
                (Nothing, b'-') => Minus,
                (Nothing | Minus, b'0') => Zero,
                (Nothing | Minus | Whole, b'0'..=b'9') => Whole,
                (Zero | Whole, b'.') => Point,
                (Point | Fraction, b'0'..=b'9') => Fraction,
                (Zero | Whole | Fraction, b'e' | b'E') => Exponent,
                (Exponent, b'+' | b'-') => ExponentSign,
                (Exponent | ExponentSign | ExponentDigits, b'0'..=b'9') => ExponentDigits,
                _ => return None,
            };
            match stage {
                Minus => negative = true,
                ExponentSign if byte == b'-' => exponent_sign = -1,
                ExponentDigits if exponent_digits == EXPONENT_DIGITS => return None,
                ExponentDigits => {
                    (exponent, exponent_digits) = (exponent * 10 + i32::from(byte - b'0'), exponent_digits + 1)
                }
                Zero | Whole | Fraction => {
                    if stage == Fraction {
                        places += 1;
                    } else {
                        whole_digits += 1;
                    }
                    if byte == b'0' {
                        zeros += u32::from(mantissa != 0);
                        continue;
                    }
                    significant += zeros + 1;
                    if significant > SIGNIFICANT_DIGITS {
                        return None;
                    }
                    (mantissa, zeros) = (mantissa * 10i128.pow(zeros + 1) + i128::from(byte - b'0'), 0);
                }
                _ => {}
            }
        }
        let magnitude = Decimal::new(mantissa, zeros as i32 - places as i32);
        Some(Self { stage, negative, magnitude, whole_digits, places, exponent: exponent * exponent_sign })
    }

    /// Whether the text is a whole JSON number.
    pub(super) fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Zero | Stage::Whole | Stage::Fraction | Stage::ExponentDigits)
    }

    /// Whether it stays finite when read as a double.
    pub(super) fn is_finite(&self) -> bool {
        self.magnitude.shifted(self.exponent) <= Decimal::new(17_976_931_348_623_157, 292)
    }
}
