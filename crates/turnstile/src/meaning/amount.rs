//! One number as people write it, with separators, a currency or a unit.

const SMALL_NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                             sixteen seventeen eighteen nineteen twenty";
/// A word that is one of these, or starts with one of the longer ones, changes the number before it.
const SCALES: [&str; 22] = [
    "k", "m", "b", "t", "mn", "mm", "bn", "cr", "am", "pm", "mio", "mrd", "mil", "bil", "tril", "thous", "tausend",
    "hundred", "dozen", "lakh", "crore", "cent",
];
/// The most zeros that are added after the point.
const MAX_PLACES: usize = 6;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Amount {
    /// With any minus sign, and without leading zeros.
    whole: String,
    /// Without trailing zeros.
    fraction: String,
    /// Whether a word other than a currency's code follows it.
    pub has_unit: bool,
}

impl Amount {
    /// `None` if the text is not one number, or could be two different ones, as `1.234` could.
    pub(super) fn read(text: &str) -> Option<Self> {
        if let Some(number) = SMALL_NUMBERS.split(' ').position(|word| word.eq_ignore_ascii_case(text.trim())) {
            return Self::read(&number.to_string());
        }
        let (first, last) = (text.find(|c: char| c.is_ascii_digit())?, text.rfind(|c: char| c.is_ascii_digit())?);
        let (before, after) = (&text[..first], &text[last + 1..]);
        let (whole, fraction) = digits(&text[first..=last])?;
        let whole = whole.trim_start_matches('0');
        let sign = if is_negative(before)? { "-" } else { "" };
        Some(Self {
            whole: format!("{sign}{}", if whole.is_empty() { "0" } else { whole }),
            fraction: fraction.trim_end_matches('0').to_owned(),
            has_unit: has_unit(after)?,
        })
    }

    /// The same of a text that has nothing but a sign, digits and a point.
    pub(super) fn plain(text: &str) -> Option<Self> {
        Self::read(text).filter(|_| text.trim().chars().all(|c| c.is_ascii_digit() || "-.".contains(c)))
    }

    /// As a JSON number, with ever more zeros after the point.
    pub(super) fn spellings(&self) -> impl Iterator<Item = String> {
        (self.fraction.len()..=self.fraction.len().max(MAX_PLACES)).map(|places| match places {
            0 => self.whole.clone(),
            _ => format!("{}.{:0<places$}", self.whole, self.fraction),
        })
    }
}

/// The digits on each side of the decimal mark.
fn digits(numeral: &str) -> Option<(String, &str)> {
    let groups = Vec::from_iter(numeral.split(|c: char| !c.is_ascii_digit()));
    let marks = Vec::from_iter(numeral.chars().filter(|c| !c.is_ascii_digit()));
    let may_be_thousands = groups[0].len() <= 3 && !groups[0].starts_with('0') && groups[groups.len() - 1].len() == 3;
    let has_fraction = match marks[..] {
        ['.'] if may_be_thousands => return None,
        ['.' | ','] => !may_be_thousands,
        [.., before, last @ ('.' | ',')] => before != last,
        _ => false,
    };
    let whole = groups.len() - usize::from(has_fraction);
    let separators = &marks[..whole - 1];
    let is_grouped = |(index, group): (usize, &&str)| match group.len() {
        length if index == 0 => length <= 3 && !group.starts_with('0'),
        // In India, groups before the last have two digits.
        2 => index + 1 < whole && separators[0] == ',',
        length => length == 3,
    };
    let is_valid = separators.iter().all(|&mark| mark == separators[0] && ".,' ’\u{a0}\u{202f}".contains(mark))
        && (whole == 1 || groups[..whole].iter().enumerate().all(is_grouped));
    is_valid.then(|| (groups[..whole].concat(), if has_fraction { groups[whole] } else { "" }))
}

pub(super) fn is_currency(c: char) -> bool {
    matches!(c, '$' | '¢'..='¥' | '\u{20a0}'..='\u{20c0}')
}

/// `None` if anything but a sign, a currency or `#` comes before the number.
fn is_negative(before: &str) -> Option<bool> {
    let letters = before.chars().filter(char::is_ascii_uppercase).count();
    let is_known = |c: char| c.is_whitespace() || is_currency(c) || c.is_ascii_uppercase() || "#+-−".contains(c);
    // After letters a dash may as well be a hyphen.
    let is_negative = before.contains(['-', '−']);
    let is_currency_code = letters == 0 || letters == 3 || before.contains(is_currency);
    (before.chars().all(is_known) && is_currency_code && !(is_negative && letters > 0)).then_some(is_negative)
}

/// `None` if what follows the number changes it, or is more than a unit.
fn has_unit(after: &str) -> Option<bool> {
    let word = after.trim_matches(|c: char| c.is_whitespace() || is_currency(c) || ".%°".contains(c));
    let lower = word.to_lowercase();
    let is_scale = |scale: &&str| lower == *scale || (scale.len() > 2 && lower.starts_with(scale));
    let is_code = word.len() == 3 && word.chars().all(|c| c.is_ascii_uppercase());
    (word.chars().all(|c| c.is_ascii_alphabetic() || c == '/') && !SCALES.iter().any(is_scale))
        .then_some(!word.is_empty() && !is_code)
}

/// What digits and their separators may stand for. `1.234` may be two numbers.
pub(crate) fn numbers_spelled_by(numeral: &str) -> Vec<f64> {
    let readings = match Amount::read(numeral).and_then(|amount| amount.spellings().next()) {
        Some(only) => vec![only],
        None if numeral.matches('.').count() == 1 => vec![numeral.to_owned(), numeral.replace('.', "")],
        None => Vec::new(),
    };
    readings.iter().filter_map(|reading| reading.parse().ok()).collect()
}
