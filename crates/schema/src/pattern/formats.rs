//! The standard's formats, as patterns.
//!
//! Where a format is not regular, or its automaton would be very large, a subset is generated. Such a format also has a
//! superset, which is what `not` and `oneOf` keep away from.

use std::sync::{Arc, OnceLock};

use super::{Dfa, Pattern, compile};
use crate::Limits;
use crate::term::UNBOUNDED;

const NAMES: [&str; 19] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// The format of that name, built on first use. Any other name is an annotation.
pub(super) fn format(name: &str) -> Option<Pattern> {
    static BUILT: [OnceLock<Pattern>; NAMES.len()] = [const { OnceLock::new() }; NAMES.len()];
    let built = BUILT[NAMES.iter().position(|known| *known == name)?].get_or_init(|| {
        let automaton = |body: &str| -> Arc<Dfa> {
            let dfa = compile(&format!("^(?:{body})$"), &Limits::default());
            Arc::new(dfa.expect("the built-in formats are constants, and a test compiles each"))
        };
        let (subset, superset) = definition(name);
        let inner = automaton(&subset);
        let inner_length = match name {
            "hostname" | "idn-hostname" => 253,
            "email" | "idn-email" => 254,
            _ => UNBOUNDED,
        };
        Pattern {
            outer: superset.map_or_else(|| Arc::clone(&inner), |body| automaton(&body)),
            inner,
            inner_length,
            quote: None,
        }
    });
    Some(built.clone())
}

const HEX: &str = "[0-9A-Fa-f]";
const POINTER: &str = "(?:/(?:[^~/]|~[01])*)*";
const ANYTHING: &str = r"[\s\S]*";

/// The strings that are generated and, unless those are all of them, a superset of the format.
fn definition(name: &str) -> (String, Option<String>) {
    let exact = |body| (body, None);
    let part = |body, superset: &str| (body, Some(superset.to_owned()));
    match name {
        "date" => exact(date()),
        "time" => part(time(true), &time(false)),
        "date-time" => part(format!("{}[Tt]{}", date(), time(true)), &format!("{}[Tt]{}", date(), time(false))),
        "duration" => exact(duration()),
        "email" | "idn-email" => part(email(), r"[\s\S]+@[\s\S]+"),
        "hostname" => part(hostname(), r"[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?"),
        "idn-hostname" => part(hostname(), r"[^\x00-\x2C/:-@\[-`{-\x7F]+"),
        "ipv4" => exact(ipv4()),
        "ipv6" => exact(ipv6()),
        "uri" => exact(uri("", false)),
        "uri-reference" => exact(uri("", true)),
        "iri" => part(uri(r"\xA0-\uD7FF", false), &format!("[A-Za-z][A-Za-z0-9+.-]*:{ANYTHING}")),
        "iri-reference" => part(uri(r"\xA0-\uD7FF", true), r"[^\x00-\x20]*"),
        "json-pointer" => exact(POINTER.to_owned()),
        "relative-json-pointer" => part(format!("(?:0|[1-9][0-9]*)(?:#|{POINTER})"), &format!("[0-9]{ANYTHING}")),
        "regex" => part(regex(), ANYTHING),
        "uri-template" => part(uri_template(), r"[^\x00-\x20]*"),
        _ => exact(format!("{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}")),
    }
}

/// RFC 3339, with the real length of each month.
fn date() -> String {
    let by_four = "(?:0[48]|[2468][048]|[13579][26])";
    let leap_year = format!("(?:[0-9]{{2}}{by_four}|(?:00|{by_four})00)");
    let day = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31";
    format!("(?:[0-9]{{4}}-(?:{day})|{leap_year}-02-29)")
}

/// RFC 3339. A leap second is valid only at 23:59 UTC, so the subset has it only without an offset.
fn time(subset: bool) -> String {
    let (minute, fraction) = ("(?:[01][0-9]|2[0-3]):[0-5][0-9]", r"(?:\.[0-9]+)?");
    if subset {
        format!("(?:{minute}:[0-5][0-9]{fraction}(?:[Zz]|[+-]{minute})|23:59:60{fraction}(?:[Zz]|[+-]00:00))")
    } else {
        format!("{minute}:(?:[0-5][0-9]|60){fraction}(?:[Zz]|[+-]{minute})")
    }
}

/// RFC 3339, appendix A: units in order, with none skipped between two that are present.
fn duration() -> String {
    let units = |a, b, c| format!("[0-9]+(?:{a}(?:[0-9]+{b}(?:[0-9]+{c})?)?|{b}(?:[0-9]+{c})?|{c})");
    let (date, time) = (units('Y', 'M', 'D'), units('H', 'M', 'S'));
    format!("P(?:{date}(?:T{time})?|T{time}|[0-9]+W)")
}

