//! Where a text is in JSON, judged from its bytes alone.
//!
//! It serves guesses, so it may be wrong, and it takes any text: a tool call, or JSON in the middle of prose.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Place {
    /// In prose, or between values.
    #[default]
    Outside,
    BeforeKey,
    /// In a key, which starts here.
    Key(usize),
    BeforeValue,
    /// In a string that is a value, whose first byte is here.
    Text(usize),
    /// In a number or a word, which starts here.
    Scalar(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct JsonPlace {
    pub place: Place,
    /// The start and the end of the latest key.
    pub key: (usize, usize),
    depth: u32,
    /// A bit for each open array or object, with the innermost lowest.
    is_array: u64,
    is_escaped: bool,
}

impl JsonPlace {
    /// Reads the byte at `at`. If a value ends before it, it gives that value's place.
    pub(super) fn read(&mut self, at: usize, byte: u8) -> Option<Place> {
        let before = self.place;
        self.place = match (before, byte) {
            (Place::Key(_) | Place::Text(_), b'\n') => {
                *self = Self::default();
                return None;
            }
            (Place::Key(_) | Place::Text(_), _) if byte != b'"' || self.is_escaped => {
                self.is_escaped = byte == b'\\' && !self.is_escaped;
                return None;
            }
            (Place::Key(start), _) => {
                self.key = (start, at);
                Place::Outside
            }
            (Place::Text(_), _) => Place::Outside,
            (_, b'[' | b'{') => {
                (self.depth, self.is_array) = (self.depth + 1, self.is_array << 1 | u64::from(byte == b'['));
                self.next_member()
            }
            _ if self.depth == 0 => Place::Outside,
            (_, b']' | b'}') => {
                (self.depth, self.is_array) = (self.depth - 1, self.is_array >> 1);
                Place::Outside
            }
            (_, b',') => self.next_member(),
            (Place::Outside, b':') => Place::BeforeValue,
            (Place::Scalar(_), _) if byte.is_ascii_whitespace() => Place::Outside,
            (Place::BeforeKey, b'"') => Place::Key(at + 1),
            (Place::BeforeValue, b'"') => Place::Text(at + 1),
            (Place::BeforeValue, _) if !byte.is_ascii_whitespace() => Place::Scalar(at),
            _ => before,
        };
        (matches!(before, Place::Text(_) | Place::Scalar(_)) && self.place != before).then_some(before)
    }

    fn next_member(&self) -> Place {
        if self.is_array & 1 == 1 { Place::BeforeValue } else { Place::BeforeKey }
    }
}
