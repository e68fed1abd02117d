//! Many strings in two allocations. A million of their own take most of a second to make and to free.

/// A sequence of strings, end to end.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Packed {
    text: String,
    ends: Vec<usize>,
}

impl Packed {
    /// A copy of `strings`, in allocations of the right size.
    pub fn of(strings: &[&str]) -> Self {
        let bytes = strings.iter().map(|string| string.len()).sum();
        let mut packed = Self { text: String::with_capacity(bytes), ends: Vec::with_capacity(strings.len()) };
        for string in strings {
            packed.push(string);
        }
        packed
    }

    fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len());
    }

    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no string.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The length of all the strings together.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The string at `index`, which is less than [`len`](Self::len).
    #[inline]
    pub fn get(&self, index: usize) -> &str {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.text[start..self.ends[index]]
    }

    /// The strings, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Packed {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Self {
        let mut packed = Self::default();
        for string in strings {
            packed.push(string.as_ref());
        }
        packed.text.shrink_to_fit();
        packed.ends.shrink_to_fit();
        packed
    }
}