/// RFC 1123, less the labels with hyphens in third and fourth place, which must be valid Punycode.
fn hostname() -> String {
    let label = "(?![^.][^.]--)[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
    format!(r"{label}(?:\.{label})*")
}

/// RFC 5321, less escapes in a quoted local part.
fn email() -> String {
    let atom = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
    let local = format!(r#"(?=[^@]{{1,64}}@){atom}(?:\.{atom})*|"[ !#-;=?-\[\]-~]{{1,62}}""#);
    format!(r"(?:{local})@(?:{}|\[(?:{}|IPv6:{})\])", hostname(), ipv4(), ipv6())
}

fn ipv4() -> String {
    let octet = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
    format!(r"{octet}(?:\.{octet}){{3}}")
}

/// RFC 3986, section 3.2.2: eight groups, or at most seven around `::`. An IPv4 address may stand for the last two.
fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let last_two = format!("(?:{group}:{group}|{})", ipv4());
    let mut forms = vec![format!("(?:{group}:){{6}}{last_two}")];
    for after in 0..=7 {
        let head = if after < 7 { format!("(?:(?:{group}:){{0,{}}}{group})?", 6 - after) } else { String::new() };
        let tail = match after {
            0 => String::new(),
            1 => group.clone(),
            _ => format!("(?:{group}:){{{}}}{last_two}", after - 2),
        };
        forms.push(format!("{head}::{tail}"));
    }
    format!("(?:{})", forms.join("|"))
}

/// RFC 3986, with `extra` as further unreserved characters.
fn uri(extra: &str, or_relative: bool) -> String {
    let plain = r"A-Za-z0-9._~!$&'()*+,;=\-";
    let run = |also: &str| format!("(?:[{plain}{extra}{also}]|%{HEX}{HEX})");
    let literal = format!(r"\[(?:{}|[Vv]{HEX}+\.[{plain}:]+)\]", ipv6());
    let authority = format!("//(?:{}*@)?(?:{literal}|{}*)(?::[0-9]*)?", run(":"), run(""));
    let segments = format!("(?:/{}*)?", run(":@/"));
    let path =
        |first: &str| format!("(?:{authority}{segments}|/(?:{}+{segments})?|{}+{segments})?", run(":@"), run(first));
    let relative = if or_relative { format!("|{}", path("@")) } else { String::new() };
    let ending = run(":@/?");
    format!(r"(?:[A-Za-z][A-Za-z0-9+.-]*:{}{relative})(?:\?{ending}*)?(?:#{ending}*)?", path(":@"))
}

/// RFC 6570, with ASCII literals and without the operators that it reserves.
fn uri_template() -> String {
    let letter = format!("(?:[A-Za-z0-9_]|%{HEX}{HEX})");
    let variable = format!(r"{letter}(?:\.?{letter})*(?::[1-9][0-9]{{0,3}}|\*)?");
    format!(r"(?:[!#$&(-;=?-\[\]_a-z~]|%{HEX}{HEX}|\{{[+#./;?&]?{variable}(?:,{variable})*\}})*")
}

/// ECMA-262 with groups two deep, ranges within one run of letters or digits, and counts that cannot be out of order.
fn regex() -> String {
    let escape = r"\\[dDsSwWnrt^$\\.*+?()\[\]{}|/]";
    let range = "a-[f-z]|A-[F-Z]|[01]-[1-9]";
    let class = format!(r"\[\^?(?:{range}|{escape}|[^\x00-\x1F\[\]\\^&~-])+-?\]");
    let single = format!(r"[^\x00-\x1F^$\\*+?()\[\]{{}}|]|{escape}|{class}");
    let count = r"(?:(?:[*+?]|\{[0-9]{1,2},?\}|\{[01],[1-9][0-9]?\}|\{[2-9],[1-9][0-9]\})\??)?";
    let sequence = |atom: String| format!(r"(?:(?:{atom}){count}|[$^|])*");
    (0..2).fold(sequence(single.clone()), |inner, _| sequence(format!(r"{single}|\((?:\?:)?{inner}\)")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::intersection;

    #[test]
    fn every_format_compiles_and_its_subset_lies_inside_its_superset() {
        for name in NAMES {
            let Pattern { inner, outer, .. } = format(name).unwrap();
            assert_ne!(inner.start(), Dfa::DEAD, "{name}");
            let outside = intersection([(inner, true), (outer, false)], &Limits::default()).unwrap();
            assert_eq!(outside.start(), Dfa::DEAD, "{name}");
        }
    }
}
