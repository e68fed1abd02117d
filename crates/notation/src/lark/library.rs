//! The terminals that `%import` offers. Each matches the same texts as Lark's of that name.

use super::parse::{Leaf, Node};

const SIGN: &str = "[+-]?";
const DECIMAL: &str = r"(?:[0-9]+\.[0-9]*|\.[0-9]+)";
const EXPONENT: &str = "(?:[eE][+-]?[0-9]+)";

pub(super) fn has(name: &str) -> bool {
    terminal("common", name, 0).is_some()
}

pub(super) fn terminal(module: &str, name: &str, line: usize) -> Option<Node> {
    let source = match (module, name) {
        ("common", _) => common(name)?,
        ("unicode", "WS_INLINE") => r"[ \t\xA0]+".to_owned(),
        ("unicode", "WS") => r"[ \t\xA0\f\r\n]+".to_owned(),
        _ => return None,
    };
    Some(Node::Leaf(Leaf::Regex(source, String::new()), line))
}

fn common(name: &str) -> Option<String> {
    let source = match name {
        "SIGNED_INT" | "SIGNED_FLOAT" | "SIGNED_NUMBER" => &format!("{SIGN}(?:{})", common(&name["SIGNED_".len()..])?),
        "FLOAT" => &format!("[0-9]+{EXPONENT}|{DECIMAL}{EXPONENT}?"),
        "NUMBER" => &format!("(?:{DECIMAL}|[0-9]+){EXPONENT}?"),
        "DECIMAL" => DECIMAL,
        "_EXP" => EXPONENT,
        "DIGIT" => "[0-9]",
        "HEXDIGIT" => "[0-9A-Fa-f]",
        "INT" => "[0-9]+",
        "ESCAPED_STRING" => r#""(?:[^"\\\n]|\\.)*""#,
        "_STRING_INNER" => ".*?",
        "_STRING_ESC_INNER" => r"(?:[^\\\n]|\\.)*?",
        "LCASE_LETTER" => "[a-z]",
        "UCASE_LETTER" => "[A-Z]",
        "LETTER" => "[A-Za-z]",
        "WORD" => "[A-Za-z]+",
        "CNAME" => "[A-Za-z_][A-Za-z_0-9]*",
        "WS_INLINE" => r"[ \t]+",
        "WS" => r"[ \t\f\r\n]+",
        "CR" => r"\r",
        "LF" => r"\n",
        "NEWLINE" => r"(?:\r?\n)+",
        "SH_COMMENT" => "#.*",
        "CPP_COMMENT" => "//.*",
        "SQL_COMMENT" => "--.*",
        "C_COMMENT" => r"/\*(?:[^*]|\*+[^*/])*\*+/",
        _ => return None,
    };
    Some(source.to_owned())
}
