//! Where each value stands in the text of a document, which may be unfinished.

use std::ops::Range;

/// The values of a text that is the start of some JSON document, in the order of their first bytes.
pub(crate) struct Outline<'t> {
    text: &'t [u8],
    nodes: Vec<Node>,
    /// The innermost array or object that is still open.
    open: Option<usize>,
    last: Last,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub start: usize,
    /// There is none while it is open. A number is open until something follows it.
    pub end: Option<usize>,
    parent: Option<usize>,
    name: Name,
    children: usize,
}

#[derive(Clone, Debug)]
enum Name {
    Root,
    Index(usize),
    /// With its quotes.
    Key(Range<usize>),
}

/// The last thing that was read, white space aside.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Last {
    /// Nothing, a bracket that opens, or a comma.
    Opening,
    /// A key, or part of one.
    Key(Range<usize>),
    Colon(Range<usize>),
    Value,
}

/// What the next byte of the text belongs to.
#[derive(Debug)]
pub(crate) enum Place<'a> {
    /// A value that has not begun, with this pointer.
    Before(String),
    /// A string, a number or a word.
    Inside(&'a Node),
    /// A number that a comma has just ended.
    AfterComma(&'a Node),
    /// A key or the punctuation around values.
    Between,
}

impl<'t> Outline<'t> {
    pub(crate) fn of(text: &'t [u8]) -> Self {
        let (mut outline, mut at) = (Self { text, nodes: Vec::new(), open: None, last: Last::Opening }, 0);
        while at < text.len() {
            at = outline.read(at);
        }
        outline
    }

    /// Reads the punctuation, key or scalar at `at`, and gives its end.
    fn read(&mut self, at: usize) -> usize {
        let rest = &self.text[at..];
        match (rest[0], self.last.clone()) {
            (byte, _) if byte.is_ascii_whitespace() => {}
            (b',', _) => self.last = Last::Opening,
            (b':', Last::Key(key)) => self.last = Last::Colon(key),
            (b']' | b'}', _) => {
                if let Some(open) = self.open {
                    (self.nodes[open].end, self.open) = (Some(at + 1), self.nodes[open].parent);
                }
                self.last = Last::Value;
            }
            (b'"', Last::Opening) if self.open.is_some() && self.open_array().is_none() => {
                let end = at + string_length(rest).unwrap_or(rest.len());
                self.last = Last::Key(at..end);
                return end;
            }
            (b'[' | b'{', _) => {
                self.add_node(at, None);
                (self.open, self.last) = (Some(self.nodes.len() - 1), Last::Opening);
            }
            (first, _) => {
                let length = match first {
                    b'"' => string_length(rest),
                    b't' | b'n' => (rest.len() >= 4).then_some(4),
                    b'f' => (rest.len() >= 5).then_some(5),
                    _ => rest.iter().position(|byte| b",]}".contains(byte) || byte.is_ascii_whitespace()),
                };
                self.add_node(at, length.map(|length| at + length));
                self.last = Last::Value;
                return at + length.unwrap_or(rest.len());
            }
        }
        at + 1
    }

    fn add_node(&mut self, start: usize, end: Option<usize>) {
        self.nodes.push(Node { start, end, parent: self.open, name: self.next_name(), children: 0 });
        if let Some(open) = self.open {
            self.nodes[open].children += 1;
        }
    }

    fn next_name(&self) -> Name {
        match (&self.last, self.open) {
            (Last::Colon(key), _) => Name::Key(key.clone()),
            (_, Some(open)) => Name::Index(self.nodes[open].children),
            (_, None) => Name::Root,
        }
    }

    pub(crate) fn place(&self) -> Place<'_> {
        let expects_key = self.open.is_some() && self.open_array().is_none();
        match (&self.last, self.nodes.last()) {
            (Last::Value, Some(node)) if node.end.is_none() && !self.is_container(node) => Place::Inside(node),
            (Last::Opening, Some(node)) if expects_key && matches!(self.text, [.., b'0'..=b'9', b',']) => {
                Place::AfterComma(node)
            }
            (Last::Opening, _) if expects_key => Place::Between,
            (Last::Opening | Last::Colon(_), _) => Place::Before(self.pointer_in(self.open, &self.next_name())),
            (Last::Key(_) | Last::Value, _) => Place::Between,
        }
    }

    /// The innermost open container, if it is an array.
    pub(crate) fn open_array(&self) -> Option<&Node> {
        Some(&self.nodes[self.open?]).filter(|node| self.text[node.start] == b'[')
    }

    /// Where the outermost open array starts.
    pub(crate) fn first_open_array(&self) -> Option<usize> {
        self.nodes.iter().find(|node| node.end.is_none() && self.text[node.start] == b'[').map(|node| node.start)
    }

    pub(crate) fn find(&self, pointer: &str) -> Option<&Node> {
        self.nodes.iter().rfind(|node| pointer.ends_with(&self.segment(&node.name)) && self.pointer(node) == pointer)
    }

    /// The scalars, and the arrays and objects that are empty.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.children == 0)
    }

    /// As much of a value as there is.
    pub(crate) fn text_of(&self, node: &Node) -> &'t [u8] {
        &self.text[node.start..node.end.unwrap_or(self.text.len())]
    }

    pub(crate) fn pointer(&self, node: &Node) -> String {
        self.pointer_in(node.parent, &node.name)
    }

    fn pointer_in(&self, parent: Option<usize>, name: &Name) -> String {
        parent.map_or_else(String::new, |parent| self.pointer(&self.nodes[parent]) + &self.segment(name))
    }

    fn segment(&self, name: &Name) -> String {
        match name {
            Name::Root => String::new(),
            Name::Index(index) => format!("/{index}"),
            Name::Key(range) => {
                let key: String = serde_json::from_slice(&self.text[range.clone()]).unwrap_or_default();
                format!("/{}", key.replace('~', "~0").replace('/', "~1"))
            }
        }
    }

    fn is_container(&self, node: &Node) -> bool {
        matches!(self.text[node.start], b'[' | b'{')
    }
}

/// The length of the string that `text` starts with, if it ends.
pub(crate) fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match text.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const TEXT: &str = r#"{"a/b": [12, {"c": "x\"]"}, []], "n": -1.5, "ok": true}"#;

    #[test]
    fn each_leaf_has_the_pointer_and_the_text_that_a_parser_finds() {
        let (outline, value) = (Outline::of(TEXT.as_bytes()), serde_json::from_str::<Value>(TEXT).unwrap());
        assert_eq!(outline.leaves().count(), 5);
        for node in outline.leaves() {
            let (pointer, leaf) = (outline.pointer(node), serde_json::from_slice(outline.text_of(node)).unwrap());
            assert_eq!((value.pointer(&pointer), outline.find(&pointer).unwrap().start), (Some(&leaf), node.start));
        }
    }

    #[test]
    fn the_end_of_an_unfinished_text_has_a_place() {
        for (last, expected) in [
            ("\"a/", "between"),
            ("b\":", "before /a~1b"),
            ("[12", "inside /a~1b/0"),
            ("[12,", "before /a~1b/1"),
            ("x\\\"]", "inside /a~1b/1/c"),
            ("[]", "between"),
            ("1.5,", "after /n"),
            ("1.5, ", "between"),
            ("true", "between"),
        ] {
            let outline = Outline::of(&TEXT.as_bytes()[..TEXT.find(last).unwrap() + last.len()]);
            let found = match outline.place() {
                Place::Before(pointer) => format!("before {pointer}"),
                Place::Inside(node) => format!("inside {}", outline.pointer(node)),
                Place::AfterComma(node) => format!("after {}", outline.pointer(node)),
                Place::Between => "between".to_owned(),
            };
            assert_eq!(found, expected, "{last}");
        }
    }
}
